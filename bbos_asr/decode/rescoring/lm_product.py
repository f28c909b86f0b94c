"""Several language models walked in step, each (state, word) pair asked once."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bbos_asr.arrays.growing import Growing
from bbos_asr.arrays.hashing import RowIndex
from bbos_asr.decode.lattice.lattices import EPSILON
from bbos_asr.kernel import Floats, Ints, Mask
from bbos_asr.lm.model import IMPOSSIBLE_LOG10_PROB, LN10, LanguageModel
from bbos_asr.lm.vocabulary import EOS, UNK

MERGE_WORDS = 6
"""The longest history that a search tells apart, unless a model has few states.

Paths that meet with equal states always merge, which loses nothing. Under a model that remembers
more than this, those with the same last words merge too, and keep the better path's state.
"""

REFUSED, SKIPPED = -1, -2
"""Word ids for a word that rules its paths out, and for one that a model passes over unread."""


@dataclass(frozen=True)
class Term:
    """A model's part in the cost of a path."""

    model: LanguageModel
    weight: float
    word_ids: Ints
    """The model's id for each word of the batch, or `REFUSED` or `SKIPPED`."""
    column: str | None = None
    """The column that gets its costs. None for an old LM, whose costs leave the graph's."""
    closed_unknown_cost: float = math.inf
    """What the unknown word costs if the model gives it no probability."""
    is_free: Mask | None = None
    """The words of the batch that the model reads, but whose costs do not count."""


class LmProduct:
    """The part of the models' product that has been asked for, as a deterministic automaton.

    State 0 is the start. Transition t goes by `asked[t]` = (state, word) to `next_state[t]`. An
    epsilon leaves the state as it is.
    """

    def __init__(self, terms: Sequence[Term]) -> None:
        self._terms = terms
        self._scorers = [term.model.scorer() for term in terms]
        self._word_ids = [np.append(term.word_ids, EOS).astype(np.int32) for term in terms]
        self.exact = all(term.model.has_few_states for term in terms)
        """Whether a search can keep every state, and so needs no beam."""
        self._is_told_apart = np.array([_states_are_told_apart(term.model) for term in terms], bool)
        self._asked = RowIndex(2)
        self._states = RowIndex(len(terms))
        self._groups = RowIndex(self._is_told_apart.sum() + MERGE_WORDS)
        self._last_words = Growing(np.int64, MERGE_WORDS)
        self.group = Growing(np.int64)
        """For each state, a number that it shares with the states that may stand in for it."""
        self.next_state = Growing(np.int64)
        self.costs = [Growing(np.float64) for _ in terms]
        self.weighted_cost = Growing(np.float64)
        """The terms' weighted sum, or infinity if any of them rules the word out."""
        start = [np.array([scorer.start], np.int64) for scorer in self._scorers]
        self._add_states(start, lambda _: np.full((1, MERGE_WORDS), EPSILON))

    @property
    def asked(self) -> Ints:
        return self._asked.rows

    def ask(self, states: Ints, words: Ints) -> Ints:
        """The transitions that leave `states` by `words`."""
        transitions, new = self._asked.add(np.column_stack((states, words)))
        if len(new):
            self._answer(states[new], words[new])
        return transitions

    def _answer(self, states: Ints, words: Ints) -> None:
        scored = np.flatnonzero(words != EPSILON)
        scored_states, scored_words = states[scored], words[scored]
        goes_on = scored_words > 0
        weighted, handles = np.zeros(len(words)), []
        for k, term in enumerate(self._terms):
            cost = np.zeros(len(words))
            cost[scored], following = self._step(
                k, self._states.rows[scored_states, k], scored_words
            )
            if (ruled_out := cost == np.inf).any():
                weighted[ruled_out], cost[ruled_out] = np.inf, 0.0
            weighted += term.weight * cost
            self.costs[k].extend(cost)
            handles.append(following[goes_on])
        next_state = np.where(words == EPSILON, states, 0)
        if goes_on.any():
            rows = scored[goes_on]
            earlier = self._last_words.values[:, 1:]
            next_state[rows] = self._add_states(
                handles, lambda new: np.column_stack((earlier[states[rows[new]]], words[rows[new]]))
            )
        self.next_state.extend(next_state)
        self.weighted_cost.extend(weighted)

    def _step(self, k: int, handles: Ints, words: Ints) -> tuple[Floats, Ints]:
        """Model k's costs, which are infinite where it rules a word out, and its next handles."""
        term, ids = self._terms[k], self._word_ids[k][words]
        cost, following = np.where(ids == REFUSED, np.inf, 0.0), handles.copy()
        read = np.flatnonzero(ids >= 0)
        if len(read):
            log10_prob, following[read] = self._scorers[k].advance(handles[read], ids[read])
            cost[read] = log10_prob * -LN10
            if len(ruled_out := read[~(log10_prob > IMPOSSIBLE_LOG10_PROB)]):
                cost[ruled_out] = np.where(ids[ruled_out] == UNK, term.closed_unknown_cost, np.inf)
        if term.is_free is not None:
            cost[term.is_free[words.clip(0)]] = 0.0
        return cost, following

    def _add_states(self, handles: list[Ints], last_words_of: Callable[[Ints], Ints]) -> Ints:
        states, new = self._states.add(np.column_stack(handles))
        if self._is_told_apart.all():
            self.group.extend(states[new])
        else:
            last_words = last_words_of(new)
            self._last_words.extend(last_words)
            told_apart = self._states[states[new]][:, self._is_told_apart]
            self.group.extend(self._groups.numbers(np.hstack((told_apart, last_words))))
        return states


def _states_are_told_apart(model: LanguageModel) -> bool:
    remembers_little = model.history_words is not None and model.history_words <= MERGE_WORDS
    return model.has_few_states or remembers_little
