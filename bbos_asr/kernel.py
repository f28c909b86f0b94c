"""The one way that loops are compiled, and the array types that they take."""

from __future__ import annotations

import functools
import inspect
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.cpython import hashing  # noqa: F401 (it defines symbols that cached code may link to)
from numpy.typing import NDArray

Ints = NDArray[np.signedinteger[Any]]
Floats = NDArray[np.floating[Any]]
Bytes = NDArray[np.uint8]
Keys = NDArray[np.uint64]
Mask = NDArray[np.bool_]

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _Cache(FunctionCache):
    """Numba's disk cache, which loads sooner and also notices edits to imported steps."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        if checksums := _checksums_of_steps(function.__module__):
            self._cache_file._source_stamp = (self._cache_file._source_stamp, sorted(checksums))

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import its whole compiler and SciPy, but cached code needs neither.
        rtsys.initialize(context)
        loaded = self._load_overload(signature, context)
        # Two first runs at once can leave one signature's code under the name of another.
        return loaded if loaded is not None and loaded.signature.args == signature else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full disk costs the next run its compiling, and no more
            super().save_overload(signature, compiled)


@functools.cache
def _checksums_of_steps(module: str) -> set[int]:
    """Of the other source files whose compiled functions this module can reach."""
    steps = (value for value in vars(sys.modules[module]).values() if _is_compiled(value))
    checksums = set()
    for other in {step.__module__ for step in steps} - {module}:
        checksums.add(zlib.crc32(Path(inspect.getfile(sys.modules[other])).read_bytes()))
        checksums |= _checksums_of_steps(other)
    return checksums


def _is_compiled(value: object) -> bool:
    return isinstance(value, numba.core.dispatcher.Dispatcher)


def _compile(function: _Function, **options: bool) -> _Function:
    compiled = numba.njit(function, nogil=True, error_model="numpy", **options)
    with suppress(RuntimeError):  # with no writable folder, each process compiles for itself
        compiled._cache = _Cache(function)
    return cast(_Function, compiled)


def kernel(function: _Function) -> _Function:
    """Compile on first use and cache on disk. Kernels free the GIL and check no bounds."""
    return _compile(function)


def tight_kernel(function: _Function) -> _Function:
    """A kernel that allocates nothing, and so is spared atomic reference counts on its arrays."""
    return _compile(function, _nrt=False)


def inline(function: _Function) -> _Function:
    """A small step of a kernel, compiled into its callers."""
    return cast(_Function, numba.njit(function, error_model="numpy", forceinline=True))
