"""The stage that adds language models, each as a cost column of its own."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bbos_asr.decode.lattice.lattices import Lattices
from bbos_asr.decode.lattice.origin import Origin, System
from bbos_asr.decode.lattice.weights import OOV, UNIGRAM, Weights
from bbos_asr.decode.rescoring.internal_lm import has_unknown_word, oov_surcharge, unigram_cost
from bbos_asr.decode.rescoring.lm_product import Term
from bbos_asr.decode.rescoring.model_search import ModelStage
from bbos_asr.errors import InputError
from bbos_asr.lm.model import LanguageModel
from bbos_asr.lm.vocabulary import UNK


@dataclass(frozen=True)
class AddModels(ModelStage):
    """Adds the columns `lm1`, `lm2`, ..., and those that correct them. Other costs stay.

    `unk_cost` is the nats that a model without an unknown word charges for a word that it lacks.
    """

    models: Sequence[LanguageModel]
    unk_cost: float | None = None

    def __post_init__(self) -> None:
        if self.unk_cost is not None and all(map(has_unknown_word, self.models)):
            raise InputError(
                "--unk-cost is for a model that cannot price unknown words, and each of these has "
                "an unknown word. To charge more for them, give --weight oov=NATS."
            )

    @property
    def lm_columns(self) -> list[str]:
        return [f"lm{k + 1}" for k in range(len(self.models))]

    @cached_property
    def oov_columns(self) -> list[str]:
        """One count of unknown words, or one for each model if their vocabularies differ."""
        if len(self.models) > 1 and len({lm.vocabulary.signature for lm in self.models}) > 1:
            return [f"{OOV}{k + 1}" for k in range(len(self.models))]
        return [OOV] if self.models else []

    @property
    def columns(self) -> list[str]:
        return [*self.lm_columns, *self.oov_columns, UNIGRAM] if self.models else []

    def default_weights(self, origin: Origin | None) -> Mapping[str, float]:
        """Equal shares, and an unknown word that is no likelier than a model's rarest word."""
        weights = {name: 1 / len(self.models) for name in self.lm_columns}
        weights |= dict.fromkeys(self.oov_columns, 0.0)
        if self.models and origin is not None and origin.open_vocabulary:
            surcharges = np.array([oov_surcharge(lm) for lm in self.models]) / len(self.models)
            shares = surcharges if len(self.oov_columns) > 1 else [surcharges.sum()]
            weights |= zip(self.oov_columns, np.round(shares, 2).tolist(), strict=True)
        return weights

    def terms(self, lattices: Lattices, weights: Weights) -> list[Term]:
        unknown_cost = math.inf if self.unk_cost is None else self.unk_cost
        return [
            Term(
                model,
                weights.columns.get(name, 0.0),
                model.vocabulary.ids(lattices.words),
                column=name,
                closed_unknown_cost=unknown_cost,
            )
            for name, model in zip(self.lm_columns, self.models, strict=True)
        ]

    def prepared(self, lattices: Lattices, terms: Sequence[Term], weights: Weights) -> Lattices:
        costs, word = dict(lattices.arcs.costs), lattices.arcs.word.clip(0)
        for name, term in zip(self.oov_columns, terms, strict=False):
            is_unknown = (term.word_ids == UNK) & (lattices.labels > 0)
            costs[name] = is_unknown[word].astype(np.float64)
        if terms and (UNIGRAM in weights.columns or self._wants_unigram(lattices.origin)):
            costs[UNIGRAM] = unigram_cost(terms, lattices)
        return lattices.with_costs(costs)

    def _wants_unigram(self, origin: Origin) -> bool:
        """Beside a model that is a unigram itself, the column would only repeat another."""
        has_history = all(model.history_words != 0 for model in self.models)
        return origin.system == System.END_TO_END and has_history
