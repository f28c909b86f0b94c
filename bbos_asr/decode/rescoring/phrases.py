"""The stage that favours the user's names and phrases.

A listed phrase gains what makes it about as likely as the others on the list, so a name that the
model finds rare gains much, and a common word next to nothing. The rare words of a longer phrase
gain on their own too, since people say a surname without the first name.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from bbos_asr.arrays.ragged import offsets
from bbos_asr.decode.lattice.lattices import Lattices
from bbos_asr.decode.lattice.origin import Origin
from bbos_asr.decode.lattice.weights import PHRASE, Weights
from bbos_asr.decode.rescoring.lm_product import Term
from bbos_asr.decode.rescoring.model_search import ModelStage
from bbos_asr.errors import InputError
from bbos_asr.kernel import Floats
from bbos_asr.lm.fst.grammar import Grammar
from bbos_asr.lm.model import IMPOSSIBLE_LOG10_PROB, LN10, LanguageModel
from bbos_asr.lm.vocabulary import UNK, Vocabulary

Phrase = tuple[str, ...]

MAX_PHRASE_WORDS = 50
_RIVAL_WORDS = 250  # a phrase is as likely as one word among these and the rest of its list
_LEAST_GAIN = 1.0
_GAIN_WITHOUT_A_MODEL = 4.0
_RARE_WORD_COST = 14.0  # stands in where a model has no unknown word
_UNLISTED = "any other word"  # as the unknown word, each would be reported as out of vocabulary


class FavourPhrases(ModelStage):
    """Adds the column `phrase`: minus the nats that each phrase gains, on its last word."""

    def __init__(self, phrases: Sequence[str], model: LanguageModel | None) -> None:
        listed = [tuple(phrase.split()) for phrase in phrases]
        if not 0 < max(map(len, listed), default=0) <= MAX_PHRASE_WORDS:
            raise InputError(f"give phrases of 1 to {MAX_PHRASE_WORDS} words, one a line.")
        self.gains = _gains(listed, model)

    @property
    def columns(self) -> list[str]:
        return [PHRASE]

    @property
    def word_gains(self) -> dict[str, float]:
        """What each word of any phrase gains on its own."""
        return {word: self.gains.get((word,), 0.0) for phrase in self.gains for word in phrase}

    def default_weights(self, origin: Origin | None) -> Mapping[str, float]:
        return {PHRASE: 1.0}

    def terms(self, lattices: Lattices, weights: Weights) -> list[Term]:
        vocabulary = self._matcher.vocabulary
        word_ids = vocabulary.ids(map(str.casefold, lattices.words))
        word_ids[word_ids == UNK] = vocabulary.index[_UNLISTED]
        return [Term(self._matcher, weights.columns.get(PHRASE, 0.0), word_ids, column=PHRASE)]

    def prepared(self, lattices: Lattices, terms: Sequence[Term], weights: Weights) -> Lattices:
        return lattices

    @cached_property
    def _matcher(self) -> Grammar:
        """An Aho-Corasick automaton: a state is the longest start of a phrase just said."""
        gain_of = {tuple(map(str.casefold, phrase)): gain for phrase, gain in self.gains.items()}
        vocabulary = Vocabulary([_UNLISTED, *(word for phrase in gain_of for word in phrase)])
        starts = {phrase[:length] for phrase in gain_of for length in range(len(phrase))}
        state_of = {start: state for state, start in enumerate(sorted(starts))}

        def landing(words: Phrase) -> int:
            return next(state_of[words[i:]] for i in range(len(words) + 1) if words[i:] in state_of)

        steps = {*starts, *gain_of, *((word,) for word in vocabulary.words)} - {()}
        arcs = sorted((state_of[step[:-1]], vocabulary.index[step[-1]], step) for step in steps)
        sources, words, said = zip(*arcs, strict=True)
        gains = [sum(gain_of.get(step[i:], 0.0) for i in range(len(step))) for step in said]
        return Grammar(
            vocabulary,
            start=state_of[()],
            first_arc=offsets(np.bincount(sources)).astype(np.int32),
            word=np.array(words, np.int32),
            cost=-np.array(gains, np.float32),
            next_state=np.array(list(map(landing, said)), np.int32),
            backoff_state=np.array([landing(s[1:]) if s else -1 for s in state_of], np.int32),
            backoff_cost=np.zeros(len(state_of), np.float32),
        )


def _gains(listed: Sequence[Phrase], model: LanguageModel | None) -> dict[Phrase, float]:
    """A phrase's own gain leaves out those of the shorter ones inside it, which add to it."""
    is_listed = set(listed)
    phrases = sorted(is_listed | {(word,) for phrase in listed for word in phrase}, key=len)
    if model is None:
        wanted = [_GAIN_WITHOUT_A_MODEL * (phrase in is_listed) for phrase in phrases]
    else:
        fair_cost = math.log(len(listed) + _RIVAL_WORDS)
        wanted = (_costs_without_history(phrases, model) - fair_cost).tolist()
    gains: dict[Phrase, float] = {}
    for phrase, gain in zip(phrases, wanted, strict=True):
        stops = range(1, len(phrase) + 1)
        gain -= sum(gains.get(phrase[first:stop], 0.0) for stop in stops for first in range(stop))
        if phrase in is_listed or gain > 0:
            gains[phrase] = max(gain, _LEAST_GAIN * (phrase in is_listed))
    # Listed words pay no `oov`, whose tuned weight may forbid them, but still get only their share.
    for word in {word for phrase in listed for word in phrase}:
        if model is not None and word not in model.vocabulary:
            gains[word,] = gains.get((word,), 0.0) + LN10 * model.oov_log10_share
    return gains


def _costs_without_history(phrases: Sequence[Phrase], model: LanguageModel) -> Floats:
    """`phrases` come shortest first. A word that the model lacks costs what a rare word does."""
    scorer, lengths = model.scorer(), np.array(list(map(len, phrases)))
    costs, states = np.zeros(len(phrases)), np.full(len(phrases), scorer.no_history)
    for place in range(lengths[-1]):
        first = int(lengths.searchsorted(place, "right"))
        words = model.vocabulary.ids(phrase[place] for phrase in phrases[first:])
        log10_probs, states[first:] = scorer.advance(states[first:], words)
        cost = -LN10 * (log10_probs + model.oov_log10_share * (words == UNK))
        costs[first:] += np.where(log10_probs > IMPOSSIBLE_LOG10_PROB, cost, _RARE_WORD_COST)
    return costs
