"""Hashing rows of integers, and numbering the distinct ones."""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike

from bbos_asr.arrays.growing import Growing
from bbos_asr.kernel import Ints, inline, kernel

_EMPTY_SLOT = -1


class RowIndex:
    """Numbers the distinct rows of integers that it is shown, in order of first appearance.

    It is the state table of any scorer that needs more than one integer to say where it is.
    """

    def __init__(self, width: int, dtype: DTypeLike = np.int64) -> None:
        self._rows = Growing(dtype, width)
        self._slots = np.full(1 << 12, _EMPTY_SLOT, np.int32)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, numbers: Ints) -> Ints:
        return self.rows.take(numbers, axis=0)

    @property
    def rows(self) -> Ints:
        return self._rows.values

    def add(self, rows: Ints) -> tuple[Ints, Ints]:
        """The number of each row, and the places in `rows` of those that are new."""
        known, needed = len(self), len(self) + len(rows)
        self._rows.reserve(needed)
        if 2 * needed > len(self._slots):
            self._slots = np.full(4 << needed.bit_length(), _EMPTY_SLOT, np.int32)
            _insert(self._slots, self._rows.room, 0, self.rows)
        rows = np.ascontiguousarray(rows, self.rows.dtype)
        numbers, new = _insert(self._slots, self._rows.room, known, rows)
        self._rows.set_length(known + len(new))
        return numbers, new

    def numbers(self, rows: Ints) -> Ints:
        """The number of each row, which is added if it is new."""
        return self.add(rows)[0]


def hash_rows(rows: Ints) -> Ints:
    """A 64-bit key for each row."""
    keys = np.ones(len(rows), np.uint64)
    for column in rows.T:
        keys += column.astype(np.uint64)
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            keys *= np.uint64(multiplier)
            keys ^= keys >> np.uint64(29)
    return keys.view(np.int64)


@inline
def mix_bits(digest: np.uint64, value: int) -> np.uint64:
    """The hash of a sequence, from that of all but its last value."""
    digest = (digest ^ np.uint64(value)) * np.uint64(0x9E3779B97F4A7C15)
    return digest ^ (digest >> np.uint64(29))


@kernel
def _insert(slots: Ints, stored: Ints, known: int, rows: Ints) -> tuple[Ints, Ints]:
    """Find each row among the first `known` of `stored`, by linear probing, or else append it."""
    numbers, new = np.empty(len(rows), np.int64), np.empty(len(rows), np.int64)
    size, width, mask = known, rows.shape[1], len(slots) - 1
    for i in range(len(rows)):
        digest = np.uint64(1)
        for k in range(width):
            digest = mix_bits(digest, rows[i, k])
        slot = np.int64(digest >> np.uint64(20)) & mask
        while slots[slot] != _EMPTY_SLOT:
            k = 0
            while k < width and stored[slots[slot], k] == rows[i, k]:
                k += 1
            if k == width:
                break
            slot = (slot + 1) & mask
        if slots[slot] == _EMPTY_SLOT:
            for k in range(width):
                stored[size, k] = rows[i, k]
            slots[slot] = size
            new[size - known] = i
            size += 1
        numbers[i] = slots[slot]
    return numbers, new[: size - known]
