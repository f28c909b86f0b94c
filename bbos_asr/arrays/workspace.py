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
_PROGRAM_BYTES = 128 << 20  # Python, NumPy and Numba
_RAM_SHARE, _SHARD_SHARE = 0.4, 0.25  # of what the program leaves
_RELEASE_SHARE = 0.7  # of the limit: kernels go on touching pages between two looks
_SMALLEST_RELEASE_BYTES = 32 << 20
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
        return None if self.limit_bytes is None else _share(self.limit_bytes, _SHARD_SHARE)

    def zeros(self, size: int, dtype: DTypeLike) -> NDArray[Any]:
        if self.limit_bytes is None:
            return np.zeros(size, dtype)
        wanted_bytes = int(size) * np.dtype(dtype).itemsize
        with _lock:
            used_bytes = sum(array.nbytes for array in self._in_ram.values())
            if wanted_bytes <= max(_share(self.limit_bytes, _RAM_SHARE) - used_bytes, 1 << 16):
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
        _release_pages()
        _, library_bytes = _resident_bytes()
        while not self._closed.wait(0.004 if _mapped else 0.02):
            total_bytes, file_bytes = _resident_bytes()
            # Where the program alone fills the cap, releasing a few pages would only thrash.
            if (
                total_bytes > _RELEASE_SHARE * limit_bytes
                and file_bytes > library_bytes + _SMALLEST_RELEASE_BYTES
            ):
                _release_pages()


def _share(limit_bytes: int, share: float) -> int:
    return int(share * max(limit_bytes - _PROGRAM_BYTES, limit_bytes // 2))


def _resident_bytes() -> tuple[int, int]:
    """The process's resident memory, and the part of it that is mapped from files."""
    _, total, from_files = _STATM.read_text().split()[:3]
    return int(total) * mmap.PAGESIZE, int(from_files) * mmap.PAGESIZE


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
