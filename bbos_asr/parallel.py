"""Maps over shards: on threads, on local processes, or on a Dask cluster."""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from bbos_asr.errors import BbosError, require

Shard = TypeVar("Shard")
Result = TypeVar("Result")


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@dataclass(frozen=True)
class Workers:
    """Where shards run: `jobs` local workers, or the Dask scheduler at `scheduler`."""

    jobs: int = field(default_factory=available_cores)
    scheduler: str | None = None

    def map(
        self, function: Callable[[Shard], Result], shards: Iterable[Shard], *, threads: bool = False
    ) -> Iterator[Result]:
        """Yield `function(shard)` in order, reading only a few shards ahead.

        `threads` suits local work that frees the GIL, as kernels do. For processes and for Dask,
        `function` and the shards must pickle, and a shard may run twice if its worker dies.
        """
        if self.jobs == 1 and self.scheduler is None:
            yield from map(function, shards)
            return
        with self._executor(threads) as (executor, width):
            pending: deque[Future[Result]] = deque()
            try:
                for shard in shards:
                    pending.append(executor.submit(function, shard))
                    if len(pending) > 2 * width():
                        yield pending.popleft().result()
                while pending:
                    yield pending.popleft().result()
            except BrokenExecutor as error:
                raise BbosError(
                    "a worker process died, most likely out of memory. "
                    "Allow more, or use fewer jobs (--nj)."
                ) from error
            finally:
                for future in pending:
                    future.cancel()

    @contextmanager
    def _executor(self, threads: bool) -> Iterator[tuple[Executor, Callable[[], int]]]:
        if self.scheduler is not None:
            distributed = require("distributed", "cluster")
            try:
                client = distributed.Client(self.scheduler, set_as_default=False)
            except (OSError, ValueError) as error:
                raise BbosError(
                    f"no Dask scheduler answers at {self.scheduler} ({error}). "
                    "Start one with `dask scheduler`, or leave out --scheduler."
                ) from error
            with client:  # queued jobs join late, so the width is asked for again and again
                yield (
                    client.get_executor(pure=False),
                    lambda: max(self.jobs, sum(client.nthreads().values())),
                )
        elif threads:
            with ThreadPoolExecutor(self.jobs) as executor:
                yield executor, lambda: self.jobs
        else:
            import loky  # unlike multiprocessing, it needs no __main__ guard in the user's script

            with loky.ProcessPoolExecutor(
                self.jobs, initializer=_end_with_parent, initargs=[os.getpid()]
            ) as executor:
                yield executor, lambda: self.jobs


def _end_with_parent(parent: int) -> None:
    """Or the workers of a killed command would keep their memory, and its pipes open, for good."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def thread_map(function: Callable[[Shard], Result], shards: Iterable[Shard]) -> Iterator[Result]:
    """Map over this machine's cores, for work on arrays that the threads share."""
    return Workers(min(available_cores(), 8)).map(function, shards, threads=True)


def for_ranges(
    function: Callable[[int, int], object], start: int, stop: int, step: int = 1 << 18
) -> None:
    """Call `function(first, last)` on consecutive pieces of a range, on threads if several."""
    if stop - start <= step:
        function(start, stop)
        return
    pieces = range(start, stop, step)
    deque(thread_map(lambda first: function(first, min(first + step, stop)), pieces), maxlen=0)


def read_ahead(items: Iterator[Shard]) -> Iterator[Shard]:
    """Yield `items`, fetching the next on a thread meanwhile. No item may be None."""
    with ThreadPoolExecutor(1) as executor:
        upcoming = executor.submit(next, items, None)
        while (item := upcoming.result()) is not None:
            upcoming = executor.submit(next, items, None)
            yield item
