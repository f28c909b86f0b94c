"""Class maps, and the chains of columns that class models read off a window of words."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from bbos_asr.kernel import Ints
from bbos_asr.lm.fields import ID_TYPES, Fields, array_field, check, check_range
from bbos_asr.lm.ngram.trie import MAX_ORDER

WORD, CLASS = "word", "class"
"""The maps that every model has: each word as its own class, and the classes that it predicts."""

WORDS, PREDICTED = 0, 1
"""Their rows among the maps."""


class Column(NamedTuple):
    """The class, under a named map, of the word that stands `lag` places back."""

    map: str
    lag: int


Chain = tuple[Column, ...]
"""A back-off chain, which drops its last column first. An empty one gives plain frequencies."""


def back(map: str, *lags: int) -> Chain:
    """`back("tag", 1, 2) + back(WORD, 1)` reads the last two tags, and then the last word."""
    return tuple(Column(map, lag) for lag in lags)


def describe(chain: Chain) -> str:
    """Such as `word 1 2 3`, or `tag 1 2, word 1`."""
    runs = groupby(chain, lambda column: column.map)
    return ", ".join(" ".join([map, *(str(c.lag) for c in run)]) for map, run in runs) or "nothing"


def within(chains: Iterable[Chain], maps: Collection[str], order: int) -> list[Chain]:
    """The distinct chains that remain of these, on fewer maps or less history."""

    def remains(column: Column) -> bool:
        return column.lag < order and (column.map == WORD or column.map in maps)

    return list(dict.fromkeys(tuple(filter(remains, chain)) for chain in chains))


def lay_out(
    maps: Mapping[str, Ints], class_chains: Sequence[Chain], word_chains: Sequence[Chain]
) -> tuple[Ints, list[Ints], list[Ints]]:
    """The maps in use as one array, with classes numbered from 0, and each chain's columns.

    `maps` gives each word id its class, as any integer. It must have the key `CLASS`. A column
    becomes a pair: its map's row, and its lag. A word chain starts with the predicted class.
    """
    used = (column.map for chain in (*class_chains, *word_chains) for column in chain)
    names = list(dict.fromkeys([WORD, CLASS, *used]))
    named = {WORD: np.arange(len(maps[CLASS])), **maps}

    def columns(chain: Chain) -> Ints:
        return np.array([(names.index(map), lag) for map, lag in chain], np.int32).reshape(-1, 2)

    return (
        np.array([np.unique(named[name], return_inverse=True)[1] for name in names], np.int32),
        [columns(chain) for chain in class_chains],
        [columns(back(CLASS, 0) + chain) for chain in word_chains],
    )


def words_back(columns: Sequence[Ints]) -> int:
    """How much history these chains read."""
    return max((int(own[:, 1].max(initial=1)) for own in columns), default=1)


def stored_maps(fields: Fields) -> Ints:
    words, maps = len(fields["vocabulary"].words), array_field(fields, "maps", ID_TYPES, ndim=2)
    check(len(maps) > PREDICTED and maps.shape[1] == words, "class maps")
    check_range(maps, 0, words, "classes")
    return maps.astype(np.int32, copy=False)


def stored_columns(fields: Fields, maps: Ints) -> Ints:
    columns = array_field(fields, "columns", np.int32, ndim=2)
    check(columns.shape[1] == 2, "columns")
    check_range(columns[:, 0], 0, len(maps), "columns")
    check_range(columns[:, 1], 0, MAX_ORDER, "columns")
    return columns
