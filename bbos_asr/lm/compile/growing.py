"""A back-off n-gram grown to fit any model: the n-grams that it finds likely, seen or not."""

from __future__ import annotations

import numpy as np

from bbos_asr.arrays.sorting import count_pairs
from bbos_asr.kernel import Floats, Ints
from bbos_asr.lm.compile.fitting import fit_ngrams, log10_probs_of_order, normalised
from bbos_asr.lm.compile.marginals import marginals
from bbos_asr.lm.compile.proposals import propose, sort_by_cost
from bbos_asr.lm.model import LanguageModel
from bbos_asr.lm.ngram.model import NgramModel
from bbos_asr.lm.ngram.trie import Trie, TrieBuilder, find_children
from bbos_asr.lm.vocabulary import BOS, EOS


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
    word = trie.word[first:stop]
    by_cost = sort_by_cost(trie.parents()[first:stop], word, model.log10_prob[first:stop])
    shorter = trie.suffix[first:stop]
    starts, stops = trie.first_child[shorter] - first, trie.first_child[shorter + 1] - first
    histories, words = propose(by_cost, starts, stops, share[first:stop] * (word != EOS), count)
    return histories + np.int32(first), words
