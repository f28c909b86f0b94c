"""Arrays under a memory cap: in RAM while they fit, and in scratch files after that."""

from __future__ import annotations

import mmap
import os
import tempfile
import threading
import weakref
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from bbos_asr.errors import BbosError, InputError

DEFAULT_LIMIT_BYTES = 2 << 30
MIN_LIMIT_BYTES = 1 << 20
_STATM = Path("/proc/self/statm")

# Of the whole process, since a model's arrays outlive the workspace that made them.
_mapped: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()
_lock = threading.Lock()


class Workspace:
    """Hands out zeroed arrays. With no limit they are ordinary ones.

    Under a limit, a share of it goes to arrays in RAM, and a share to the work on one shard of
    text for each worker. Further arrays are mapped from unlinked files in `TMPDIR`. Inside a
    `with` block their pages are handed back to the system whenever the process nears the limit.
    """

    def __init__(self, limit_bytes: int | None = None) -> None:
        if limit_bytes is not None and limit_bytes < MIN_LIMIT_BYTES:
            raise InputError(
                "the memory cap is too small. Give it with a unit, such as 500M or 2G."
            )
        self.limit_bytes = limit_bytes
        self._in_ram: weakref.WeakValueDictionary[int, NDArray[Any]] = weakref.WeakValueDictionary()
        self._closed = threading.Event()

    @property
    def shard_bytes(self) -> int | None:
        return None if self.limit_bytes is None else self.limit_bytes // 4

    def zeros(self, size: int, dtype: DTypeLike) -> NDArray[Any]:
        if self.limit_bytes is None:
            return np.zeros(size, dtype)
        wanted_bytes = int(size) * np.dtype(dtype).itemsize
        with _lock:
            used_bytes = sum(array.nbytes for array in self._in_ram.values())
            if wanted_bytes < 1 << 16 or used_bytes + wanted_bytes <= self.limit_bytes * 0.35:
                array = np.zeros(size, dtype)
                self._in_ram[id(array)] = array
                return array
            pages = _scratch_pages(wanted_bytes)
            _mapped.add(pages)
            return np.frombuffer(pages, dtype)

    def copy(self, array: NDArray[Any]) -> NDArray[Any]:
        result = self.zeros(len(array), array.dtype)
        result[:] = array
        return result

    def __enter__(self) -> Self:
        if self.limit_bytes is not None and _STATM.exists():
            threading.Thread(target=self._trim, args=[self.limit_bytes], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()

    def _trim(self, limit_bytes: int) -> None:
        while not self._closed.wait(0.01):
            if not _mapped:
                continue
            _, resident, from_files = (
                int(pages) * mmap.PAGESIZE for pages in _STATM.read_text().split()[:3]
            )
            # Where the program alone fills the cap, trimming would only thrash.
            if resident > 0.85 * limit_bytes and from_files > 160 << 20:
                _release_pages()


def _release_pages() -> None:
    with _lock:
        for pages in _mapped:
            pages.madvise(mmap.MADV_DONTNEED)  # the file keeps their content


def _scratch_pages(size_bytes: int) -> mmap.mmap:
    with tempfile.TemporaryFile() as file:
        try:
            # Reserved now, since a full disk under a mapping kills the process.
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, size_bytes)
            file.truncate(size_bytes)
        except OSError as error:
            raise BbosError(
                f"{tempfile.gettempdir()}: cannot write scratch files: {error.strerror}. "
                "Set TMPDIR to a folder with more room, or raise --memory."
            ) from error
        return mmap.mmap(file.fileno(), size_bytes)
