"""The word n-grams that a product model's experts hold."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bbos_asr.arrays.ragged import offsets
from bbos_asr.kernel import Ints
from bbos_asr.lm.classes.choices import Partition
from bbos_asr.lm.classes.columns import PREDICTED, WORDS
from bbos_asr.lm.classes.experts import Expert
from bbos_asr.lm.vocabulary import BOS


def listed_ngrams(
    class_experts: Sequence[Expert], word_experts: Sequence[Expert], maps: Ints, order: int
) -> list[Ints]:
    """As `LanguageModel.seen_ngrams` gives them.

    The class factor has those whose last word is alone in its class, and the word factor the rest.
    A stored table's values are not checked when it is opened, so indices are clipped here.
    """
    partition = Partition.of(maps[PREDICTED])
    is_alone = np.diff(partition.first_member) == 1
    first_member_by_label = offsets(np.bincount(maps[PREDICTED][partition.members]))

    def rows_of(history: list[Ints], places: Ints) -> Ints:
        rows = np.column_stack([*history[::-1], partition.members.take(places, mode="clip")])
        return rows[(rows[:, 1:] != BOS).all(axis=1)].clip(0, maps.shape[1] - 1)

    ngrams = []
    for length in range(2, order + 1):
        found = []
        if expert := _reading_words(class_experts, length - 1):
            history, classes = expert.tree.events_at(length - 1)
            events = np.flatnonzero(is_alone.take(classes, mode="clip"))
            places = partition.first_member.take(classes[events], mode="clip")
            found.append(rows_of([column[events] for column in history], places))
        if expert := _reading_words(word_experts, length - 1):
            (labels, *history), targets = expert.tree.events_at(length)
            found.append(
                rows_of(history, first_member_by_label.take(labels, mode="clip") + targets)
            )
        if found:
            ngrams.append(np.concatenate(found))
    return ngrams


def _reading_words(experts: Sequence[Expert], words: int) -> Expert | None:
    """The first expert whose history starts with so many of the last words, in their order."""
    wanted = [[WORDS, lag] for lag in range(1, words + 1)]
    for expert in experts:
        if expert.columns[expert.columns[:, 1] > 0][:words].tolist() == wanted:
            return expert
    return None
