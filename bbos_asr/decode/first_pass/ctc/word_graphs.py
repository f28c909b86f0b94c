"""Turning what searches found into a batch of word-aligned lattices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bbos_asr.arrays.ragged import offsets
from bbos_asr.decode.lattice.lattices import ACOUSTIC, EPSILON, FINAL, Arcs, Lattices
from bbos_asr.decode.lattice.origin import Origin
from bbos_asr.decode.lattice.symbol_table import SymbolTable
from bbos_asr.decode.lattice.topology import END, sort_arcs
from bbos_asr.kernel import Floats, Ints


class WordGraph(NamedTuple):
    """One utterance's arcs, between word boundaries that are numbered from 0 to `end`.

    An arc runs from `source_frame` to `target_frame`, and its word's letters from `first_frame`
    to `stop_frame`.
    """

    source: Ints
    target: Ints
    end: int
    word: Ints
    spellings: list[str]
    acoustic: Floats
    source_frame: Ints
    first_frame: Ints
    stop_frame: Ints
    target_frame: Ints


def as_lattices(ids: Sequence[str], graphs: Sequence[WordGraph], origin: Origin) -> Lattices:
    """Lattices with acoustic costs alone. The frames between words get arcs of their own."""

    def joined(field: str, shifts: Ints | None = None) -> Any:
        parts = [getattr(graph, field) for graph in graphs]
        if shifts is not None:
            parts = [part + shift for part, shift in zip(parts, shifts, strict=False)]
        return np.concatenate(parts)

    first_node = offsets([graph.end + 1 for graph in graphs])
    source, target = joined("source", first_node), joined("target", first_node)
    word, words, labels = SymbolTable().from_spellings(
        joined("word", offsets([len(graph.spellings) for graph in graphs])),
        [spelling for graph in graphs for spelling in graph.spellings],
    )
    source_frame, target_frame = joined("source_frame"), joined("target_frame")
    # A path that lost at a join has the winner's last letter, which may lie before its own first.
    first_frame = np.where(word == EPSILON, source_frame, joined("first_frame"))
    stop_frame = np.maximum(joined("stop_frame"), first_frame + 1)
    stop_frame = np.where(word == EPSILON, target_frame, stop_frame)

    before = _Gaps(source, first_frame - source_frame, first_node[-1])
    after = _Gaps(target, target_frame - stop_frame, first_node[-1] + len(before.nodes))
    ends = first_node[1:] - 1
    layout = sort_arcs(
        first_node[:-1],
        np.concatenate([before.node_of_arc, before.boundaries, after.nodes, ends]),
        np.concatenate(
            [after.node_of_arc, before.nodes, after.boundaries, np.full_like(ends, END)]
        ),
    )
    gaps = len(before.nodes) + len(after.nodes)
    arcs = Arcs.free(np.concatenate([word, np.full(gaps, EPSILON), np.full_like(ends, FINAL)]))
    arcs.costs[ACOUSTIC][: len(word)] = joined("acoustic")
    arcs.frames[: len(word) + gaps] = np.hstack(
        [stop_frame - first_frame, before.frames, after.frames]
    )
    alignment = np.ones(arcs.frames.max(), np.int32)
    return Lattices(
        list(ids), *layout[:3], arcs.in_layout(layout), words, labels, alignment, origin
    )


class _Gaps:
    """The silences between boundaries and words. Arcs that have the same one share its node."""

    def __init__(self, boundary: Ints, frames: Ints, first_free_node: int) -> None:
        has_gap = frames > 0
        keys, gap = np.unique(boundary[has_gap] << 32 | frames[has_gap], return_inverse=True)
        self.boundaries, self.frames = keys >> 32, keys & 0xFFFFFFFF
        self.nodes = first_free_node + np.arange(len(keys))
        self.node_of_arc = boundary.copy()
        self.node_of_arc[has_gap] = first_free_node + gap
