"""Tags, lemmas and dependencies on a text's own tokens, as arrays and as CoNLL-U."""

from bbos_asr.annotate.conllu import read_conllu, write_conllu
from bbos_asr.annotate.text import annotate, annotate_file, load_treebank
from bbos_asr.annotate.treebank import ROOT, Column, Treebank

__all__ = [
    "ROOT",
    "Column",
    "Treebank",
    "annotate",
    "annotate_file",
    "load_treebank",
    "read_conllu",
    "write_conllu",
]
