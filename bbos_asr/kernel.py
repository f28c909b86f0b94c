"""The one way that loops are compiled, and the array types that they take."""

from __future__ import annotations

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


def kernel(function: _Function) -> _Function:
    """Compile on first use and cache on disk. Kernels free the GIL and check no bounds."""
    compiled = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # with no writable folder, each process compiles for itself
        compiled.enable_caching()
    return cast(_Function, compiled)


def inline(function: _Function) -> _Function:
    """A small step of a kernel, compiled into its callers."""
    return cast(_Function, numba.njit(function, error_model="numpy", forceinline=True))
