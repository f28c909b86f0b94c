"""The first-pass grammar, scored as the decoder scored it.

A decoder takes G's back-off arcs as epsilons, so a sentence costs its cheapest path through G. That
can be less than its ARPA score, and it is the amount to take out of a lattice. G is determinised as
it is walked: a state here is a set of G's states, each with what it costs above the cheapest.
"""

from __future__ import annotations

import math

import numpy as np

from bbos_asr.arrays.growing import RowIndex
from bbos_asr.arrays.sorting import search
from bbos_asr.errors import InputError
from bbos_asr.kernel import Floats, Ints, inline, kernel
from bbos_asr.lm.fst.grammar import Grammar
from bbos_asr.lm.model import LanguageModel, Scorer
from bbos_asr.lm.vocabulary import EOS

_STEPS_PER_NAT = 1 << 16  # costs are rounded so that sets that differ by float noise are equal
_MAX_DEPTH = 32

Graph = tuple[Ints, Ints, Floats, Ints, Ints, Floats]


class EpsilonGrammar(LanguageModel):
    """Gives a sentence its cheapest path through `grammar`, or -inf if it has none."""

    def __init__(self, grammar: Grammar) -> None:
        self.vocabulary, self.start = grammar.vocabulary, int(grammar.start)
        self.graph: Graph = (
            grammar.first_arc,
            grammar.word,
            grammar.cost,
            grammar.next_state,
            grammar.backoff_state,
            grammar.backoff_cost,
        )
        # An n-gram's set holds suffixes of one history, so it is no longer than a back-off chain.
        self.width, lower = 1, grammar.backoff_state
        while len(lower := lower[lower >= 0]):
            self.width, lower = self.width + 1, grammar.backoff_state[lower]
            if self.width > _MAX_DEPTH:
                raise InputError(f"the old LM backs off more than {_MAX_DEPTH} times in a row.")

    def scorer(self) -> Scorer:
        return _SetScorer(self)


class _SetScorer(Scorer):
    """A set of one state is that state. Larger sets have negative handles."""

    def __init__(self, model: EpsilonGrammar) -> None:
        self.start, self._graph = model.start, model.graph
        self._sets = RowIndex(2 * max(model.width, 4))

    def advance(self, states: Ints, words: Ints) -> tuple[Floats, Ints]:
        cost, following, sets, fitted = _advance(self._graph, self._sets.rows, states, words)
        if not fitted:
            raise InputError("the old LM is no back-off n-gram. Give the G.fst that arpa2fst made.")
        if len(sets):
            following[following < 0] = ~self._sets.add(sets)[0]
        return cost / -math.log(10), following


@inline
def _spread(
    graph: Graph, state: int, paid: float, word: int, reached: Ints, costs: Floats, count: int
) -> int:
    """Take `word` from a state and from each below it. `reached` stays sorted and distinct."""
    while state >= 0:
        arc = search(graph[1], graph[0][state], graph[0][state + 1], word)
        if arc >= 0:
            following, cost = 0 if word == EOS else graph[3][arc], paid + graph[2][arc]
            place = 0
            while place < count and reached[place] < following:
                place += 1
            if place < count and reached[place] == following:
                costs[place] = min(costs[place], cost)
            else:
                for later in range(count, place, -1):
                    reached[later], costs[later] = reached[later - 1], costs[later - 1]
                reached[place], costs[place] = following, cost
                count += 1
        paid += graph[5][state]
        state = graph[4][state]
    return count


@inline
def _drop_dominated(graph: Graph, reached: Ints, costs: Floats, count: int) -> int:
    """Drop the states that another one backs off to for no more."""
    for upper in range(count):
        state, paid = reached[upper], costs[upper]
        while graph[4][state] >= 0:
            paid += graph[5][state]
            state = graph[4][state]
            for lower in range(count):
                if reached[lower] == state and paid <= costs[lower]:
                    costs[lower] = np.inf
    kept = 0
    for member in range(count):
        if costs[member] < np.inf:
            reached[kept], costs[kept] = reached[member], costs[member]
            kept += 1
    return kept


@kernel
def _advance(
    graph: Graph, sets: Ints, states: Ints, words: Ints
) -> tuple[Floats, Ints, Ints, bool]:
    """Costs and next states. Each next state of -1 stands for the next row of the new sets."""
    width = sets.shape[1] // 2
    reached, costs = np.empty(width * _MAX_DEPTH, np.int64), np.empty(width * _MAX_DEPTH)
    cost, following = np.empty(len(states)), np.zeros(len(states), np.int64)
    new_sets, rows = np.empty((len(states), 2 * width), np.int64), 0
    for i in range(len(states)):
        count = 0
        for member in range(1 if states[i] >= 0 else width):
            state, extra = states[i], 0.0
            if state < 0:
                state, extra = sets[~state, member], sets[~state, width + member] / _STEPS_PER_NAT
            count = _spread(graph, state, extra, words[i], reached, costs, count)
        count = _drop_dominated(graph, reached, costs, count)
        cost[i] = np.inf
        for member in range(count):
            cost[i] = min(cost[i], costs[member])
        if count > width:
            return cost, following, new_sets[:0], False
        if count == 1:
            following[i] = reached[0]
        elif count > 1:
            for member in range(width):
                extra = costs[member] - cost[i] if member < count else 0.0
                new_sets[rows, member] = reached[member] if member < count else -1
                new_sets[rows, width + member] = round(extra * _STEPS_PER_NAT)
            following[i] = -1
            rows += 1
    return cost, following, new_sets[:rows], True
