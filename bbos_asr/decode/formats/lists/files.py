"""Telling the forms of a file of N-best lists apart, and reading files of one form."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from bbos_asr.decode.formats.lists import lines
from bbos_asr.decode.formats.lists.building import Entries, lists_from_pieces, make_lists
from bbos_asr.decode.formats.lists.json_lists import looks_like_json_lists, read_json_lists
from bbos_asr.decode.formats.lists.table import (
    is_table_header,
    read_table,
    system_of_tables,
)
from bbos_asr.decode.lattice.lattices import LM, Lattices
from bbos_asr.decode.lattice.origin import System
from bbos_asr.decode.lattice.symbol_table import SymbolTable
from bbos_asr.decode.lattice.weights import Weights

_READERS = {
    "json": read_json_lists,
    "moses": lines.read_moses,
    "srilm": lines.read_srilm,
    "nemo": lines.read_nemo_beams,
}
KINDS = ("table", *_READERS)
"""The surest marks come first. Of a folder that has several kinds, the first is read."""


def kind_of_lists(head: str) -> str | None:
    """Which of `KINDS` a file is that starts like this."""
    if looks_like_json_lists(head):
        return "json"
    first_lines = [line.strip() for line in head.splitlines() if line.strip()][:10]
    if any(map(is_table_header, first_lines)):
        return "table"
    for kind, pattern in lines.FIRST_LINES.items():
        if first_lines and pattern.match(first_lines[0]) and (kind != "nemo" or "\t" in head):
            return kind
    return None


def read_list_files(paths: Sequence[str], kind: str, table: SymbolTable) -> Iterator[Lattices]:
    """Files of one kind, which are one input."""
    if kind == "table":
        system = system_of_tables(read_table(path, quiet=True) for path in paths)
        for path in paths:
            yield from lists_from_pieces(read_table(path), table, path, system)
        return
    name = paths[0] if len(paths) == 1 else str(Path(paths[0]).parent)
    hypotheses = chain.from_iterable(map(_READERS[kind], paths))
    if kind == "json":  # whose scores may be named as a table's columns are
        pieces = [Entries.of(list(hypotheses))]
        yield from lists_from_pieces(pieces, table, name, system_of_tables([pieces]))
    elif kind == "srilm":
        yield from map(_as_srilm_weighs, make_lists(hypotheses, table, name, system=System.HYBRID))
    else:
        yield from make_lists(hypotheses, table, name)


def _as_srilm_weighs(lists: Lattices) -> Lattices:
    weights, is_one_total = Weights(lines.SRILM_LM_WEIGHT), LM not in lists.arcs.costs
    return lists.with_origin(replace(lists.origin, weights=weights, may_hide_lm=is_one_total))
