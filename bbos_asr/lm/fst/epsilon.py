"""The first-pass grammar, scored as the decoder scored it.

A decoder takes G's back-off arcs as epsilons, so a sentence costs its cheapest path through G. That
can be less than its ARPA score, and it is the amount to take out of a lattice. G is determinised as
it is walked: a state here is a subset of G's states, each with its residual cost, which is what it
costs above the cheapest.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.hashing import RowIndex, mix_bits
from bbos_asr.errors import InputError
from bbos_asr.kernel import Floats, Ints, inline, tight_kernel
from bbos_asr.lm.fst.grammar import Grammar, GrammarArrays, find_arc
from bbos_asr.lm.model import LanguageModel, Scorer
from bbos_asr.lm.vocabulary import EOS

_STEPS_PER_NAT = 1 << 16  # costs are rounded so that sets that differ by float noise are equal
_MAX_DEPTH = 32
_RECENT_QUERIES = 1 << 12


class EpsilonGrammar(LanguageModel):
    """Gives a sentence its cheapest path through `grammar`, or -inf if it has none."""

    has_few_states = True

    def __init__(self, grammar: Grammar) -> None:
        self.vocabulary = grammar.vocabulary
        self.start, self.no_history = int(grammar.start), grammar.scorer().no_history
        self.arrays = grammar.arrays
        # An n-gram's subset holds suffixes of one history: no more than a back-off chain.
        self.width = _longest_backoff_chain(grammar.backoff_state)

    def scorer(self) -> Scorer:
        return _SubsetScorer(self)


def _longest_backoff_chain(backoff_state: Ints) -> int:
    """The most states that backing off can pass through."""
    lower = backoff_state
    for length in range(1, _MAX_DEPTH + 1):
        lower = backoff_state[lower[lower >= 0]]
        if not len(lower):
            return length
    raise InputError(f"the old LM backs off more than {_MAX_DEPTH} times in a row.")


class _SubsetScorer(Scorer):
    """A subset of one state is that state. A larger one has the handle `~row`.

    Its row holds the states, padded with -1, and then their rounded residual costs.
    """

    def __init__(self, model: EpsilonGrammar) -> None:
        self.start, self.no_history = model.start, model.no_history
        self._arrays = model.arrays
        width = max(model.width, 4)
        self._subsets = RowIndex(2 * width)
        self._reached = _Reached(
            np.empty(width * _MAX_DEPTH, np.int64), np.empty(width * _MAX_DEPTH)
        )
        self._recent = np.zeros(_RECENT_QUERIES, np.int32)

    def advance(self, states: Ints, words: Ints) -> tuple[Floats, Ints]:
        cost, following = np.empty(len(states)), np.zeros(len(states), np.int64)
        known = self._subsets.rows
        subsets = np.empty((len(states), known.shape[1]), np.int64)
        room = self._reached, self._recent
        rows = _advance(self._arrays, known, states, words, *room, cost, following, subsets)
        if rows < 0:
            raise InputError("the old LM is no back-off n-gram. Give the G.fst that arpa2fst made.")
        if rows:
            following[following < 0] = ~self._subsets.numbers(subsets[:rows])
        return cost / -math.log(10), following


class _Reached(NamedTuple):
    """Room for the states that a word leads to, sorted, and the cheapest cost of each."""

    state: Ints
    cost: Floats


@inline
def _relax(reached: _Reached, count: int, state: int, cost: float) -> int:
    """Add a state to the first `count`, or lower its cost. Gives the new count."""
    place = 0
    while place < count and reached.state[place] < state:
        place += 1
    if place < count and reached.state[place] == state:
        reached.cost[place] = min(reached.cost[place], cost)
        return count
    for later in range(count, place, -1):
        reached.state[later] = reached.state[later - 1]
        reached.cost[later] = reached.cost[later - 1]
    reached.state[place] = state
    reached.cost[place] = cost
    return count + 1


@inline
def _take_word(
    grammar: GrammarArrays, state: int, cost: float, word: int, reached: _Reached, count: int
) -> int:
    """Take `word` from a state and from each that it backs off to. Gives the new count."""
    while state >= 0:
        arc = find_arc(grammar, state, word)
        if arc >= 0:
            next_state = 0 if word == EOS else grammar.next_state[arc]
            count = _relax(reached, count, next_state, cost + grammar.cost[arc])
        cost += grammar.backoff_cost[state]
        state = grammar.backoff_state[state]
    return count


@inline
def _drop_dominated(grammar: GrammarArrays, reached: _Reached, count: int) -> int:
    """Drop the states that another one backs off to for no more. Gives the new count."""
    for upper in range(count):
        state, cost = reached.state[upper], reached.cost[upper]
        while grammar.backoff_state[state] >= 0:
            cost += grammar.backoff_cost[state]
            state = grammar.backoff_state[state]
            for lower in range(count):
                if reached.state[lower] == state and cost <= reached.cost[lower]:
                    reached.cost[lower] = np.inf
    kept = 0
    for member in range(count):
        if reached.cost[member] < np.inf:
            reached.state[kept] = reached.state[member]
            reached.cost[kept] = reached.cost[member]
            kept += 1
    return kept


@tight_kernel
def _advance(
    grammar: GrammarArrays,
    subsets: Ints,
    states: Ints,
    words: Ints,
    reached: _Reached,
    recent: Ints,
    cost: Floats,
    following: Ints,
    new_subsets: Ints,
) -> int:
    """Fill in the last three, and count the new subsets; -1 if one does not fit in a row.

    Each `following` of -1 stands for the next of the new subsets. `recent` holds the places of
    earlier queries by their hash, and may start with any that are not negative.
    """
    width = subsets.shape[1] // 2
    rows = 0
    for at in range(len(states)):
        # Beside a larger model, many paths ask this one the same.
        slot = mix_bits(np.uint64(states[at] << 24), words[at]) % np.uint64(_RECENT_QUERIES)
        same, recent[slot] = recent[slot], at
        is_repeat = same < at and states[same] == states[at] and words[same] == words[at]
        if is_repeat and following[same] >= 0:
            cost[at], following[at] = cost[same], following[same]
            continue
        count = 0
        for member in range(1 if states[at] >= 0 else width):
            state, residual = states[at], 0.0
            if state < 0:
                residual = subsets[~state, width + member] / _STEPS_PER_NAT
                state = subsets[~state, member]
            count = _take_word(grammar, state, residual, words[at], reached, count)
        count = _drop_dominated(grammar, reached, count)
        cost[at] = np.inf
        for member in range(count):
            cost[at] = min(cost[at], reached.cost[member])
        if count > width:
            return -1
        if count == 1:
            following[at] = reached.state[0]
        elif count > 1:
            for member in range(width):
                residual = reached.cost[member] - cost[at] if member < count else 0.0
                new_subsets[rows, member] = reached.state[member] if member < count else -1
                new_subsets[rows, width + member] = round(residual * _STEPS_PER_NAT)
            following[at] = -1
            rows += 1
    return rows
