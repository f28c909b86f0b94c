"""Sets up the search for one language model, and starts it with some weights."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bbos_asr.decode.first_pass.ctc.graph import build_graph
from bbos_asr.decode.first_pass.ctc.lexicon import Pronunciations, build_lexicon
from bbos_asr.decode.first_pass.ctc.records import Settings
from bbos_asr.decode.first_pass.ctc.search import Search
from bbos_asr.decode.first_pass.ctc.tokens import Tokens
from bbos_asr.decode.first_pass.ctc.word_graphs import WordGraph
from bbos_asr.decode.lattice.weights import LETTERS, OOV, SPELLING, Weights
from bbos_asr.decode.rescoring.new_models import AddModels
from bbos_asr.errors import InputError
from bbos_asr.kernel import Floats
from bbos_asr.lm.compile.fitting import fit_ngrams
from bbos_asr.lm.fst.grammar import Grammar, to_grammar
from bbos_asr.lm.model import LN10, LanguageModel
from bbos_asr.lm.ngram.counting import trie_with_suffixes
from bbos_asr.lm.ngram.model import NgramModel
from bbos_asr.lm.vocabulary import UNK

log = logging.getLogger(__name__)

MAX_BEAM = 100_000
_STAND_IN_ORDER = 3
_LEAST_SHARE = 1e-6


class UtteranceSearch(Protocol):
    """What every engine's search does."""

    def advance(self, frames: Floats) -> None: ...

    def best_words(self) -> list[str]: ...

    def finish(self) -> WordGraph: ...


@dataclass(frozen=True)
class Beams:
    """How wide the search is.

    Args:
        hypotheses: how many are kept from one frame to the next.
        threshold: none is kept that is more nats than this behind the best.
        lattice: the lattice has the paths that are within so many nats of the best.
    """

    hypotheses: int = 50
    threshold: float = 20.0
    lattice: float = 10.0

    def __post_init__(self) -> None:
        if not 1 <= self.hypotheses <= MAX_BEAM:
            raise InputError(f"the beam may hold 1 to {MAX_BEAM:,} hypotheses.")
        if not (0 < self.threshold <= 1e6 and 0 <= self.lattice <= 1e6):
            raise InputError("the beam's threshold is a number above 0, and the lattice's from 0.")


class NativeEngine:
    """The search's arrays, which threads share.

    `models` has the model whose costs the lattices will get, and `grammar` stands in for it here.
    `word_bonuses` favours words, which need not be in either.
    """

    def __init__(
        self,
        tokens: Tokens,
        grammar: Grammar,
        models: AddModels,
        word_bonuses: Mapping[str, float],
        pronunciations: Pronunciations | None = None,
    ) -> None:
        vocabulary, unknown = grammar.vocabulary, models.unknown_words[0]
        added = sorted(word for word in word_bonuses if word not in vocabulary)
        words = [*vocabulary.words, *added]
        self.lexicon = build_lexicon(words, tokens, pronunciations)
        unknown_word_cost = _unknown_word_cost(grammar)
        word_costs = np.zeros(len(words))
        if unknown_word_cost is None:
            word_costs[UNK] = unknown_word_cost = models.unk_cost or 0.0
        word_costs[len(vocabulary) :] = unknown_word_cost
        place = vocabulary.index | {word: len(vocabulary) + i for i, word in enumerate(added)}
        for word, bonus in word_bonuses.items():
            word_costs[place[word]] -= bonus
        speller = to_grammar(unknown.spelling.ngram)
        self.graph = build_graph(self.lexicon, grammar, speller, word_costs)
        self._usual_spelling_cost = LN10 * (unknown.log10_scale - unknown.log10_share)

    def start(self, weights: Weights, beams: Beams) -> Search:
        return Search(self.lexicon, self.graph, self.settings(weights, beams))

    def settings(self, weights: Weights, beams: Beams) -> Settings:
        # The search multiplies every cost by one weight, which has to be the LM's own.
        share = max(weights.columns["lm1"], _LEAST_SHARE)
        spelling_weight = weights.columns.get(SPELLING, 0.0)
        unknown_word_cost = weights.columns[OOV] - spelling_weight * self._usual_spelling_cost
        return Settings(
            lm_weight=weights.lm_weight * share,
            word_penalty=weights.word_penalty / share,
            letter_penalty=weights.columns.get(LETTERS, 0.0) / share,
            unknown_word_cost=unknown_word_cost / share,
            spelling_weight=spelling_weight / share,
            beam=int(beams.hypotheses),
            threshold=float(beams.threshold),
            lattice_beam=float(beams.lattice),
        )


def search_grammar(model: LanguageModel) -> Grammar:
    """The model as an automaton, or else the trigrams that it has seen, with its probabilities."""
    if isinstance(model, Grammar):
        return model
    if isinstance(model, NgramModel):
        return to_grammar(model)
    log.info("Making a trigram of the model for the search. With --search-lm, none is needed.")
    rows = [np.zeros((0, _STAND_IN_ORDER), np.int32), *model.seen_ngrams(_STAND_IN_ORDER)]
    return to_grammar(fit_ngrams(model, trie_with_suffixes(len(model.vocabulary), rows)[0]))


def _unknown_word_cost(grammar: Grammar) -> float | None:
    """With no history. None if the grammar has no unknown word."""
    arc = grammar.first_arc[grammar.scorer().no_history]
    return float(grammar.cost[arc]) if grammar.word[arc] == UNK else None
