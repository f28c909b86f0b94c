"""How well a system does on the words that matter most: rare ones, and the user's phrases."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bbos_asr.io.files import split_words
from bbos_asr.score.alignment import CORRECT
from bbos_asr.score.conventions import Conventions
from bbos_asr.score.system import Score

RARE_ONCE_IN = 10_000  # words of the reference


class Recall(NamedTuple):
    """How often the reference has them, how many of those were found, and how many made up."""

    said: int
    found: int
    false_alarms: int

    @property
    def percent(self) -> float:
        return 100 * self.found / self.said if self.said else math.nan


def rare_word_recall(score: Score) -> Recall:
    """A word is rare if the reference has it once in 10,000 words or less, or just once.

    Words that the reference lacks altogether are rare too, and so are false alarms.
    """
    operations, said, heard, _ = score.columns
    most = max(1, score.total.words // RARE_ONCE_IN)
    common = {"", *(word for word, count in Counter(said).items() if count > most)}
    is_said, is_heard = (np.array([w not in common for w in side], bool) for side in (said, heard))
    is_right = operations == CORRECT
    counts = is_said.sum(), (is_said & is_right).sum(), (is_heard & ~is_right).sum()
    return Recall(*map(int, counts))


class Phrases:
    """The user's phrases, in the form in which transcripts are compared, and in either case."""

    def __init__(self, phrases: Sequence[str], conventions: Conventions) -> None:
        lines = conventions.rewrite("\n".join(phrases)).lower().split("\n")
        self._phrases = {tuple(split_words(line)) for line in lines} - {()}
        self._lengths: dict[str, set[int]] = {}  # of the phrases that start with each word
        for phrase in self._phrases:
            self._lengths.setdefault(phrase[0], set()).add(len(phrase))

    def recall(self, score: Score) -> Recall:
        """A phrase is found if the system has all of it, where the alignment puts it."""
        _, said, heard, spans = score.columns
        in_reference, in_hypothesis = (
            {found for span in spans for found in self._occurrences(side[span], span.start)}
            for side in (said, heard)
        )
        found = len(in_reference & in_hypothesis)
        return Recall(len(in_reference), found, len(in_hypothesis) - found)

    def _occurrences(
        self, cells: np.ndarray, first_column: int
    ) -> Iterator[tuple[tuple[str, ...], int, int]]:
        """Each phrase in one side of an alignment, with its first and last column."""
        columns = [column for column, cell in enumerate(cells, first_column) if cell]
        words = [cell.lower() for cell in cells if cell]
        for start, word in enumerate(words):
            for length in self._lengths.get(word, ()):
                phrase = tuple(words[start : start + length])
                if len(phrase) == length and phrase in self._phrases:
                    yield phrase, columns[start], columns[start + length - 1]
