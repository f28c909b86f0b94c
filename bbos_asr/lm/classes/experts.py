"""One source of evidence in a product model: a back-off chain, in the log domain.

Kneser-Ney along a chain makes a target's log probability a sum: a term for each level that has
seen it, and a part that all targets share. That term is the event's evidence. It adds
`exponent × evidence + offset` to the target's score, where the two coefficients depend only on
the level, the size of the context and how much history is known.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bbos_asr.kernel import Floats, Ints, tight_kernel
from bbos_asr.lm.classes.columns import stored_columns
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

    columns: Ints  # as `lay_out` gives them
    tree: ContextTree
    evidence: NDArray[Any]  # per event: a byte, or in store version 1 a float
    evidence_unit: float  # in nats
    size_class: Ints  # per context
    coefficients: Floats  # (depths, reaches, size classes, 2): an exponent and an offset

    def to_fields(self) -> Fields:
        fields = self._asdict()
        return {**fields.pop("tree").to_fields(), **fields}

    @classmethod
    def from_fields(cls, fields: Fields, maps: Ints, targets: int) -> Expert:
        columns = stored_columns(fields, maps)
        tree = ContextTree.from_fields(fields, targets)
        size_class = array_field(fields, "size_class", np.int8, len(tree.value))
        check_range(size_class, 0, SIZE_CLASSES, "size classes")
        coefficients = array_field(fields, "coefficients", np.float32, len(columns) + 1, ndim=4)
        check(coefficients.shape[1:] == (REACHES, SIZE_CLASSES, 2), "coefficients")
        evidence = array_field(fields, "evidence", (np.uint8, np.float32), len(tree.target))
        unit = float(fields.get("evidence_unit", 1))
        check(0 < unit <= 1, "evidence")
        return cls(columns, tree, evidence, unit, size_class, coefficients)

    def contexts(self, maps: Ints, rows: Ints) -> Ints:
        """Each window's context at each depth, or -1."""
        contexts = np.zeros((len(rows), len(self.columns) + 1), np.int32)
        _find_contexts(self, maps, rows, contexts)
        return contexts


def reaches(rows: Ints) -> Ints:
    """For each window, which of an expert's sets of coefficients it takes."""
    is_missing = rows[:, 1:REACHES] < 0
    return np.where(is_missing.any(axis=1), is_missing.argmax(axis=1), REACHES - 1)


@tight_kernel
def add_scores(expert: Expert, contexts: Ints, reach: Ints, offsets: Ints, scores: Floats) -> None:
    """Row r's candidates have their scores from `offsets[r]` on."""
    for row in range(len(contexts)):
        out = scores[offsets[row] :]
        for depth, context in enumerate(contexts[row]):
            if context >= 0:
                pair = expert.coefficients[depth, reach[row], expert.size_class[context]]
                exponent, offset = np.float32(pair[EXPONENT] * expert.evidence_unit), pair[OFFSET]
                for at in events_in(expert.tree, context):
                    target = np.uint32(expert.tree.target[at])
                    out[target] += exponent * np.float32(expert.evidence[at]) + offset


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
                    of_exponent += error * np.float32(expert.evidence[at])
                    of_offset += error
                pair = gradient[depth, reach[row], expert.size_class[context]]
                pair[EXPONENT] += of_exponent * expert.evidence_unit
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
