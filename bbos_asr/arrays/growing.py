"""An array that grows."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


class Growing:
    """An array that grows along its first axis.

    `values` is a view of what it holds, and is good until the array next grows. `room` also has
    the spare rows, which a kernel may fill before `set_length` takes them in.
    """

    def __init__(self, dtype: DTypeLike, *row_shape: int) -> None:
        self.room: NDArray[Any] = np.empty((64, *row_shape), dtype)
        self.values: NDArray[Any] = self.room[:0]

    def __len__(self) -> int:
        return len(self.values)

    def reserve(self, size: int) -> None:
        if size > len(self.room):
            self.room = np.empty((2 * size, *self.room.shape[1:]), self.room.dtype)
            self.room[: len(self.values)] = self.values
            self.set_length(len(self.values))

    def set_length(self, size: int) -> None:
        self.values = self.room[:size]

    def grow(self, size: int, new_values: Any) -> None:
        self.reserve(size)
        self.room[len(self.values) : size] = new_values
        self.set_length(size)

    def extend(self, new_values: NDArray[Any]) -> None:
        self.grow(len(self.values) + len(new_values), new_values)
