"""A back-off grammar as a tree of states, in the form in which it is grown, fitted and pruned.

A word's weight in a state is that of its arc in the nearest state on the way to the root. Its
probability is that weight over the state's total. This is an ordinary back-off model, whose
back-off weight is the parent's total over the state's own, and any weights sum to one.

Unlike an n-gram's, a state may list a word that its parent does not.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.sorting import search
from bbos_asr.kernel import Floats, Ints, inline, kernel
from bbos_asr.lm.fst.grammar import Grammar, restricted
from bbos_asr.lm.vocabulary import BOS, Vocabulary

ROOT = 0
TINY = 1e-30

_STATIONARY_ROUNDS = 2
_ROUNDING = 1e-10


class StateTree(NamedTuple):
    """Parents come before their children. The root's arcs are the word ids, `<s>` included."""

    first_arc: Ints  # per state, and one past the last
    parent: Ints  # per state: where it backs off to. The root's is -1.
    word: Ints  # per arc, sorted within a state
    weight: Floats
    next_state: Ints
    shadowed: Ints  # the arc that the word would take without this one, or -1 at the root

    @property
    def start(self) -> int:
        return int(self.next_state[BOS])


@inline
def arcs_of(tree: StateTree, state: int) -> range:
    """Unsigned, which spares each index the test for a negative one."""
    return range(np.uint32(tree.first_arc[state]), np.uint32(tree.first_arc[state + 1]))


@kernel
def find_arcs(tree: StateTree, states: Ints, words: Ints) -> Ints:
    """The arc that each word takes from each state, after any backing off."""
    arcs = np.empty(len(words), np.int32)
    for at, word in enumerate(words):
        state, arc = states[at], -1
        while arc < 0 and state != ROOT:
            arc = search(tree.word, tree.first_arc[state], tree.first_arc[state + 1], word)
            state = tree.parent[state]
        arcs[at] = word if arc < 0 else arc
    return arcs


@kernel
def totals(tree: StateTree) -> Floats:
    """Each state's sum of weights, over all words."""
    total = np.empty(len(tree.parent))
    for state in range(len(total)):
        listed, unlisted = 0.0, 0.0 if state == ROOT else total[tree.parent[state]]
        for arc in arcs_of(tree, state):
            listed += tree.weight[arc]
            if state != ROOT:
                unlisted -= tree.weight[tree.shadowed[arc]]
        total[state] = max(listed + max(unlisted, 0.0), TINY)
    return total


@kernel
def exposures(tree: StateTree, visits: Floats) -> Floats:
    """How often each arc is taken for each unit of its weight, if the states have these `visits`.

    That is the sum of visits / total over the states in which the word takes this arc.
    """
    exposure = np.zeros(len(tree.word))
    of_subtree = visits / totals(tree)
    for state in range(len(visits) - 1, -1, -1):
        for arc in arcs_of(tree, state):
            exposure[arc] += of_subtree[state]
            if exposure[arc] < _ROUNDING * of_subtree[state]:  # every visit takes another arc
                exposure[arc] = 0.0
            if state != ROOT:
                exposure[tree.shadowed[arc]] -= of_subtree[state]
        if state != ROOT:
            of_subtree[tree.parent[state]] += of_subtree[state]
    return exposure


def sums_by(group: Ints, values: Floats, groups: int = 0) -> Floats:
    return np.bincount(group, values, groups).astype(np.float64, copy=False)


def stationary_visits(tree: StateTree, visits: Floats) -> Floats:
    """The share of the grammar's own text that is read in each state, from a close guess."""
    for _ in range(_STATIONARY_ROUNDS):
        uses = exposures(tree, visits)
        uses *= tree.weight
        visits = sums_by(tree.next_state, uses, len(visits))
    return visits


def as_grammar(tree: StateTree, vocabulary: Vocabulary) -> Grammar:
    log_total = np.log(totals(tree))
    cost = log_total.repeat(np.diff(tree.first_arc)) - np.log(tree.weight.clip(TINY))
    backoff_cost = log_total - log_total[np.maximum(tree.parent, ROOT)]
    grammar = Grammar(
        vocabulary,
        tree.start,
        tree.first_arc,
        tree.word,
        cost.astype(np.float32),
        tree.next_state,
        tree.parent,
        backoff_cost.astype(np.float32),
    )
    return restricted(grammar, None)
