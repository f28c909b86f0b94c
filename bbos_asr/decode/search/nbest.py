"""The N cheapest distinct word sequences of a lattice, exactly.

This is A* over word prefixes, with the lattice determinised only where the search goes (Mohri and
Riley, 2002). A prefix is a set of visits: the nodes that its words lead to, each by its best path.
Costs are extra costs over the best path, so the search can follow each prefix that it takes from
the queue straight to the end, and ties cannot make it wander.
"""

from __future__ import annotations

import heapq
from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.ragged import offsets, spans
from bbos_asr.decode.lattice.lattices import EPSILON, FINAL, Lattices
from bbos_asr.decode.search.paths import Paths, cost_to_end, list_entries
from bbos_asr.errors import InputError
from bbos_asr.kernel import Floats, Ints, kernel

MAX_PATHS = 100_000


class _Graph(NamedTuple):
    first_arc: Ints
    target: Ints
    word: Ints
    extra_cost: Floats
    """What taking each arc adds to the best way on from its source."""


class _Visit(NamedTuple):
    """A node that a prefix leads to, and the last step of its best path there."""

    node: int
    extra_cost: float
    arc: int
    previous: int


class _Choice(NamedTuple):
    """A word that may follow the prefix whose visits lie from `low` up to `high`."""

    extra_cost: float
    low: int
    high: int
    word: int


def check_list_size(n: int, path: str | None = None) -> None:
    if not 1 <= n <= MAX_PATHS:
        raise InputError(f"an N-best list may hold 1 to {MAX_PATHS:,} hypotheses.", path)


def nbest_paths(lattices: Lattices, cost: Floats, n: int) -> Paths:
    """Up to `n` paths of each lattice, best first, each the best path for its words."""
    check_list_size(n)
    if lattices.are_lists:
        return _best_entries(list_entries(lattices), cost, n)
    to_end, _ = cost_to_end(lattices.first_arc, lattices.target, cost)
    extra_cost = cost + to_end[lattices.target] - to_end[lattices.source]
    graph = _Graph(lattices.first_arc, lattices.target, lattices.arcs.word, extra_cost)
    owner, lengths, arcs = _search(lattices.start, graph, len(lattices.words), n)
    return Paths(lattices, owner, offsets(lengths), arcs)


def _best_entries(entries: Paths, cost: Floats, n: int) -> Paths:
    """Lists need no search. Entries of equal cost keep their order."""
    owner, (first_word, words) = entries.owner, entries.word_runs()
    spelt, bounds = words.tobytes(), (first_word * words.itemsize).tolist()
    best_place: dict[tuple[int, bytes], int] = {}
    order = np.lexsort((entries.total(cost), owner))
    for place, own_list in zip(order.tolist(), owner[order].tolist(), strict=True):
        best_place.setdefault((own_list, spelt[bounds[place] : bounds[place + 1]]), place)
    distinct = np.fromiter(best_place.values(), np.int64)
    rank = np.arange(len(distinct)) - np.searchsorted(owner[distinct], owner[distinct])
    kept = distinct[rank < n]
    lengths = np.diff(entries.first_step)[kept]
    arcs = entries.arcs[spans(entries.first_step[kept], lengths)]
    return Paths(entries.lattices, owner[kept], offsets(lengths), arcs)


@kernel
def _search(start: Ints, graph: _Graph, num_words: int, n: int) -> tuple[Ints, Ints, Ints]:
    """The lattice of each path found, its length, and all their arcs."""
    visit_of = np.full(len(graph.first_arc), -1, np.int64)
    cheapest = np.full(num_words + 1, np.inf)  # by next word; FINAL indexes the last place
    owner, lengths, steps = [0][:0], [0][:0], [0][:0]
    for lattice in range(len(start)):
        visits = [_Visit(start[lattice], 0.0, -1, -1)]
        queue = [_Choice(0.0, 0, 1, EPSILON)]
        bound = np.inf
        for found in range(n):
            if not queue:
                break
            if len(queue) > 4 * (n - found):  # each choice ends in a path, so the rest cannot count
                queue = [heapq.heappop(queue) for _ in range(n - found)]
                bound = queue[-1].extra_cost
            _, low, high, word = heapq.heappop(queue)
            while word != FINAL:
                if word != EPSILON:
                    low = _take_word(graph, visits, visit_of, low, high, word)
                high = _close(graph, visits, visit_of, low)
                word = _offer(graph, visits, low, high, cheapest, queue, bound)
            last = _take_word(graph, visits, visit_of, low, high, word)
            visit_of[visits[last].node] = -1
            path = [0][:0]
            while visits[last].arc >= 0:
                path.append(visits[last].arc)
                last = visits[last].previous
            for i in range(len(path)):
                steps.append(path[-1 - i])
            owner.append(lattice)
            lengths.append(len(path))
    return np.array(owner), np.array(lengths), np.array(steps)


@kernel
def _reach(graph: _Graph, visits: list[_Visit], visit_of: Ints, at: int, arc: int) -> bool:
    """Go along an arc from a visit. Return whether the prefix had not reached its target before."""
    node, extra_cost = graph.target[arc], visits[at].extra_cost + graph.extra_cost[arc]
    if visit_of[node] < 0:
        visit_of[node] = len(visits)
        visits.append(_Visit(node, extra_cost, arc, at))
        return True
    if extra_cost < visits[visit_of[node]].extra_cost:
        visits[visit_of[node]] = _Visit(node, extra_cost, arc, at)
    return False


@kernel
def _take_word(
    graph: _Graph,
    visits: list[_Visit],
    visit_of: Ints,
    low: int,
    high: int,
    word: int,
) -> int:
    """Add the visits of a prefix that is one word longer, and return where they begin."""
    first_arc = graph.first_arc
    begin = len(visits)
    for at in range(low, high):
        for arc in range(first_arc[visits[at].node], first_arc[visits[at].node + 1]):
            if graph.word[arc] == word:
                _reach(graph, visits, visit_of, at, arc)
    return begin


@kernel
def _close(graph: _Graph, visits: list[_Visit], visit_of: Ints, low: int) -> int:
    """Follow epsilon arcs from the newest prefix, in node order. Return where its visits end."""
    first_arc, target = graph.first_arc, graph.target
    waiting = [(visits[at].node, at) for at in range(low, len(visits))]
    heapq.heapify(waiting)
    while waiting:
        node, at = heapq.heappop(waiting)
        visit_of[node] = -1
        for arc in range(first_arc[node], first_arc[node + 1]):
            if graph.word[arc] == EPSILON and _reach(graph, visits, visit_of, at, arc):
                heapq.heappush(waiting, (target[arc], len(visits) - 1))
    return len(visits)


@kernel
def _offer(
    graph: _Graph,
    visits: list[_Visit],
    low: int,
    high: int,
    cheapest: Floats,
    queue: list[_Choice],
    bound: float,
) -> int:
    """Return a prefix's best next word, and queue the others."""
    first_arc = graph.first_arc
    seen, best = [0][:0], EPSILON
    for at in range(low, high):
        for arc in range(first_arc[visits[at].node], first_arc[visits[at].node + 1]):
            word = graph.word[arc]
            if word != EPSILON:
                if cheapest[word] == np.inf:
                    seen.append(word)
                extra_cost = visits[at].extra_cost + graph.extra_cost[arc]
                cheapest[word] = min(cheapest[word], extra_cost)
                if cheapest[word] < cheapest[best]:
                    best = word
    for word in seen:
        if word != best and cheapest[word] <= bound:
            heapq.heappush(queue, _Choice(cheapest[word], low, high, word))
        cheapest[word] = np.inf
    return best
