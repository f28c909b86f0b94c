"""Numba's disk cache, made to load sooner and to notice edits to the steps that a kernel imports.

This leans on private parts of Numba. `kernel.py` uses the public cache wherever importing this
module or calling `attach` fails, and `_QuickCache` falls back on it for loading.
"""

from __future__ import annotations

import functools
import inspect
import logging
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, NullCache
from numba.core.runtime import rtsys
from numba.cpython import hashing  # noqa: F401 (it defines symbols that cached code may link to)
from numba.extending import is_jitted

log = logging.getLogger(__name__)


def attach(compiled: Any) -> None:
    """Give a function that has no cache the quick one."""
    if type(compiled._cache) is not NullCache:
        raise TypeError("Numba keeps a function's cache elsewhere")
    compiled._cache = _QuickCache(compiled.py_func)


class _QuickCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        if checksums := _checksums_of_steps(function.__module__):
            self._cache_file._source_stamp = (self._cache_file._source_stamp, sorted(checksums))

    def load_overload(self, signature: Any, context: Any) -> Any:
        loaded = self._load_quickly(signature, context)
        if loaded is None:
            _explain_the_wait()
        return loaded

    def _load_quickly(self, signature: Any, context: Any) -> Any:
        try:
            # Numba would first import its whole compiler and SciPy, but cached code needs neither.
            rtsys.initialize(context)
            loaded = self._load_overload(signature, context)
            # Two first runs at once can leave one signature's code under the name of another.
            return loaded if loaded is not None and loaded.signature.args == signature else None
        except (AttributeError, TypeError):
            return super().load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full disk costs the next run its compiling, and no more
            super().save_overload(signature, compiled)


@functools.cache  # so that a process says it once
def _explain_the_wait() -> None:
    log.info("Compiling code for its first use, which takes some seconds. Later runs reuse it.")


@functools.cache
def _checksums_of_steps(module: str) -> set[int]:
    """Of the other source files whose compiled functions this module can reach."""
    steps = filter(is_jitted, vars(sys.modules[module]).values())
    checksums = set()
    for other in {step.__module__ for step in steps} - {module}:
        checksums.add(zlib.crc32(Path(inspect.getfile(sys.modules[other])).read_bytes()))
        checksums |= _checksums_of_steps(other)
    return checksums
