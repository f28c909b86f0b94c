"""A class model whose two factors are each a normalised product of count-based estimates.

A mean of estimates can only side with one of them. A product lets the word before, the word
before that and the run of classes each rule candidates out, which suits evidence that is nearly
independent (Klakow 1998). Normalising is cheap, since it runs over the classes and then over one
class's words, and never over the vocabulary.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.hashing import hash_rows
from bbos_asr.kernel import Floats, Ints
from bbos_asr.lm.classes.columns import PREDICTED, stored_maps, words_back
from bbos_asr.lm.classes.experts import Expert, add_scores, reaches
from bbos_asr.lm.fields import Fields
from bbos_asr.lm.vocabulary import BOS, Vocabulary
from bbos_asr.lm.window import WindowModel

_CANDIDATES_PER_PIECE = 1 << 18  # their scores stay in the processor's cache


class Choices(NamedTuple):
    """What each word is to one factor: the `target`-th of `candidates`."""

    target: Ints
    candidates: Ints

    def offsets(self, rows: Ints) -> Ints:
        """Where each window's candidates start, when all stand in one array, and their end."""
        return np.append(0, np.cumsum(self.candidates[rows[:, 0]], dtype=np.int64))


def choices_of(classes: Ints) -> tuple[Choices, Choices]:
    """For the class factor and the word factor. `<s>` is no candidate of either."""
    words = np.delete(np.arange(len(classes)), BOS)
    _, class_index, sizes = np.unique(classes[words], return_inverse=True, return_counts=True)
    place = np.empty(len(words), np.int64)
    place[np.argsort(class_index, kind="stable")] = np.arange(len(words))
    place -= (np.cumsum(sizes) - sizes)[class_index]

    def by_word(values: Ints, of_bos: int) -> Ints:
        return np.insert(values, BOS, of_bos).astype(np.int32)

    return (
        Choices(by_word(class_index, 0), np.full(len(classes), len(sizes), np.int32)),
        Choices(by_word(place, 0), by_word(sizes[class_index], 1)),
    )


@dataclass(eq=False, repr=False)
class ProductModel(WindowModel):
    """P(class | history) × P(word | class, history), each a softmax over its experts' scores."""

    vocabulary: Vocabulary
    maps: Ints  # (maps, words)
    class_experts: list[Expert]
    word_experts: list[Expert]

    def __post_init__(self) -> None:
        self.history_words = words_back([e.columns for e in self.class_experts + self.word_experts])

    @cached_property
    def _choices(self) -> tuple[Choices, Choices]:
        return choices_of(self.maps[PREDICTED])

    def window_probs(self, rows: Ints) -> Floats:
        rows, probs = rows[:, : 1 + self.history_words], np.empty(len(rows))
        # Equal histories then share a normaliser, and like ones find their contexts in the cache.
        order = np.argsort(rows[:, 1].astype(np.int64) << 32 | hash_rows(rows[:, 2:]) & 0xFFFFFFFF)
        probs[order] = self._sorted_probs(rows[order])
        return probs

    def _sorted_probs(self, rows: Ints) -> Floats:
        words, histories = rows[:, 0], rows[:, 1:]
        of_class, of_word = self._choices
        is_new = np.ones(len(rows), np.bool_)
        is_new[1:] = (histories[1:] != histories[:-1]).any(axis=1)
        history = np.cumsum(is_new) - 1
        probs = self._factor(self.class_experts, of_class, rows[is_new], history, words)
        # Words of one class after one history share their second normaliser as well.
        in_doubt = np.flatnonzero(of_word.candidates[words] > 1)
        keys = history[in_doubt] * len(self.vocabulary) + of_class.target[words[in_doubt]]
        order = np.argsort(keys, kind="stable")
        in_doubt, is_new = in_doubt[order], np.diff(keys[order], prepend=-1) != 0
        probs[in_doubt] *= self._factor(
            self.word_experts,
            of_word,
            rows[in_doubt[is_new]],
            np.cumsum(is_new) - 1,
            words[in_doubt],
        )
        return probs * (words != BOS)

    def _factor(
        self, experts: list[Expert], choices: Choices, rows: Ints, row_of_word: Ints, words: Ints
    ) -> Floats:
        """The probability of each word's target in its row. `row_of_word` never falls."""
        probs = np.empty(len(words))
        offsets, reach = choices.offsets(rows), reaches(rows)
        contexts = [expert.contexts(self.maps, rows) for expert in experts]
        starts = np.unique(offsets.searchsorted(range(0, offsets[-1], _CANDIDATES_PER_PIECE)))
        edges = np.union1d(starts, [len(rows)]).astype(np.int64)
        for first, stop in pairwise(edges):
            own = offsets[first : stop + 1] - offsets[first]
            # The slack takes the targets of a forged table, which lie below the vocabulary's size.
            scores = np.zeros(own[-1] + len(self.vocabulary), np.float32)
            for expert, found in zip(experts, contexts, strict=True):
                add_scores(expert, found[first:stop], reach[first:stop], own, scores)
            asked = slice(*row_of_word.searchsorted([first, stop]))
            slots = own[row_of_word[asked] - first] + choices.target[words[asked]]
            probs[asked] = softmax(scores[: own[-1]], own)[slots]
        return probs

    def to_fields(self) -> Fields:
        names = ("vocabulary", "maps", "class_experts", "word_experts")
        return {name: getattr(self, name) for name in names}

    @classmethod
    def from_fields(cls, fields: Fields) -> ProductModel:
        maps = stored_maps(fields)
        factors = (
            [Expert.from_fields(stored, maps) for stored in fields[name]]
            for name in ("class_experts", "word_experts")
        )
        return cls(fields["vocabulary"], maps, *factors)


def softmax(scores: Floats, offsets: Ints) -> Floats:
    """Normalise each run of log scores, in place."""
    sizes = np.diff(offsets)
    scores -= np.maximum.reduceat(scores, offsets[:-1]).repeat(sizes)
    np.exp(scores, out=scores)
    scores /= np.add.reduceat(scores, offsets[:-1]).repeat(sizes)
    return scores
