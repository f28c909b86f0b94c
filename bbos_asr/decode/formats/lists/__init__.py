"""N-best lists as text, in every form that they are read and written in."""

from bbos_asr.decode.formats.lists.building import Hypothesis, lists_of, make_lists
from bbos_asr.decode.formats.lists.folders import (
    encode_espnet,
    kaldi_list_files,
    read_espnet,
    read_kaldi_lists,
)
from bbos_asr.decode.formats.lists.table import (
    encode_table,
    is_table_header,
    read_table,
    system_of_columns,
    system_of_tables,
)

__all__ = [
    "Hypothesis",
    "encode_espnet",
    "encode_table",
    "is_table_header",
    "kaldi_list_files",
    "lists_of",
    "make_lists",
    "read_espnet",
    "read_kaldi_lists",
    "read_table",
    "system_of_columns",
    "system_of_tables",
]
