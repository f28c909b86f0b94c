"""A batch of lattices or N-best lists, as a few flat arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bbos_asr.arrays.ragged import offsets, owners, spans
from bbos_asr.decode.lattice.origin import Origin
from bbos_asr.decode.lattice.topology import END, Layout, sort_arcs
from bbos_asr.kernel import Floats, Ints, tight_kernel

EPSILON, FINAL = 0, -1

ACOUSTIC = "acoustic"
GRAPH = "graph"
"""Pronunciation and transition costs, with the LM's too unless there is an `LM` column."""
LM = "lm"
"""The language model's cost, where the format keeps it apart."""
FIRST_PASS_COLUMNS = frozenset([ACOUSTIC, GRAPH, LM])


@dataclass(frozen=True)
class Arcs:
    """What arcs carry. Costs are negated natural logs, in named columns."""

    word: Ints
    """An index into `Lattices.words`, `EPSILON`, or `FINAL` on the last arc of each path."""
    costs: dict[str, Floats]
    frames: Ints
    first_frame: Ints
    """Where the arc's frames begin in `Lattices.alignment`."""
    written: np.ndarray | None = None
    """In lists of formatted text, the last arc of each entry has that text, as a string."""

    def __len__(self) -> int:
        return len(self.word)

    def __getitem__(self, index: Any) -> Arcs:
        costs = {name: cost[index] for name, cost in self.costs.items()}
        written = None if self.written is None else self.written[index]
        return Arcs(self.word[index], costs, self.frames[index], self.first_frame[index], written)

    @property
    def graph_cost(self) -> Floats:
        """Kaldi's graph cost, which includes the language model's."""
        return self.costs[GRAPH] + self.costs[LM] if LM in self.costs else self.costs[GRAPH]

    @staticmethod
    def free(word: Ints) -> Arcs:
        """Arcs that cost nothing and take no time."""
        costs: dict[str, Floats] = {name: np.zeros(len(word)) for name in (ACOUSTIC, GRAPH)}
        return Arcs(word, costs, np.zeros_like(word), np.zeros_like(word))

    @staticmethod
    def concatenate(parts: Sequence[Arcs]) -> Arcs:
        """A column that a part lacks is zero there."""
        names = dict.fromkeys(name for part in parts for name in part.costs)
        written = None
        if any(part.written is not None for part in parts):
            written = np.concatenate(
                [np.full(len(p), "", object) if p.written is None else p.written for p in parts]
            )
        return Arcs(
            np.concatenate([part.word for part in parts]),
            {n: np.concatenate([p.costs.get(n, np.zeros(len(p))) for p in parts]) for n in names},
            np.concatenate([part.frames for part in parts]),
            np.concatenate([part.first_frame for part in parts]),
            written,
        )

    def in_layout(self, layout: Layout) -> Arcs:
        if layout.pathless.any():
            return Arcs.concatenate([self, Arcs.free(np.array([FINAL]))])[layout.order]
        return self[layout.order]


@dataclass(frozen=True)
class Lattices:
    """Acyclic word graphs, one for each utterance, in which every arc lies on a complete path.

    Lattice i has the nodes from `first_node[i]` up to `first_node[i + 1]`, in topological order:
    the start first and the only final node last. Node n has the arcs from `first_arc[n]` up to
    `first_arc[n + 1]`. An N-best list is a lattice whose paths meet only at their ends.
    """

    ids: list[str]
    first_node: Ints
    first_arc: Ints
    target: Ints
    arcs: Arcs
    words: list[str]
    """The words of this batch, after `<eps>`."""
    labels: Ints
    """The id of each of `words` in the recogniser's symbol table."""
    alignment: Ints
    """int32 transition ids or tokens, one a frame; 1 where a format has only times."""
    origin: Origin
    are_lists: bool = False

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def start(self) -> Ints:
        return self.first_node[:-1]

    @property
    def source(self) -> Ints:
        return owners(self.first_arc)

    @property
    def arc_offsets(self) -> Ints:
        """Where each lattice's arcs begin, and where the last one's end."""
        return self.first_arc[self.first_node]

    @property
    def target_or_end(self) -> Ints:
        """`target` as `sort_arcs` takes it."""
        return np.where(self.arcs.word == FINAL, END, self.target)

    def frame_ids(self) -> Ints:
        """The alignment of each arc, one arc after another."""
        return self.alignment[spans(self.arcs.first_frame, self.arcs.frames)]

    def with_costs(self, costs: dict[str, Floats]) -> Lattices:
        return replace(self, arcs=replace(self.arcs, costs=costs))

    def with_origin(self, origin: Origin) -> Lattices:
        return replace(self, origin=origin)

    def with_layout(self, layout: Layout, unsorted_arcs: Arcs) -> Lattices:
        """Other graphs over the same words and frames."""
        return replace(
            self,
            first_node=layout.first_node,
            first_arc=layout.first_arc,
            target=layout.target,
            arcs=unsorted_arcs.in_layout(layout),
        )

    def keep_arcs(self, kept: Ints) -> Lattices:
        layout = sort_arcs(self.start, self.source[kept], self.target_or_end[kept])
        return self.with_layout(layout, self.arcs[kept])

    def select(self, chosen: Sequence[int] | Ints) -> Lattices:
        """The lattices at these places, in this order."""
        chosen = np.asarray(chosen, np.int64)
        start, sizes = self.first_node[chosen], np.diff(self.first_node)[chosen]
        nodes, first_node = spans(start, sizes), offsets(sizes)
        degree = self.first_arc[nodes + 1] - self.first_arc[nodes]
        arcs = spans(self.first_arc[nodes], degree)
        shift = np.repeat(np.repeat(first_node[:-1] - start, sizes), degree)
        return replace(
            self,
            ids=[self.ids[i] for i in chosen],
            first_node=first_node,
            first_arc=offsets(degree),
            target=self.target[arcs] + shift,
            arcs=self.arcs[arcs],
        )

    @staticmethod
    def concatenate(parts: Sequence[Lattices]) -> Lattices:
        """One batch of several, whose labels come from one symbol table."""
        if len(parts) == 1:
            return parts[0]
        labels, place = np.unique(np.concatenate([p.labels for p in parts]), return_index=True)
        words = np.concatenate([np.array(part.words, object) for part in parts])[place].tolist()
        pools = {id(part.alignment): part.alignment for part in parts}  # selections share theirs
        pool_at = dict(zip(pools, offsets([len(pool) for pool in pools.values()]), strict=False))
        node_at = offsets([part.first_node[-1] for part in parts])
        arcs = [
            replace(
                part.arcs,
                word=np.append(np.searchsorted(labels, part.labels), FINAL)[part.arcs.word],
                first_frame=part.arcs.first_frame + pool_at[id(part.alignment)],
            )
            for part in parts
        ]
        return Lattices(
            [name for part in parts for name in part.ids],
            offsets(np.concatenate([np.diff(part.first_node) for part in parts])),
            offsets(np.concatenate([np.diff(part.first_arc) for part in parts])),
            np.concatenate([part.target + at for part, at in zip(parts, node_at, strict=False)]),
            Arcs.concatenate(arcs),
            words,
            labels,
            np.concatenate(list(pools.values())),
            parts[0].origin,
            all(part.are_lists for part in parts),
        )


def chains(owner: Ints, first_step: Ints, graphs: int) -> Layout:
    """Lay out lists: path i has the arcs from `first_step[i]`, and is in list `owner[i]`.

    The paths come list after list, and no list is empty.
    """
    paths_before = np.searchsorted(owner, np.arange(graphs + 1))
    # A list's nodes are its start, one before each step that is no path's first, and its end.
    first_node = offsets(np.diff(first_step[paths_before]) - np.diff(paths_before) + 2)
    first_arc = np.empty(first_node[-1] + 1, np.int64)
    target, order = np.empty(first_step[-1], np.int64), np.empty(first_step[-1], np.int64)
    _link_chains(paths_before, np.array(first_step, np.int64), first_node, first_arc, target, order)
    return Layout(first_node, first_arc, target, order, np.zeros(graphs, np.bool_))


@tight_kernel
def _link_chains(
    paths_before: Ints,
    first_step: Ints,
    first_node: Ints,
    first_arc: Ints,
    target: Ints,
    order: Ints,
) -> None:
    """Fill in the last three. The arcs that leave a list's start come before its others."""
    for graph in range(len(first_node) - 1):
        low, high = paths_before[graph], paths_before[graph + 1]
        node, final = first_node[graph], first_node[graph + 1] - 1
        first_arc[node], free_arc = first_step[low], first_step[low] + high - low
        for path in range(low, high):
            arc = first_step[low] + path - low
            for step in range(first_step[path], first_step[path + 1] - 1):
                node += 1
                order[arc], target[arc] = step, node
                arc = first_arc[node] = free_arc
                free_arc += 1
            order[arc], target[arc] = first_step[path + 1] - 1, final
        first_arc[final] = free_arc
    first_arc[-1] = len(target)


def split_arcs(source: Ints, target: Ints, pieces: Ints, free_node: int) -> tuple[Ints, Ints]:
    """The ends of each piece when arc i becomes a chain of `pieces[i]` arcs."""
    first = offsets(pieces)
    new_source = free_node + np.arange(first[-1])
    new_target = new_source + 1
    new_source[first[:-1]] = source
    new_target[first[1:] - 1] = target
    return new_source, new_target
