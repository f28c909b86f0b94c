"""Counting n-grams, in shards that are merged under a memory cap."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.sorting import count_pairs, rank_pairs
from bbos_asr.arrays.workspace import Workspace
from bbos_asr.errors import InputError
from bbos_asr.kernel import Floats, Ints, tight_kernel
from bbos_asr.lm.corpus import Corpus, split_sentences
from bbos_asr.lm.estimation.smoothing import Counts, weighted_counts
from bbos_asr.lm.ngram.trie import Trie, TrieBuilder, build_trie, union
from bbos_asr.lm.vocabulary import BOS
from bbos_asr.parallel import Workers
from bbos_asr.progress import track

_SMALLEST_PARALLEL_SHARD = 1 << 18
_LARGEST_SHARD = 1 << 24


class NgramCounts(NamedTuple):
    """A trie that holds every suffix, with each token counted once: at its longest n-gram."""

    trie: Trie
    counts: Counts


def count_ngrams(
    corpus: Corpus, order: int, workspace: Workspace | None = None, workers: Workers | None = None
) -> NgramCounts:
    """Count a corpus. The result does not depend on the memory cap or on the workers."""
    workspace, workers = workspace or Workspace(), workers or Workers()
    size = _shard_size(len(corpus.tokens), order, workspace, workers.jobs)
    shards = list(split_sentences(corpus.tokens, size))
    count = partial(_count_shard, vocabulary_size=len(corpus.vocabulary), order=order)

    # Merging equals with equals, as a binary counter carries, keeps the total work n log n.
    stack: list[NgramCounts] = []
    for done, first in enumerate(track(range(0, len(shards), workers.jobs), "Counting"), 1):
        # One round at a time, so that finished shards never pile up in memory.
        counted = list(workers.map(count, shards[first : first + workers.jobs], threads=True))
        while len(counted) > 1:
            counted.append(_merge(counted.pop(0), counted.pop(0), workspace))
        stack.append(counted.pop())
        carries = (done & -done).bit_length() - 1  # the zeros that `done` ends in
        for _ in range(carries):
            stack.append(_merge(stack.pop(), stack.pop(), workspace))
    while len(stack) > 1:
        stack.append(_merge(stack.pop(), stack.pop(), workspace))
    return stack.pop()


def _shard_size(tokens: int, order: int, workspace: Workspace, jobs: int) -> int:
    """Equal shards that give each job one a round, in the fewest rounds that memory allows."""
    largest = _LARGEST_SHARD
    if workspace.shard_bytes is not None:
        bytes_per_token = 16 + 12 * order
        largest = min(largest, workspace.shard_bytes // (bytes_per_token * jobs) + 1)
    rounds = math.ceil(tokens / (largest * jobs))
    even_share = math.ceil(tokens / (rounds * jobs))
    return max(even_share, min(_SMALLEST_PARALLEL_SHARD, largest))


def count_rows(
    vocabulary_size: int,
    rows: Sequence[Ints],
    weights: Floats,
    multiplicity: Ints | None = None,
    expected: bool = True,
) -> NgramCounts:
    """Count weighted n-grams: those of the highest order, and shorter ones that open a sentence.

    `rows` is as in `build_trie`. The other arguments are as in `weighted_counts`, for all rows.
    """
    trie, nodes = trie_with_suffixes(vocabulary_size, rows)
    events = np.concatenate(nodes)
    return NgramCounts(
        trie, weighted_counts(len(trie.word), events, weights, multiplicity, expected)
    )


def count_weighted(corpus: Corpus, order: int, weights: Floats, expected: bool) -> NgramCounts:
    """Count a corpus whose sentences each have a weight."""
    is_start = corpus.tokens == BOS
    starts = np.flatnonzero(is_start)
    sentence = np.cumsum(is_start) - 1
    if weights.shape != starts.shape:
        raise InputError(f"there are {len(starts)} sentences with words, so give as many weights.")
    if not (0 <= weights.min() <= weights.max() < np.inf and weights.any()):
        raise InputError("sentence weights must be finite, and neither negative nor all zero.")
    ends = np.flatnonzero(~is_start & (weights[sentence] > 0))
    lengths = np.minimum(ends - starts[sentence[ends]] + 1, order)
    ends_by_length = [ends[lengths == length] for length in range(1, order + 1)]
    rows = [
        corpus.tokens[at[:, None] + np.arange(-before, 1)]
        for before, at in enumerate(ends_by_length)
    ]
    of_rows = weights[sentence[np.concatenate(ends_by_length)]]
    return count_rows(len(corpus.vocabulary), rows, of_rows, None, expected)


def trie_with_suffixes(vocabulary_size: int, rows: Sequence[Ints]) -> tuple[Trie, list[Ints]]:
    """`build_trie`, with every suffix added, as the estimator needs."""
    suffixes = [part[:, skip:] for part in rows for skip in range(1, part.shape[1] - 1)]
    trie, nodes = build_trie(vocabulary_size, [*rows, *suffixes])
    return trie, nodes[: len(rows)]


def _count_shard(tokens: Ints, vocabulary_size: int, order: int) -> NgramCounts:
    """Count one order after another, each from the nodes of the order below."""
    builder = TrieBuilder(vocabulary_size)
    starts = np.flatnonzero(tokens == BOS)
    # The node of the n-gram that ends at each token, or -1 where the sentence is too young.
    nodes = tokens + np.int32(1)
    if order == 1:
        nodes[starts] = 0
        counts = np.bincount(nodes, minlength=builder.size).astype(np.int32)
        counts[0] = 0
        return NgramCounts(builder.finish([]), Counts(counts))
    suffixes = []
    counted = [np.zeros(builder.size, np.int32)]
    for length in range(2, order + 1):
        histories = np.roll(nodes, 1)
        histories[starts] = -1
        if length < order:
            first = np.int32(builder.first_node[-2])  # counting from here keeps the keys short
            histories -= first
            parents, words, longer = rank_pairs(histories, tokens, builder.size)
            parents += first
            suffix = np.empty(len(words), np.int32)
            counts = np.zeros(len(words), np.int32)
            _note_suffixes(tokens, nodes, longer, length, builder.size, suffix, counts)
            nodes = longer
        else:  # under one history, suffixes sort as their last words do
            parents, suffix, counts = count_pairs(histories, nodes)
            words = np.concatenate(builder.words)[suffix]
        builder.add_order(parents, words)
        suffixes.append(suffix)
        counted.append(counts)
    return NgramCounts(builder.finish(suffixes), Counts(np.concatenate(counted)))


def _merge(a: NgramCounts, b: NgramCounts, workspace: Workspace) -> NgramCounts:
    trie, from_a, from_b = union(a.trie, b.trie, workspace)
    counts = workspace.zeros(len(trie.word), np.int32)
    _add_at(counts, from_a, a.counts.mean)
    _add_at(counts, from_b, b.counts.mean)
    return NgramCounts(trie, Counts(counts))


@tight_kernel
def _note_suffixes(
    tokens: Ints, shorter: Ints, nodes: Ints, length: int, first: int, suffix: Ints, counts: Ints
) -> None:
    """Link each n-gram to its suffix, and count those that open a sentence."""
    for at in range(len(tokens)):
        if nodes[at] >= 0:
            suffix[nodes[at] - first] = shorter[at]
            if tokens[at - length + 1] == BOS:
                counts[nodes[at] - first] += 1


@tight_kernel
def _add_at(totals: Ints, places: Ints, values: Ints) -> None:
    """`np.add.at`, but fast."""
    for at in range(len(places)):
        totals[places[at]] += values[at]
