"""Several language models walked in step, each (state, word) pair asked once."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bbos_asr.arrays.growing import Growing, RowIndex
from bbos_asr.decode.lattice.lattices import EPSILON
from bbos_asr.kernel import Ints
from bbos_asr.lm.model import IMPOSSIBLE_LOG10_PROB, LanguageModel
from bbos_asr.lm.vocabulary import EOS, UNK

MERGE_WORDS = 6
"""How many last words two paths must share to merge, if a model's keys are not exact.

Hidden tags remember far more than the last two words, and a beam keeps the cost of this low.
"""


@dataclass(frozen=True)
class Term:
    """A model's part in the cost of a path."""

    model: LanguageModel
    weight: float
    word_ids: Ints
    """The model's id for each word of the batch."""
    closed_unknown_cost: float = math.inf
    """What the unknown word costs if the model gives it no probability."""


class LmProduct:
    """The part of the models' product that has been asked for, as a deterministic automaton.

    State 0 is the start. Transition t goes by `asked[t]` = (state, word) to `next_state[t]`. An
    epsilon leaves the state as it is.
    """

    def __init__(self, terms: Sequence[Term]) -> None:
        self._terms = terms
        self._scorers = [term.model.scorer() for term in terms]
        self._word_ids = [np.append(term.word_ids, EOS).astype(np.int32) for term in terms]
        self.exact = all(term.model.exact_merging for term in terms)
        self._asked = RowIndex(2)
        self._states, self._groups = RowIndex(len(terms)), RowIndex(len(terms) + MERGE_WORDS)
        self._last_words = Growing(np.int64, MERGE_WORDS)
        self._handles = [Growing(np.int64) for _ in terms]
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
            if len(scored):
                ids = self._word_ids[k][scored_words]
                log10_prob, following = self._scorers[k].advance(
                    self._handles[k].values[scored_states], ids
                )
                cost[scored] = log10_prob * -math.log(10)
                ruled_out = ~(log10_prob > IMPOSSIBLE_LOG10_PROB)
                if ruled_out.any():
                    unknown = ids[ruled_out] == UNK
                    cost[scored[ruled_out]] = np.where(unknown, term.closed_unknown_cost, np.inf)
                    weighted[cost == np.inf] = np.inf
                    cost[cost == np.inf] = 0.0
                handles.append(following[goes_on])
            weighted += term.weight * cost
            self.costs[k].extend(cost)
        next_state = np.where(words == EPSILON, states, 0)
        if goes_on.any():
            rows = scored[goes_on]
            earlier = self._last_words.values[:, 1:]
            next_state[rows] = self._add_states(
                handles, lambda new: np.column_stack((earlier[states[rows[new]]], words[rows[new]]))
            )
        self.next_state.extend(next_state)
        self.weighted_cost.extend(weighted)

    def _add_states(self, handles: list[Ints], last_words_of: Callable[[Ints], Ints]) -> Ints:
        keys = [s.merge_keys(states) for s, states in zip(self._scorers, handles, strict=True)]
        identities = [
            keys[k] if term.model.exact_merging else handles[k]
            for k, term in enumerate(self._terms)
        ]
        states, new = self._states.add(np.column_stack(identities))
        for kept, given in zip(self._handles, handles, strict=True):
            kept.extend(given[new])
        if self.exact:
            self.group.extend(states[new])
        else:
            last_words = last_words_of(new)
            self._last_words.extend(last_words)
            self.group.extend(
                self._groups.add(np.hstack((np.column_stack(keys)[new], last_words)))[0]
            )
        return states
