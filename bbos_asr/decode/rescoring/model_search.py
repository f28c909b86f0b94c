"""Walks lattices under the models of one stage or several, all in one sweep."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bbos_asr.decode.lattice.lattices import ACOUSTIC, EPSILON, FINAL, GRAPH, LM, Arcs, Lattices
from bbos_asr.decode.lattice.topology import END, sort_arcs
from bbos_asr.decode.lattice.weights import Weights
from bbos_asr.decode.rescoring.expansion import Expansion, expand
from bbos_asr.decode.rescoring.k2_engine import K2Engine
from bbos_asr.decode.rescoring.lm_product import REFUSED, LmProduct, Term
from bbos_asr.decode.rescoring.stage import Notes, Stage
from bbos_asr.decode.search.paths import best_paths, list_entries
from bbos_asr.kernel import Mask
from bbos_asr.lm.model import IMPOSSIBLE_LOG10_PROB, LN10
from bbos_asr.lm.vocabulary import BOS, EOS, UNK

MAX_ARCS_EXACT, MAX_ARCS_INEXACT = 2_000_000, 200_000
INEXACT_BEAM = 6.0
_LEAST_LM_WEIGHT = 1e-3


class ModelStage(Stage):
    """A stage whose costs depend on the words before, so that nodes have to be split."""

    @abstractmethod
    def terms(self, lattices: Lattices, weights: Weights) -> list[Term]:
        """Its models, and what becomes of their costs."""

    @abstractmethod
    def prepared(self, lattices: Lattices, terms: Sequence[Term], weights: Weights) -> Lattices:
        """The lattices with all of its changes that need no history."""

    def __call__(self, lattices: Lattices, weights: Weights) -> tuple[Lattices, Notes]:
        return ModelSearch().apply([self], lattices, weights)


@dataclass(frozen=True)
class ModelSearch:
    """How lattices are expanded. `Rescorer` explains the arguments."""

    beam: float | None = None
    max_arcs: int | None = None
    k2: K2Engine | None = None

    def apply(
        self, stages: Sequence[ModelStage], lattices: Lattices, weights: Weights
    ) -> tuple[Lattices, Notes]:
        """What the stages give one after another, for the work of one."""
        prepared, terms = lattices, []
        for stage in stages:
            own_terms = stage.terms(prepared, weights)
            prepared = stage.prepared(prepared, own_terms, weights)
            terms += own_terms
        if not terms:
            return prepared, Notes()
        if (scored := self._along_entries(prepared, terms)) is not None:
            return scored, _notes(lattices, terms)
        product = LmProduct(terms)
        expansion = self._expand(prepared, product, weights)
        layout = sort_arcs(expansion.start, expansion.source, expansion.target)
        arcs = prepared.arcs[expansion.arc]
        for term, costs in zip(terms, product.costs, strict=True):
            cost = costs.values[expansion.transition]
            if term.column is None:
                arcs.costs[GRAPH] -= cost
            else:
                arcs.costs[term.column] = cost
        notes = _notes(lattices, terms, np.flatnonzero(layout.pathless).tolist())
        notes.arcs_outside_beam = expansion.beamed_arcs
        notes.capped = [lattices.ids[i] for i in np.flatnonzero(expansion.capped)]
        if layout.pathless.any():
            expanded = _with_first_pass(lattices, expansion, arcs, layout.pathless)
            return expanded.with_origin(prepared.origin), notes
        return prepared.with_layout(layout, arcs), notes

    def _along_entries(self, lists: Lattices, terms: Sequence[Term]) -> Lattices | None:
        """Lists under new back-off models, which score whole sentences faster than a sweep can.

        None for anything else, and where a word is skipped or ruled out.
        """
        is_plain = all(t.column and t.model.has_few_states and t.word_ids.min() >= 0 for t in terms)
        if not (lists.are_lists and is_plain) or self.k2:
            return None
        entries, costs = list_entries(lists), dict(lists.arcs.costs)
        scored = entries.arcs[lists.arcs.word[entries.arcs] != EPSILON]
        word = lists.arcs.word[scored]
        starts = np.append(0, np.flatnonzero(word == FINAL)[:-1] + 1)
        for term in terms:
            tokens = np.insert(np.append(term.word_ids, EOS)[word], starts, BOS)
            log10_probs = term.model.log10_probs(tokens)[tokens != BOS]
            if not (log10_probs > IMPOSSIBLE_LOG10_PROB).all():
                return None
            cost = costs[str(term.column)] = np.zeros(len(lists.arcs))
            cost[scored] = -LN10 * log10_probs
        return lists.with_costs(costs)

    def _expand(self, lattices: Lattices, product: LmProduct, weights: Weights) -> Expansion:
        # The sweep adds the models' costs unscaled, so the rest is divided by the LM weight.
        scale = max(weights.lm_weight, _LEAST_LM_WEIGHT)
        cost = lattices.arcs.costs[ACOUSTIC] / scale + weights.graph_cost(lattices.arcs)
        max_arcs, beam = math.inf, math.inf
        if not lattices.are_lists:
            max_arcs = self.max_arcs or (MAX_ARCS_EXACT if product.exact else MAX_ARCS_INEXACT)
            beam_nats = self.beam or (math.inf if product.exact else INEXACT_BEAM)
            beam = beam_nats * weights.nat(lattices.origin) / scale
        expansion = expand(lattices, product, cost, max_arcs, beam)
        return self.k2.intersect(lattices, product, cost, expansion) if self.k2 else expansion


def _notes(lattices: Lattices, terms: Sequence[Term], failed: Sequence[int] = ()) -> Notes:
    words, is_word = np.array(lattices.words, object), lattices.labels > 0
    unknown, refused, not_in_old_lm = np.zeros((3, len(words)), np.bool_)
    for term in terms:
        is_refused = is_word & (term.word_ids == REFUSED)
        if term.column is None:
            not_in_old_lm |= is_refused
        else:
            refused |= is_refused
            unknown |= is_refused | (is_word & (term.word_ids == UNK))
    notes = Notes(
        unknown_words=set(words[unknown]),
        refused_words=set(words[refused]),
        not_in_old_lm=set(words[not_in_old_lm]),
    )
    at_fault, arc_offsets = refused | not_in_old_lm, lattices.arc_offsets
    for i in failed:
        used = np.unique(lattices.arcs.word[arc_offsets[i] : arc_offsets[i + 1]].clip(0))
        notes.kept_first_pass[lattices.ids[i]] = words[used[at_fault[used]]].tolist()
    return notes


def _with_first_pass(
    lattices: Lattices, expansion: Expansion, arcs: Arcs, failed: Mask
) -> Lattices:
    """The expanded lattices, with the original in place of each one that failed."""
    old = lattices.arcs
    kept = np.repeat(failed, np.diff(lattices.arc_offsets))
    # A word penalty that suits an LM would upset a ranking without one.
    if not old.graph_cost.any():
        kept &= np.isin(np.arange(len(old)), best_paths(lattices, old.costs[ACOUSTIC]).arcs)
    costs = old.costs | {GRAPH: np.zeros(len(old)), LM: old.graph_cost}
    nodes = expansion.start, expansion.source, expansion.target
    shift = 1 + max(int(numbers.max(initial=0)) for numbers in nodes)
    target = lattices.target_or_end[kept]
    layout = sort_arcs(
        np.where(failed, lattices.start + shift, expansion.start),
        np.append(expansion.source, lattices.source[kept] + shift),
        np.append(expansion.target, np.where(target == END, END, target + shift)),
    )
    return lattices.with_layout(layout, Arcs.concatenate([arcs, replace(old, costs=costs)[kept]]))
