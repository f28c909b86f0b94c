"""Models whose state is simply the last few words."""

from __future__ import annotations

from abc import abstractmethod

import numpy as np

from bbos_asr.kernel import Floats, Ints, kernel
from bbos_asr.lm.model import LanguageModel, RowScorer, Scorer, checked_queries
from bbos_asr.lm.vocabulary import BOS

NOT_KNOWN = -1
"""A word before those that a `Scorer.no_history` state has seen."""


def windows(tokens: Ints, history_words: int) -> Ints:
    """A row for each token but `<s>`: the token, then the words before it, latest first.

    Before a sentence's start, every word is `<s>`.
    """
    return windows_at(tokens, np.flatnonzero(tokens != BOS), history_words)


@kernel
def windows_at(tokens: Ints, places: Ints, history_words: int) -> Ints:
    """`windows`, for the tokens at these places only."""
    rows = np.empty((len(places), history_words + 1), np.int32)
    for row, place in enumerate(places):
        for lag in range(history_words + 1):
            rows[row, lag] = tokens[place]
            place -= tokens[place] != BOS
    return rows


def cut_short(rows: Ints, known_words: Ints) -> None:
    """Leave each window only so many words of history, unless those reach back to `<s>`."""
    lags = np.arange(rows.shape[1])
    is_unknown = lags > known_words[:, None]
    is_whole = ((rows == BOS) & ~is_unknown).any(axis=1, keepdims=True)
    rows[is_unknown & ~is_whole] = NOT_KNOWN


class WindowModel(LanguageModel):
    history_words: int

    @abstractmethod
    def window_probs(self, rows: Ints) -> Floats:
        """P(row[0] | row[1:]) for rows as `windows` gives them, which may be longer than needed."""

    def score_batch(self, tokens: Ints) -> Floats:
        log10_probs = np.zeros(len(tokens))
        log10_probs[tokens != BOS] = _log10(self.window_probs(windows(tokens, self.history_words)))
        return log10_probs

    def scorer(self) -> Scorer:
        return _WindowScorer(self)


def _log10(probs: Floats) -> Floats:
    return np.log10(np.maximum(probs, 1e-99))


class _WindowScorer(RowScorer):
    def __init__(self, model: WindowModel) -> None:
        self._model = model
        super().__init__(
            start=np.full(model.history_words, BOS, np.int32),
            no_history=np.full(model.history_words, NOT_KNOWN, np.int32),
        )

    def advance(self, states: Ints, words: Ints) -> tuple[Floats, Ints]:
        states, words = checked_queries(states, words, len(self.states), self._model.vocabulary)
        rows = np.column_stack([words, self.states[states]])
        return _log10(self._model.window_probs(rows)), self.states.numbers(rows[:, :-1])
