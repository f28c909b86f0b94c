"""Pruning a tree of states to a number of arcs, and fitting what stays to the whole tree.

The whole tree's own text visits each state and uses each arc at some rate. When an arc goes, its
uses fall to the arc that it shadowed, and when a state goes, its visits fall to its parent. The
weights that reproduce those expected counts have the least relative entropy to the whole tree.

No arc may weigh less than the one that it shadows, just as in an interpolated n-gram. Kaldi and k2
take back-off arcs as epsilons, and would simply go round such an arc.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.ragged import offsets
from bbos_asr.kernel import Floats, Ints, Mask, inline, kernel, tight_kernel
from bbos_asr.lm.compile.class_backoff.tree import (
    ROOT,
    TINY,
    StateTree,
    arcs_of,
    exposures,
    sums_by,
)

_FIRST_PRICE = 1e-4  # in nats a token, for all the arcs that there is room for
_BISECTIONS = 9
_FIRST_FITS = 4
_FITS_PER_ROUND = 2
_LAST_FITS = 5
_LARGEST_STEP = 4.0
_ROOT_VISITS = 1e-3  # no text is read at the root, which must serve for words without a history


class _Counts(NamedTuple):
    """Expected counts, for each token of the whole tree's text."""

    visits: Floats  # per state
    uses: Floats  # per arc


class _Choice(NamedTuple):
    keep_state: Mask
    keep_arc: Mask
    size: int


def prune_tree(tree: StateTree, visits: Floats, max_arcs: int) -> StateTree:
    """Double the price of an arc, and refit those that are still worth it, until they fit."""
    visits = visits.copy()
    visits[ROOT] += _ROOT_VISITS
    counts = _Counts(visits, exposures(tree, visits) * tree.weight)
    tree = tree._replace(weight=tree.weight.copy())
    _fit(tree, counts, _FIRST_FITS)
    price = _FIRST_PRICE / max_arcs
    while (choice := _choose(tree, counts, price)).size > max_arcs:
        tree, counts = _without_the_rest(tree, counts, choice)
        _fit(tree, counts, _FITS_PER_ROUND)
        price *= 2
    # The last step may have gone too far.
    too_low = price / 4
    for _ in range(_BISECTIONS):
        middle = (too_low * price) ** 0.5
        if (larger := _choose(tree, counts, middle)).size <= max_arcs:
            price, choice = middle, larger
        else:
            too_low = middle
    tree, counts = _without_the_rest(tree, counts, choice)
    _fit(tree, counts, _LAST_FITS)
    return tree


def _fit(tree: StateTree, counts: _Counts, rounds: int) -> None:
    for _ in range(rounds):
        _scale(tree, counts.uses.copy(), exposures(tree, counts.visits))


@tight_kernel
def _scale(tree: StateTree, uses: Floats, exposure: Floats) -> None:
    """One step of iterative scaling, towards the weights at which each arc has its `uses`.

    An arc that would fall below the one that it shadows shares that one's weight, so their counts
    are pooled, in place.
    """
    words = tree.first_arc[ROOT + 1]
    for arc in range(len(uses) - 1, words - 1, -1):
        lower = tree.shadowed[arc]
        if uses[arc] < exposure[arc] * tree.weight[lower]:
            uses[lower] += uses[arc]
            exposure[lower] += exposure[arc]
    for arc in range(len(uses)):
        weight = tree.weight[arc]
        if exposure[arc] > TINY:
            wanted = uses[arc] / exposure[arc]
            weight = min(max(wanted, weight / _LARGEST_STEP), weight * _LARGEST_STEP)
        if arc >= words:
            weight = max(weight, tree.weight[tree.shadowed[arc]])
        tree.weight[arc] = weight


def _choose(tree: StateTree, counts: _Counts, price: float) -> _Choice:
    """Keep what gains more than `price` nats a token for each of its arcs."""
    keep_state = np.ones(len(tree.parent), np.bool_)
    keep_arc = np.ones(len(tree.word), np.bool_)
    exposure = exposures(tree, counts.visits)
    _weigh(tree, counts.uses.copy(), exposure, price, keep_state, keep_arc)
    _drop_unreachable(tree, keep_state, keep_arc)
    size = int(np.count_nonzero(keep_arc) + np.count_nonzero(keep_state))
    return _Choice(keep_state, keep_arc, size - 2)  # the root has no back-off arc, and <s> no arc


@inline
def _opens_a_state(tree: StateTree, arc: int) -> bool:
    return bool(tree.next_state[arc] != tree.next_state[tree.shadowed[arc]])


@inline
def _loss(uses: float, modelled_uses: float) -> float:
    """The relative entropy between Poisson counts with these means."""
    return uses * np.log((uses + TINY) / (modelled_uses + TINY)) - uses + modelled_uses


@kernel
def _ceilings(tree: StateTree) -> Floats:
    """How far each arc's weight can rise before it reaches that of an arc that shadows it."""
    ceiling = np.full(len(tree.word), np.inf, np.float32)
    for arc in range(tree.first_arc[ROOT + 1], len(ceiling)):
        lower = tree.shadowed[arc]
        if tree.weight[arc] > tree.weight[lower]:
            ceiling[lower] = min(ceiling[lower], tree.weight[arc])
    return ceiling


@kernel
def _weigh(
    tree: StateTree, uses: Floats, exposure: Floats, price: float, keep_state: Mask, keep_arc: Mask
) -> None:
    """Decide from the leaves to the root. The counts of an arc that goes are pooled, in place.

    An arc is worth what would be lost if it shared one weight with the arc that it shadows. A state
    pays for its back-off arc from its arcs' surplus, and adds the rest to the arc that opens it.
    """
    surplus, ceiling = np.zeros(len(tree.parent)), _ceilings(tree)
    for state in range(len(surplus) - 1, ROOT, -1):
        total = -price
        for arc in arcs_of(tree, state):
            lower = tree.shadowed[arc]
            shared = (uses[arc] + uses[lower]) / (exposure[arc] + exposure[lower] + TINY)
            shared = min(shared, ceiling[lower])
            gain = -price
            if uses[arc] > exposure[arc] * shared:
                gain += _loss(uses[arc], exposure[arc] * shared)
                gain += _loss(uses[lower], exposure[lower] * shared)
            if _opens_a_state(tree, arc):
                gain += surplus[tree.next_state[arc]]
            keep_arc[arc] = gain > 0
            total += max(gain, 0.0)
        keep_state[state] = total > 0
        surplus[state] = max(total, 0.0)
        for arc in arcs_of(tree, state):
            if not (keep_arc[arc] and keep_state[state]):
                uses[tree.shadowed[arc]] += uses[arc]
                exposure[tree.shadowed[arc]] += exposure[arc]


@tight_kernel
def _drop_unreachable(tree: StateTree, keep_state: Mask, keep_arc: Mask) -> None:
    """Arcs go with their state, and a state with the arc that opens it."""
    for state in range(ROOT + 1, len(keep_state)):
        for arc in arcs_of(tree, state):
            keep_arc[arc] &= keep_state[state]
            if not keep_arc[arc] and _opens_a_state(tree, arc):
                keep_state[tree.next_state[arc]] = False


def _without_the_rest(
    tree: StateTree, counts: _Counts, choice: _Choice
) -> tuple[StateTree, _Counts]:
    keep_state, keep_arc, _ = choice
    new_state = _heirs(keep_state, tree.parent)
    new_arc = _heirs(keep_arc, tree.shadowed)
    kept_before = offsets(keep_arc).astype(np.int32)
    pruned = StateTree(
        kept_before[tree.first_arc[np.append(keep_state, True)]],
        new_state[tree.parent[keep_state]],
        tree.word[keep_arc],
        tree.weight[keep_arc],
        new_state[tree.next_state[keep_arc]],
        new_arc[tree.shadowed[keep_arc]],
    )
    visits = sums_by(new_state[:-1], counts.visits)
    uses = sums_by(new_arc[:-1], counts.uses)
    return pruned, _Counts(visits, uses)


@kernel
def _heirs(keep: Mask, parent: Ints) -> Ints:
    """The new number of each item, or of its nearest kept ancestor. One more maps -1 to -1."""
    heir = np.full(len(keep) + 1, -1, np.int32)
    kept = 0
    for item in range(len(keep)):
        heir[item] = kept if keep[item] else heir[parent[item]]
        kept += keep[item]
    return heir
