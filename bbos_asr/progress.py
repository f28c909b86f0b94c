"""Progress of long loops, as log lines that suit a terminal and a log file alike."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

Item = TypeVar("Item")

log = logging.getLogger(__name__)
SECONDS_BETWEEN_LINES = 5.0


def track(items: Iterable[Item], label: str, total: int | None = None) -> Iterator[Item]:
    """Yield `items`, and log how many are done every few seconds. Quick loops stay silent."""
    if total is None and isinstance(items, Sized):
        total = len(items)
    started = last_line = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        if now - last_line >= SECONDS_BETWEEN_LINES:
            last_line = now
            if total:
                seconds_left = (now - started) * max(total - done, 0) / done
                log.info("%s: %d of %d, about %.0f s left", label, done, total, seconds_left)
            else:
                log.info("%s: %d done", label, done)
