"""Lattices and N-best lists: reading, rescoring, tuning, decoding and writing."""

from bbos_asr.decode.combination import combine
from bbos_asr.decode.conversion import convert, write_lattices
from bbos_asr.decode.icefall import rescore_fsas
from bbos_asr.decode.lattices import Lattices
from bbos_asr.decode.mbr import timed_words
from bbos_asr.decode.nbest import nbest_paths
from bbos_asr.decode.outputs import Outputs
from bbos_asr.decode.paths import best_paths, list_entries, oracle_paths
from bbos_asr.decode.reading import read_lattices
from bbos_asr.decode.rescorer import Rescorer
from bbos_asr.decode.rescoring import Development, rescore
from bbos_asr.decode.splicing import splice
from bbos_asr.decode.weights import Grid, Weights

__all__ = [
    "Development",
    "Grid",
    "Lattices",
    "Outputs",
    "Rescorer",
    "Weights",
    "best_paths",
    "combine",
    "convert",
    "list_entries",
    "nbest_paths",
    "oracle_paths",
    "read_lattices",
    "rescore",
    "rescore_fsas",
    "splice",
    "timed_words",
    "write_lattices",
]
