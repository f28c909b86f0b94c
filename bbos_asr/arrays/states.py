"""States for scorers that need more than one integer to say where they are."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bbos_asr.kernel import Ints


class StateTable:
    """A growing table of rows. A state is a row's index."""

    def __init__(self, width: int, dtype: DTypeLike) -> None:
        self._rows = np.empty((1024, width), dtype)
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, states: Ints) -> NDArray[Any]:
        return self._rows.take(states, axis=0)

    @property
    def rows(self) -> NDArray[Any]:
        """A writable view of every row, good until the next `add`."""
        return self._rows[: self._size]

    def add(self, rows: NDArray[Any]) -> Ints:
        first, self._size = self._size, self._size + len(rows)
        if self._size > len(self._rows):
            larger = np.empty((2 * self._size, self._rows.shape[1]), self._rows.dtype)
            larger[:first] = self._rows[:first]
            self._rows = larger
        self._rows[first : self._size] = rows
        return np.arange(first, self._size, dtype=np.int64)


def hash_rows(rows: Ints) -> Ints:
    """A 64-bit key for each row, for `Scorer.merge_keys`."""
    keys = np.ones(len(rows), np.uint64)
    for column in rows.T:
        keys += column.astype(np.uint64)
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            keys *= np.uint64(multiplier)
            keys ^= keys >> np.uint64(29)
    return keys.view(np.int64)
