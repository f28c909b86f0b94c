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


def _compile(function: _Function, **options: bool) -> _Function:
    compiled = numba.njit(function, nogil=True, error_model="numpy", **options)
    with suppress(RuntimeError):  # with no writable folder, each process compiles for itself
        try:
            from bbos_asr import kernel_cache

            kernel_cache.attach(compiled)
        except (ImportError, AttributeError, TypeError, OSError):
            # This Numba's private parts differ, or the function has no source file.
            compiled.enable_caching()
    return cast(_Function, compiled)


def _if_known(**options: bool) -> dict[str, bool]:
    """Those of Numba's private options that it still has."""
    with suppress(AttributeError):
        known = numba.core.cpu.CPUTargetOptions
        return {name: value for name, value in options.items() if hasattr(known, name)}
    return {}


def kernel(function: _Function) -> _Function:
    """Compile on first use and cache on disk. Kernels free the GIL and check no bounds."""
    return _compile(function)


def tight_kernel(function: _Function) -> _Function:
    """A kernel that allocates nothing, and so is spared atomic reference counts on its arrays."""
    return _compile(function, **_if_known(_nrt=False))


def vector_kernel(function: _Function) -> _Function:
    """A tight kernel whose sums of floats may run in any order, as vector instructions need.

    Its results are the same from run to run, but may differ in their last bits between processors.
    """
    return _compile(function, fastmath=True, **_if_known(_nrt=False))


def inline(function: _Function) -> _Function:
    """A small step of a kernel, compiled into its callers. Python itself cannot call it."""
    # The wrappers that it would need for that take most of the time to compile.
    unwrapped = _if_known(no_cpython_wrapper=True, no_cfunc_wrapper=True)
    compiled = numba.njit(function, error_model="numpy", forceinline=True, **unwrapped)
    return cast(_Function, compiled)
