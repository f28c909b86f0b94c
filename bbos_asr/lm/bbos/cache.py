"""Arrays that take seconds to derive, kept between runs."""

from __future__ import annotations

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from bbos_asr.errors import BbosError
from bbos_asr.io.files import cache_dir, write_bytes

log = logging.getLogger(__name__)

Arrays = dict[str, NDArray[Any]]


def cached(name: str, derive: Callable[[], Arrays]) -> Arrays:
    """What `derive` gave last time under this name. A damaged file is made again."""
    path = cache_dir() / "ontology" / f"{name}.npz"
    with (
        suppress(OSError, ValueError, EOFError, BadZipFile),
        path.open("rb") as file,
        np.load(file, allow_pickle=False) as stored,
    ):
        return dict(stored)
    arrays = derive()
    try:
        with write_bytes(path) as stream:
            np.savez(stream, **arrays)
    except (OSError, BbosError) as error:
        log.warning("%s is not kept for next time (%s)", name, error)
    return arrays
