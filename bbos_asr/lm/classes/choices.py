"""The two choices that make a word: one among the classes, and one among its class's words."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bbos_asr.arrays import ragged
from bbos_asr.kernel import Floats, Ints, vector_kernel
from bbos_asr.lm.vocabulary import BOS

_LOWEST_SCORE = np.float32(-70)  # below the best: smaller floats would be denormal, and slow


class Choices(NamedTuple):
    """What each word is to one factor: the `target`-th of `candidates`."""

    target: Ints
    candidates: Ints

    def offsets(self, words: Ints) -> Ints:
        """Where each word's candidates start, when all stand in one array, and their end."""
        return ragged.offsets(self.candidates[words])


class Partition(NamedTuple):
    """The words in their classes. `<s>` is no candidate of either factor."""

    of_class: Choices
    of_word: Choices
    members: Ints  # the words, class by class
    first_member: Ints  # per class, and one past the last

    @property
    def classes(self) -> int:
        return len(self.first_member) - 1

    def members_of(self, class_: int) -> Ints:
        return self.members[self.first_member[class_] : self.first_member[class_ + 1]]

    @classmethod
    def of(cls, classes: Ints) -> Partition:
        words = np.delete(np.arange(len(classes), dtype=np.int32), BOS)
        _, class_index, sizes = np.unique(classes[words], return_inverse=True, return_counts=True)
        by_class, first_member = np.argsort(class_index, kind="stable"), ragged.offsets(sizes)
        place = np.empty(len(words), np.int64)
        place[by_class] = np.arange(len(words))
        place -= first_member[class_index]

        def by_word(values: Ints, of_bos: int) -> Ints:
            return np.insert(values, BOS, of_bos).astype(np.int32)

        return cls(
            Choices(by_word(class_index, 0), np.full(len(classes), len(sizes), np.int32)),
            Choices(by_word(place, 0), by_word(sizes[class_index], 1)),
            words[by_class],
            first_member,
        )


def softmax(scores: Floats, offsets: Ints) -> Floats:
    """Normalise each run of float32 log scores, in place."""
    _subtract_maxima(scores, offsets)
    np.exp(scores, out=scores)
    _divide_by_sums(scores, offsets)
    return scores


@vector_kernel
def _subtract_maxima(scores: Floats, offsets: Ints) -> None:
    for row in range(len(offsets) - 1):
        run = scores[offsets[row] : offsets[row + 1]]
        highest = run[0]
        for at in range(len(run)):
            highest = max(highest, run[at])
        for at in range(len(run)):
            run[at] = max(run[at] - highest, _LOWEST_SCORE)


@vector_kernel
def _divide_by_sums(scores: Floats, offsets: Ints) -> None:
    for row in range(len(offsets) - 1):
        run = scores[offsets[row] : offsets[row + 1]]
        total = np.float32(0)
        for at in range(len(run)):
            total += run[at]
        for at in range(len(run)):
            run[at] /= total
