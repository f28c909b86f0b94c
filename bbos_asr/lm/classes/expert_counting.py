"""Counting an expert in bounded memory, and pruning it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bbos_asr.kernel import Bytes, Floats, Ints, Mask, tight_kernel
from bbos_asr.lm.classes.choices import Choices
from bbos_asr.lm.classes.columns import words_back
from bbos_asr.lm.classes.experts import EXPONENT, REACHES, SIZE_CLASSES, Expert
from bbos_asr.lm.corpus import split_sentences
from bbos_asr.lm.estimation.chain import ChainTable, count_chain
from bbos_asr.lm.estimation.context_tree import Forest, events_in
from bbos_asr.lm.vocabulary import BOS
from bbos_asr.lm.window import windows, windows_at

SHARD_TOKENS = 1 << 21
_EVIDENCE_UNIT = 1 / 12  # a byte then reaches 21 nats
_LEAST_GAIN, _GAIN_STEPS_PER_DOUBLING = 2.0**-12, 8


class Keeping(NamedTuple):
    """Which of a chain's events an expert keeps."""

    lowest_level: bool  # it says only how common each target is, so one chain's is enough
    whole_levels: int  # so many levels above that keep every context
    min_count: int  # the least total of a context in the others


class CountedExpert(NamedTuple):
    """An expert, and what each event gained on the training text: its count × its evidence."""

    expert: Expert
    log_gain: Bytes  # in steps up from `_LEAST_GAIN`

    def with_events(self, is_kept_event: Mask) -> CountedExpert:
        tree, is_kept_context = self.expert.tree.with_events(is_kept_event)
        expert = self.expert._replace(
            tree=tree,
            evidence=self.expert.evidence[is_kept_event],
            size_class=self.expert.size_class[is_kept_context],
        )
        return CountedExpert(expert, self.log_gain[is_kept_event])

    def log_worth(self) -> Bytes:
        """Each event's gain, times the exponent that tuning has given its context."""
        tree, coefficients = self.expert.tree, self.expert.coefficients
        depths = np.arange(len(coefficients), dtype=np.int8)
        depth = depths.repeat(np.diff(tree.first_contexts(len(depths))))
        exponents = np.abs(coefficients[:, REACHES - 1, :, EXPONENT]).clip(0.01, 1)
        loss = np.rint(-np.log2(exponents) * _GAIN_STEPS_PER_DOUBLING).astype(np.uint8)
        loss = loss[depth, self.expert.size_class].repeat(np.diff(tree.first_event))
        return self.log_gain - np.minimum(loss, self.log_gain)


def count_expert(
    tokens: Ints, maps: Ints, columns: Ints, choices: Choices, keeping: Keeping
) -> CountedExpert:
    """An untuned expert, which predicts the `choices` of each token from these columns."""
    parts = [
        _count_shard(rows, times, maps, columns, choices, keeping)
        for rows, times in _shards(tokens, maps, columns)
    ]
    if len(parts) == 1:
        return parts[0]
    experts = [part.expert for part in parts]
    forest = Forest([expert.tree for expert in experts], len(columns) + 1)
    expert = experts[0]._replace(
        tree=forest.tree(),
        evidence=forest.join_events([expert.evidence for expert in experts]),
        size_class=forest.join_contexts([expert.size_class for expert in experts]),
    )
    return CountedExpert(expert, forest.join_events([part.log_gain for part in parts]))


def _shards(tokens: Ints, maps: Ints, columns: Ints) -> Iterator[tuple[Ints, Ints | None]]:
    """The text's windows, a range of the first column's values at a time, and each one's count."""
    pieces = list(split_sentences(tokens, SHARD_TOKENS))
    if not columns[:, 1].any():  # with no history to read, each word's count says it all
        counts = sum(np.bincount(piece, minlength=maps.shape[1]) for piece in pieces)
        words = np.setdiff1d(np.flatnonzero(counts), [BOS])
        yield words[:, None], np.take(counts, words)
        return
    first_map, first_lag = columns[0]

    def first_values(piece: Ints) -> Ints:
        return maps[first_map][windows(piece, first_lag)[:, first_lag]]

    totals = sum(np.bincount(first_values(piece), minlength=maps.shape[1]) for piece in pieces)
    shard_of_value = ((np.cumsum(totals) - totals) // SHARD_TOKENS).astype(np.int16)
    shard_of_token = np.full(len(tokens), -1, np.int16)
    shard_of_token[tokens != BOS] = np.concatenate(
        [shard_of_value[first_values(p)] for p in pieces]
    )
    for shard in np.unique(shard_of_value[np.flatnonzero(totals)]):
        places = np.flatnonzero(shard_of_token == shard)
        yield windows_at(tokens, places, words_back([columns])), None


def _count_shard(
    rows: Ints, times: Ints | None, maps: Ints, columns: Ints, choices: Choices, keeping: Keeping
) -> CountedExpert:
    in_doubt = np.flatnonzero(choices.candidates[rows[:, 0]] > 1)
    # A word chain's first column is the predicted class, which it never drops.
    lowest = int(len(columns) > 0 and columns[0, 1] == 0)
    counted = count_chain(
        [maps[class_map][rows[in_doubt, lag]] for class_map, lag in columns],
        choices.target[rows[in_doubt, 0]],
        range(lowest, len(columns) + 1),
        multiplicity=None if times is None else times[in_doubt],
    )
    table, tree, first_context = counted.table(), counted.tree, counted.events.first_context
    weighed = _Weighed(
        evidence=np.zeros_like(table.discounted),
        gain=np.zeros_like(table.discounted),
        total=np.zeros(len(tree.value), np.int32),
    )
    _weigh(table, counted.events.lower, counted.counts.mean, first_context[lowest + 1], weighed)

    has_events = weighed.total >= keeping.min_count
    has_events[: first_context[min(lowest + keeping.whole_levels, len(columns)) + 1]] = True
    has_events[: first_context[lowest + 1]] = keeping.lowest_level
    expert = Expert(
        columns,
        tree,
        evidence=_in_bytes(weighed.evidence / _EVIDENCE_UNIT),
        evidence_unit=_EVIDENCE_UNIT,
        size_class=(np.log2(weighed.total.clip(1)) // 2).clip(max=SIZE_CLASSES - 1).astype(np.int8),
        coefficients=np.zeros((len(columns) + 1, REACHES, SIZE_CLASSES, 2), np.float32),
    )
    doublings = np.log2((weighed.gain / _LEAST_GAIN).clip(1))
    whole = CountedExpert(expert, _in_bytes(doublings * _GAIN_STEPS_PER_DOUBLING))
    return whole.with_events(has_events.repeat(np.diff(tree.first_event)))


def _in_bytes(values: Floats) -> Bytes:
    return np.rint(values).clip(0, 255).astype(np.uint8)


class _Weighed(NamedTuple):
    evidence: Floats  # per event
    gain: Floats  # per event
    total: Ints  # per context


@tight_kernel
def _weigh(table: ChainTable, lower: Ints, counts: Ints, above_lowest: int, out: _Weighed) -> None:
    """Interpolate the table's estimates in place, noting how much each level raises its events."""
    prob = table.discounted
    for context in range(len(table.leftover)):
        events = events_in(table.tree, context)
        for event in events:
            out.total[context] += counts[event]
        for event in events:
            below = prob[lower[event]] if context >= above_lowest else 1.0 / len(events)
            if_unseen = max(table.leftover[context] * below, 1e-30)
            discounted_count = prob[event] * out.total[context]
            prob[event] += if_unseen
            out.evidence[event] = np.log(np.float32(prob[event] / if_unseen))
            out.gain[event] = discounted_count * out.evidence[event]
