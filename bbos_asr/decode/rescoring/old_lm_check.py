"""Tests that the old LM is the one that decoded the lattices.

Without the right LM, the graph costs hold pronunciations, pauses and HMM transitions, so a word
costs about the same after any other word. A wrong LM, even a pruned copy, leaves its error behind,
and that depends on the words before.

Determinisation moves costs from arc to arc, so they are compared between two ways from one node to
another: a detour and the best way. Least squares then takes out all that a fixed cost for each word
can explain. What stays of a column is its context cost.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from bbos_asr.decode.lattice.lattices import GRAPH, LM, Lattices
from bbos_asr.decode.lattice.weights import Weights
from bbos_asr.decode.rescoring.model_search import ModelSearch
from bbos_asr.decode.rescoring.rescorer import Rescorer
from bbos_asr.decode.search.paths import cost_to_end
from bbos_asr.errors import InputError
from bbos_asr.kernel import Floats, Ints, kernel

# The limits are shares of the graph's own context cost, in root mean square. With the right LM,
# Kaldi's lattices kept 0.13 of it, and up to 0.44 where each word has its own chance of a pause.
MOST_LEFT_WITH_HMM_COSTS, MOST_LEFT_WITHOUT = 0.6, 0.2
# Those costs are no LM's, so the LMs at hand predicted at most 0.055, an eighth of what was left.
MOST_PREDICTED, MOST_PREDICTED_OF_LEFT = 0.08, 0.2

_LEAST_NATS = 0.1
_LEAST_ARCS, _SAMPLE_ARCS, _SAMPLE_ARCS_OF_LISTS = 200, 1 << 14, 1 << 17
_LEAST_SPARE_DETOURS, _DETOURS = 200, 4000
_FITTING_STEPS = 40
_BEFORE = "graph before"
_REMEDY = (
    "Give the very LM that decoded them, pruned or not as it was then. "
    "If this is it, add --trust-old-lm."
)


def check_old_lm(lattices: Lattices, rescorer: Rescorer, weights: Weights) -> None:
    """Refuse an old LM that is not these lattices'. Too small a sample passes."""
    if rescorer.old_lm is None or rescorer.trust_old_lm:
        return
    most_arcs = _SAMPLE_ARCS_OF_LISTS if lattices.are_lists else _SAMPLE_ARCS
    sample = lattices.select(np.flatnonzero(lattices.arc_offsets[:-1] < most_arcs))
    costs = sample.arcs.costs
    # An LM column of its own is compared alone.
    graph_cost = costs.get(LM, costs[GRAPH])
    others = {name: cost for name, cost in costs.items() if name != LM}
    sample = sample.with_costs(others | {GRAPH: graph_cost, _BEFORE: graph_cost})
    stages = [rescorer.take_out_old_lm, replace(rescorer.add_models, refuse_oov=False)]
    expanded, notes = ModelSearch().apply(stages, sample, weights)
    if notes.not_in_old_lm and len(sample.arcs) >= _LEAST_ARCS:
        raise InputError(
            f"the old LM lacks {min(notes.not_in_old_lm)}, so it cannot have put that word into "
            f"these lattices. {_REMEDY}",
            lattices.origin.path,
        )
    detours = _Detours(expanded, weights.cost(expanded.arcs))
    if detours.spare < _LEAST_SPARE_DETOURS:
        return
    before, left, *new = (
        detours.context_cost(expanded.arcs.costs.get(name, np.zeros(len(expanded.arcs))))
        for name in (_BEFORE, GRAPH, *rescorer.lm_columns)
    )
    models = np.column_stack((before - left, *new))
    predicted = models @ np.linalg.lstsq(models, left, rcond=None)[0]
    size, left_size, predicted_size = (np.sqrt(np.mean(x**2)) for x in (before, left, predicted))
    most_left = MOST_LEFT_WITH_HMM_COSTS if _may_have_hmm_costs(lattices) else MOST_LEFT_WITHOUT
    most_predicted = max(MOST_PREDICTED * size, MOST_PREDICTED_OF_LEFT * left_size)
    is_too_much = left_size > most_left * size or predicted_size > most_predicted
    if is_too_much and left_size > _LEAST_NATS:
        raise InputError(
            f"the old LM is not these lattices'. Their graph costs vary by {size:.1f} nats with "
            f"the words before, and without it still by {left_size:.1f}. {_REMEDY}",
            lattices.origin.path,
        )


def _may_have_hmm_costs(lattices: Lattices) -> bool:
    """Not if the LM is kept apart, nor if every frame has the one id that stands in for a time."""
    ids = lattices.frame_ids()
    return LM not in lattices.arcs.costs and not (len(ids) and (ids == ids[0]).all())


class _Detours:
    """Each leaves the best way from a node to the end by one arc, and goes on until they meet."""

    def __init__(self, lattices: Lattices, cost: Floats) -> None:
        _, best_arc = cost_to_end(lattices.first_arc, lattices.target, cost)
        source = lattices.source
        first_arcs = np.flatnonzero(best_arc[source] != np.arange(len(source)))
        first_arcs = first_arcs[:: len(first_arcs) // _DETOURS + 1].copy()
        self._count, self._words = len(first_arcs), len(lattices.words)
        self._detour, self._arc, self._sign = _walk(first_arcs, source, lattices.target, best_arc)

        # A sparse matrix of how much more often each detour has each word than the best way.
        cell = self._detour * self._words + lattices.arcs.word[self._arc].clip(0)
        cell, place = np.unique(cell, return_inverse=True)
        surplus = np.bincount(place, self._sign)
        counts = (surplus != 0) & (cell % self._words > 0)
        self._row, self._word = np.divmod(cell[counts], self._words)
        norm = np.sqrt(np.bincount(self._word, surplus[counts] ** 2))
        self._surplus = surplus[counts] / norm[self._word]  # equal norms speed up the fit
        self.spare = self._count - np.count_nonzero(norm)
        """How many more detours there are than words to explain them."""

    def context_cost(self, cost: Floats) -> Floats:
        """What each detour adds to `cost` beyond a cost for each word, by conjugate gradients."""
        left: Any = np.bincount(self._detour, self._sign * cost[self._arc], self._count)
        direction: Any = np.zeros(self._words)
        last_norm: Any = 1.0
        for _ in range(_FITTING_STEPS):
            gradient = np.bincount(self._word, self._surplus * left[self._row], self._words)
            if (norm := gradient @ gradient) < 1e-12:
                break
            direction, last_norm = gradient + norm / last_norm * direction, norm
            change = np.bincount(self._row, self._surplus * direction[self._word], self._count)
            left -= norm / (change @ change) * change
        return left


@kernel
def _walk(first_arcs: Ints, source: Ints, target: Ints, best_arc: Ints) -> tuple[Ints, Ints, Ints]:
    """For each arc of a detour or of its best way: the detour, the arc, and +1 or -1."""
    detours, arcs, signs = [0][:0], [0][:0], [0][:0]
    for detour in range(len(first_arcs)):
        arc, sign = first_arcs[detour], 1
        on_detour, on_best_way = target[arc], source[arc]
        while True:
            detours.append(detour)
            arcs.append(arc)
            signs.append(sign)
            if on_detour == on_best_way:
                break
            if on_detour < on_best_way:  # nodes are in topological order, so this one is behind
                arc, sign = best_arc[on_detour], 1
                on_detour = target[arc]
            else:
                arc, sign = best_arc[on_best_way], -1
                on_best_way = target[arc]
    return np.array(detours), np.array(arcs), np.array(signs)
