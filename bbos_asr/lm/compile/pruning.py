"""Pruning by relative entropy (Stolcke 1998), made safe for Kneser-Ney."""

from __future__ import annotations

import math

import numpy as np

from bbos_asr.errors import InputError
from bbos_asr.kernel import Floats, Ints, Mask, tight_kernel
from bbos_asr.lm.compile.fitting import fit_ngrams, normalised
from bbos_asr.lm.compile.marginals import Marginals, marginals, refit
from bbos_asr.lm.model import IMPOSSIBLE_LOG10_PROB
from bbos_asr.lm.ngram.counting import trie_with_suffixes
from bbos_asr.lm.ngram.model import NgramModel, from_log10
from bbos_asr.lm.ngram.trie import Trie, children, subset
from bbos_asr.parallel import for_ranges


def prune(
    model: NgramModel, threshold: float | None = None, max_ngrams: int | None = None
) -> NgramModel:
    """Drop the n-grams that matter least, and refit the rest to the whole model.

    An n-gram goes if its loss alone would raise perplexity by a smaller share than `threshold`,
    or if `max_ngrams`, which counts all orders, leave no room for it. Unigrams always stay, and so
    do the history and the suffix of whatever stays.
    """
    if (threshold is None) == (max_ngrams is None):
        raise InputError("give either a threshold or a largest number of n-grams.")
    if threshold is not None and not 0 <= threshold < math.inf:
        raise InputError("the threshold may not be negative. A usual one is 1e-7.")
    if max_ngrams is not None:
        check_room(model.ngram_counts[0], max_ngrams)
    if threshold == 0 or model.order == 1 or sum(model.ngram_counts) <= (max_ngrams or 0):
        return model
    model = _with_all_suffixes(model)
    target = marginals(model)
    worth = relative_entropies(model, target)
    _raise_to_extensions(model.trie, worth)
    if max_ngrams is not None:
        uncounted_nodes = 1 + model.is_closed  # the root, and a closed model's unknown word
        keep = _largest(worth, uncounted_nodes + max_ngrams)
    else:
        keep = worth >= math.log1p(threshold or 0)
    return _refitted(model, target, *subset(model.trie, keep))


def shorten(model: NgramModel, order: int) -> NgramModel:
    """Drop the n-grams above `order`, and refit the rest to stand in for them."""
    if order >= model.order:
        return model
    model = _with_all_suffixes(model)
    first_child, word, suffix, first_node = model.trie
    histories, size = first_node[order : order + 2]
    trie = Trie(first_child[: histories + 1], word[:size], suffix[:size], first_node[: order + 2])
    return _refitted(model, marginals(model), trie, np.arange(size))


def check_room(unigrams: int, max_ngrams: int) -> None:
    if max_ngrams < unigrams:
        raise InputError(f"the {unigrams} unigrams always stay, so allow at least as many n-grams.")


def _refitted(model: NgramModel, target: Marginals, trie: Trie, old_node: Ints) -> NgramModel:
    """The model on a part of its trie, whose nodes were `old_node`."""
    kept = Marginals(target.of_history[old_node[: trie.histories]], target.of_ngram[old_node])
    before = model.log10_prob[old_node]
    prob = refit(trie, kept, 10.0 ** before.astype(np.float64))
    log10_prob = np.where(before <= IMPOSSIBLE_LOG10_PROB, before, np.log10(prob.clip(1e-37, 1)))
    return normalised(model.vocabulary, trie, log10_prob.astype(np.float32))


def relative_entropies(model: NgramModel, target: Marginals) -> Floats:
    """What dropping each n-gram alone would cost, in nats a token; infinite for unigrams."""
    trie = model.trie
    prob = from_log10(model.log10_prob)
    worth = np.full(len(prob), np.inf, np.float32)

    def set_worth(first: int, stop: int) -> None:
        _relative_entropies(trie, first, stop, prob, target, worth)

    for_ranges(set_worth, 1, trie.histories, step=1 << 16)
    return worth


def _with_all_suffixes(model: NgramModel) -> NgramModel:
    """The model, with each missing suffix of an n-gram added at its backed-off probability."""
    trie = model.trie
    if all(
        trie.suffix[slice(*trie.nodes_of(order))].min(initial=len(trie.word))
        >= trie.first_node[order - 1]
        for order in range(3, trie.order + 1)
    ):
        return model
    rows = [trie.rows(order) for order in range(2, trie.order + 1)]
    return fit_ngrams(model, trie_with_suffixes(len(model.vocabulary), rows)[0])


def _largest(worth: Floats, count: int) -> Mask:
    """Ties go to the earlier node, so that a history or suffix wins over what needs it."""
    least = np.partition(worth, len(worth) - count)[len(worth) - count]
    keep = worth > least
    keep[np.flatnonzero(worth == least)[: count - np.count_nonzero(keep)]] = True
    return keep


@tight_kernel
def _relative_entropies(
    trie: Trie, first: int, stop: int, prob: Floats, target: Marginals, worth: Floats
) -> None:
    """Stolcke's criterion: the n-gram's word backs off, and the back-off weight changes."""
    for history in range(first, stop):
        unlisted = unlisted_below = 1.0
        for node in children(trie, history):
            unlisted -= prob[node]
            unlisted_below -= prob[trie.suffix[node]]
        unlisted = max(unlisted, 1e-9)
        unlisted_below = max(unlisted_below, 1e-9)
        for node in children(trie, history):
            own = max(prob[node], 1e-37)
            below = max(prob[trie.suffix[node]], 1e-37)
            new_backoff = (unlisted + own) / (unlisted_below + below)
            loss_on_word = own * np.log(own / (new_backoff * below))
            loss_on_unlisted = unlisted * np.log(unlisted / (unlisted_below * new_backoff))
            worth[node] = target.of_history[history] * (loss_on_word + loss_on_unlisted)


@tight_kernel
def _raise_to_extensions(trie: Trie, worth: Floats) -> None:
    """Make each node worth as much as any n-gram that needs it as its history or its suffix."""
    for history in range(len(trie.first_child) - 2, 0, -1):
        for node in children(trie, history):
            worth[history] = max(worth[history], worth[node])
            worth[trie.suffix[node]] = max(worth[trie.suffix[node]], worth[node])
