"""The stage that adds language models, each as a cost column of its own.

Further columns correct the models, word by word:

- `oov` counts the words that a model lacks. Its unknown word stands for all of them together.
- `spelling` is how much less likely than the average such a word's spelling is. A search that
  invents spellings needs it, or one long non-word would be cheaper than several words.
- `unigram` is the models' cost with no history. An end-to-end system has an LM of its own inside,
  which above all knows how common each word is, and a negative weight takes that out again.
- `letters` is a word's length. A CTC model tends to drop letters, which a bonus for each offsets.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from bbos_asr.decode.lattice.fillers import fillers, unknown_word_labels
from bbos_asr.decode.lattice.lattices import Lattices
from bbos_asr.decode.lattice.origin import Origin, System
from bbos_asr.decode.lattice.weights import LETTERS, OOV, SPELLING, UNIGRAM, UNK_LABEL, Weights
from bbos_asr.decode.rescoring.lm_product import REFUSED, SKIPPED, Term
from bbos_asr.decode.rescoring.model_search import ModelStage
from bbos_asr.errors import InputError
from bbos_asr.kernel import Floats, Ints, Mask
from bbos_asr.lm.model import IMPOSSIBLE_LOG10_PROB, LN10, LanguageModel
from bbos_asr.lm.spelling import UnknownWords
from bbos_asr.lm.vocabulary import EOS, UNK

# A lexicon's words that a capped vocabulary left out are rarer than all that it kept. This much
# more was best, or nearly, on development lattices under vocabularies of 2,000 to 10,000 words.
_BELOW_THE_CUT_NATS = 3.0


@dataclass(frozen=True)
class AddModels(ModelStage):
    """Adds the columns `lm1`, `lm2`, ..., and those that correct them. Other costs stay.

    `unk_cost` is the nats that a model without an unknown word charges for a word that it lacks.
    With `refuse_oov`, every model rules out the words that it lacks, as a composition with G does.
    The user vouches for `listed_words`, so they pay neither `oov` nor `spelling`.
    """

    models: Sequence[LanguageModel]
    unk_cost: float | None = None
    refuse_oov: bool = False
    listed_words: Set[str] = frozenset()

    def __post_init__(self) -> None:
        if self.unk_cost is not None and all(self.has_unknown_word):
            raise InputError(
                "--unk-cost is for a model that cannot price unknown words, and each of these has "
                "an unknown word. To charge more for them, give --weight oov=NATS."
            )

    @cached_property
    def has_unknown_word(self) -> list[bool]:
        unknown = np.array([UNK], np.int32)
        return [lm.unigram_log10_probs(unknown)[0] > IMPOSSIBLE_LOG10_PROB for lm in self.models]

    @cached_property
    def unknown_words(self) -> list[UnknownWords]:
        return list(map(UnknownWords, self.models))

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
        corrections = [*self.oov_columns, UNK_LABEL, SPELLING, UNIGRAM, LETTERS]
        return [*self.lm_columns, *corrections] if self.models else []

    def oov_defaults(self, origin: Origin | None) -> dict[str, float]:
        """The weights that make an unknown word no likelier than a model's rare words."""
        costs = [0 - LN10 * model.oov_log10_share for model in self.models]
        if origin is None or not origin.open_vocabulary:
            costs = [cost + min(cost, _BELOW_THE_CUT_NATS) for cost in costs]
        costs = [cost / len(costs) for cost in costs]
        costs = costs if len(self.oov_columns) > 1 else [sum(costs)]
        return dict(zip(self.oov_columns, np.round(costs, 2).tolist(), strict=False))

    def default_weights(self, origin: Origin | None) -> Mapping[str, float]:
        if not self.models:
            return {}
        weights = dict.fromkeys(self.lm_columns, 1 / len(self.models)) | self.oov_defaults(origin)
        weights[UNK_LABEL] = 0.0
        if origin is not None and origin.system == System.CTC and origin.open_vocabulary:
            weights[SPELLING] = 1.0
        return weights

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
        if self.unk_cost is None and not self.has_unknown_word[k]:
            ids[ids == UNK] = REFUSED
        ids[is_missing & fillers(words)] = SKIPPED
        return ids

    def prepared(self, lattices: Lattices, terms: Sequence[Term], weights: Weights) -> Lattices:
        if not terms:
            return lattices
        words, is_word = lattices.words, lattices.labels > 0
        is_unknown_label = unknown_word_labels(words)
        is_stray = is_word & ~is_unknown_label & [w not in self.listed_words for w in words]
        is_missing = [(term.word_ids == UNK) & is_stray for term in terms]
        of_word: dict[str, Mask | Floats] = dict(zip(self.oov_columns, is_missing, strict=False))
        if is_unknown_label.any():
            of_word[UNK_LABEL] = is_unknown_label
        wanted = {*weights.columns, *self._worth_tuning(lattices.origin)}
        if SPELLING in wanted:
            pairs = zip(self.unknown_words, is_missing, strict=True)
            of_word[SPELLING] = np.mean([_spelling_costs(words, *pair) for pair in pairs], axis=0)
        if UNIGRAM in wanted:
            of_word[UNIGRAM] = np.mean(list(map(_unigram_costs, terms)), axis=0)
        if LETTERS in wanted:
            is_spelt = is_word & ~is_unknown_label & ~fillers(words)
            of_word[LETTERS] = np.array(list(map(len, words))) * is_spelt
        word = lattices.arcs.word.clip(0)
        added = {name: values.astype(np.float64)[word] for name, values in of_word.items()}
        return lattices.with_costs(lattices.arcs.costs | added)

    def _worth_tuning(self, origin: Origin) -> list[str]:
        """Beside a model that is a unigram itself, `unigram` would only repeat its column."""
        has_history = all(model.history_words != 0 for model in self.models)
        if origin.system == System.END_TO_END and has_history:
            return [UNIGRAM]
        return [LETTERS] if origin.system == System.CTC else []


def _spelling_costs(words: Sequence[str], unknown: UnknownWords, is_missing: Mask) -> Floats:
    """The cost of each missing word beyond the flat share, which is `oov`'s."""
    costs = np.zeros(len(words))
    log10_shares = unknown.log10_shares(list(compress(words, is_missing)))
    costs[is_missing] = -LN10 * (log10_shares - unknown.log10_share)
    return costs


def _unigram_costs(term: Term) -> Floats:
    """Zero for all but the ordinary words that the model allows."""
    log10_probs = term.model.unigram_log10_probs(term.word_ids.clip(0))
    return -LN10 * log10_probs * ((term.word_ids > EOS) & (log10_probs > IMPOSSIBLE_LOG10_PROB))
