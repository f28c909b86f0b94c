"""Best paths and oracle paths, and pruning to the paths near the best."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from bbos_asr.arrays.ragged import offsets, owners, spans
from bbos_asr.decode.lattice.lattices import Lattices, chains
from bbos_asr.errors import InputError
from bbos_asr.io.files import split_words
from bbos_asr.kernel import Floats, Ints, kernel

MAX_ALIGNMENT_CELLS = 1 << 27


@dataclass(frozen=True)
class Paths:
    """Complete paths: path i is in lattice `owner[i]` and has the arcs from `first_step[i]`."""

    lattices: Lattices
    owner: Ints
    first_step: Ints
    arcs: Ints

    @property
    def last_arcs(self) -> Ints:
        return self.arcs[self.first_step[1:] - 1]

    def total(self, values: Floats) -> Floats:
        """Each path's sum of a value that every arc of the lattices has."""
        return np.add.reduceat(values[self.arcs], self.first_step[:-1], dtype=np.float64)

    def word_runs(self) -> tuple[Ints, Ints]:
        """Where each path's words begin, and the words as indices into `lattices.words`."""
        word = self.lattices.arcs.word[self.arcs]
        return offsets(word > 0)[self.first_step], word[word > 0]

    def sentences(self) -> list[list[str]]:
        first, word = self.word_runs()
        spelt = np.array(self.lattices.words, object)[word].tolist()
        return [spelt[begin:end] for begin, end in pairwise(first.tolist())]

    def written(self) -> list[list[str]]:
        """`sentences`, but with the case, punctuation and digits of lists that came with them."""
        if self.lattices.arcs.written is None:
            return self.sentences()
        return list(map(split_words, self.lattices.arcs.written[self.last_arcs]))

    def transcripts(self) -> dict[str, list[str]]:
        """The written words of each utterance, when it has one path."""
        return dict(zip(self.lattices.ids, self.written(), strict=True))

    def as_lists(self) -> Lattices:
        layout = chains(self.owner, self.first_step, len(self.lattices))
        lists = self.lattices.with_layout(layout, self.lattices.arcs[self.arcs])
        return replace(lists, are_lists=True)


def best_paths(lattices: Lattices, cost: Floats) -> Paths:
    """The cheapest path of each lattice. Of equal ones it is the one whose arcs come first."""
    _, choice = cost_to_end(lattices.first_arc, lattices.target, cost)
    steps = _follow(choice[lattices.start], choice, lattices.target)
    return Paths(lattices, np.arange(len(lattices)), *steps)


def list_entries(lists: Lattices) -> Paths:
    """Every path of N-best lists, in their order."""
    sizes = np.diff(lists.first_arc)
    choice = np.where(sizes > 0, lists.first_arc[:-1], -1)
    first_arcs = spans(lists.first_arc[lists.start], sizes[lists.start])
    owner = owners(offsets(sizes[lists.start]))
    return Paths(lists, owner, *_follow(first_arcs, choice, lists.target))


def extra_costs(lattices: Lattices, cost: Floats) -> Floats:
    """How much more than the best path the best path through each arc costs."""
    to_end, _ = cost_to_end(lattices.first_arc, lattices.target, cost)
    return _extra_costs(lattices.start, lattices.first_arc, lattices.target, cost, to_end)


def start_frames(lattices: Lattices) -> Ints:
    """The frame at which each node lies."""
    longest, _ = cost_to_end(lattices.first_arc, lattices.target, -1.0 * lattices.arcs.frames)
    return (longest - longest[lattices.start][owners(lattices.first_node)]).astype(np.int64)


def prune(lattices: Lattices, cost: Floats, beam: float) -> Lattices:
    """Keep the arcs of the paths that cost at most `beam` more than the best."""
    return lattices.keep_arcs(np.flatnonzero(extra_costs(lattices, cost) <= beam))


@kernel
def cost_to_end(first_arc: Ints, target: Ints, cost: Floats) -> tuple[Floats, Ints]:
    """Each node's cheapest way to its final node, and the arc that begins it or else -1."""
    to_end, choice = np.empty(len(first_arc) - 1), np.empty(len(first_arc) - 1, np.int64)
    for node in range(len(to_end) - 1, -1, -1):
        best, best_arc = 0.0, -1
        for arc in range(first_arc[node], first_arc[node + 1]):
            total = cost[arc] + to_end[target[arc]]
            if best_arc < 0 or total < best:
                best, best_arc = total, arc
        to_end[node], choice[node] = best, best_arc
    return to_end, choice


@kernel
def _follow(first_arcs: Ints, choice: Ints, target: Ints) -> tuple[Ints, Ints]:
    """Follow `choice` from arcs whose paths share no node."""
    first_step = np.zeros(len(first_arcs) + 1, np.int64)
    steps, count = np.empty(len(choice) + len(first_arcs), np.int64), 0
    for path in range(len(first_arcs)):
        arc = first_arcs[path]
        while arc >= 0:
            steps[count] = arc
            count += 1
            arc = choice[target[arc]]
        first_step[path + 1] = count
    return first_step, steps[:count].copy()


@kernel
def _extra_costs(
    start: Ints, first_arc: Ints, target: Ints, cost: Floats, to_end: Floats
) -> Floats:
    """Sums of differences, so that the best path's extra cost is exactly zero."""
    of_node, of_arc = np.full(len(to_end), np.inf), np.full(len(cost), np.inf)
    for node in start:
        of_node[node] = 0.0
    for node in range(len(to_end)):
        if to_end[node] < np.inf:
            for arc in range(first_arc[node], first_arc[node + 1]):
                of_arc[arc] = of_node[node] + (cost[arc] + to_end[target[arc]] - to_end[node])
                of_node[target[arc]] = min(of_node[target[arc]], of_arc[arc])
    return of_arc


def check_alignment_size(lattices: Lattices, index: int, positions: int) -> None:
    nodes = int(lattices.first_node[index + 1] - lattices.first_node[index])
    if nodes * positions > MAX_ALIGNMENT_CELLS:
        raise InputError(
            f"{lattices.ids[index]} is too large to align with a sentence ({nodes:,} nodes by "
            f"{positions:,} positions). Cut the recording into shorter utterances.",
            lattices.origin.path,
        )


def oracle_paths(lattices: Lattices, references: Mapping[str, Sequence[str]]) -> Paths:
    """The path of each lattice with the fewest word errors. A missing reference is empty."""
    index = {word: i for i, word in enumerate(lattices.words)}
    found = []
    for i, name in enumerate(lattices.ids):
        reference = np.array([index.get(word, 0) for word in references.get(name, ())], np.int64)
        check_alignment_size(lattices, i, len(reference) + 1)
        graph = lattices.first_arc, lattices.target, lattices.arcs.word
        start, stop = lattices.first_node[i : i + 2]
        found.append(_closest_path(start, stop, *graph, reference))
    first_step = offsets([len(path) for path in found])
    return Paths(lattices, np.arange(len(lattices)), first_step, np.concatenate(found))


@kernel
def _closest_path(
    start: int, stop: int, first_arc: Ints, target: Ints, word: Ints, reference: Ints
) -> Ints:
    """The arcs of a path nearest to `reference`: edit distances backwards, then a walk forwards."""
    length = len(reference)
    errors = np.empty((stop - start, length + 1), np.int32)  # from a node and a position onwards
    for node in range(stop - 1, start - 1, -1):
        row = errors[node - start]
        for j in range(length + 1):
            row[j] = length - j if node == stop - 1 else 1 << 30
        for arc in range(first_arc[node], first_arc[node + 1]):
            after, spoken = errors[target[arc] - start], word[arc] > 0
            for j in range(length + 1):
                row[j] = min(row[j], after[j] + spoken)
            if spoken:
                for j in range(length):
                    row[j] = min(row[j], after[j + 1] + (word[arc] != reference[j]))
        for j in range(length - 1, -1, -1):
            row[j] = min(row[j], row[j + 1] + 1)

    steps, count, node, j = np.empty(stop - start, np.int64), 0, start, 0
    while node != stop - 1:
        left, deleted = errors[node - start, j], True
        for arc in range(first_arc[node], first_arc[node + 1]):
            after, spoken = errors[target[arc] - start], word[arc] > 0
            paired = spoken and j < length and after[j + 1] + (word[arc] != reference[j]) == left
            if paired or after[j] + spoken == left:
                steps[count], node, deleted = arc, target[arc], False
                count += 1
                j += paired
                break
        j += deleted
    return steps[:count]
