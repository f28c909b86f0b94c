"""The errors that a user can cause and mend. Commands print them without a traceback."""

from __future__ import annotations

import importlib
from os import PathLike
from typing import Any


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


def require(module: str, extra: str) -> Any:
    """Import an optional library, or name the extra that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingDependencyError(
            f"cannot import {module} ({error}). "
            f"Install it from the bbos-asr source folder with: pip install '.[{extra}]'"
        ) from error
