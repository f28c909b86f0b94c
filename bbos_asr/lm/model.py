"""The interface that every language model answers."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from bbos_asr.errors import InputError
from bbos_asr.kernel import Floats, Ints
from bbos_asr.lm.corpus import split_sentences
from bbos_asr.lm.fields import Fields
from bbos_asr.lm.vocabulary import BOS, EOS, Vocabulary
from bbos_asr.parallel import thread_map

LN10 = float(np.log(10))

IMPOSSIBLE_LOG10_PROB = -99.0
"""ARPA's way to write a probability of zero."""

LOG10_PROB_OF_UNLISTED = -100.0
"""What an unknown word gets from a model without one, as in KenLM."""


class Scorer(ABC):
    """Maps (state, word) to (log probability, next state), a batch at a time.

    States are int64 handles that mean something to this scorer alone. A scorer may keep every
    state that it has given out, so take a new one for each batch of work and for each thread.
    """

    start: int
    """The state after `<s>`."""

    no_history: int
    """The state somewhere inside a sentence, with nothing known of the words before."""

    @abstractmethod
    def advance(self, states: Ints, words: Ints) -> tuple[Floats, Ints]:
        """float64 log10 P(word | state), and the int64 state after the word.

        `words` are int32 ids in the model's vocabulary; `EOS` ends a sentence.
        """

    def merge_keys(self, states: Ints) -> Ints:
        """int64 keys that are equal where a search may keep one state in place of several.

        That loses nothing if the model has `exact_merging`. Otherwise such states share their
        last few words, and the search should keep the state of the better path.
        """
        return states


class LanguageModel(ABC):
    """A distribution over the next word: any of `vocabulary` but `<s>`."""

    vocabulary: Vocabulary

    exact_merging: bool = True
    """Whether states with equal `Scorer.merge_keys` score every continuation alike."""

    tokens_per_batch: int = 1 << 15

    @abstractmethod
    def scorer(self) -> Scorer: ...

    def log10_probs(self, tokens: Ints) -> Floats:
        """log10 P of each token of whole sentences, laid out as in `Corpus`. `<s>` gets 0."""
        if len(tokens) == 0:
            return np.zeros(0)
        tokens = np.ascontiguousarray(tokens, np.int32)
        if tokens[0] != BOS or tokens[-1] != EOS:
            raise InputError("tokens must hold whole sentences, from <s> to </s>.")
        if tokens.min() < 0 or tokens.max() >= len(self.vocabulary):
            raise InputError("tokens must be ids in the model's vocabulary.")
        batches = list(split_sentences(tokens, self.tokens_per_batch))
        if len(batches) == 1:
            return self.score_batch(tokens)
        return np.concatenate(list(thread_map(self.score_batch, batches)))

    def score_batch(self, tokens: Ints) -> Floats:
        """`log10_probs` of one checked batch. All its sentences advance together."""
        scorer, log10_probs = self.scorer(), np.zeros(len(tokens))
        at = np.flatnonzero(tokens == BOS) + 1
        states: Ints = np.full(len(at), scorer.start, np.int64)
        while len(at):
            log10_probs[at], states = scorer.advance(states, tokens[at])
            unfinished = tokens[at] != EOS
            at, states = at[unfinished] + 1, states[unfinished]
        return log10_probs

    def seen_ngrams(self, order: int) -> list[Ints]:
        """The n-grams of up to `order` words that the model learnt, in arrays of one order each.

        Compiling to a static n-gram starts from these, since no search would find the rare ones.
        """
        return []

    def to_fields(self) -> Fields:
        """What the native store keeps of the model."""
        raise InputError(f"a {type(self).__name__} cannot be kept in the native store.")

    @classmethod
    def from_fields(cls, fields: Fields) -> LanguageModel:
        """The inverse of `to_fields`. It raises ValueError unless the kernels can trust them."""
        raise ValueError(f"a {cls.__name__} is never stored")


def checked_queries(
    states: Ints, words: Ints, state_count: int, vocabulary: Vocabulary
) -> tuple[Ints, Ints]:
    """The arguments of `advance` in the types that kernels take, with every index in range."""
    states, words = np.ascontiguousarray(states, np.int64), np.ascontiguousarray(words, np.int32)
    if states.shape != words.shape or states.ndim != 1:
        raise InputError("give one state for each word.")
    # Viewed as unsigned, a negative index is too large as well.
    if states.view(np.uint64).max(initial=0) >= state_count:
        raise InputError("a state is not one of this scorer's.")
    if words.view(np.uint32).max(initial=0) >= len(vocabulary):
        raise InputError("a word id is not in the model's vocabulary.")
    return states, words
