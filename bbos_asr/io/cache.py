"""Arrays that take seconds to derive, kept between runs."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from bbos_asr.errors import BbosError
from bbos_asr.io.files import cache_dir, write_bytes

log = logging.getLogger(__name__)

Arrays = dict[str, NDArray[Any]]

_unusable: set[Path] = set()  # each is warned of once


def digest(*parts: object) -> str:
    """A name for what `parts` determine. Bytes count as they are, and the rest by their repr."""
    whole = hashlib.sha256()
    for part in parts:
        content = part if isinstance(part, bytes) else repr(part).encode()
        whole.update(hashlib.sha256(content).digest())
    return whole.hexdigest()[:32]


def cached(name: str, derive: Callable[[], Arrays]) -> Arrays:
    """What `derive` gave last time under this path within the cache."""
    path = cache_dir() / f"{name}.npz"
    if (arrays := recall(path)) is None:
        keep(path, arrays := derive())
    return arrays


def recall(path: Path) -> Arrays | None:
    """The arrays that `keep` wrote, or None if the file is missing or damaged."""
    with (
        suppress(OSError, ValueError, EOFError, BadZipFile),
        path.open("rb") as file,
        np.load(file, allow_pickle=False) as stored,
    ):
        return dict(stored)
    return None


def keep(path: Path, arrays: Arrays) -> None:
    """Write arrays into the cache. One that is full or read-only does not stop the job."""
    try:
        with write_bytes(path) as stream:
            np.savez(stream, **cast(dict[str, Any], arrays))
    except (OSError, BbosError) as error:
        if cache_dir() not in _unusable:
            _unusable.add(cache_dir())
            log.warning("results are not kept for next time (%s). Set BBOS_ASR_CACHE.", error)
