"""A chain's probabilities for many events at once.

Nearly every look-up misses the processor's caches. So all of them take one step before any takes
the next, with no branch on what memory returns, and their waits overlap.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.sorting import search_all
from bbos_asr.kernel import Floats, Ints, kernel
from bbos_asr.lm.estimation.chain import ChainTable


class BackoffPaths(NamedTuple):
    """The contexts that some histories reach. Both arrays are (depths, histories)."""

    context: Ints  # -1 past the longest
    scale: Floats  # the product of the leftovers from this depth on; one more row holds ones


@kernel
def column_values(columns: Ints, maps: Ints, rows: Ints, chosen: Ints) -> Ints:
    """(columns, chosen rows): what each column holds, or -1 where that is not known."""
    values = np.empty((len(columns), len(chosen)), np.int32)
    for column in range(len(columns)):
        of_symbol, place = maps[columns[column, 0]], columns[column, 1]
        for at, row in enumerate(chosen):
            symbol = rows[row, place]
            values[column, at] = of_symbol[symbol] if symbol >= 0 else -1
    return values


@kernel
def find_paths(table: ChainTable, values: Ints) -> BackoffPaths:
    """Walk down the tree with each history. `values` is as `column_values` gives it."""
    tree = table.tree
    depths, size = len(values) + 1, values.shape[1]
    context, scale = np.full((depths, size), -1, np.int32), np.ones((depths + 1, size))
    group, wanted = np.empty(size, np.int32), np.empty(size, np.int32)
    active, count = np.arange(size), size
    for history in range(size):
        context[0, history], scale[0, history] = 0, table.leftover[0]
    for depth in range(1, depths):
        for at in range(count):
            group[at], wanted[at] = context[depth - 1, active[at]], values[depth - 1, active[at]]
        found = _search_groups(tree.first_child, tree.value, group[:count], wanted[:count])
        kept = 0
        for at in range(count):
            context[depth, active[at]] = found[at]
            active[kept] = active[at]
            kept += found[at] >= 0
        count = kept
        for at in range(count):
            scale[depth, active[at]] = table.leftover[context[depth, active[at]]]
    for depth in range(depths - 2, -1, -1):
        for history in range(size):
            scale[depth, history] *= scale[depth + 1, history]
    return BackoffPaths(context, scale)


@kernel
def find_probs(
    table: ChainTable, paths: BackoffPaths, history: Ints, target: Ints, base: Floats
) -> Floats:
    """P(target | history) for each event. `base` is its probability below every level."""
    tree, out = table.tree, np.empty(len(target))
    group, wanted = np.empty(len(out), np.int32), np.empty(len(out), np.int32)
    active, count = np.arange(len(out)), len(out)
    for event in range(count):
        out[event] = base[event] * paths.scale[0, history[event]]
    for depth in range(len(paths.context)):
        context, scale = paths.context[depth], paths.scale[depth + 1]
        kept = 0
        for at in range(count):
            event = active[at]
            active[kept], group[kept], wanted[kept] = event, context[history[event]], target[event]
            kept += group[kept] >= 0
        count = kept
        if count == 0 or tree.first_event[group[0]] == tree.first_event[group[0] + 1]:
            continue  # this depth is no level of the chain
        found = _search_groups(tree.first_event, tree.target, group[:count], wanted[:count])
        kept = 0
        for at in range(count):  # an event that this level lacks is missing from deeper ones too
            active[kept], found[kept] = active[at], found[at]
            kept += found[at] >= 0
        count = kept
        for at in range(count):
            out[active[at]] += table.discounted[found[at]] * scale[history[active[at]]]
    return out


@kernel
def _search_groups(starts: Ints, values: Ints, group: Ints, wanted: Ints) -> Ints:
    """Where each `wanted` stands among its `group`'s sorted values, or -1."""
    found = np.empty_like(group)
    first, size, key = np.empty_like(group), np.empty_like(group), np.empty_like(group)
    searches, last = 0, np.int64(-1)
    for at in range(len(group)):  # neighbours often ask the same, and then share one search
        question = np.int64(group[at]) << 32 | wanted[at] & 0xFFFFFFFF
        searches += question != last
        last = question
        found[at], first[searches - 1], key[searches - 1] = searches - 1, group[at], wanted[at]
    for search in range(searches):
        start, stop = starts[first[search]], starts[first[search] + 1]
        first[search], size[search] = start, stop - start
    search_all(values, first, size, key[:searches])
    for at in range(len(group)):
        found[at] = first[np.uint32(found[at])]
    return found
