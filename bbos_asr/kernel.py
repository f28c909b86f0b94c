"""The one way that loops are compiled, and the array types that they take."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.signedinteger[Any]]
Floats = NDArray[np.floating[Any]]
Bytes = NDArray[np.uint8]
Keys = NDArray[np.uint64]
Mask = NDArray[np.bool_]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _compile(function: _Function, **options: bool) -> _Function:
    jit = functools.partial(numba.njit, function, nogil=True, error_model="numpy", **options)
    try:
        compiled = jit(cache=True)
    except RuntimeError:  # with no writable folder, each process compiles for itself
        return cast(_Function, jit())
    with suppress(ImportError, AttributeError, TypeError):  # a Numba whose private parts differ
        from bbos_asr import kernel_cache

        kernel_cache.attach(compiled)
    return cast(_Function, compiled)


@functools.cache
def _without_reference_counts() -> dict[str, bool]:
    """Numba's private option for that, if it still has it."""
    with suppress(AttributeError):
        if hasattr(numba.core.cpu.CPUTargetOptions, "_nrt"):
            return {"_nrt": False}
    return {}


def kernel(function: _Function) -> _Function:
    """Compile on first use and cache on disk. Kernels free the GIL and check no bounds."""
    return _compile(function)


def tight_kernel(function: _Function) -> _Function:
    """A kernel that allocates nothing, and so is spared atomic reference counts on its arrays."""
    return _compile(function, **_without_reference_counts())


def inline(function: _Function) -> _Function:
    """A small step of a kernel, compiled into its callers."""
    return cast(_Function, numba.njit(function, error_model="numpy", forceinline=True))
