"""From the search's traces to a word lattice: pruning them, and reading the words off."""

from __future__ import annotations

from typing import Any

import numpy as np

from bbos_asr.decode.first_pass.ctc.lexicon import Records
from bbos_asr.decode.first_pass.ctc.records import BOUNDARY, JOIN, NONE
from bbos_asr.kernel import Floats, Ints, Mask, kernel
from bbos_asr.lm.vocabulary import UNK

WORD_ARC = np.dtype(
    [
        ("source", np.int64),  # the traces of the boundaries on either side
        ("target", np.int64),
        ("word", np.int64),  # its trace
        ("acoustic", np.float64),
        ("first_frame", np.int64),
    ]
)


@kernel
def extra_costs(traces: Records, ends: Ints, lattice_beam: float) -> Floats:
    """How much more than the best path to one of `ends` the best through each trace costs.

    It is infinite where that is beyond the beam.
    """
    extra = np.full(len(traces), np.inf)
    for end in ends:
        extra[end] = 0.0
    for index in range(len(traces) - 1, 0, -1):
        if extra[index] < np.inf:
            trace = traces[index]
            extra[trace["previous"]] = min(extra[trace["previous"]], extra[index])
            if trace["kind"] == JOIN and extra[index] + trace["extra_cost"] <= lattice_beam:
                through_other = extra[index] + trace["extra_cost"]
                extra[trace["other"]] = min(extra[trace["other"]], through_other)
    return extra


@kernel
def compact_traces(traces: Records, extra: Floats, lattice_beam: float) -> tuple[Ints, int]:
    """Move the traces within the beam to the front. Return each one's new index, and how many."""
    new_index, count = np.full(len(traces), NONE, np.int32), 1
    new_index[0] = 0
    for index in range(1, len(traces)):
        if extra[index] == np.inf:
            continue
        trace = traces[index]
        trace["previous"] = new_index[trace["previous"]]
        if trace["kind"] == JOIN:
            if extra[index] + trace["extra_cost"] > lattice_beam:
                new_index[index] = trace["previous"]
                continue
            trace["other"] = new_index[trace["other"]]
        traces[count] = trace
        new_index[index] = count
        count += 1
    return new_index, count


@kernel
def compact_prefixes(prefixes: Records, is_used: Mask) -> tuple[Ints, int]:
    """The same for the prefixes that are used, with the shorter ones that they lengthen."""
    for index in range(len(prefixes) - 1, -1, -1):
        if is_used[index] and prefixes[index]["parent"] < 0:
            is_used[~prefixes[index]["parent"]] = True
    new_index, count = np.full(len(prefixes), NONE, np.int32), 0
    for index in range(len(prefixes)):
        if is_used[index]:
            prefixes[count] = prefixes[index]
            if prefixes[count]["parent"] < 0:
                prefixes[count]["parent"] = ~new_index[~prefixes[count]["parent"]]
            new_index[index] = count
            count += 1
    return new_index, count


def ends_unknown_word(traces: Records) -> Mask:
    return (traces["kind"] == UNK) & (traces["node"] < 0)


@kernel
def word_arcs(traces: Records, extra: Floats, lattice_beam: float, arcs: Records) -> int:
    """An arc for each word within the beam, from each boundary that it may have begun at.

    Return how many there are. Those beyond the length of `arcs` are counted and not written.
    """
    count = 0
    seen_by, seen_extra = np.full(len(traces), NONE), np.empty(len(traces))
    arc_of = np.empty(len(traces), np.int64)
    for target in range(len(traces) - 1, 0, -1):
        if traces[target]["kind"] != BOUNDARY or extra[target] == np.inf:
            continue
        # Each path is followed back through joins to its word, and through more to its start.
        paths: Any = [(np.int64(traces[target]["previous"]), extra[target], NONE, 0.0, np.int64(0))]
        while paths:
            index, behind, word, acoustic, first_frame = paths.pop()
            trace, is_seen = traces[index], word != NONE and seen_by[index] == word
            if behind > lattice_beam or (is_seen and seen_extra[index] <= behind):
                continue
            seen_by[index], seen_extra[index] = word, behind
            previous = np.int64(trace["previous"])
            if trace["kind"] == JOIN:
                other, more = np.int64(trace["other"]), behind + trace["extra_cost"]
                other_start = np.int64(trace["first_frame"])
                paths.append((other, more, word, acoustic + trace["acoustic"], other_start))
                paths.append((previous, behind, word, acoustic, first_frame))
            elif trace["kind"] != BOUNDARY:
                start = np.int64(trace["first_frame"])
                paths.append((previous, behind, index, np.float64(trace["acoustic"]), start))
            else:
                if not is_seen:
                    arc_of[index] = count
                    count += 1
                if arc_of[index] < len(arcs):
                    arc = arcs[arc_of[index]]
                    arc["source"], arc["target"], arc["word"] = index, target, word
                    arc["acoustic"], arc["first_frame"] = acoustic, first_frame
    return count
