"""Several language models walked in step, each (state, word) pair asked once."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.growing import Growing
from bbos_asr.arrays.hashing import RowIndex
from bbos_asr.decode.lattice.lattices import EPSILON, FINAL
from bbos_asr.kernel import Floats, Ints, Mask, kernel, tight_kernel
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


class _Pricing(NamedTuple):
    """A `Term` as kernels take it. Its arrays have a place for epsilon, and last for `FINAL`."""

    word_ids: Ints
    is_free: Mask
    weight: float
    closed_unknown_cost: float

    @classmethod
    def of(cls, term: Term) -> _Pricing:
        word_ids = np.append(term.word_ids, EOS).astype(np.int32)
        word_ids[EPSILON] = SKIPPED
        is_free = np.zeros(len(word_ids), np.bool_)
        if term.is_free is not None:
            is_free[:FINAL] = term.is_free
        return cls(word_ids, is_free, float(term.weight), float(term.closed_unknown_cost))


class LmProduct:
    """The part of the models' product that has been asked for, as a deterministic automaton.

    State 0 is the start. Transition t goes by `asked[t]` = (state, word) to `next_state[t]`. An
    epsilon leaves the state as it is.
    """

    def __init__(self, terms: Sequence[Term]) -> None:
        self._scorers = [term.model.scorer() for term in terms]
        self._pricings = [_Pricing.of(term) for term in terms]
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
        self._start = np.array([[scorer.start for scorer in self._scorers]], np.int64)
        self._add_states(self._start, lambda _: np.full((1, MERGE_WORDS), EPSILON))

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
        handles, weighted = self._states[states], np.zeros(len(words))
        for k, (scorer, pricing) in enumerate(zip(self._scorers, self._pricings, strict=True)):
            read, own_handles, own_words = _queries(pricing.word_ids, words, handles, k)
            log10_probs: Floats = np.empty(0)
            if len(read):
                log10_probs, handles[read, k] = scorer.advance(own_handles, own_words)
            cost = np.empty(len(words))
            _price(pricing, words, np.ascontiguousarray(log10_probs, np.float64), cost, weighted)
            self.costs[k].extend(cost)
        self.weighted_cost.extend(weighted)
        handles[words == FINAL] = self._start  # no path goes on, so no new state is needed

        def last_words_of(new: Ints) -> Ints:
            return np.column_stack((self._last_words.values[states[new], 1:], words[new]))

        self.next_state.extend(self._add_states(handles, last_words_of))

    def _add_states(self, handles: Ints, last_words_of: Callable[[Ints], Ints]) -> Ints:
        """The state of each row of the models' handles."""
        states, new = self._states.add(handles)
        if self._is_told_apart.all():
            self.group.extend(states[new])
        else:
            last_words = last_words_of(new)
            self._last_words.extend(last_words)
            told_apart = self._states[states[new]][:, self._is_told_apart]
            self.group.extend(self._groups.numbers(np.hstack((told_apart, last_words))))
        return states


@kernel
def _queries(word_ids: Ints, words: Ints, handles: Ints, k: int) -> tuple[Ints, Ints, Ints]:
    """The places of the words that model k reads, with its handles there and its ids for them."""
    read, own_handles = np.empty(len(words), np.int64), np.empty(len(words), np.int64)
    own_words, count = np.empty(len(words), np.int32), 0
    for at, word in enumerate(words):
        read[count], own_handles[count], own_words[count] = at, handles[at, k], word_ids[word]
        count += word_ids[word] >= 0
    return read[:count], own_handles[:count], own_words[:count]


@tight_kernel
def _price(
    pricing: _Pricing, words: Ints, log10_probs: Floats, costs: Floats, weighted: Floats
) -> None:
    """Fill in a model's `costs` from its scores of the words that it read, and add to `weighted`.

    A word that it rules out costs 0 in `costs`, and infinity in `weighted`.
    """
    answered = 0
    for at, word in enumerate(words):
        word_id = pricing.word_ids[word]
        cost = 0.0 if word_id == SKIPPED else np.inf
        if word_id >= 0:
            if log10_probs[answered] > IMPOSSIBLE_LOG10_PROB:
                cost = log10_probs[answered] * -LN10
            elif word_id == UNK:
                cost = pricing.closed_unknown_cost
            answered += 1
        if pricing.is_free[word]:
            cost = 0.0
        if cost == np.inf:
            weighted[at], cost = np.inf, 0.0
        costs[at] = cost
        weighted[at] += pricing.weight * cost


def _states_are_told_apart(model: LanguageModel) -> bool:
    remembers_little = model.history_words is not None and model.history_words <= MERGE_WORDS
    return model.has_few_states or remembers_little
