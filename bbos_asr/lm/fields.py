"""How a model describes itself to the native store, and checks what it gets back."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bbos_asr.kernel import Ints

Fields = Mapping[str, Any]
"""JSON values, arrays, vocabularies and models, nested in dicts and lists."""


def check(condition: object, what: str) -> None:
    """Kernels check no bounds, so a stored model must prove every index before it is used."""
    if not condition:
        raise ValueError(f"bad {what}")


def array_field(
    fields: Fields, name: str, dtype: DTypeLike, length: int | None = None, ndim: int = 1
) -> NDArray[Any]:
    """An array of that type and length, with no NaN or infinity in it."""
    array = fields[name]
    check(isinstance(array, np.ndarray) and array.dtype == dtype and array.ndim == ndim, name)
    check(length is None or len(array) == length, name)
    if array.dtype.kind == "f" and array.size:
        check(np.isfinite(array.min()) and np.isfinite(array.max()), name)
    return array


def check_range(values: NDArray[Any], lowest: float, stop: float, what: str) -> None:
    check(values.size == 0 or (values.min() >= lowest and values.max() < stop), what)


def check_offsets(offsets: Ints, first: int, stop: int, what: str) -> None:
    """Offsets that rise from `first` to `stop`."""
    check(len(offsets) and offsets[0] == first and offsets[-1] == stop, what)
    check((offsets[1:] >= offsets[:-1]).all(), what)
