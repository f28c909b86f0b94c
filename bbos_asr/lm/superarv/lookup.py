"""A chain's probabilities for many events at once.

Nearly every look-up misses the processor's caches. So all of them take one step before any takes
the next, with no branch on what memory returns, and their waits overlap.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bbos_asr.kernel import Floats, Ints, kernel, tight_kernel
from bbos_asr.lm.estimation.chain import ChainTable

_WORK_ROWS = 7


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
    depths, size = len(values) + 1, values.shape[1]
    context, scale = np.full((depths, size), -1, np.int32), np.ones((depths + 1, size))
    work = np.zeros((_WORK_ROWS, size), np.int32)
    group, wanted, found = work[0], work[1], work[2]
    active, count = np.arange(size), size
    for history in range(size):
        context[0, history], scale[0, history] = 0, table.leftover[0]
    for depth in range(1, depths):
        for at in range(count):
            group[at], wanted[at] = context[depth - 1, active[at]], values[depth - 1, active[at]]
        _search_all(table.first_child, table.value, count, work)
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
    out = np.empty(len(target))
    work = np.zeros((_WORK_ROWS, len(out)), np.int32)
    group, wanted, found = work[0], work[1], work[2]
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
        if count == 0 or table.first_event[group[0]] == table.first_event[group[0] + 1]:
            continue  # this depth is no level of the chain
        _search_all(table.first_event, table.target, count, work)
        kept = 0
        for at in range(count):  # an event that this level lacks is missing from deeper ones too
            active[kept], found[kept] = active[at], found[at]
            kept += found[at] >= 0
        count = kept
        for at in range(count):
            out[active[at]] += table.discounted[found[at]] * scale[history[active[at]]]
    return out


@tight_kernel
def _search_all(starts: Ints, values: Ints, count: int, work: Ints) -> None:
    """Set each `found` to where `wanted` stands among its `group`'s sorted values, or to -1."""
    group, wanted, found = work[0], work[1], work[2]
    first, size, key, pending = work[3], work[4], work[5], work[6]
    searches, last = 0, np.int64(-1)
    for at in range(count):  # neighbours often ask the same
        question = np.int64(group[at]) << 32 | wanted[at] & 0xFFFFFFFF
        searches += question != last
        last = question
        found[at], first[searches - 1], key[searches - 1] = searches - 1, group[at], wanted[at]
    unfinished = 0
    for search in range(searches):
        start, stop = starts[first[search]], starts[first[search] + 1]
        first[search], size[search], pending[search] = start, stop - start, search
    for search in range(searches):
        pending[unfinished] = search
        unfinished += size[search] > 1
    while unfinished:
        kept = 0
        for at in range(unfinished):
            own = np.uint32(pending[at])  # an unsigned index is spared the test for a negative one
            half = size[own] >> 1
            rest, middle = size[own] - half, values[np.uint32(first[own] + half)]
            first[own] += half & ((middle - key[own] - 1) >> 63)
            size[own], pending[np.uint64(kept)] = rest, own
            kept += rest > 1
        unfinished = kept
    for search in range(searches):
        is_empty = size[search] == 0
        differs = values[first[search] * (1 - is_empty)] != key[search]
        first[search] |= -np.int32(differs | is_empty)
    for at in range(count):
        found[at] = first[np.uint32(found[at])]
