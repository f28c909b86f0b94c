"""Keeping a job's output off its input."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from contextlib import suppress

from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath


class Inputs:
    """What a job reads: files, folders, Kaldi specifiers. Other objects are ignored.

    A file is known by its identity on disk, so no link or other spelling of its name hides it.
    """

    def __init__(self, sources: Iterable[object] = ()) -> None:
        self._identities: set[tuple[int, int] | None] = set()
        for source in sources:
            self.add(source)

    def add(self, source: object) -> None:
        if not isinstance(source, str | os.PathLike) or (name := os.fspath(source)) == "-":
            return
        # Any word of a specifier's command may be a file that it reads.
        is_specifier = ":" in name and not os.path.lexists(name)
        names = re.findall(r"[^\s:|<'\"]+", name) if is_specifier else [name]
        self._identities.update(filter(None, map(_identity, names)))

    def __contains__(self, path: StrPath) -> bool:
        return _identity(path) in self._identities

    def protect(self, output: StrPath, option: str = "-o") -> None:
        """Refuse to write `output` if it is one of the inputs."""
        if output in self:
            raise InputError(
                f"this output is an input too, so the input would be overwritten. "
                f"Give {option} another name.",
                output,
            )


def _identity(path: StrPath) -> tuple[int, int] | None:
    """None for what cannot be overwritten: nothing at all, a terminal or a pipe."""
    with suppress(OSError, ValueError):
        if os.path.isfile(path) or os.path.isdir(path):  # noqa: PTH112, PTH113 (any length)
            status = os.stat(path)  # noqa: PTH116
            return status.st_dev, status.st_ino
    return None
