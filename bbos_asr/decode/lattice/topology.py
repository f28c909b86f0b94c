"""Puts unsorted arcs into topological order, without those that lie on no complete path."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.ragged import offsets, renumbered
from bbos_asr.kernel import Ints, Mask, kernel

END = -1
"""The target of an unsorted arc that ends a path."""

_UNSEEN, _OPEN, _DEAD, _ALIVE = range(4)


class Layout(NamedTuple):
    """Sorted graphs. One without a complete path has a single arc, whose `order` is -1."""

    first_node: Ints
    first_arc: Ints
    target: Ints
    order: Ints
    """The unsorted arc that each sorted arc was."""
    cyclic: Mask

    @property
    def graph(self) -> tuple[Ints, Ints, Ints]:
        """The three arrays that `Lattices` takes."""
        return self.first_node, self.first_arc, self.target

    @property
    def pathless(self) -> Mask:
        return self.order[self.first_arc[self.first_node[:-1]]] < 0


def sort_arcs(start: Ints, source: Ints, target: Ints) -> Layout:
    """Lay out the graphs that begin at the nodes `start`. They must share no node."""
    num_nodes = 1 + max(int(nodes.max(initial=0)) for nodes in (start, source, target))
    first, leaving = _group(source, num_nodes)
    finished, first_finished, cyclic = _finish_order(start, first, leaving, target)
    return Layout(*_renumber(finished, first_finished, first, leaving, target), cyclic)


@kernel
def _group(source: Ints, num_nodes: int) -> tuple[Ints, Ints]:
    """A counting sort: node n's arcs are `leaving[first[n]:first[n + 1]]`, in their order."""
    first = np.zeros(num_nodes + 2, np.int64)
    for node in source:
        first[node + 2] += 1
    for node in range(num_nodes):
        first[node + 2] += first[node + 1]
    leaving = np.empty(len(source), np.int64)
    for arc in range(len(source)):
        leaving[first[source[arc] + 1]] = arc
        first[source[arc] + 1] += 1
    return first[:-1], leaving


@kernel
def _finish_order(start: Ints, first: Ints, leaving: Ints, target: Ints) -> tuple[Ints, Ints, Mask]:
    """The nodes that reach the end, in the order that a depth-first search leaves them."""
    num_nodes = len(first) - 1
    mark, alive = np.zeros(num_nodes, np.int64), np.zeros(num_nodes, np.bool_)
    stack, cursor = np.empty(num_nodes, np.int64), np.empty(num_nodes, np.int64)
    finished, first_finished = np.empty(num_nodes, np.int64), np.zeros(len(start) + 1, np.int64)
    cyclic, count = np.zeros(len(start), np.bool_), 0
    for graph in range(len(start)):
        depth, stack[0], cursor[0] = 0, start[graph], first[start[graph] + 1]
        mark[start[graph]] = _OPEN
        while depth >= 0:
            node = stack[depth]
            if cursor[depth] == first[node]:
                mark[node] = _ALIVE if alive[node] else _DEAD
                finished[count] = node
                count += alive[node]
                depth -= 1
                continue
            following = target[leaving[cursor[depth] - 1]]
            if following != END and mark[following] == _UNSEEN:
                depth += 1
                stack[depth], cursor[depth] = following, first[following + 1]
                mark[following] = _OPEN
                continue
            cursor[depth] -= 1
            if following == END or mark[following] == _ALIVE:
                alive[node] = True
            elif mark[following] == _OPEN:
                cyclic[graph] = True
        first_finished[graph + 1] = count
    return finished[:count], first_finished, cyclic


@kernel
def _renumber(
    finished: Ints, first_finished: Ints, first: Ints, leaving: Ints, target: Ints
) -> tuple[Ints, Ints, Ints, Ints]:
    """The first four fields of `Layout`. A graph's nodes go in the reverse of `finished`."""
    graphs = len(first_finished) - 1
    number, first_node = np.zeros(len(first), np.int64), np.zeros(graphs + 1, np.int64)
    first_arc = np.zeros(len(finished) + 2 * graphs + 1, np.int64)
    order = np.empty(len(leaving) + graphs, np.int64)
    new_target, arcs = np.empty(len(order), np.int64), 0
    for graph in range(graphs):
        low, high, node = first_finished[graph], first_finished[graph + 1], first_node[graph]
        final = node + max(high - low, 1)
        for i in range(low, high):
            number[finished[i]] = final - (i - low) - 1  # 0 is a start, so it also means "dead"
        if low == high:
            order[arcs], new_target[arcs] = -1, final
            arcs += 1
        for i in range(high - 1, low - 1, -1):
            for place in range(first[finished[i]], first[finished[i] + 1]):
                arc = leaving[place]
                order[arcs] = arc
                new_target[arcs] = final if target[arc] == END else number[target[arc]]
                arcs += new_target[arcs] > 0
            first_arc[number[finished[i]] + 1] = arcs
        first_arc[final], first_arc[final + 1], first_node[graph + 1] = arcs, arcs, final + 1
    return first_node, first_arc[: first_node[graphs] + 1], new_target[:arcs], order[:arcs]


def numbered_nodes(count: int, owner: Ints, source: Ints, target: Ints) -> list[Ints]:
    """Numbers across `count` lattices for each arc's source and target, and each one's node 0."""
    highest = np.zeros(count, np.int64)
    np.maximum.at(highest, owner, np.maximum(source, target).astype(np.int64))
    first = offsets(highest + 1)[:-1]
    nodes = renumbered(np.concatenate((first[owner] + source, first[owner] + target, first)))[1]
    return np.split(nodes, [len(owner), 2 * len(owner)])
