"""One source of evidence in a product model: a back-off chain, in the log domain.

Kneser-Ney along a chain makes a target's log probability a sum: a term for each level that has
seen it, and a part that all targets share. That term is the event's evidence. It adds
`exponent × evidence + offset` to the target's score, where the two coefficients depend only on
the level, the size of the context and how much history is known.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.sorting import search
from bbos_asr.kernel import Floats, Ints, Mask, inline, tight_kernel
from bbos_asr.lm.classes.columns import ChainLayout, stored_columns
from bbos_asr.lm.estimation.chain import ChainCounts, ChainTable, stored_tree
from bbos_asr.lm.fields import Fields, array_field, check, check_range

SIZE_CLASSES = 6
"""Contexts with totals below 4, 16, 64, 256 and 1024, and the rest."""

REACHES = 4
"""Windows that know 0, 1 and 2 words of history, and the rest. Compiling asks for short ones."""


class Expert(NamedTuple):
    """A tree of contexts and their events, as in `ChainTable`."""

    columns: Ints  # as in `ChainLayout`
    first_child: Ints
    value: Ints
    first_event: Ints
    target: Ints
    evidence: Floats  # per event
    size_class: Ints  # per context
    coefficients: Floats  # (depths, reaches, size classes, 2): an exponent and an offset

    @classmethod
    def from_fields(cls, fields: Fields, maps: Ints) -> Expert:
        columns = stored_columns(fields, maps)
        first_child, value, first_event, target = stored_tree(fields, maps.shape[1])
        size_class = array_field(fields, "size_class", np.int8, len(value))
        check_range(size_class, 0, SIZE_CLASSES, "size classes")
        coefficients = array_field(fields, "coefficients", np.float32, len(columns) + 1, ndim=4)
        check(coefficients.shape[1:] == (REACHES, SIZE_CLASSES, 2), "coefficients")
        evidence = array_field(fields, "evidence", np.float32, len(target))
        return cls(
            columns, first_child, value, first_event, target, evidence, size_class, coefficients
        )

    def contexts(self, maps: Ints, rows: Ints) -> Ints:
        """Each window's context at each depth, or -1."""
        contexts = np.zeros((len(rows), len(self.columns) + 1), np.int32)
        _find_contexts(self, maps, rows, contexts)
        return contexts


def reaches(rows: Ints) -> Ints:
    """For each window, which of an expert's sets of coefficients it takes."""
    is_missing = rows[:, 1:REACHES] < 0
    return np.where(is_missing.any(axis=1), is_missing.argmax(axis=1), REACHES - 1)


def expert_of(
    counted: ChainCounts, layout: ChainLayout, min_count: int, with_lowest_level: bool
) -> Expert:
    """An untuned expert, without the longer contexts whose total is below `min_count`."""
    table, first_context = counted.table(), counted.events.first_context
    evidence, totals = np.zeros_like(table.discounted), np.zeros(len(table.value), np.int32)
    lowest = first_context[layout.depths[0] : layout.depths[0] + 3]
    _weigh(table, counted.events.lower, counted.counts.mean, lowest[1], evidence, totals)
    keep = totals >= min_count
    keep[: lowest[-1]] = True
    _keep_ancestors(table.first_child, keep)
    has_events, sizes = keep.copy(), np.diff(table.first_event)
    has_events[lowest[0] : lowest[1]] = with_lowest_level
    events = has_events.repeat(sizes)
    size_class = np.minimum(np.log2(np.maximum(totals[keep], 1)) // 2, SIZE_CLASSES - 1)
    return Expert(
        layout.columns,
        np.cumsum(np.append(False, keep), dtype=np.int32)[table.first_child[np.append(keep, True)]],
        table.value[keep],
        np.cumsum(np.append(0, (sizes * has_events)[keep]), dtype=np.int32),
        table.target[events],
        evidence[events],
        size_class.astype(np.int8),
        np.zeros((len(layout.columns) + 1, REACHES, SIZE_CLASSES, 2), np.float32),
    )


@inline
def _events(expert: Expert, context: int) -> range:
    """Unsigned, which spares each index the test for a negative one."""
    return range(np.uint32(expert.first_event[context]), np.uint32(expert.first_event[context + 1]))


@tight_kernel
def add_scores(expert: Expert, contexts: Ints, reach: Ints, offsets: Ints, scores: Floats) -> None:
    """Row r's candidates have their scores from `offsets[r]` on."""
    for row in range(len(contexts)):
        out = scores[offsets[row] :]
        for depth, context in enumerate(contexts[row]):
            if context >= 0:
                pair = expert.coefficients[depth, reach[row], expert.size_class[context]]
                exponent, offset = pair[0], pair[1]
                for at in _events(expert, context):
                    out[np.uint32(expert.target[at])] += exponent * expert.evidence[at] + offset


@tight_kernel
def add_gradient(
    expert: Expert, contexts: Ints, reach: Ints, offsets: Ints, errors: Floats, gradient: Floats
) -> None:
    """The gradient of the coefficients, from that of the scores."""
    for row in range(len(contexts)):
        of_row = errors[offsets[row] :]
        for depth, context in enumerate(contexts[row]):
            if context >= 0:
                of_exponent = of_offset = np.float32(0)
                for at in _events(expert, context):
                    error = of_row[np.uint32(expert.target[at])]
                    of_exponent += error * expert.evidence[at]
                    of_offset += error
                pair = gradient[depth, reach[row], expert.size_class[context]]
                pair[0] += of_exponent
                pair[1] += of_offset


@tight_kernel
def _find_contexts(expert: Expert, maps: Ints, rows: Ints, contexts: Ints) -> None:
    for depth in range(len(expert.columns)):
        class_of, lag = maps[expert.columns[depth, 0]], expert.columns[depth, 1]
        for row in range(len(rows)):
            shorter, word = contexts[row, depth], rows[row, lag]
            contexts[row, depth + 1] = -1
            if shorter >= 0 and word >= 0:
                first, stop = expert.first_child[shorter], expert.first_child[shorter + 1]
                contexts[row, depth + 1] = search(expert.value, first, stop, class_of[word])


@tight_kernel
def _weigh(
    table: ChainTable, lower: Ints, counts: Ints, above_lowest: int, evidence: Floats, totals: Ints
) -> None:
    """Interpolate the table's estimates in place, noting how much each level raises its events."""
    prob = table.discounted
    for context in range(len(table.leftover)):
        first, stop = table.first_event[context], table.first_event[context + 1]
        for event in range(first, stop):
            below = prob[lower[event]] if context >= above_lowest else 1.0 / (stop - first)
            if_unseen = max(table.leftover[context] * below, 1e-30)
            prob[event] += if_unseen
            evidence[event] = np.log(np.float32(prob[event] / if_unseen))
            totals[context] += counts[event]


@tight_kernel
def _keep_ancestors(first_child: Ints, keep: Mask) -> None:
    for context in range(len(keep) - 1, -1, -1):
        for child in range(first_child[context], first_child[context + 1]):
            keep[context] |= keep[child]
