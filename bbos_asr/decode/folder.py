"""A folder of results that appear together once they are whole."""

from __future__ import annotations

import json
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from zlib_ng import gzip_ng

from bbos_asr.errors import InputError
from bbos_asr.files import StrPath

RECORD = ".written.json"


def compressed(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """Compress what is named `.gz`. Such pieces can be joined, so each worker packs its own."""
    return {
        name: gzip_ng.compress(content, 1, mtime=0) if name.endswith(".gz") else content
        for name, content in files.items()
    }


class Staging:
    def __init__(self, folder: Path, scratch: Path) -> None:
        self.folder, self._scratch = folder, scratch
        self.removes_stale = True
        self.names: dict[str, bytes] = {}
        """Each file so far, with its header."""

    def path(self, name: str) -> Path:
        """Where to write a file that is to have this name."""
        self.names.setdefault(name, b"")
        (self._scratch / name).parent.mkdir(exist_ok=True)
        return self._scratch / name

    def append(self, name: str, content: bytes, header: bytes = b"") -> None:
        is_new = name not in self.names
        with self.path(name).open("xb" if is_new else "ab") as stream:
            stream.writelines([header, content] if is_new else [content])
        if is_new:
            self.names[name] = header
        check_same_header(self.names[name], header)


def check_same_header(first: bytes, header: bytes) -> None:
    if header != first:
        raise InputError("the N-best tables have different columns. Give them all the same ones.")


@contextmanager
def result_folder(path: StrPath, *, last: str = "hyp.txt") -> Iterator[Staging]:
    """Move the staged files into `path` if the block succeeds, `last` after the others.

    What an earlier run wrote there and this one did not is removed, so that no stale result looks
    current.
    """
    folder = Path(path)
    if folder.exists() and not folder.is_dir():
        raise InputError("this is a file. Name a folder to write.", path)
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".partial-", dir=folder))
    try:
        yield (staging := Staging(folder, scratch))
        earlier = _recorded(folder) if staging.removes_stale else set()
        for name in [*({last} & staging.names.keys()), *(earlier - staging.names.keys())]:
            (folder / name).unlink(missing_ok=True)
        staging.append(RECORD, json.dumps(list(staging.names)).encode())
        for name in sorted(staging.names, key=lambda name: name == last):
            (folder / name).parent.mkdir(exist_ok=True)
            (scratch / name).replace(folder / name)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        if is_new:
            with suppress(OSError):
                folder.rmdir()  # only if it is empty


def _recorded(folder: Path) -> set[str]:
    try:
        names = json.loads((folder / RECORD).read_bytes())
        return {name for name in names if folder.resolve() in (folder / name).resolve().parents}
    except (OSError, ValueError, TypeError):
        return set()
