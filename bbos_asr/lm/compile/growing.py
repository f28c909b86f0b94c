"""A back-off n-gram grown to fit any model: the n-grams that it finds likely, seen or not."""

from __future__ import annotations

import numpy as np

from bbos_asr.arrays.ragged import spans
from bbos_asr.arrays.sorting import count_pairs, rank_pairs
from bbos_asr.kernel import Floats, Ints, tight_kernel
from bbos_asr.lm.compile.fitting import fit_ngrams, log10_probs_of_order, normalised
from bbos_asr.lm.compile.marginals import marginals
from bbos_asr.lm.model import LanguageModel
from bbos_asr.lm.ngram.model import NgramModel
from bbos_asr.lm.ngram.trie import Trie, TrieBuilder, find_children
from bbos_asr.lm.vocabulary import BOS, EOS

_STEPS_PER_DECADE = 200  # costs are rounded to these steps, so that they sort as integers
_HIGHEST_COST = 30 * _STEPS_PER_DECADE


def grow(
    source: LanguageModel, seen: Trie, proposals: list[int], least_share: float = 0.0
) -> NgramModel:
    """The `seen` n-grams, which hold every suffix, and some of each order from 2 that are likely.

    Each order is proposed by the one below: its histories by how often the text of that shorter
    model shows them, and their words by its probabilities. The source then scores them all, but
    for seen n-grams whose history has less than `least_share` of that text.
    """
    builder = TrieBuilder(len(source.vocabulary))
    model = fit_ngrams(source, builder.finish())
    seen_parent, node_of_seen = seen.parents(), np.arange(len(seen.word), dtype=np.int32)
    for order, count in enumerate(proposals, 2):
        share = marginals(model).of_ngram
        share[1 + BOS] = share[1 + EOS]
        own = slice(*seen.nodes_of(order))
        history, word = node_of_seen[seen_parent[own]], seen.word[own]
        is_wanted = (share[history] >= least_share) & (node_of_seen[seen.suffix[own]] >= 0)
        likely_history, likely_word = _likeliest(model, share, count)
        histories, words, _ = count_pairs(
            np.concatenate([history[is_wanted], likely_history]),
            np.concatenate([word[is_wanted], likely_word]),
        )
        builder.add_order(histories, words)
        trie = builder.finish()
        node_of_seen[own] = find_children(trie, history, word)
        log10_prob = np.append(model.log10_prob, log10_probs_of_order(source, trie, order))
        model = normalised(source.vocabulary, trie, log10_prob)
    return model


def _likeliest(model: NgramModel, share: Floats, count: int) -> tuple[Ints, Ints]:
    """At most `count` histories and words, one order up. Their suffixes are all listed."""
    trie = model.trie
    first, stop = trie.nodes_of(trie.order)
    word, of_ngram = trie.word[first:stop], share[first:stop]
    history_cost = _rounded_costs(np.log10(np.maximum(of_ngram * (word != EOS), 1e-38)))
    # With each shorter history's words in order of cost, a history takes a run of them.
    cost = _rounded_costs(model.log10_prob[first:stop])
    cheapest = np.argsort(rank_pairs(trie.parents()[first:stop], cost).rank, kind="stable")
    cost, shorter = cost[cheapest], trie.suffix[first:stop]
    starts, stops = trie.first_child[shorter] - first, trie.first_child[shorter + 1] - first
    sizes = np.zeros(len(word), np.int64)
    # Bisect for the highest threshold on an n-gram's cost that lets no more than `count` through.
    threshold, too_high = -1, _HIGHEST_COST
    while too_high - threshold > 1:
        middle = (threshold + too_high) // 2
        _count_within(cost, starts, stops, middle - history_cost, sizes)
        if sizes.sum() <= count:
            threshold = middle
        else:
            too_high = middle
    _count_within(cost, starts, stops, threshold - history_cost, sizes)
    histories = np.arange(first, stop, dtype=np.int32).repeat(sizes)
    return histories, word[cheapest[spans(starts, sizes)]]


def _rounded_costs(log10_probs: Floats) -> Ints:
    return (-log10_probs.clip(-38, 0) * _STEPS_PER_DECADE).astype(np.int32)


@tight_kernel
def _count_within(cost: Ints, starts: Ints, stops: Ints, limits: Ints, sizes: Ints) -> None:
    """How many of each sorted run of costs lie within its limit."""
    for at in range(len(limits)):
        low, high = starts[at], stops[at]
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if cost[middle] <= limits[at] else (low, middle)
        sizes[at] = low - starts[at]
