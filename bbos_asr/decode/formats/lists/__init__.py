"""N-best lists as text, in every form that they are read and written in."""

from bbos_asr.decode.formats.lists.building import Hypothesis, lists_of, make_lists
from bbos_asr.decode.formats.lists.files import KINDS, kind_of_lists, read_list_files
from bbos_asr.decode.formats.lists.folders import (
    encode_espnet,
    kaldi_list_files,
    read_espnet,
    read_kaldi_lists,
)
from bbos_asr.decode.formats.lists.table import (
    encode_table,
    system_of_columns,
)

__all__ = [
    "KINDS",
    "Hypothesis",
    "encode_espnet",
    "encode_table",
    "kaldi_list_files",
    "kind_of_lists",
    "lists_of",
    "make_lists",
    "read_espnet",
    "read_kaldi_lists",
    "read_list_files",
    "system_of_columns",
]
