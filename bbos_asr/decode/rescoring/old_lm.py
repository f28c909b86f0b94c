"""The stage that takes the first pass's language model out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bbos_asr.decode.lattice.fillers import fillers
from bbos_asr.decode.lattice.lattices import GRAPH, LM, Lattices
from bbos_asr.decode.lattice.weights import Weights
from bbos_asr.decode.rescoring.lm_product import REFUSED, SKIPPED, Term
from bbos_asr.decode.rescoring.model_search import ModelStage
from bbos_asr.errors import InputError
from bbos_asr.kernel import Mask
from bbos_asr.lm.fst.epsilon import EpsilonGrammar
from bbos_asr.lm.vocabulary import UNK, Vocabulary

OLD_LM_REMEDY = (
    "Give the very LM that decoded them, pruned or not as it was then. "
    "If this is it, add --trust-old-lm."
)
_LEAST_ARCS_OF_SPEECH = 200  # fewer are an example, which is not held to a decoder's ways

_HIDDEN_IN_K2 = (
    "there are no `lm_scores`, so the decoding graph's LM cannot be told from the acoustic "
    "scores. Set graph.lm_scores = graph.scores.clone() before decoding, "
    "or choose --graph-costs keep if the graph has no LM."
)
_HIDDEN = (
    "the first pass's LM cannot be told from the acoustic scores here, and --lm would be counted "
    "on top of it. Give lattices that keep it apart, or choose --graph-costs keep."
)


@dataclass(frozen=True)
class TakeOutOldLm(ModelStage):
    """Leaves the graph costs without the first pass's LM, or refuses if it cannot.

    It subtracts `grammar`. Without one, `graph_costs` may `keep` or `drop` the graph costs as a
    whole. With neither, it drops the `LM` column.

    A filler that none of the vocabularies `successors` has keeps its first-pass cost. Nothing would
    replace that cost, and a free filler would push words out.
    """

    grammar: EpsilonGrammar | None = None
    graph_costs: str | None = None
    successors: Sequence[Vocabulary] = ()
    is_trusted: bool = False
    """Whether to drop the paths through words that `grammar` lacks, and not refuse it."""

    def check(self, lattices: Lattices) -> None:
        """Refuse to count two models, or to subtract one that is not there."""
        origin, costs = lattices.origin, lattices.arcs.costs
        if origin.may_hide_lm and self.graph_costs != "keep":
            raise InputError(_HIDDEN_IN_K2 if origin.format == "k2" else _HIDDEN, origin.path)
        carries_lm = costs.get(LM, costs[GRAPH]).any()
        if self.grammar is None and carries_lm and LM not in costs and not self.graph_costs:
            raise InputError(
                "the graph costs here include the first pass's LM, and --lm would be counted on "
                "top of it. Name that LM with --old-lm ARPA|G.fst, "
                "or choose --graph-costs keep|drop.",
                origin.path,
            )
        if self.grammar is not None and not carries_lm and len(lattices.words) > 1:
            raise InputError(
                "there are no graph or LM costs here to take --old-lm out of. Leave it out.",
                origin.path,
            )

    def terms(self, lattices: Lattices, weights: Weights) -> list[Term]:
        self.check(lattices)
        if self.grammar is None:
            return []
        ids = self.grammar.vocabulary.ids(lattices.words, missing=REFUSED)
        ids[(ids == REFUSED) & fillers(lattices.words)] = SKIPPED
        if lattices.origin.open_vocabulary:
            ids[ids == REFUSED] = UNK
        is_lacking = (ids == REFUSED) & (lattices.labels > 0)
        if is_lacking.any() and not self.is_trusted and len(lattices.arcs) >= _LEAST_ARCS_OF_SPEECH:
            raise InputError(
                f"the old LM lacks {lattices.words[is_lacking.argmax()]}, so it cannot have put "
                f"that word into these lattices. {OLD_LM_REMEDY}",
                lattices.origin.path,
            )
        return [Term(self.grammar, -1.0, ids, is_free=self._unreplaced(lattices.words))]

    def _unreplaced(self, words: Sequence[str]) -> Mask | None:
        """The fillers that keep their costs, if there are any."""
        is_unreplaced = fillers(words)
        for i in np.flatnonzero(is_unreplaced).tolist():
            is_unreplaced[i] = not any(words[i] in vocabulary for vocabulary in self.successors)
        return is_unreplaced if is_unreplaced.any() else None

    def prepared(self, lattices: Lattices, terms: Sequence[Term], weights: Weights) -> Lattices:
        arcs = lattices.arcs
        costs = {name: cost for name, cost in arcs.costs.items() if name != LM}
        if self.grammar is not None or self.graph_costs == "keep":
            costs[GRAPH] = arcs.graph_cost
        elif self.graph_costs == "drop":
            costs[GRAPH] = np.zeros(len(arcs))
        elif LM in arcs.costs and (is_unreplaced := self._unreplaced(lattices.words)) is not None:
            costs[GRAPH] = costs[GRAPH] + arcs.costs[LM] * is_unreplaced[arcs.word.clip(0)]
        return lattices.with_costs(costs).with_origin(replace(lattices.origin, may_hide_lm=False))
