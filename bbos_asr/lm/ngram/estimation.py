"""From n-gram counts to a back-off model."""

from __future__ import annotations

import logging
from collections.abc import Sequence

import numpy as np

from bbos_asr.arrays.workspace import Workspace
from bbos_asr.errors import InputError
from bbos_asr.kernel import Floats, Ints, Mask, tight_kernel
from bbos_asr.lm.corpus import Corpus
from bbos_asr.lm.estimation.discount_tuning import held_out_statistics, tune_parameters
from bbos_asr.lm.estimation.smoothing import (
    FALLBACK_DISCOUNTS,
    KEEP_ALL,
    Counts,
    Method,
    Parameters,
    counts_of_counts,
    default_parameters,
    kneser_ney_parameters,
    pass_down,
    smooth,
)
from bbos_asr.lm.model import IMPOSSIBLE_LOG10_PROB
from bbos_asr.lm.ngram.counting import NgramCounts
from bbos_asr.lm.ngram.model import NgramModel
from bbos_asr.lm.ngram.trie import ROOT, Trie, children, find_child, subset
from bbos_asr.lm.vocabulary import BOS, Vocabulary
from bbos_asr.parallel import for_ranges

log = logging.getLogger(__name__)


def estimate(
    counted: NgramCounts,
    vocabulary: Vocabulary,
    method: Method,
    *,
    interpolate: bool = True,
    min_counts: Sequence[float] = (),
    dev: Corpus | None = None,
    tuning_counts: NgramCounts | None = None,
    tune_denominators: bool = False,
    report: bool = False,
    workspace: Workspace | None = None,
) -> NgramModel:
    """Smooth the counts, which are used up.

    `min_counts` are cut-offs for orders 1, 2, ...; the last holds for higher orders too.
    `dev` tunes Kneser-Ney's discounts, against `tuning_counts` if `counted` has seen it.
    `report` logs the discounts.
    """
    workspace = workspace or Workspace()
    trie, counts = counted
    keep = _frequent_enough(counted, min_counts, workspace)
    pass_down(trie.events, counts, method)
    parameters = default_parameters(trie.events, counts, method)
    if dev is not None:
        if tuning_counts is not None:
            pass_down(tuning_counts.trie.events, tuning_counts.counts, method)
        parameters = _tuned(tuning_counts or counted, parameters, dev, tune_denominators)
    if report and method == "kn":
        _report(counted, parameters, tuned=dev is not None)
    prob, backoff = smooth(trie.events, counts, parameters, keep, workspace)
    prob[ROOT] = 1 / (len(vocabulary) - 1)  # unigrams back off to a uniform choice of all but <s>

    def add_lower_orders(first: int, stop: int) -> None:
        _add_lower_orders(trie, first, stop, interpolate, prob, backoff)

    for order in range(trie.order):
        for_ranges(add_lower_orders, *trie.nodes_of(order))
    for values in (prob, backoff):
        to_log10(values)
    prob[ROOT] = backoff[ROOT] = 0.0
    prob[1 + BOS] = IMPOSSIBLE_LOG10_PROB
    model = NgramModel(vocabulary, trie, prob, backoff)
    if len(keep):
        keep[: trie.first_node[2]] = True  # every word keeps its unigram
        model = restricted(model, keep, workspace)
    return model


def to_log10(values: Floats) -> None:
    """Take logarithms in place. What float32 cannot tell from zero becomes a very small number."""
    smallest = np.finfo(np.float32).tiny

    def convert(first: int, stop: int) -> None:
        piece = values[first:stop]
        np.log10(np.maximum(piece, smallest, out=piece), out=piece)

    for_ranges(convert, 0, len(values), step=1 << 20)


def restricted(model: NgramModel, keep: Mask, workspace: Workspace | None = None) -> NgramModel:
    """The n-grams in `keep`, with their weights as they are."""
    workspace = workspace or Workspace()
    trie, old_node = subset(model.trie, keep, workspace)

    def gather(values: Floats, size: int) -> Floats:
        out = workspace.zeros(size, np.float32)
        for_ranges(lambda a, b: values.take(old_node[a:b], out=out[a:b], mode="clip"), 0, size)
        return out

    return NgramModel(
        model.vocabulary,
        trie,
        gather(model.log10_prob, len(trie.word)),
        gather(model.log10_backoff, trie.histories),
    )


def _frequent_enough(
    counted: NgramCounts, min_counts: Sequence[float], workspace: Workspace
) -> Mask:
    """The nodes that the cut-offs keep, which go by raw counts and not by Kneser-Ney's."""
    if not any(min_counts):
        return KEEP_ALL
    if list(min_counts) != sorted(min_counts):
        raise InputError("cut-offs may not fall from one order to the next, as in 1,1,2.")
    trie = counted.trie
    raw = workspace.copy(counted.counts.mean)
    pass_down(trie.events, Counts(raw), "wb")
    keep = workspace.zeros(len(raw), np.bool_)
    for order in range(1, trie.order + 1):
        nodes = slice(*trie.nodes_of(order))
        min_count = min_counts[min(order, len(min_counts)) - 1]
        np.greater_equal(raw[nodes], min_count, out=keep[nodes])
    _keep_histories_and_suffixes(trie, keep)
    return keep


def _tuned(
    counted: NgramCounts, parameters: list[Parameters], dev: Corpus, denominators: bool
) -> list[Parameters]:
    trie, counts = counted
    contexts = np.full((len(dev.tokens), trie.order), -1, np.int32)
    seen = contexts.copy()
    _locate(trie, dev.tokens, contexts, seen)
    # New words count too. They teach how much to set aside, of which each gets a uniform share.
    predicted = dev.tokens != BOS
    statistics = held_out_statistics(trie.events, counts, contexts[predicted], seen[predicted])
    uniform = np.full(len(statistics), 1 / (len(dev.vocabulary) - 1))
    return tune_parameters(statistics, uniform, parameters, denominators=denominators)


def _report(counted: NgramCounts, parameters: list[Parameters], tuned: bool) -> None:
    for level, chosen in enumerate(parameters):
        n = counts_of_counts(counted.trie.events, counted.counts, level)
        log.info(
            "order %d: n1=%.0f n2=%.0f n3=%.0f n4=%.0f, discounts D1=%.6g D2=%.6g D3+=%.6g",
            *(level + 1, *n, *chosen[:3]),
        )
        if not tuned and kneser_ney_parameters(n) is None:
            log.warning(
                "order %d has too few rare n-grams to estimate discounts, so it uses the "
                "fallback %s, %s, %s. --dev tunes them instead.",
                *(level + 1, *FALLBACK_DISCOUNTS),
            )


@tight_kernel
def _add_lower_orders(
    trie: Trie, first: int, stop: int, interpolate: bool, prob: Floats, backoff: Floats
) -> None:
    """Turn discounted estimates into probabilities, and left-over mass into back-off weights."""
    for history in range(first, stop):
        unseen_below = 0.0
        # Unigrams always interpolate, or the unknown word alone would get all that they leave.
        if not interpolate and history != ROOT:
            unseen_below = 1.0
            for node in children(trie, history):
                unseen_below -= prob[trie.suffix[node]] * (prob[node] > 0)
        backs_off = unseen_below > 1e-5  # a history that has seen every word can only interpolate
        if backs_off:
            backoff[history] /= unseen_below
        for node in children(trie, history):
            if not backs_off or prob[node] == 0:
                prob[node] += backoff[history] * prob[trie.suffix[node]]


@tight_kernel
def _keep_histories_and_suffixes(trie: Trie, keep: Mask) -> None:
    """Keep what a kept n-gram starts and ends in, from the highest order down."""
    for history in range(len(trie.first_child) - 2, -1, -1):
        for node in children(trie, history):
            if keep[node]:
                keep[history] = keep[trie.suffix[node]] = True


@tight_kernel
def _locate(trie: Trie, tokens: Ints, contexts: Ints, seen: Ints) -> None:
    """Fill in the nodes of each token's history and n-gram, by level, where the trie has them."""
    for at in range(len(tokens)):
        contexts[at, 0] = ROOT
        seen[at, 0] = 1 + tokens[at]
        if tokens[at] == BOS:
            continue
        for level in range(1, contexts.shape[1]):
            history = seen[at - 1, level - 1]
            contexts[at, level] = history
            if history >= 0:
                seen[at, level] = find_child(trie, history, tokens[at])
