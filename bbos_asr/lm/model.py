"""The interface that every language model answers."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from bbos_asr.arrays.hashing import RowIndex
from bbos_asr.errors import InputError
from bbos_asr.kernel import Floats, Ints
from bbos_asr.lm.corpus import split_sentences
from bbos_asr.lm.fields import Fields
from bbos_asr.lm.vocabulary import BOS, EOS, UNK, Vocabulary
from bbos_asr.parallel import thread_map

LN10 = float(np.log(10))

IMPOSSIBLE_LOG10_PROB = -99.0
"""ARPA's way to write a probability of zero."""

LOG10_PROB_OF_UNLISTED = -100.0
"""What an unknown word gets from a model without one, as in KenLM."""

_WORDS_BETWEEN_FORGETTING = 256
_RARE_QUANTILE = 0.1  # the very rarest word may be a stray, or come from a faint component


class Scorer(ABC):
    """Maps (state, word) to (log probability, next state), a batch at a time.

    States are int64 handles that mean something to this scorer alone, and equal states have equal
    handles. A scorer is for one thread. It keeps the states that it gives out, so a long job calls
    `keep_only` now and then, or takes a new scorer for each batch.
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

    def keep_only(self, states: Ints) -> Ints:
        """Forget all other states, but for `start` and `no_history`. Return new handles."""
        return states


class LanguageModel(ABC):
    """A distribution over the next word: any of `vocabulary` but `<s>`."""

    vocabulary: Vocabulary

    history_words: int | None = None
    """How many of the last words the next one can depend on. None if there is no bound."""

    has_few_states: bool = False
    """Whether its states are only the histories that it lists, as a back-off model's are.

    A search can then keep every state that it reaches. With other models it has to prune.
    """

    shares_unknown_word: bool = True
    """Whether a sentence's unknown word gets only `oov_log10_share`. Not in store version 1."""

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
        for position in itertools.count(1):
            if len(at) == 0:
                break
            log10_probs[at], states = scorer.advance(states, tokens[at])
            unfinished = tokens[at] != EOS
            at, states = at[unfinished] + 1, states[unfinished]
            if position % _WORDS_BETWEEN_FORGETTING == 0:
                states = scorer.keep_only(states)
        return log10_probs

    def unigram_log10_probs(self, words: Ints) -> Floats:
        """log10 P of each word, with nothing known of the words before it."""
        scorer = self.scorer()
        return scorer.advance(np.full(len(words), scorer.no_history), words)[0]

    @cached_property
    def oov_log10_share(self) -> float:
        """The share of the unknown word's probability that one word outside the vocabulary gets.

        Where the training text had such words, `<unk>` stands for all of them together, and may be
        among the likeliest words. The share brings one of them down to the model's rare words. It
        is 1 where `<unk>` is rarer already, as when the vocabulary covers the training text.
        """
        log10_probs = self.unigram_log10_probs(np.arange(len(self.vocabulary), dtype=np.int32))
        ordinary = log10_probs[EOS + 1 :]
        ordinary = ordinary[ordinary > IMPOSSIBLE_LOG10_PROB]
        if len(ordinary) == 0:
            return 0.0
        rare = np.quantile(ordinary, _RARE_QUANTILE, method="lower")
        return min(float(rare - log10_probs[UNK]), 0.0)

    def seen_ngrams(self, order: int) -> list[Ints]:
        """The n-grams of up to `order` words that the model learnt, in arrays of one order each.

        Compiling to a static n-gram starts from these, since no search would find the rare ones.
        """
        return []

    def to_fields(self) -> Fields:
        """What the native store keeps of the model."""
        raise InputError(f"a {type(self).__name__} cannot be saved in the native format.")

    @classmethod
    def from_fields(cls, fields: Fields) -> LanguageModel:
        """The inverse of `to_fields`. It raises ValueError unless the kernels can trust them."""
        raise ValueError(f"a {cls.__name__} is never stored")


class RowScorer(Scorer):
    """A scorer whose state is a row of integers, such as the last few words."""

    def __init__(self, start: Ints, no_history: Ints) -> None:
        self._first_rows = np.array([start, no_history])
        self._start_over()

    def _start_over(self) -> None:
        self.states = RowIndex(self._first_rows.shape[1], self._first_rows.dtype)
        self.start, self.no_history = self.states.numbers(self._first_rows).tolist()

    def keep_only(self, states: Ints) -> Ints:
        rows = self.states[states]
        self._start_over()
        return self.states.numbers(rows)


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
