"""One source of evidence in a product model: a back-off chain, in the log domain.

Kneser-Ney along a chain makes a target's log probability a sum: a term for each level that has
seen it, and a part that all targets share. That term is the event's evidence. It adds
`exponent × evidence + offset` to the target's score, where the two coefficients depend only on
the level, the size of the context and how much history is known.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bbos_asr.kernel import Floats, Ints, Mask, tight_kernel
from bbos_asr.lm.classes.columns import ChainLayout, stored_columns
from bbos_asr.lm.estimation.chain import ChainCounts, ChainTable
from bbos_asr.lm.estimation.context_tree import ContextTree, events_in, narrow
from bbos_asr.lm.fields import Fields, array_field, check, check_range

SIZE_CLASSES = 6
"""Contexts with totals below 4, 16, 64, 256 and 1024, and the rest."""

REACHES = 4
"""Windows that know 0, 1 and 2 words of history, and the rest. Compiling asks for short ones."""

EXPONENT, OFFSET = range(2)
"""The last axis of an expert's coefficients."""


class Expert(NamedTuple):
    """A chain's contexts and events, with each event's evidence and how far that is trusted."""

    columns: Ints  # as in `ChainLayout`
    tree: ContextTree
    evidence: Floats  # per event
    size_class: Ints  # per context
    coefficients: Floats  # (depths, reaches, size classes, 2): an exponent and an offset

    def to_fields(self) -> Fields:
        fields = self._asdict()
        return fields.pop("tree")._asdict() | fields

    @classmethod
    def from_fields(cls, fields: Fields, maps: Ints) -> Expert:
        columns = stored_columns(fields, maps)
        tree = ContextTree.from_fields(fields, maps.shape[1])
        size_class = array_field(fields, "size_class", np.int8, len(tree.value))
        check_range(size_class, 0, SIZE_CLASSES, "size classes")
        coefficients = array_field(fields, "coefficients", np.float32, len(columns) + 1, ndim=4)
        check(coefficients.shape[1:] == (REACHES, SIZE_CLASSES, 2), "coefficients")
        evidence = array_field(fields, "evidence", np.float32, len(tree.target))
        return cls(columns, tree, evidence, size_class, coefficients)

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
    table, tree = counted.table(), counted.tree
    lowest_first, lowest_stop = counted.events.contexts_of(layout.depths[0])
    evidence, totals = np.zeros_like(table.discounted), np.zeros(len(tree.value), np.int32)
    _weigh(table, counted.events.lower, counted.counts.mean, lowest_stop, evidence, totals)

    is_kept = totals >= min_count
    second_depth = min(layout.depths[0] + 1, len(layout.columns))
    is_kept[: counted.events.contexts_of(second_depth)[1]] = True
    _keep_ancestors(tree.first_child, is_kept)
    has_events = is_kept.copy()
    has_events[lowest_first:lowest_stop] = with_lowest_level
    event_counts = np.diff(tree.first_event)
    is_kept_event = has_events.repeat(event_counts)
    new_number = np.cumsum(np.append(False, is_kept), dtype=np.int32)
    kept_tree = ContextTree(
        first_child=new_number[tree.first_child[np.append(is_kept, True)]],
        value=tree.value[is_kept],
        first_event=np.cumsum(np.append(0, (event_counts * has_events)[is_kept]), dtype=np.int32),
        target=tree.target[is_kept_event],
    )
    size_class = np.minimum(np.log2(np.maximum(totals[is_kept], 1)) // 2, SIZE_CLASSES - 1)
    untuned = np.zeros((len(layout.columns) + 1, REACHES, SIZE_CLASSES, 2), np.float32)
    return Expert(
        layout.columns, kept_tree, evidence[is_kept_event], size_class.astype(np.int8), untuned
    )


@tight_kernel
def add_scores(expert: Expert, contexts: Ints, reach: Ints, offsets: Ints, scores: Floats) -> None:
    """Row r's candidates have their scores from `offsets[r]` on."""
    for row in range(len(contexts)):
        out = scores[offsets[row] :]
        for depth, context in enumerate(contexts[row]):
            if context >= 0:
                pair = expert.coefficients[depth, reach[row], expert.size_class[context]]
                exponent, offset = pair[EXPONENT], pair[OFFSET]
                for at in events_in(expert.tree, context):
                    target = np.uint32(expert.tree.target[at])
                    out[target] += exponent * expert.evidence[at] + offset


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
                for at in events_in(expert.tree, context):
                    error = of_row[np.uint32(expert.tree.target[at])]
                    of_exponent += error * expert.evidence[at]
                    of_offset += error
                pair = gradient[depth, reach[row], expert.size_class[context]]
                pair[EXPONENT] += of_exponent
                pair[OFFSET] += of_offset


@tight_kernel
def _find_contexts(expert: Expert, maps: Ints, rows: Ints, contexts: Ints) -> None:
    """All windows take each step down together, so that their waits for memory overlap."""
    for depth in range(len(expert.columns)):
        class_of, lag = maps[expert.columns[depth, 0]], expert.columns[depth, 1]
        for row in range(len(rows)):
            shorter, word = contexts[row, depth], rows[row, lag]
            contexts[row, depth + 1] = -1
            if shorter >= 0 and word >= 0:
                contexts[row, depth + 1] = narrow(expert.tree, shorter, class_of[word])


@tight_kernel
def _weigh(
    table: ChainTable, lower: Ints, counts: Ints, above_lowest: int, evidence: Floats, totals: Ints
) -> None:
    """Interpolate the table's estimates in place, noting how much each level raises its events."""
    prob = table.discounted
    for context in range(len(table.leftover)):
        first, stop = table.tree.first_event[context], table.tree.first_event[context + 1]
        for event in range(first, stop):
            below = prob[lower[event]] if context >= above_lowest else 1.0 / (stop - first)
            if_unseen = max(table.leftover[context] * below, 1e-30)
            prob[event] += if_unseen
            evidence[event] = np.log(np.float32(prob[event] / if_unseen))
            totals[context] += counts[event]


@tight_kernel
def _keep_ancestors(first_child: Ints, keep: Mask) -> None:
    """Also keep every context on the way to one that is kept."""
    for context in range(len(keep) - 1, -1, -1):
        for child in range(first_child[context], first_child[context + 1]):
            keep[context] |= keep[child]
