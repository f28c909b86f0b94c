"""A folder of results that appear together once they are whole."""

from __future__ import annotations

import io
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from xopen import xopen

from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath
from bbos_asr.io.inputs import Inputs
from bbos_asr.io.scratch import staged_folder

RECORD = ".written.json"


def compressed(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """Compress what is named `.gz`. Such pieces can be joined, so each worker packs its own."""
    return {name: _gzip(data) if name.endswith(".gz") else data for name, data in files.items()}


def _gzip(content: bytes) -> bytes:
    with xopen(packed := io.BytesIO(), "wb", compresslevel=1, threads=0, format="gz") as stream:
        stream.write(content)
    return packed.getvalue()


class Staging:
    def __init__(self, folder: Path, scratch: Path, inputs: Inputs) -> None:
        self.folder, self._scratch, self.inputs = folder, scratch, inputs
        self._read_record()
        self.names: dict[str, bytes] = {}
        """Each file so far, with its header."""

    def _read_record(self) -> set[str]:
        self._earlier = _recorded(self.folder)
        return self._earlier

    def _check_free(self, name: str) -> None:
        if os.path.lexists(path := self.folder / name):
            self.inputs.protect(path)
            # Another run may have ended since this one began.
            if name not in self._earlier and name not in self._read_record():
                raise InputError(
                    "this file would be overwritten, and no earlier run wrote it. "
                    "Move it away, or give -o another folder.",
                    path,
                )

    def path(self, name: str) -> Path:
        """Where to write a file that is to have this name."""
        if name not in self.names:
            self._check_free(name)
            self.names[name] = b""
            (self._scratch / name).parent.mkdir(exist_ok=True)
        return self._scratch / name

    def append(self, name: str, content: bytes, header: bytes = b"") -> None:
        is_new = name not in self.names
        with self.path(name).open("xb" if is_new else "ab") as stream:
            stream.writelines([header, content] if is_new else [content])
        if is_new:
            self.names[name] = header
        check_same_header(self.names[name], header)

    def names_to_replace(self, last: str) -> list[str]:
        """Record this run's files, and list them with those of the run before that should go."""
        folder, earlier = self.folder, self._read_record()
        for name in self.names:
            self._check_free(name)
        stale = earlier - self.names.keys()
        kept = {name for name in stale if folder / name in self.inputs}
        edited = {name for name in stale if _modified(folder / name) > _modified(folder / RECORD)}
        (self._scratch / RECORD).write_text(json.dumps([*self.names, *sorted(kept - edited)]))
        names = sorted([*(stale - kept - edited), *self.names], key=lambda name: name == last)
        # The record goes first, so that a run that is killed here can be run again.
        return [RECORD, *names]


def check_same_header(first: bytes, header: bytes) -> None:
    if header != first:
        raise InputError("the N-best tables have different columns. Give them all the same ones.")


@contextmanager
def result_folder(
    path: StrPath, *, last: str = "hyp.txt", inputs: Iterable[object] = ()
) -> Iterator[Staging]:
    """Move the staged files into `path` if the block succeeds, `last` after the others.

    Only what an earlier run wrote there is replaced, and never one of `inputs`. The rest of that
    run is removed, so that no stale result looks current, unless it has been edited since.
    """
    folder, protected = Path(path), Inputs(inputs)
    if folder.exists() and not folder.is_dir():
        raise InputError("this is a file. Name a folder to write.", path)
    protected.protect(folder)
    with staged_folder(path, lambda _: staging.names_to_replace(last)) as scratch:
        staging: Staging = Staging(folder, scratch, protected)
        yield staging


def _modified(path: Path) -> int:
    return path.stat().st_mtime_ns


def _recorded(folder: Path) -> set[str]:
    """The files of the run before that are still there."""
    try:
        paths = {
            name: (folder / name).resolve() for name in json.loads((folder / RECORD).read_bytes())
        }
        inside = folder.resolve()
        return {
            name for name, path in paths.items() if path.is_relative_to(inside) and path.is_file()
        }
    except (OSError, ValueError, TypeError):
        return set()
