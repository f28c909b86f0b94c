"""Training a product model: evidence from the training counts, and its exponents from dev.

Kneser-Ney along a chain makes a target's log probability a sum with a term for each level that
has seen it, plus a part that all targets share. That term is the event's evidence. An event's
weight is its evidence times an exponent, plus an offset. The two are tuned for each level, and
for each size of context, so dev decides a few hundred numbers and no word's own.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bbos_asr.kernel import Floats, Ints, Mask, tight_kernel
from bbos_asr.lm.chain import ChainCounts, count_chain
from bbos_asr.lm.classes.columns import PREDICTED, ChainLayout, lay_out, words_back
from bbos_asr.lm.classes.product import (
    Choices,
    Expert,
    ProductModel,
    choices_of,
    events_of,
    find_contexts,
    softmax,
)
from bbos_asr.lm.descent import Adam, batches
from bbos_asr.lm.text.corpus import Corpus
from bbos_asr.lm.window import windows
from bbos_asr.parallel import thread_map

_SIZE_CLASSES = 6  # of contexts: totals below 4, 16, 64, 256, 1024, and the rest


class _Evidence(NamedTuple):
    expert: Expert  # whose weights are the evidence as it is
    size_class: Ints  # per context
    first_context: Ints  # per depth


def train_product(
    train: Corpus,
    dev: Corpus,
    maps: Mapping[str, Ints],
    class_chains: Sequence[str],
    word_chains: Sequence[str],
    min_context_count: int = 1,
) -> ProductModel:
    """Each chain, as in `lay_out`, becomes an expert. The first of each factor should be its best.

    Contexts with a smaller total than `min_context_count` are left out.
    """
    numbered, *layouts = lay_out(maps, class_chains, word_chains)
    lags = words_back([layout.columns for factor in layouts for layout in factor])
    rows = windows(train.tokens, lags), windows(dev.tokens, lags)
    factors = (
        _train_factor(numbered, factor, choices, *rows, min_context_count)
        for factor, choices in zip(layouts, choices_of(numbered[PREDICTED]), strict=True)
    )
    return ProductModel(train.vocabulary, numbered, *factors)


def _train_factor(
    maps: Ints, layouts: list[ChainLayout], choices: Choices, train: Ints, dev: Ints, min_count: int
) -> list[Expert]:
    train, dev = (rows[choices.candidates[rows[:, 0]] > 1] for rows in (train, dev))
    targets = choices.target[train[:, 0]]

    def gather(layout: ChainLayout) -> _Evidence:
        counted = count_chain(layout.values(maps, train), targets, layout.depths)
        return _evidence(counted, layout, min_count, with_lowest_level=layout is layouts[0])

    evidence = list(thread_map(gather, layouts))
    experts = []
    for own, coefficients in zip(evidence, _tune(evidence, maps, choices, dev), strict=True):
        _apply(own, coefficients)
        experts.append(own.expert)
    return experts


def _evidence(
    counted: ChainCounts, layout: ChainLayout, min_count: int, with_lowest_level: bool
) -> _Evidence:
    """One expert's lowest level is enough: each would say only how common the target is."""
    table, first_context = counted.table(), counted.events.first_context
    prob, evidence = table.discounted, np.zeros_like(table.discounted)
    totals = np.zeros(len(table.value), np.int32)
    lowest = first_context[layout.depths[0] : layout.depths[0] + 2]
    _weigh(
        counted.events.lower,
        counted.counts.mean,
        table.first_event,
        table.leftover,
        lowest[1],
        prob,
        evidence,
        totals,
    )
    keep = totals >= min_count
    keep[: first_context[min(layout.depths[0] + 2, len(first_context) - 1)]] = True
    _keep_ancestors(table.first_child, keep)
    sizes = np.diff(table.first_event)
    is_used = keep.copy()
    is_used[slice(*lowest)] = with_lowest_level
    events, kept_before = is_used.repeat(sizes), np.cumsum(np.append(False, keep), dtype=np.int32)
    expert = Expert(
        layout.columns,
        kept_before[table.first_child[np.append(keep, True)]],
        table.value[keep],
        np.cumsum(np.append(0, (sizes * is_used)[keep]), dtype=np.int32),
        table.target[events],
        evidence[events],
    )
    size_class = np.minimum(np.log2(np.maximum(totals[keep], 1)) // 2, _SIZE_CLASSES - 1)
    return _Evidence(expert, size_class.astype(np.int8), kept_before[first_context])


def _tune(evidence: list[_Evidence], maps: Ints, choices: Choices, dev: Ints) -> list[Floats]:
    """For each expert, (depths, size classes, 2): an exponent and an offset."""
    ends = np.cumsum([len(own.expert.columns) + 1 for own in evidence])
    shared = Adam(np.zeros((ends[-1], 1, 2)), rate=np.array([0.05, 0.1]))
    by_size = Adam(np.zeros((ends[-1], _SIZE_CLASSES, 2)), rate=np.array([0.015, 0.03]))
    shared.values[:, :, 0] = 0.5 / len(evidence)
    shared.values[: ends[0], :, 0] = 0.6
    contexts = [find_contexts(own.expert, maps, dev) for own in evidence]
    for batch, pace in batches(len(dev), epochs=3):
        words = dev[batch, 0]
        offsets = np.append(0, np.cumsum(choices.candidates[words], dtype=np.int64))
        scores, found = np.zeros(offsets[-1], np.float32), [own[batch] for own in contexts]
        coefficients = (shared.values + by_size.values).astype(np.float32)
        gradient = np.zeros(coefficients.shape)
        for own, at, part in zip(evidence, found, np.split(coefficients, ends[:-1]), strict=True):
            _add_scores(own, at, part, offsets, scores)
        errors = softmax(scores, offsets)
        errors[offsets[:-1] + choices.target[words]] -= 1
        for own, at, part in zip(evidence, found, np.split(gradient, ends[:-1]), strict=True):
            _add_gradient(own, at, errors, offsets, part)
        gradient /= len(batch)
        # Little dev text must not pull a size class far from its level.
        by_size.step(gradient + by_size.values * 400 / len(dev), pace)
        shared.step(gradient.sum(axis=1, keepdims=True), pace)
    return np.split((shared.values + by_size.values).astype(np.float32), ends[:-1])


@tight_kernel
def _weigh(
    lower: Ints,
    counts: Ints,
    first_event: Ints,
    leftover: Floats,
    above_lowest: int,
    prob: Floats,
    evidence: Floats,
    totals: Ints,
) -> None:
    """Turn `prob` from discounted into interpolated, noting how much that raises each event."""
    for context in range(len(leftover)):
        first, stop = first_event[context], first_event[context + 1]
        for event in range(first, stop):
            below = prob[lower[event]] if context >= above_lowest else 1.0 / (stop - first)
            unseen = max(leftover[context] * below, 1e-30)
            prob[event] += unseen
            evidence[event] = np.log(np.float32(prob[event] / unseen))
            totals[context] += counts[event]


@tight_kernel
def _keep_ancestors(first_child: Ints, keep: Mask) -> None:
    for context in range(len(keep) - 1, -1, -1):
        for child in range(first_child[context], first_child[context + 1]):
            keep[context] |= keep[child]


@tight_kernel
def _add_scores(
    own: _Evidence, contexts: Ints, coefficients: Floats, offsets: Ints, scores: Floats
) -> None:
    expert = own.expert
    for row in range(len(contexts)):
        out = scores[offsets[row] :]
        for depth, context in enumerate(contexts[row]):
            if context >= 0:
                pair = coefficients[depth, own.size_class[context]]
                exponent, offset = pair[0], pair[1]
                for event in events_of(expert, context):
                    out[np.uint32(expert.target[event])] += exponent * expert.weight[event] + offset


@tight_kernel
def _add_gradient(
    own: _Evidence, contexts: Ints, errors: Floats, offsets: Ints, gradient: Floats
) -> None:
    expert = own.expert
    for row in range(len(contexts)):
        of_row = errors[offsets[row] :]
        for depth, context in enumerate(contexts[row]):
            if context >= 0:
                of_exponent = of_offset = np.float32(0)
                for event in events_of(expert, context):
                    error = of_row[np.uint32(expert.target[event])]
                    of_exponent += error * expert.weight[event]
                    of_offset += error
                gradient[depth, own.size_class[context], 0] += of_exponent
                gradient[depth, own.size_class[context], 1] += of_offset


@tight_kernel
def _apply(own: _Evidence, coefficients: Floats) -> None:
    for depth in range(len(coefficients)):
        for context in range(own.first_context[depth], own.first_context[depth + 1]):
            pair = coefficients[depth, own.size_class[context]]
            for event in events_of(own.expert, context):
                own.expert.weight[event] = pair[0] * own.expert.weight[event] + pair[1]
