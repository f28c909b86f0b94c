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

from numba.core.caching import CompileResultCacheImpl, FunctionCache, NullCache
from numba.core.environment import Environment
from numba.core.runtime import rtsys
from numba.cpython import hashing  # noqa: F401 (it defines symbols that cached code may link to)
from numba.extending import is_jitted

log = logging.getLogger(__name__)


def attach(compiled: Any) -> None:
    """Give a function that has no cache the quick one."""
    if type(compiled._cache) is not NullCache:
        raise TypeError("Numba keeps a function's cache elsewhere")
    compiled._cache = _OpenedOnUse(compiled.py_func)
    # Kernels need no extensions of Numba, and it would search every installed package for them.
    compiled._compilation_chain_init_hook = lambda: None


class _OpenedOnUse:
    """Opening a cache tests its folder, and a command calls few of the kernels that it imports."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._checksums = _source_checksums(function.__module__)  # as it was imported

    @functools.cached_property
    def _opened(self) -> Any:
        with suppress(RuntimeError):  # with no writable folder, each process compiles for itself
            with suppress(AttributeError, TypeError):
                return _QuickCache(self._function, sorted(self._checksums))
            return FunctionCache(self._function)
        return NullCache()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._opened, name)


class _LightEntries(CompileResultCacheImpl):
    def reduce(self, compiled: Any) -> Any:
        """Leave out the empty environments: loading each would import a part of the compiler."""
        *parts, environments = whole = super().reduce(compiled)
        if not isinstance(environments, tuple):
            return whole
        kept = (each for each in environments if not isinstance(each, Environment) or each.consts)
        return *parts, tuple(kept)


class _QuickCache(FunctionCache):
    _impl_class = _LightEntries

    def __init__(self, function: Callable[..., Any], source_checksums: list[int]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = source_checksums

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
def _source_checksums(module: str) -> set[int]:
    """Of a module's file, and of the others whose compiled functions it can reach."""
    checksums = {zlib.crc32(Path(inspect.getfile(sys.modules[module])).read_bytes())}
    steps = filter(is_jitted, vars(sys.modules[module]).values())
    for other in {step.__module__ for step in steps} - {module}:
        checksums |= _source_checksums(other)
    return checksums
