"""Splits lattice nodes by language-model state, a wave of nodes at a time.

A wave holds the nodes, from every lattice of a batch, whose longest path from the start has the
same number of arcs. All paths into them are known by then, so one call asks each model about all
their arcs.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from bbos_asr.arrays.growing import Growing
from bbos_asr.arrays.hashing import RowIndex
from bbos_asr.arrays.ragged import owners
from bbos_asr.decode.lattice.lattices import FINAL, Lattices
from bbos_asr.decode.lattice.topology import END
from bbos_asr.decode.rescoring.lm_product import LmProduct
from bbos_asr.decode.search.paths import extra_costs
from bbos_asr.kernel import Floats, Ints, Mask, kernel, tight_kernel


@dataclass(frozen=True)
class Expansion:
    """Unsorted arcs between states, each a copy of a lattice's arc that takes one transition."""

    start: Ints
    source: Ints
    target: Ints
    arc: Ints
    transition: Ints
    capped: Mask
    """The lattices that lost states to the limit on work."""
    beamed_arcs: int
    """How many arcs the beam turned away."""


def expand(
    lattices: Lattices,
    product: LmProduct,
    cost: Floats,
    max_arcs: float = math.inf,
    beam: float = math.inf,
) -> Expansion:
    """Expand `lattices`, whose arcs cost `cost` besides what the models add.

    Paths that meet at a node in one group of states go on as one, with the best path's state.
    Once a lattice has `max_arcs` arcs, each later node keeps only its share of as many again.
    `beam` drops an arc when the best complete path through it seems that much worse than the best
    of all. The estimate comes from a first sweep that keeps one state a node.
    """
    extra_cost = None
    if beam < math.inf:
        sketch = _Sweep(lattices, product, cost, 0).run()
        estimate = np.full(len(cost), np.inf)
        added = product.weighted_cost.values[sketch.transition]
        estimate[sketch.arc] = cost[sketch.arc] + added
        extra_cost = extra_costs(lattices, estimate)
    return _Sweep(lattices, product, cost, max_arcs).run(extra_cost, beam)


class _Sweep:
    def __init__(
        self, lattices: Lattices, product: LmProduct, cost: Floats, max_arcs: float
    ) -> None:
        self.lattices, self.product, self.cost = lattices, product, cost
        self.max_arcs = max_arcs
        self.owner, self.degree = owners(lattices.first_node), np.diff(lattices.first_arc)
        self.spent, self.capped = np.zeros(len(lattices)), np.zeros(len(lattices), np.bool_)
        self.states = RowIndex(2)  # a node, and a group of the models' states
        self.forward, self.lm_state = Growing(np.float64), Growing(np.int64)
        self.best_at_node = np.full(len(self.owner), np.inf)

    def run(self, extra_cost: Floats | None = None, beam: float = math.inf) -> Expansion:
        lattices, product = self.lattices, self.product
        wave_of = _waves(lattices.first_arc, lattices.target)
        start, waiting = self._arrive(
            lattices.start, np.zeros(len(lattices), np.int64), np.zeros(len(lattices))
        )
        made, beamed_arcs = [], 0
        for wave in range(wave_of.max()):
            is_due = wave_of[self.states.rows[waiting, 0]] == wave
            due, waiting = self._within_limit(waiting[is_due]), waiting[~is_due]
            source, arc = _arcs_leaving(due, self.states.rows, lattices.first_arc)
            if extra_cost is not None:
                node = self.states.rows[source, 0]
                behind = self.forward.values[source] - self.best_at_node[node]
                near = behind + extra_cost[arc] <= beam
                source, arc = source[near], arc[near]
                beamed_arcs += len(near) - len(arc)
            taken = product.ask(self.lm_state.values[source], lattices.arcs.word[arc])
            cost = self.forward.values[source] + self.cost[arc]
            cost += product.weighted_cost.values[taken]
            if not (possible := cost < np.inf).all():
                source, arc, taken, cost = (x[possible] for x in (source, arc, taken, cost))
            following = product.next_state.values[taken]
            target, new = self._arrive(lattices.target[arc], following, cost)
            waiting = np.concatenate((waiting, new))
            made.append((source, target, arc, taken))
        source, target, arc, taken = map(np.concatenate, zip(*made, strict=True))
        target[lattices.arcs.word[arc] == FINAL] = END
        return Expansion(start, source, target, arc, taken, self.capped, beamed_arcs)

    def _arrive(self, node: Ints, lm_state: Ints, cost: Floats) -> tuple[Ints, Ints]:
        """The state that each of these paths reaches, and the states that are new."""
        group = self.product.group.values[lm_state]
        state, new = self.states.add(np.column_stack((node, group)))
        self.forward.grow(len(self.states.rows), np.inf)
        self.lm_state.grow(len(self.states.rows), 0)
        best = self.forward.values, self.lm_state.values, self.best_at_node
        _keep_best(state, node, lm_state, cost, *best)
        return state, state[new]

    def _within_limit(self, due: Ints) -> Ints:
        node = self.states.rows[due, 0]
        self.spent += np.bincount(self.owner[node], self.degree[node], len(self.spent))
        over = self.spent > self.max_arcs
        if not over.any():
            return due
        order = np.lexsort((self.forward.values[due], node))
        due, node = due[order], node[order]
        share = np.maximum(self.max_arcs // np.diff(self.lattices.arc_offsets), 1)
        rank = np.arange(len(due)) - np.searchsorted(node, node)
        dropped = rank >= np.where(over, share, np.inf)[self.owner[node]]
        self.capped[self.owner[node[dropped]]] = True
        return due[~dropped]


@kernel
def _waves(first_arc: Ints, target: Ints) -> Ints:
    """The number of arcs on the longest path into each node."""
    wave = np.zeros(len(first_arc) - 1, np.int64)
    for node in range(len(wave)):
        for arc in range(first_arc[node], first_arc[node + 1]):
            wave[target[arc]] = max(wave[target[arc]], wave[node] + 1)
    return wave


@kernel
def _arcs_leaving(due: Ints, states: Ints, first_arc: Ints) -> tuple[Ints, Ints]:
    """Each of the states `due` with each arc of its node, which is the first column of `states`."""
    count = 0
    for state in due:
        count += first_arc[states[state, 0] + 1] - first_arc[states[state, 0]]
    sources, arcs, count = np.empty(count, np.int64), np.empty(count, np.int64), 0
    for state in due:
        for arc in range(first_arc[states[state, 0]], first_arc[states[state, 0] + 1]):
            sources[count], arcs[count] = state, arc
            count += 1
    return sources, arcs


@tight_kernel
def _keep_best(
    state: Ints,
    node: Ints,
    lm_state: Ints,
    cost: Floats,
    forward: Floats,
    kept_lm_state: Ints,
    best_at_node: Floats,
) -> None:
    """Note, for each state and each node, the cheapest of the paths that arrive there."""
    for i in range(len(state)):
        if cost[i] < forward[state[i]]:
            forward[state[i]], kept_lm_state[state[i]] = cost[i], lm_state[i]
            best_at_node[node[i]] = min(best_at_node[node[i]], cost[i])
