"""Giving a set of n-grams the probabilities of any model."""

from __future__ import annotations

import numpy as np

from bbos_asr.kernel import Floats, Ints, tight_kernel
from bbos_asr.lm.compile.asking import log10_probs_after
from bbos_asr.lm.model import LanguageModel
from bbos_asr.lm.ngram.model import NgramModel, back_off, from_log10
from bbos_asr.lm.ngram.trie import (
    ROOT,
    Trie,
    TrieBuilder,
    build_trie,
    children,
    link_suffixes,
    union,
)
from bbos_asr.lm.vocabulary import Vocabulary
from bbos_asr.parallel import for_ranges

_NO_MASS = 1e-7  # what float32 weights cannot tell from zero


def fit_ngrams(model: LanguageModel, trie: Trie) -> NgramModel:
    """Each n-gram gets the model's probability; back-off weights make each history sum to one."""
    orders = [log10_probs_of_order(model, trie, order) for order in range(1, trie.order + 1)]
    return normalised(model.vocabulary, trie, np.concatenate([np.zeros(1, np.float32), *orders]))


def log10_probs_of_order(model: LanguageModel, trie: Trie, order: int) -> Floats:
    """What the model gives each n-gram of one order, knowing only the n-gram's own words."""
    first, stop = trie.nodes_of(order - 1)
    sizes = np.diff(trie.first_child[first : stop + 1])
    histories, words = trie.rows(order - 1)[sizes > 0], trie.word[slice(*trie.nodes_of(order))]
    return log10_probs_after(model, histories, sizes[sizes > 0], words, f"Scoring {order}-grams")


def normalised(vocabulary: Vocabulary, trie: Trie, log10_prob: Floats) -> NgramModel:
    """A model of these probabilities, with the back-off weights that make it sum to one."""
    log10_backoff = np.zeros(trie.histories, np.float32)
    prob = from_log10(log10_prob)

    def set_backoffs(first: int, stop: int) -> None:
        _set_backoffs(trie, first, stop, prob, log10_backoff)

    for order in range(1, trie.order):
        for_ranges(set_backoffs, *trie.nodes_of(order), step=1 << 16)
    return NgramModel(vocabulary, trie, log10_prob, log10_backoff)


def union_of_ngrams(models: list[NgramModel], vocabulary: Vocabulary) -> Trie:
    """Every n-gram that one of the models lists, on a vocabulary that has all of their words."""
    order = max(model.order for model in models)
    merged = TrieBuilder(len(vocabulary))
    for _ in range(order - 1):
        merged.add_order(np.zeros(0, np.int32), np.zeros(0, np.int32))
    trie = merged.finish()
    for model in models:
        trie = union(trie, _renumbered(model, vocabulary, order))[0]
    link_suffixes(trie)
    return trie


def _renumbered(model: NgramModel, vocabulary: Vocabulary, order: int) -> Trie:
    """The model's n-grams in the ids of `vocabulary`, as a trie of `order`."""
    if model.vocabulary == vocabulary and model.order == order:
        return model.trie
    new_ids: Ints = vocabulary.ids(model.vocabulary.words)
    rows = [new_ids[model.trie.rows(length)] for length in range(1, model.order + 1)]
    return build_trie(len(vocabulary), rows, order)[0]


@tight_kernel
def _set_backoffs(trie: Trie, first: int, stop: int, prob: Floats, log10_backoff: Floats) -> None:
    """Back-off weight = the mass that a history leaves / what its suffix gives the same words."""
    for history in range(first, stop):
        shorter = trie.suffix[history]
        unlisted = unlisted_below = 1.0
        for node in children(trie, history):
            unlisted -= prob[node]
            if shorter == ROOT or trie.suffix[node] >= trie.first_child[shorter]:
                unlisted_below -= prob[trie.suffix[node]]
            else:  # the n-gram's own suffix is not listed
                below, log10_weight = back_off(trie, log10_backoff, shorter, trie.word[node])
                unlisted_below -= 10.0**log10_weight * prob[below]
        if unlisted_below > _NO_MASS:
            unlisted = max(unlisted, _NO_MASS * unlisted_below)
            log10_backoff[history] = np.log10(unlisted / unlisted_below)
