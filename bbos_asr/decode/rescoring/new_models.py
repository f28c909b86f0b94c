"""The stage that adds language models, each as a cost column of its own."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bbos_asr.decode.lattice.fillers import fillers, unknown_word_labels
from bbos_asr.decode.lattice.lattices import Lattices
from bbos_asr.decode.lattice.origin import Origin, System
from bbos_asr.decode.lattice.weights import OOV, UNIGRAM, UNK_LABEL, Weights
from bbos_asr.decode.rescoring.internal_lm import has_unknown_word, oov_surcharge, unigram_cost
from bbos_asr.decode.rescoring.lm_product import REFUSED, SKIPPED, Term
from bbos_asr.decode.rescoring.model_search import ModelStage
from bbos_asr.errors import InputError
from bbos_asr.kernel import Floats, Ints
from bbos_asr.lm.model import LanguageModel
from bbos_asr.lm.vocabulary import UNK


@dataclass(frozen=True)
class AddModels(ModelStage):
    """Adds the columns `lm1`, `lm2`, ..., and those that correct them. Other costs stay.

    `unk_cost` is the nats that a model without an unknown word charges for a word that it lacks.
    With `refuse_oov`, every model rules out the words that it lacks, as a composition with G does.
    """

    models: Sequence[LanguageModel]
    unk_cost: float | None = None
    refuse_oov: bool = False

    def __post_init__(self) -> None:
        if self.unk_cost is not None and all(self._has_unknown_word):
            raise InputError(
                "--unk-cost is for a model that cannot price unknown words, and each of these has "
                "an unknown word. To charge more for them, give --weight oov=NATS."
            )

    @cached_property
    def _has_unknown_word(self) -> list[bool]:
        return list(map(has_unknown_word, self.models))

    @cached_property
    def _oov_surcharges(self) -> Floats:
        return np.array(list(map(oov_surcharge, self.models)))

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
        return [*self.lm_columns, *self.oov_columns, UNK_LABEL, UNIGRAM] if self.models else []

    def default_weights(self, origin: Origin | None) -> Mapping[str, float]:
        """Equal shares, and an unknown word that is no likelier than a model's rarest word."""
        if not self.models:
            return {}
        surcharges = self._oov_surcharges / len(self.models)
        shares = surcharges if len(self.oov_columns) > 1 else [surcharges.sum()]
        return {
            **dict.fromkeys(self.lm_columns, 1 / len(self.models)),
            **dict(zip(self.oov_columns, np.round(shares, 2).tolist(), strict=True)),
            UNK_LABEL: 0.0,
        }

    def terms(self, lattices: Lattices, weights: Weights) -> list[Term]:
        unknown_cost = math.inf if self.unk_cost is None else self.unk_cost
        return [
            Term(
                model,
                weights.columns.get(name, 0.0),
                self._word_ids(k, lattices.words),
                column=name,
                closed_unknown_cost=unknown_cost,
            )
            for k, (name, model) in enumerate(zip(self.lm_columns, self.models, strict=True))
        ]

    def _word_ids(self, k: int, words: Sequence[str]) -> Ints:
        ids = self.models[k].vocabulary.ids(words)
        is_missing = (ids == UNK) & ~unknown_word_labels(words)
        if self.refuse_oov:
            ids[is_missing] = REFUSED
            return ids
        if self.unk_cost is None and not self._has_unknown_word[k]:
            ids[ids == UNK] = REFUSED
        ids[is_missing & fillers(words)] = SKIPPED
        return ids

    def prepared(self, lattices: Lattices, terms: Sequence[Term], weights: Weights) -> Lattices:
        costs, word = dict(lattices.arcs.costs), lattices.arcs.word.clip(0)
        is_unknown_label = unknown_word_labels(lattices.words)
        for name, term in zip(self.oov_columns, terms, strict=False):
            is_missing = (term.word_ids == UNK) & (lattices.labels > 0) & ~is_unknown_label
            costs[name] = is_missing[word].astype(np.float64)
        if terms and is_unknown_label.any():
            costs[UNK_LABEL] = is_unknown_label[word].astype(np.float64)
        if terms and (UNIGRAM in weights.columns or self._wants_unigram(lattices.origin)):
            costs[UNIGRAM] = unigram_cost(terms, lattices)
        return lattices.with_costs(costs)

    def _wants_unigram(self, origin: Origin) -> bool:
        """Beside a model that is a unigram itself, the column would only repeat another."""
        has_history = all(model.history_words != 0 for model in self.models)
        return origin.system == System.END_TO_END and has_history
