"""How a model describes itself to the native store, and checks what it gets back."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bbos_asr.kernel import Ints

Fields = Mapping[str, Any]
"""JSON values, arrays, vocabularies and models, nested in dicts and lists."""

ID_TYPES = (np.uint16, np.int32)
"""What `narrowed` gives."""

_LARGE = 255


def check(condition: object, what: str) -> None:
    """Kernels check no bounds, so a stored model must prove every index before it is used."""
    if not condition:
        raise ValueError(f"bad {what}")


def array_field(
    fields: Fields,
    name: str,
    dtype: type | tuple[type, ...],
    length: int | None = None,
    ndim: int = 1,
) -> NDArray[Any]:
    """An array of that type, or one of those, and that length, with no NaN or infinity in it."""
    array = fields[name]
    check(isinstance(array, np.ndarray) and issubclass(array.dtype.type, dtype), name)
    check(array.ndim == ndim, name)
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


def narrowed(ids: Ints) -> NDArray[Any]:
    """Ids, none of them negative, in 16 bits if they fit."""
    return ids.astype(np.uint16 if ids.max(initial=0) < 1 << 16 else np.int32, copy=False)


class PackedSizes(NamedTuple):
    """Counts that are nearly all small: a byte each, and the few large ones apart."""

    sizes: NDArray[np.uint8]
    large: Ints

    @classmethod
    def of(cls, sizes: Ints) -> PackedSizes:
        return cls(sizes.clip(max=_LARGE).astype(np.uint8), sizes[sizes >= _LARGE])

    @classmethod
    def from_fields(cls, fields: Fields, length: int) -> PackedSizes:
        sizes = array_field(fields, "sizes", np.uint8, length)
        large = array_field(fields, "large", np.int32, np.count_nonzero(sizes == _LARGE))
        check(large.min(initial=_LARGE) >= _LARGE, "sizes")
        return cls(sizes, large)

    def unpacked(self) -> Ints:
        sizes = self.sizes.astype(np.int32)
        sizes[self.sizes == _LARGE] = self.large
        return sizes


def offsets_field(fields: Fields, name: str, runs: int, first: int, stop: int) -> Ints:
    """The int32 offsets of so many runs, from `first` to `stop`. Only version 1 has them whole."""
    if isinstance(fields[name], np.ndarray):
        offsets = array_field(fields, name, np.int32, runs + 1)
    else:
        offsets = np.full(runs + 1, first, np.int32)
        offsets[1:] = PackedSizes.from_fields(fields[name], runs).unpacked()
        np.cumsum(offsets, out=offsets)
    check_offsets(offsets, first, stop, name)
    return offsets
