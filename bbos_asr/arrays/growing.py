"""Arrays that grow, and an index of the distinct rows seen so far."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bbos_asr.kernel import Ints, inline, kernel


class Growing:
    """An array that grows along its first axis. `values` is a view of what it holds."""

    def __init__(self, dtype: DTypeLike, *row_shape: int) -> None:
        self.room: NDArray[Any] = np.empty((64, *row_shape), dtype)
        self.values: NDArray[Any] = self.room[:0]

    def reserve(self, size: int) -> None:
        if size > len(self.room):
            self.room = np.empty((2 * size, *self.room.shape[1:]), self.room.dtype)
            self.room[: len(self.values)] = self.values
            self.values = self.room[: len(self.values)]

    def grow(self, size: int, new_values: Any) -> None:
        self.reserve(size)
        self.room[len(self.values) : size] = new_values
        self.values = self.room[:size]

    def extend(self, new_values: NDArray[Any]) -> None:
        self.grow(len(self.values) + len(new_values), new_values)


class RowIndex:
    """Numbers the distinct rows of integers that it is shown, in order of first appearance."""

    def __init__(self, width: int) -> None:
        self._rows = Growing(np.int64, width)
        self._slots = np.full(1 << 12, -1, np.int32)

    @property
    def rows(self) -> Ints:
        return self._rows.values

    def add(self, rows: Ints) -> tuple[Ints, Ints]:
        """The number of each row, and the places in `rows` of those that are new."""
        known, needed = len(self.rows), len(self.rows) + len(rows)
        self._rows.reserve(needed)
        if 2 * needed > len(self._slots):
            self._slots = np.full(4 << needed.bit_length(), -1, np.int32)
            _insert(self._slots, self._rows.room, 0, self.rows)
        numbers, new = _insert(self._slots, self._rows.room, known, np.ascontiguousarray(rows))
        self._rows.values = self._rows.room[: known + len(new)]
        return numbers, new


@inline
def mix_bits(digest: np.uint64, value: int) -> np.uint64:
    digest = (digest ^ np.uint64(value)) * np.uint64(0x9E3779B97F4A7C15)
    return digest ^ (digest >> np.uint64(29))


@kernel
def _insert(slots: Ints, stored: Ints, known: int, rows: Ints) -> tuple[Ints, Ints]:
    numbers, new = np.empty(len(rows), np.int64), np.empty(len(rows), np.int64)
    size, width, mask = known, rows.shape[1], len(slots) - 1
    for i in range(len(rows)):
        digest = np.uint64(1)
        for k in range(width):
            digest = mix_bits(digest, rows[i, k])
        slot = np.int64(digest >> np.uint64(20)) & mask
        while slots[slot] >= 0:
            k = 0
            while k < width and stored[slots[slot], k] == rows[i, k]:
                k += 1
            if k == width:
                break
            slot = (slot + 1) & mask
        if slots[slot] < 0:
            for k in range(width):
                stored[size, k] = rows[i, k]
            slots[slot], new[size - known] = size, i
            size += 1
        numbers[i] = slots[slot]
    return numbers, new[: size - known]
