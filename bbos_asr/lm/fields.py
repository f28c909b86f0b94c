"""How a model describes itself to the native store, and checks what it gets back."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from zlib_ng import zlib_ng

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


def packed_sizes(sizes: Ints) -> Fields:
    """Counts that are nearly all small: a byte each, deflated, and the few large ones apart."""
    deflater = zlib_ng.compressobj(strategy=zlib_ng.Z_RLE)
    small = deflater.compress(sizes.clip(max=_LARGE).astype(np.uint8).data) + deflater.flush()
    return {"small": np.frombuffer(small, np.uint8), "large": sizes[sizes >= _LARGE]}


def sizes_field(fields: Fields, name: str, length: int) -> Ints:
    """The int32 counts that `packed_sizes` was given."""
    deflated = array_field(fields[name], "small", np.uint8)
    try:
        inflated = zlib_ng.decompressobj().decompress(deflated.data, length + 1)
    except zlib_ng.error as error:  # type: ignore[misc]
        raise ValueError(f"bad {name}") from error
    check(len(inflated) == length, name)
    small = np.frombuffer(inflated, np.uint8)
    sizes, is_large = small.astype(np.int32), np.flatnonzero(small == _LARGE)
    sizes[is_large] = large = array_field(fields[name], "large", np.int32, len(is_large))
    check(large.min(initial=_LARGE) >= _LARGE, name)
    return sizes


def offsets_field(fields: Fields, name: str, runs: int, first: int, stop: int) -> Ints:
    """The int32 offsets of so many runs, from `first` to `stop`. Only version 1 has them whole."""
    if isinstance(fields[name], np.ndarray):
        offsets = array_field(fields, name, np.int32, runs + 1)
    else:
        offsets = np.full(runs + 1, first, np.int32)
        offsets[1:] = sizes_field(fields, name, runs)
        np.cumsum(offsets, out=offsets)
    check_offsets(offsets, first, stop, name)
    return offsets
