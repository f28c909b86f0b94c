"""Maps over shards: on threads, on local processes, or on a Dask cluster."""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from bbos_asr.errors import BbosError, require

Shard = TypeVar("Shard")
Result = TypeVar("Result")


_LIBRARY_THREADS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "RAYON_NUM_THREADS",
)

_core_limit: ContextVar[int | None] = ContextVar("core_limit", default=None)
_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


def available_cores() -> int:
    """The cores that this thread's work may use: all the machine's, or as `limit_cores` says."""
    return _core_limit.get() or _machine_cores()


def _machine_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def limit_cores(cores: int | None) -> Iterator[None]:
    """Keep all the threads and processes of the work in this block to so many cores in all."""
    token = _core_limit.set(cores)
    try:
        yield
    finally:
        _core_limit.reset(token)


def library_threads(cores: int) -> dict[str, str]:
    """The environment in which BLAS, torch and tokenizers start so many threads."""
    return dict.fromkeys(_LIBRARY_THREADS, str(cores))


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
        turns, abandoned = None, threading.Event()
        if threads and self.scheduler is None:
            function = partial(_run_until, abandoned, function)
        if self.scheduler is not None or not threads:
            task = partial(_run_shard, function, 1, None)
        elif (limit := _core_limit.get()) is None or limit >= _machine_cores():
            task = partial(_run_shard, function, limit, None)
        else:
            # This thread reads shards and uses results, so it takes turns with the workers.
            turns = threading.Semaphore(limit - 1)
            busy = min(self.jobs, len(shards)) if isinstance(shards, Sized) else self.jobs
            task = partial(_run_shard, function, max(limit // max(busy, 1), 1), turns)
        with self._executor(threads) as (executor, width):
            pending: deque[Future[Result]] = deque()
            try:
                for shard in shards:
                    pending.append(executor.submit(task, shard))
                    if len(pending) > 2 * width():
                        yield _wait_for(pending.popleft(), turns)
                while pending:
                    yield _wait_for(pending.popleft(), turns)
            except BrokenExecutor as error:
                raise BbosError(
                    "a worker process died, most likely out of memory. "
                    "Allow more, or use fewer jobs (--nj)."
                ) from error
            finally:
                abandoned.set()
                for future in pending:
                    future.cancel()
                if turns is not None:
                    turns.release()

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
                self.jobs,
                initializer=_end_with_parent,
                initargs=[os.getpid()],
                env=library_threads(1),
            ) as executor:
                yield executor, lambda: self.jobs


def _run_shard(
    function: Callable[[Shard], Result],
    cores: int | None,
    turns: threading.Semaphore | None,
    shard: Shard,
) -> Result:
    with turns or nullcontext(), limit_cores(cores):
        return function(shard)


def _run_until(
    abandoned: threading.Event, function: Callable[[Shard], Result], shard: Shard
) -> Result:
    _abandoned.set(abandoned)  # for this thread, which ends with the map
    return function(shard)


def stop_if_abandoned() -> None:
    """A shard that takes minutes calls this often, since Ctrl-C must wait for running threads."""
    if (abandoned := _abandoned.get()) is not None and abandoned.is_set():
        raise CancelledError


def _wait_for(future: Future[Result], turns: threading.Semaphore | None) -> Result:
    if turns is None or future.done():
        return future.result()
    turns.release()
    try:
        return future.result()
    finally:
        turns.acquire()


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
