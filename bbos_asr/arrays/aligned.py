"""Arrays that start on a cache line, so that no vector load straddles two."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_CACHE_LINE_BYTES = 64


def aligned_zeros(size: int, dtype: DTypeLike) -> NDArray[Any]:
    room = np.zeros(size + _CACHE_LINE_BYTES, dtype)
    first = -room.ctypes.data % _CACHE_LINE_BYTES // room.itemsize
    return room[first : first + size]
