"""One Kaldi lattice in binary: an OpenFst vector FST, whose fields are all 4 or 8 bytes wide."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise

import numpy as np

from bbos_asr.arrays.ragged import offsets, owners
from bbos_asr.decode.formats.unsorted import UnsortedLattices
from bbos_asr.decode.lattice.lattices import ACOUSTIC, FINAL, GRAPH, Arcs, Lattices
from bbos_asr.io.openfst import header_bytes
from bbos_asr.kernel import Floats, Ints, inline, tight_kernel

# For each arc type: the int32 cells in one cost, and whether a weight holds transition ids.
ARC_TYPES = {
    "compactlattice44": (1, True),
    "compactlattice84": (2, True),
    "lattice4": (1, False),
    "lattice8": (2, False),
}
CUT, DAMAGED = -1, -2
_INFINITY_BITS = 0x7F800000
_SOURCE, _TARGET, _LABEL, _WEIGHT_AT, _FRAMES, _FIRST_FRAME = range(6)


@dataclass(frozen=True)
class BinaryLattice:
    """The states of one lattice, found to be whole and in range by `measure`."""

    cells: Ints
    arc_type: str
    start: int
    num_states: int
    num_arcs: int


def measure(cells: Ints, arc_type: str, num_states: int) -> tuple[int, int]:
    """The cells that the states take, or `CUT` or `DAMAGED`; and the arcs, one more a state."""
    return _walk(cells, num_states, *ARC_TYPES[arc_type], np.empty((6, 0), np.int64))


def parse_binary(ids: list[str], lattices: list[BinaryLattice]) -> UnsortedLattices:
    """Lattices of one arc type."""
    width, compact = ARC_TYPES[lattices[0].arc_type]
    first_node = offsets([max(lattice.num_states, 1) for lattice in lattices])
    first_cell = offsets([len(lattice.cells) for lattice in lattices])
    tables = [np.empty((6, lattice.num_arcs), np.int64) for lattice in lattices]
    for lattice, table in zip(lattices, tables, strict=True):
        _walk(lattice.cells, lattice.num_states, width, compact, table)
    table, owner = np.hstack(tables), owners(offsets([each.num_arcs for each in lattices]))
    table[[_SOURCE, _TARGET]] += first_node[owner]
    table[[_WEIGHT_AT, _FIRST_FRAME]] += first_cell[owner]
    cells = np.concatenate([lattice.cells for lattice in lattices])
    pairs = cells[table[_WEIGHT_AT, :, None] + np.arange(2 * width)].view(f"<f{4 * width}")
    with np.errstate(invalid="ignore"):  # NaN is reported with its lattice's name later
        costs: dict[str, Floats] = {
            ACOUSTIC: pairs[:, 1].astype(np.float64),
            GRAPH: pairs[:, 0].astype(np.float64),
        }
    start = first_node[:-1] + np.array([max(lattice.start, 0) for lattice in lattices])
    arcs = Arcs(table[_LABEL], costs, table[_FRAMES], table[_FIRST_FRAME])
    return UnsortedLattices(ids, start, table[_SOURCE], table[_TARGET], arcs, cells)


@tight_kernel
def _walk(cells: Ints, num_states: int, width: int, compact: bool, table: Ints) -> tuple[int, int]:
    """Check the states, and fill `table` if it has room. A final weight is listed as an arc."""
    at, count, weight_cells = 0, 0, 2 * width + compact
    for state in range(num_states):
        arc, arcs = -1, 0
        while arc < arcs:
            weight_at = at if arc < 0 else at + 2
            at = weight_at + weight_cells
            if at > len(cells):
                return CUT, 0
            frames, first_frame = cells[at - 1] * compact, at
            at += frames + (2 if arc < 0 else 1)
            if frames < 0 or at > len(cells):
                return DAMAGED if frames < 0 else CUT, 0
            if arc < 0:
                label, target, arcs = FINAL, 0, cells[at - 2]
                if arcs < 0 or cells[at - 1] != 0:
                    return DAMAGED, 0
            else:
                label, target = cells[weight_at - 1], cells[at - 1]
                if label < 0 or not 0 <= target < num_states:
                    return DAMAGED, 0
                if not compact:
                    frames, first_frame = int(cells[weight_at - 2] != 0), weight_at - 2
            if count < table.shape[1]:
                table[_SOURCE, count], table[_TARGET, count] = state, target
                table[_LABEL, count], table[_WEIGHT_AT, count] = label, weight_at
                table[_FRAMES, count], table[_FIRST_FRAME, count] = frames, first_frame
            arc, count = arc + 1, count + 1
    return at, count


def encode_binary(lattices: Lattices, compact: bool) -> list[bytes]:
    """Each lattice's FST. Every node must have one final arc at most, and it must come first."""
    arcs = lattices.arcs
    weights = np.column_stack((arcs.graph_cost, arcs.costs[ACOUSTIC])).astype(np.float32)
    label = np.append(lattices.labels, FINAL)[arcs.word]
    size = 6 * len(arcs) + 5 * len(lattices.first_arc) + int(arcs.frames.sum())
    cells = np.empty(size, np.int32)
    graph = lattices.first_node, lattices.first_arc, lattices.target, label
    frames = arcs.frames, arcs.first_frame, lattices.alignment
    first = np.zeros(len(lattices) + 1, np.int64)
    _fill(*graph, weights.view(np.int32), *frames, compact, cells, first)
    arc_type = "compactlattice44" if compact else "lattice4"
    header_for = cache(partial(header_bytes, arc_type, 0))  # a list's entries have few lengths
    states = (np.diff(lattices.first_node) - 1).tolist()
    return [
        header_for(count) + cells.data[begin:end]
        for count, (begin, end) in zip(states, pairwise(first.tolist()), strict=True)
    ]


@inline
def _copy(source: Ints, count: int, target: Ints) -> None:
    """A loop from 0, which the compiler turns into vector instructions."""
    for at in range(count):
        target[at] = source[at]


@tight_kernel
def _fill(
    first_node: Ints,
    first_arc: Ints,
    target: Ints,
    label: Ints,
    weights: Ints,
    frames: Ints,
    first_frame: Ints,
    alignment: Ints,
    compact: bool,
    cells: Ints,
    first_cell: Ints,
) -> None:
    """Write the states to `cells`, and where each lattice begins to `first_cell`.

    A state is its final weight, the number of its arcs in two cells, and the arcs. An arc is two
    labels, a weight and a target. A weight is two costs and, if `compact`, a counted alignment.
    """
    at = 0
    for lattice in range(len(first_node) - 1):
        for node in range(first_node[lattice], first_node[lattice + 1] - 1):
            low, high = first_arc[node], first_arc[node + 1]
            if label[low] != FINAL:
                cells[at], cells[at + 1], cells[at + 2] = _INFINITY_BITS, _INFINITY_BITS, 0
                at += 2 + compact
                cells[at], cells[at + 1] = high - low, 0
                at += 2
            for arc in range(low, high):
                if label[arc] != FINAL:
                    cells[at], cells[at + 1] = label[arc], label[arc]
                    if not compact:
                        cells[at] = alignment[first_frame[arc]] if frames[arc] else 0
                    at += 2
                cells[at], cells[at + 1] = weights[arc, 0], weights[arc, 1]
                at += 2
                if compact:
                    cells[at] = frames[arc]
                    _copy(alignment[first_frame[arc] :], frames[arc], cells[at + 1 :])
                    at += 1 + frames[arc]
                if label[arc] == FINAL:
                    cells[at], cells[at + 1] = high - low - 1, 0
                    at += 2
                else:
                    cells[at] = target[arc] - first_node[lattice]
                    at += 1
        first_cell[lattice + 1] = at
