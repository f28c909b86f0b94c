"""Ranking pairs of ids, which is how n-grams and contexts of any length get short keys."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bbos_asr.kernel import Ints, Keys, inline, kernel, tight_kernel

_SEARCHES_AT_ONCE = 512


class Ranking(NamedTuple):
    """The distinct pairs in sorted order, and for each given pair its place among them."""

    major: Ints
    minor: Ints
    rank: Ints


def rank_pairs(major: Ints, minor: Ints, first_rank: int = 0) -> Ranking:
    """Rank int32 pairs, counting from `first_rank`. A pair with a negative id gets rank -1.

    NumPy sorts plain integers many times faster than it argsorts them, so each pair's position
    rides in the low bits of its key.
    """
    size = len(major)
    position_bits = max(size - 1, 1).bit_length()
    minor_bits = int(minor.max(initial=0)).bit_length()
    major_bits = int(major.max(initial=0)).bit_length()
    if major_bits + minor_bits + position_bits > 64:
        return _rank_wide(major, minor, first_rank, position_bits)
    keys = np.empty(size, np.uint64)
    keys = keys[: _pack(major, minor, minor_bits, position_bits, keys)]
    keys.sort()
    ranking = Ranking(
        np.empty(size, np.int32), np.empty(size, np.int32), np.full(size, -1, np.int32)
    )
    distinct = _unpack(keys, minor_bits, position_bits, first_rank, ranking)
    return Ranking(ranking.major[:distinct], ranking.minor[:distinct], ranking.rank)


def _rank_wide(major: Ints, minor: Ints, first_rank: int, position_bits: int) -> Ranking:
    """For keys that leave no room for a position: two stable sorts, by minor and then by major."""
    order = np.flatnonzero((major >= 0) & (minor >= 0))
    for column in (minor, major):
        keys = column[order].astype(np.int64) << position_bits
        keys |= np.arange(len(order))
        keys.sort()
        order = order[keys & ((1 << position_bits) - 1)]
    sorted_major, sorted_minor = major[order], minor[order]
    is_new = (np.diff(sorted_major, prepend=-1) != 0) | (np.diff(sorted_minor, prepend=-1) != 0)
    rank = np.full(len(major), -1, np.int32)
    rank[order] = np.cumsum(is_new) + (first_rank - 1)
    return Ranking(sorted_major[is_new], sorted_minor[is_new], rank)


def count_pairs(major: Ints, minor: Ints) -> tuple[Ints, Ints, Ints]:
    """The distinct pairs without a negative id, sorted, and how often each stands."""
    keys = np.empty(len(major), np.uint64)
    keys = keys[: _pack(major, minor, 32, 0, keys)]
    keys.sort()
    majors, minors, counts = (np.zeros(len(keys), np.int32) for _ in range(3))
    distinct = _count_runs(keys, majors, minors, counts)
    return majors[:distinct], minors[:distinct], counts[:distinct]


def group_starts(groups: Ints, first_group: int, stop_group: int, first_item: int) -> Ints:
    """Where each group begins among items that are sorted by their `groups`."""
    starts = np.zeros(stop_group - first_group + 1, np.int32)
    _fill_starts(groups, first_group, first_item, starts)
    return starts[:-1]


@inline
def search(values: Ints, first: int, stop: int, value: int) -> int:
    """The index of `value` in the sorted `values[first:stop]`, or -1.

    No branch depends on the values, so that the processor overlaps independent searches.
    """
    if first == stop:
        return -1
    index = min(lower_bound(values, first, stop, value), stop - 1)
    return index | -int(values[np.uint64(index)] != value)


@inline
def lower_bound(values: Ints, first: int, stop: int, value: int) -> int:
    """The first index of the sorted `values[first:stop]` that holds `value` or more, or `stop`."""
    size = stop - first
    if size == 0:
        return first
    while size > 1:
        half = size >> 1
        first += half & ((values[np.uint64(first + half - 1)] - value) >> 63)
        size -= half
    return first + int(values[np.uint64(first)] < value)


@kernel
def search_all(values: Ints, first: Ints, size: Ints, wanted: Ints) -> None:
    """`search` many times: each `first` becomes the index of its `wanted`, or -1.

    Many searches take each step together and without a branch, so that the processor waits for
    their memory at the same time. That is several times faster than one by one.
    """
    # Unsigned indices are spared the test for a negative one.
    open_query = np.empty(_SEARCHES_AT_ONCE, np.uint32)
    open_size = np.empty(_SEARCHES_AT_ONCE, np.uint32)
    for start in range(0, len(wanted), _SEARCHES_AT_ONCE):
        queries = range(np.uint32(start), np.uint32(min(start + _SEARCHES_AT_ONCE, len(wanted))))
        waiting = np.uint32(0)
        for query in queries:
            open_query[waiting], open_size[waiting] = query, size[query]
            waiting = np.uint32(waiting + (size[query] > 1))
        while waiting:
            unfinished, waiting = range(waiting), np.uint32(0)
            for at in unfinished:
                query, half = open_query[at], open_size[at] >> 1
                rest = open_size[at] - half
                middle = values[np.uint32(first[query] + half)]
                first[query] += half & ((middle - wanted[query] - 1) >> 63)
                open_query[waiting], open_size[waiting] = query, rest
                waiting = np.uint32(waiting + (rest > 1))
        for query in queries:
            is_empty = size[query] == 0
            differs = values[np.uint32(first[query] * (1 - is_empty))] != wanted[query]
            first[query] |= -np.int32(differs | is_empty)


@tight_kernel
def is_ascending(major: Ints, minor: Ints) -> bool:
    """Whether pairs of ids are distinct and sorted already."""
    previous = -1
    for at in range(len(major)):
        pair = int(np.int64(major[at])) << 32 | minor[at]
        if pair <= previous:
            return False
        previous = pair
    return True


@tight_kernel
def _pack(major: Ints, minor: Ints, minor_bits: int, position_bits: int, keys: Keys) -> int:
    size = 0
    position_mask = (1 << position_bits) - 1
    for at in range(len(major)):
        pair = np.int64(major[at]) << minor_bits | minor[at]
        keys[size] = pair << position_bits | at & position_mask
        size += (major[at] | minor[at]) >= 0
    return size


@tight_kernel
def _unpack(keys: Keys, minor_bits: int, position_bits: int, first_rank: int, out: Ranking) -> int:
    last, previous = -1, np.int64(-1)
    for key in keys:
        pair = np.int64(key >> np.uint64(position_bits))
        last += int(pair != previous)
        previous = pair
        out.major[last] = pair >> minor_bits
        out.minor[last] = pair & ((1 << minor_bits) - 1)
        out.rank[key & np.uint64((1 << position_bits) - 1)] = first_rank + last
    return last + 1


@tight_kernel
def _count_runs(keys: Keys, majors: Ints, minors: Ints, counts: Ints) -> int:
    last, previous, run = -1, np.int64(-1), 0
    for key in keys:
        pair = np.int64(key)
        is_new = int(pair != previous)
        last += is_new
        run = run * (1 - is_new) + 1
        previous = pair
        majors[last], minors[last], counts[last] = pair >> 32, pair & 0xFFFFFFFF, run
    return last + 1


@tight_kernel
def _fill_starts(groups: Ints, first_group: int, first_item: int, starts: Ints) -> None:
    for item in range(len(groups)):
        starts[groups[item] - first_group + 1] = first_item + item + 1
    for group in range(len(starts)):  # an empty group starts where the one before it ends
        first_item = max(first_item, starts[group])
        starts[group] = first_item
