"""The errors that a user can cause and mend. Commands print them without a traceback."""

from __future__ import annotations

import errno
import importlib
import re
from os import PathLike
from typing import Any

# What the loader, threads, torch and C++ libraries say in place of a MemoryError.
_NO_MEMORY = re.compile(
    r"failed to map segment|can't start new thread|can(no|')t allocate memory|bad_alloc", re.I
)


class BbosError(Exception):
    """A fault whose message gives the cause and the remedy."""


class InputError(BbosError, ValueError):
    """Bad input, located by file and line where those are known."""

    def __init__(
        self, message: str, path: str | PathLike[str] | None = None, line: int | None = None
    ) -> None:
        place = f"{path}" if line is None else f"{path}:{line}"
        super().__init__(message if path is None else f"{place}: {message}")


class MissingDependencyError(BbosError, ImportError):
    """A library, model or corpus is not installed; the message gives the command."""


def is_out_of_memory(error: BaseException | None) -> bool:
    """Whether a lack of memory lies behind an error, whatever was made of it on the way."""
    if error is None:
        return False
    if isinstance(error, OSError) and error.errno:
        return error.errno == errno.ENOMEM
    is_named = not isinstance(error, BbosError) and _NO_MEMORY.search(str(error)) is not None
    cause = error.__cause__ or error.__context__
    return isinstance(error, MemoryError) or is_named or is_out_of_memory(cause)


def require(module: str, extra: str) -> Any:
    """Import an optional library, or name the extra that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingDependencyError(
            f"cannot import {module} ({error}). "
            f"Install it from the bbos-asr source folder with: pip install '.[{extra}]'"
        ) from error
