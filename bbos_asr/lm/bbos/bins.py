"""Bins: the counts that words receive from their relatives at one distance.

A share is one n-gram's count, passed to one relative of its last word. Five hops in WordNet make
hundreds of millions, nearly all tiny, so a bin keeps its largest `max_ngrams`.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.ragged import spans
from bbos_asr.arrays.sorting import rank_pairs
from bbos_asr.errors import InputError
from bbos_asr.kernel import Floats, Ints
from bbos_asr.lm.bbos.ontology import NONE
from bbos_asr.lm.bbos.relatives import Pairs, Relatives
from bbos_asr.lm.vocabulary import BOS, EOS, Vocabulary
from bbos_asr.lm.window import windows

MAX_BIN_NGRAMS = 1_000_000
_LOG_RANGE = 2048.0  # wider than the logarithms of all float64s


class Contexts(NamedTuple):
    """Distinct n-grams of one order that end in a term, sorted by it."""

    history: Ints  # (n-grams, order - 1)
    term: Ints
    tokens: Ints


class Shares(NamedTuple):
    """N-grams of one order. Each is `tokens` occurrences of the term `giver`, at `weight`."""

    rows: Ints
    giver: Ints
    weight: Floats
    tokens: Ints


def count_contexts(relatives: Relatives, order: int, longest_only: bool = False) -> list[Contexts]:
    """The n-grams of each order from 2 up; with `longest_only`, each token is in only one."""
    links = relatives.links
    rows = windows(links.corpus.tokens, order - 1)
    term = relatives.term_of_reading[links.reading_of_token]
    rows, term = rows[rows[:, 0] != EOS][term != NONE], term[term != NONE]
    contexts, rank = [], term
    for lag in range(1, order):
        ranking = rank_pairs(rank, np.ascontiguousarray(rows[:, lag]))
        rank, example = ranking.rank, np.zeros(len(ranking.major), np.int64)
        example[rank] = np.arange(len(rank))
        found = Contexts(rows[example, lag:0:-1], term[example], np.bincount(rank))
        if longest_only and lag < order - 1:
            found = Contexts(*(column[found.history[:, 0] == BOS] for column in found))
        contexts.append(found)
        goes_on = rows[:, lag] != BOS
        rows, term, rank = rows[goes_on], term[goes_on], rank[goes_on]
    return contexts


@dataclass(frozen=True, eq=False)
class Bin:
    """All that it takes to count a bin, small enough to send to a worker."""

    vocabulary: Vocabulary
    contexts: list[Contexts]
    unigram_counts: Floats  # per word: the sum of all its shares, kept or not
    first_word: Ints  # per term, and one past the last
    words: Ints
    giver: Ints  # per pair of terms
    receiver: Ints
    weight: Floats
    floor: float  # pairs whose shares are all this small or smaller are gone
    max_ngrams: int

    def shares(self) -> list[Shares]:
        """For each order of `contexts`, the shares above the lowest cut-off that fits."""
        keys = self.giver * _LOG_RANGE - np.log(self.weight)
        order = np.argsort(keys)
        keys, receiver = keys[order], self.receiver[order]
        forms = np.diff(self.first_word)[receiver]
        first_form = np.append(0, np.cumsum(forms))
        words = self.words[spans(self.first_word[receiver], forms)]
        weights = np.repeat(self.weight[order], forms)
        starts = np.arange(len(self.first_word)) * _LOG_RANGE - _LOG_RANGE / 2
        first_of_term = first_form[np.searchsorted(keys, starts)]

        def receivers(term: Ints, tokens: Ints, log_cutoff: float) -> Ints:
            stop = np.searchsorted(keys, term * _LOG_RANGE + (np.log(tokens) - log_cutoff))
            return first_form[stop] - first_of_term[term]

        none = np.zeros(0, np.int32)
        terms, tokens, kind = rank_pairs(
            np.concatenate([none, *(part.term for part in self.contexts)]),
            np.concatenate([none, *(part.tokens for part in self.contexts)], dtype=np.int32),
        )
        repeats = np.bincount(kind)
        low, high = np.log(self.floor) + 1e-6 if self.floor else -800.0, 100.0
        if receivers(terms, tokens, low) @ repeats <= self.max_ngrams:
            high = low
        while high - low > 1e-6:
            middle = (low + high) / 2
            fits = receivers(terms, tokens, middle) @ repeats <= self.max_ngrams
            low, high = (low, middle) if fits else (middle, high)

        sizes = np.cumsum([len(part.term) for part in self.contexts], dtype=int)
        kept, shares = np.split(receivers(terms, tokens, high)[kind], sizes), []
        for part, number in zip(self.contexts, kept, strict=False):
            source = np.repeat(np.arange(len(number)), number)
            form = spans(first_of_term[part.term], number)
            rows = np.column_stack([part.history[source], words[form]])
            shares.append(Shares(rows, part.term[source], weights[form], part.tokens[source]))
        return shares


class BinBuilder:
    """Takes weighted pairs as they are found, and forgets those that cannot make the cut."""

    def __init__(self, relatives: Relatives, contexts: list[Contexts], max_ngrams: int) -> None:
        if max_ngrams < 1:
            raise InputError("a bin holds one n-gram at the least.")
        self._relatives, self._contexts, self._max_ngrams = relatives, contexts, max_ngrams
        self._largest_count = np.zeros(len(relatives), np.int64)
        for part in contexts:
            np.maximum.at(self._largest_count, part.term, part.tokens)
        self._received = np.zeros(len(relatives))
        no_words = np.zeros(0, np.int32)
        self._blocks: list[tuple[Ints, Ints, Floats]] = [(no_words, no_words, np.zeros(0))]
        self._size, self._floor = 0, 0.0

    def add(self, pairs: Pairs, weight: Floats) -> None:
        given = weight * self._relatives.count[pairs.giver]
        self._received += np.bincount(pairs.receiver, given, len(self._received))
        self._keep(pairs.giver, pairs.receiver, weight)
        if self._size > 2 * self._max_ngrams:
            self._forget_smallest()

    def finish(self) -> Bin:
        self._forget_smallest()
        relatives, vocabulary = self._relatives, self._relatives.links.vocabulary
        received = np.repeat(self._received, relatives.form_counts)
        return Bin(
            vocabulary,
            self._contexts,
            np.bincount(relatives.words, received, len(vocabulary)).astype(np.float64),
            relatives.first_word,
            relatives.words,
            *self._blocks[0],
            self._floor,
            self._max_ngrams,
        )

    def _keep(self, giver: Ints, receiver: Ints, weight: Floats) -> None:
        kept = np.flatnonzero(weight * self._largest_count[giver] > self._floor)
        self._blocks.append((giver[kept], receiver[kept], weight[kept]))
        self._size += len(kept)

    def _forget_smallest(self) -> None:
        giver, receiver, weight = map(np.concatenate, zip(*self._blocks, strict=True))
        if (excess := len(giver) - self._max_ngrams) > 0:
            self._floor = np.partition(weight * self._largest_count[giver], excess - 1)[excess - 1]
        self._blocks, self._size = [], 0
        self._keep(giver, receiver, weight)
