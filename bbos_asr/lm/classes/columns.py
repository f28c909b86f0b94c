"""Class maps, and the chains of columns that class models read off a window of words.

A chain is written as its columns, the last to be dropped first: `"c1 w1 c2 w2"` is the class and
the word one back, then two back. `w` is the word itself, `c` the classes that the model predicts,
and other letters are further maps. A `+` joins columns that are dropped together. Each word chain
starts with the predicted class by itself, so `""` is plain P(word | class).
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bbos_asr.kernel import Ints
from bbos_asr.lm.fields import Fields, array_field, check, check_range
from bbos_asr.lm.ngram.trie import MAX_ORDER

WORDS, PREDICTED = 0, 1
"""The first two class maps: each word as its own class, and the classes that the model predicts."""


class ChainLayout(NamedTuple):
    columns: Ints  # (columns, 2): a class map, and how many words back the mapped word stands
    depths: list[int]  # how many columns each level keeps

    def values(self, maps: Ints, rows: Ints) -> list[Ints]:
        """Each column's values in these windows."""
        return [maps[class_map][rows[:, lag]] for class_map, lag in self.columns]


def lay_out(
    maps: Mapping[str, Ints], class_chains: Sequence[str], word_chains: Sequence[str]
) -> tuple[Ints, list[ChainLayout], list[ChainLayout]]:
    """The maps as one array with classes numbered from 0, and each factor's chains over them.

    `maps` gives each word id its class, as any integer. It must have the key `c`.
    """
    named = {"w": np.arange(len(maps["c"])), "c": maps["c"], **maps}

    def parse(chain: str, depths: list[int]) -> ChainLayout:
        levels = [level.split("+") for level in chain.split()]
        columns = [
            (list(named).index(name[0]), int(name[1:])) for level in levels for name in level
        ]
        depths += np.cumsum([len(level) for level in levels], dtype=int).tolist()
        return ChainLayout(np.array(columns, np.int32).reshape(-1, 2), depths)

    return (
        np.array([np.unique(own, return_inverse=True)[1] for own in named.values()], np.int32),
        [parse(chain, [0]) for chain in class_chains],
        [parse(f"c0 {chain}", []) for chain in word_chains],
    )


def words_back(columns: Sequence[Ints]) -> int:
    """How much history these chains read."""
    return max(int(own[:, 1].max(initial=1)) for own in columns)


def stored_maps(fields: Fields) -> Ints:
    words, maps = len(fields["vocabulary"].words), array_field(fields, "maps", np.int32, ndim=2)
    check(len(maps) > PREDICTED and maps.shape[1] == words, "class maps")
    check_range(maps, 0, words, "classes")
    return maps


def stored_columns(fields: Fields, maps: Ints) -> Ints:
    columns = array_field(fields, "columns", np.int32, ndim=2)
    check(columns.shape[1] == 2, "columns")
    check_range(columns[:, 0], 0, len(maps), "columns")
    check_range(columns[:, 1], 0, MAX_ORDER, "columns")
    return columns
