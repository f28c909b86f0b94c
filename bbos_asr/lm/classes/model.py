"""P(word | history) = P(class | history) × P(word | class, history), for any classes of words."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bbos_asr.kernel import Floats, Ints, tight_kernel
from bbos_asr.lm.chain import ChainTable, find_event, narrow
from bbos_asr.lm.classes.columns import PREDICTED, WORDS, stored_columns, stored_maps, words_back
from bbos_asr.lm.fields import Fields, check
from bbos_asr.lm.vocabulary import BOS, Vocabulary
from bbos_asr.lm.window import WindowModel


class Chain(NamedTuple):
    """One estimate of a factor. A factor is the weighted mean of its chains."""

    columns: Ints  # as in `ChainLayout`
    table: ChainTable
    weight: float


@dataclass(eq=False, repr=False)
class ClassModel(WindowModel):
    """Every word has one class in each map. A word chain's first column is the predicted class."""

    vocabulary: Vocabulary
    maps: Ints  # (maps, words)
    class_chains: list[Chain]
    word_chains: list[Chain]

    def __post_init__(self) -> None:
        self.history_words = words_back([c.columns for c in self.class_chains + self.word_chains])

    @cached_property
    def _bases(self) -> tuple[Floats, Floats]:
        return base_probs(self.maps[PREDICTED])

    def window_probs(self, rows: Ints) -> Floats:
        probs = np.ones(len(rows))
        factors = zip(
            (self.class_chains, self.word_chains), (PREDICTED, WORDS), self._bases, strict=True
        )
        for chains, target_map, base in factors:
            factor = np.zeros(len(rows))
            for columns, table, weight in chains:
                path = np.empty(len(columns) + 1, np.int64)
                _add_chain(table, self.maps, columns, target_map, base, weight, rows, path, factor)
            probs *= factor
        return probs

    def to_fields(self) -> Fields:
        names = ("vocabulary", "maps", "class_chains", "word_chains")
        return {name: getattr(self, name) for name in names}

    @classmethod
    def from_fields(cls, fields: Fields) -> ClassModel:
        maps = stored_maps(fields)

        def chain(stored: Fields) -> Chain:
            check(0 <= stored["weight"] <= 1, "chain weight")
            table = ChainTable.from_fields(stored["table"], maps.shape[1])
            return Chain(stored_columns(stored, maps), table, float(stored["weight"]))

        factors = (list(map(chain, fields[name])) for name in ("class_chains", "word_chains"))
        return cls(fields["vocabulary"], maps, *factors)


def base_probs(classes: Ints) -> tuple[Floats, Floats]:
    """For each word, the two factors of a uniform choice among all words but `<s>`."""
    sizes = np.bincount(np.delete(classes, BOS), minlength=len(classes))[classes]
    is_predicted = np.arange(len(classes)) != BOS
    return sizes / (len(classes) - 1), is_predicted / np.maximum(sizes, 1)


@tight_kernel
def _add_chain(
    table: ChainTable,
    maps: Ints,
    columns: Ints,
    target_map: int,
    base: Floats,
    weight: float,
    rows: Ints,
    path: Ints,
    out: Floats,
) -> None:
    """`path` keeps the last row's contexts, since rows with one history tend to come together."""
    path[0] = known = 0
    for row in range(len(rows)):
        prob, target = base[rows[row, 0]], maps[target_map, rows[row, 0]]
        is_seen = True
        for depth in range(len(columns) + 1 if prob < 1 else 0):
            if depth:
                word = rows[row, columns[depth - 1, 1]]
                value = maps[columns[depth - 1, 0], word] if word >= 0 else -1
                if depth > known or table.value[path[depth]] != value:
                    path[depth] = narrow(table, path[depth - 1], value)
                    known = depth - (path[depth] < 0)
                    if known < depth:
                        break
            context = path[depth]
            prob *= table.leftover[context]
            if is_seen and table.first_event[context] < table.first_event[context + 1]:
                event = find_event(table, context, target)
                is_seen = event >= 0
                prob += table.discounted[event] if is_seen else 0.0
        out[row] += weight * prob
