"""Swaps the language model in a batch of lattices or N-best lists."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from bbos_asr.decode.lattice.lattices import ACOUSTIC, GRAPH, LM, Arcs, Lattices
from bbos_asr.decode.lattice.symbol_table import SymbolTable, WordsLike
from bbos_asr.decode.lattice.topology import END, sort_arcs
from bbos_asr.decode.lattice.weights import OOV, UNIGRAM, Weights
from bbos_asr.decode.rescoring.expansion import Expansion, expand
from bbos_asr.decode.rescoring.internal_lm import oov_surcharge, unigram_cost, wants_unigram
from bbos_asr.decode.rescoring.k2_engine import K2Engine
from bbos_asr.decode.rescoring.lm_product import LmProduct, Term
from bbos_asr.decode.rescoring.model_cache import (
    Models,
    SentFile,
    for_sending,
    load_models,
    load_sent_models,
)
from bbos_asr.decode.search.paths import Paths, best_paths, list_entries
from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath
from bbos_asr.kernel import Floats, Mask
from bbos_asr.lm.fst.grammar import Grammar
from bbos_asr.lm.model import LanguageModel
from bbos_asr.lm.vocabulary import UNK

MAX_ARCS_EXACT, MAX_ARCS_INEXACT = 2_000_000, 200_000
INEXACT_BEAM = 6.0

_LOADING = threading.Lock()

SentenceScorer = Callable[[list[list[str]]], Sequence[float]]
"""Gives each of many sentences a score, such as a natural log probability. Higher is better."""


@dataclass
class Notes:
    """What rescoring did that a user should know. Notes of several batches add up."""

    arcs_read: int = 0
    arcs_made: int = 0
    arcs_outside_beam: int = 0
    capped: list[str] = field(default_factory=list)
    """The utterances that reached the limit on work."""
    kept_first_pass: dict[str, list[str]] = field(default_factory=dict)
    """The utterances with no path that the models accept, and the words that they refuse there."""
    unknown_words: set[str] = field(default_factory=set)
    not_in_old_lm: set[str] = field(default_factory=set)

    def add(self, other: Notes) -> None:
        for name, value in vars(other).items():
            mine = getattr(self, name)
            setattr(self, name, mine | value if isinstance(value, dict | set) else mine + value)


@dataclass(frozen=True, eq=False)
class Rescorer:
    """Which models to apply and how. Models given by path are loaded once in each process.

    Args:
        lms: the new models, which become the cost columns `lm1`, `lm2`, ...
        old_lm: the first pass's ARPA file or G.fst, whose costs are taken out.
        words: the recogniser's words.txt, for lattices and grammars with word ids.
        engine: `native`, or `k2` on `device`.
        graph_costs: `keep` or `drop` them whole, for when there is no `old_lm` to take out.
        scores: further columns for N-best lists, by name.
        beam: in nats. By default only models whose states do not merge exactly have one.
        max_arcs: the work on one utterance after which states are pruned.
        unk_cost: the nats that a model without an unknown word charges for a word that it lacks.
            By default it refuses the word.
    """

    lms: Sequence[StrPath | LanguageModel] = ()
    old_lm: StrPath | Grammar | None = None
    words: WordsLike = None
    engine: str = "native"
    device: str = "cpu"
    graph_costs: str | None = None
    scores: Mapping[str, SentenceScorer] = field(default_factory=dict)
    beam: float | None = None
    max_arcs: int | None = None
    unk_cost: float | None = None

    def __post_init__(self) -> None:
        if isinstance(self.lms, str | os.PathLike | LanguageModel):
            object.__setattr__(self, "lms", [self.lms])
        if self.engine not in ("native", "k2") or self.graph_costs not in (None, "keep", "drop"):
            raise InputError("the engine is `native` or `k2`, and graph_costs `keep` or `drop`.")
        if self.graph_costs and self.old_lm is not None:
            raise InputError("--old-lm and --graph-costs each settle the old costs. Give one.")
        if self.engine == "native" and self.device != "cpu":
            raise InputError("the native engine runs on the CPU. Add --engine k2 for --device.")
        if self.beam is not None and not self.beam > 0:
            raise InputError("the beam must be above 0.")

    def __getstate__(self) -> dict[str, Any]:
        """A worker elsewhere gets the paths, and loads them itself."""
        state = {each.name: getattr(self, each.name) for each in fields(self)}
        files = {name: for_sending(state[name]) for name in ("old_lm", "words")}
        return state | files | {"lms": tuple(map(for_sending, self.lms))}

    @cached_property
    def table(self) -> SymbolTable:
        return SymbolTable(self.words)

    @cached_property
    def k2(self) -> K2Engine | None:
        return K2Engine(self.device) if self.engine == "k2" else None

    @cached_property
    def models(self) -> Models:
        files: Any = self.lms, self.old_lm, self.words
        if not self.lms:
            return Models([], None)
        if all(isinstance(each, SentFile | None) for each in (*self.lms, *files[1:])):
            with _LOADING:
                return load_sent_models(*files)
        return load_models(self.lms, self.old_lm, self.table)

    @property
    def lm_columns(self) -> list[str]:
        return [f"lm{k + 1}" for k in range(len(self.lms))]

    @cached_property
    def oov_columns(self) -> list[str]:
        """One count of unknown words, or one for each model if their vocabularies differ."""
        if len(self.lms) > 1 and len({lm.vocabulary.signature for lm in self.models.new}) > 1:
            return [f"{OOV}{k + 1}" for k in range(len(self.lms))]
        return [OOV] if self.lms else []

    @property
    def own_columns(self) -> list[str]:
        return [*self.lm_columns, *self.oov_columns, UNIGRAM] if self.lms else []

    def oov_weights(self) -> dict[str, float]:
        """Weights for `oov_columns` that offset the unknown word's standing for many words."""
        surcharges = np.array([oov_surcharge(lm) for lm in self.models.new]) / max(len(self.lms), 1)
        shares = surcharges if len(self.oov_columns) > 1 else [surcharges.sum()]
        return {name: round(float(w), 2) for name, w in zip(self.oov_columns, shares, strict=False)}

    def completed(self, weights: Weights, extra_columns: Collection[str] = ()) -> Weights:
        """`weights` with equal shares for the models, where it has none."""
        defaults = {name: 1 / len(self.lms) for name in self.lm_columns}
        defaults |= dict.fromkeys(self.oov_columns, 0.0)
        known = [*self.own_columns, *extra_columns]
        if unknown := weights.columns.keys() - known:
            raise InputError(
                f"there is a weight for {min(unknown)}, but the columns are: "
                f"{', '.join(known) or 'none'}. Give the models that the weights were made for."
            )
        return replace(weights, columns=defaults | dict(weights.columns))

    def folded(self, lattices: Lattices, weights: Weights) -> Lattices:
        """Rescored lattices with the models' weighted columns as one LM cost, ready to write."""
        costs = dict(lattices.arcs.costs)
        for name in (name for name in self.own_columns if name in lattices.arcs.costs):
            costs[LM] = costs.get(LM, 0.0) + weights.columns.get(name, 0.0) * costs.pop(name)
        return weights.attached_to(lattices.with_costs(costs))

    def best_paths(self, lattices: Lattices, weights: Weights) -> Paths:
        return (self.k2.best_paths if self.k2 else best_paths)(
            lattices, weights.cost(lattices.arcs)
        )

    def removes_old_lm(self, lattices: Lattices) -> bool:
        """Whether `old_lm` applies to these lattices. Refuses to count two models."""
        costs = lattices.arcs.costs
        carries_lm = bool(costs.get(LM, costs[GRAPH]).any())
        if carries_lm and self.old_lm is None and LM not in costs and not self.graph_costs:
            raise InputError(
                "the graph costs here include the first pass's LM, and --lm would be counted on "
                "top of it. Name that LM with --old-lm ARPA|G.fst, "
                "or choose --graph-costs keep|drop.",
                lattices.origin.path,
            )
        if lattices.origin.may_hide_lm and self.graph_costs != "keep":
            raise InputError(
                "there are no `lm_scores`, so the decoding graph's LM cannot be told from the "
                "acoustic scores. Set graph.lm_scores = graph.scores.clone() before decoding, "
                "or choose --graph-costs keep if the graph has no LM.",
                lattices.origin.path,
            )
        return carries_lm and self.old_lm is not None

    def terms(self, lattices: Lattices, weights: Weights) -> list[Term]:
        """The new models, and then the old one if it is to be taken out."""
        unknown_cost = math.inf if self.unk_cost is None else self.unk_cost
        terms = [
            Term(
                lm, weights.columns.get(name, 0.0), lm.vocabulary.ids(lattices.words), unknown_cost
            )
            for name, lm in zip(self.lm_columns, self.models.new, strict=True)
        ]
        if self.removes_old_lm(lattices) and (old := self.models.old):
            terms.append(Term(old, -1.0, old.vocabulary.ids(lattices.words, missing=-1)))
        return terms

    def __call__(self, lattices: Lattices, weights: Weights) -> tuple[Lattices, Notes]:
        """The lattices with a cost column for each model. `weights` steer only the pruning."""
        lattices = self._with_sentence_scores(lattices)
        if not self.lms:
            return lattices, Notes(len(lattices.arcs), len(lattices.arcs))
        terms = self.terms(lattices, weights)
        new, old = terms[: len(self.lms)], terms[len(self.lms) :]
        unknown_to = np.array([term.word_ids == UNK for term in new]) & (lattices.labels > 0)
        costs = self._kept_costs(lattices, bool(old), unknown_to)
        if UNIGRAM in weights.columns or wants_unigram(self.models.new, lattices):
            costs[UNIGRAM] = unigram_cost(new, lattices)
        kept = lattices.with_costs(costs)
        transitions = LmProduct(terms)
        expansion = self._expand(kept, transitions, weights)

        layout = sort_arcs(expansion.start, expansion.source, expansion.target)
        arcs = kept.arcs[expansion.arc]
        added = [cost.values[expansion.transition] for cost in transitions.costs]
        arcs.costs.update(zip(self.lm_columns, added, strict=False))
        if old:
            arcs.costs[GRAPH] -= added[-1]

        words, unknown = np.array(lattices.words, object), unknown_to.any(axis=0)
        refused = (old[0].word_ids < 0) & (lattices.labels > 0) if old else unknown & False
        notes = Notes(len(lattices.arcs), len(layout.order), expansion.beamed_arcs)
        notes.capped = [lattices.ids[i] for i in np.flatnonzero(expansion.capped)]
        notes.unknown_words, notes.not_in_old_lm = set(words[unknown]), set(words[refused])
        if not layout.pathless.any():
            return lattices.with_layout(layout, arcs), notes
        for i in np.flatnonzero(layout.pathless):
            used = np.unique(lattices.arcs.word[slice(*lattices.arc_offsets[i : i + 2])].clip(0))
            notes.kept_first_pass[lattices.ids[i]] = words[used[(unknown | refused)[used]]].tolist()
        return _with_first_pass(lattices, expansion, arcs, layout.pathless), notes

    def _with_sentence_scores(self, lists: Lattices) -> Lattices:
        own, given, scored = set(self.own_columns), set(lists.arcs.costs), set(self.scores)
        if taken := given & (own | scored) | scored & (own | {LM}):
            raise InputError(f"rename the column {min(taken)}: it is taken.", lists.origin.path)
        if not self.scores:
            return lists
        if not lists.are_lists:
            raise InputError("sentence scores need N-best lists. Convert the lattices to nbest.")
        entries, costs = list_entries(lists), dict(lists.arcs.costs)
        for name, scorer in self.scores.items():
            values = np.asarray(scorer(entries.sentences()), np.float64)
            if values.shape != entries.owner.shape or not np.isfinite(values).all():
                raise InputError(f"the scorer {name} must give one finite number a sentence.")
            costs[name] = np.zeros(len(lists.arcs))
            costs[name][entries.arcs[entries.first_step[1:] - 1]] = -values
        return lists.with_costs(costs)

    def _kept_costs(
        self, lattices: Lattices, subtracts: bool, unknown_to: Mask
    ) -> dict[str, Floats]:
        arcs = lattices.arcs
        costs = {name: cost for name, cost in arcs.costs.items() if name != LM}
        if subtracts or self.graph_costs == "keep":
            costs[GRAPH] = arcs.graph_cost
        elif self.graph_costs == "drop":
            costs[GRAPH] = np.zeros(len(arcs))
        for name, unknown in zip(self.oov_columns, unknown_to, strict=False):
            costs[name] = unknown[np.maximum(arcs.word, 0)].astype(np.float64)
        return costs

    def _expand(self, lattices: Lattices, transitions: LmProduct, weights: Weights) -> Expansion:
        # The sweep adds the models' costs unscaled, so the rest is divided by the LM weight.
        scale = max(weights.lm_weight, 1e-3)
        cost = lattices.arcs.costs[ACOUSTIC] / scale + weights.graph_cost(lattices.arcs)
        max_arcs, beam = math.inf, math.inf
        if not lattices.are_lists:
            exact = transitions.exact
            max_arcs = self.max_arcs or (MAX_ARCS_EXACT if exact else MAX_ARCS_INEXACT)
            beam = (self.beam or (math.inf if exact else INEXACT_BEAM)) * weights.nat / scale
        expansion = expand(lattices, transitions, cost, max_arcs, beam)
        return self.k2.intersect(lattices, transitions, cost, expansion) if self.k2 else expansion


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
    shift = 1 + max(
        int(x.max(initial=0)) for x in (expansion.start, expansion.source, expansion.target)
    )
    target = lattices.loose_target[kept]
    layout = sort_arcs(
        np.where(failed, lattices.start + shift, expansion.start),
        np.append(expansion.source, lattices.source[kept] + shift),
        np.append(expansion.target, np.where(target == END, END, target + shift)),
    )
    return lattices.with_layout(layout, Arcs.concatenate([arcs, replace(old, costs=costs)[kept]]))
