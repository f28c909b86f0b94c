"""Times bbos-asr beside its peers, whole process against whole process.

Any other module here that defines `ROWS` adds rows to the benchmark:

    def perplexity(work: Workspace) -> Race:
        model = work.cached("kn3.arpa", lambda path: run(bbos("train", "kn", TEXT, "-o", path)))
        return Race(
            "Perplexity of 12.8M words",
            ours=bbos("ppl", model, TEXT),
            peers=[Peer("KenLM query", shell("query -v summary {} < {}", model, TEXT), target=2)],
        )

    ROWS = [perplexity]
"""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bbos_asr.errors import BbosError
from bbos_asr.io.files import atomic_path
from tests.demo_data import SHARED_DATA, DemoData
from tests.oracles import SEARCH_PATH

ROOT = Path(__file__).resolve().parents[1]
# Without the public data, speed is measured on smaller inputs that are made from the demo.
STAND_IN = None if SHARED_DATA.is_dir() else DemoData(stories=None, utterances=60)
DATA = STAND_IN.root if STAND_IN else SHARED_DATA

MAX_RUNS = 5
SECONDS_FOR_REPEATS = 8.0

Command = Sequence[object]


class Timing(NamedTuple):
    """CPU time adds up a job's processes. Peak memory is that of its largest one."""

    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float
    output: str = ""


@dataclass(frozen=True)
class InProcess:
    """A command that times its own work, and prints the seconds as its last line."""

    command: Command


@dataclass(frozen=True)
class Peer:
    """`target` is the least wanted ratio of its time to ours: 1/40 for "within 40 times"."""

    name: str
    command: Command | InProcess
    target: float | None = None
    scale: float = 1.0  # multiplies its time, where it is given another amount of work than we are


@dataclass(frozen=True)
class Race:
    """`check` gets our output and a peer's, and raises if they did not do the same job."""

    title: str
    ours: Command | InProcess
    peers: Sequence[Peer]
    max_megabytes: float | None = None
    check: Callable[[str, str], object] | None = None


@dataclass(frozen=True)
class Workspace:
    """A folder that keeps inputs between runs. `work / name` is a path for a job's output."""

    folder: Path

    def __truediv__(self, name: str) -> Path:
        return self.folder / name

    def cached(self, name: str, make: Callable[[Path], object]) -> Path:
        """The file `name`, which `make(path)` writes if it is not there yet."""
        if not (self / name).exists():
            with atomic_path(self / name) as path:
                make(path)
        return self / name


def open_workspace(folder: Path) -> Workspace:
    """See that `DATA` is there. What is made from stand-ins is kept apart from the rest."""
    if STAND_IN:
        print(f"There is no {SHARED_DATA}, so the inputs come from the demo.", file=sys.stderr)
        STAND_IN.make_all()
        folder /= STAND_IN.root.name
    folder.mkdir(parents=True, exist_ok=True)
    return Workspace(folder.resolve())


def bbos(*arguments: object) -> Command:
    return [sys.executable, "-m", "bbos_asr", *arguments]


def python(*arguments: object) -> Command:
    return [sys.executable, *arguments]


def shell(template: str, *arguments: object) -> Command:
    """A Bash pipeline with each `{}` filled by a quoted argument. The peers are on its PATH."""
    line = template.format(*(shlex.quote(str(argument)) for argument in arguments))
    return ["bash", "-o", "pipefail", "-ec", line]


def without_cache(command: Command, cache: Path) -> Command:
    """The command, with `cache` emptied as its cache, so that each run does all the work."""
    template = "rm -rf {}; BBOS_ASR_CACHE={}" + " {}" * len(command)
    return shell(template, cache, cache, *command)


# A child inherits its parent's peak memory, so a small process starts the job and measures it.
_METER = """
import json, os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
figures = time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
with open(sys.argv[1], "w") as stream:
    json.dump(figures, stream)
sys.exit(status != 0)
"""


def run(job: Command | InProcess) -> Timing:
    """Run a command once, from the repository's root."""
    command = [str(part) for part in (job.command if isinstance(job, InProcess) else job)]
    # An installed package has its bytecode, so the warm-up must be free to write ours.
    environment = os.environ | {"PATH": SEARCH_PATH, "PYTHONDONTWRITEBYTECODE": ""}
    with tempfile.NamedTemporaryFile("r") as figures, tempfile.TemporaryFile() as output:
        done = subprocess.run(
            [sys.executable, "-S", "-c", _METER, figures.name, *command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
            env=environment,
            cwd=ROOT,
        )
        if done.returncode:
            reason = done.stderr[-2000:].decode(errors="replace")
            raise BbosError(f"{shlex.join(command)} failed:\n{reason}")
        output.seek(max(0, output.seek(0, os.SEEK_END) - (1 << 20)))
        timing = Timing(*json.load(figures))._replace(output=output.read().decode(errors="replace"))
    if isinstance(job, InProcess):
        return timing._replace(wall_seconds=float(timing.output.splitlines()[-1]))
    return timing


def best_of(job: Command | InProcess, max_runs: int = MAX_RUNS) -> Timing:
    """The fastest of several runs of a quick job, or the only run of a slow one."""
    timings = [run(job)]
    while len(timings) < max_runs and sum(t.wall_seconds for t in timings) < SECONDS_FOR_REPEATS:
        timings.append(run(job))
    return min(timings)


def measure(race: Race, max_runs: int = MAX_RUNS) -> list[dict[str, object]]:
    """One record for each peer. Our first run compiles the kernels, and is not counted."""
    run(race.ours)
    ours = best_of(race.ours, max_runs)
    records: list[dict[str, object]] = []
    for peer in race.peers:
        theirs = best_of(peer.command, max_runs)
        if race.check:
            race.check(ours.output, theirs.output)
        ratio = theirs.wall_seconds * peer.scale / ours.wall_seconds
        target = None if STAND_IN else peer.target  # targets are for the public data's sizes
        fits = race.max_megabytes is None or ours.peak_megabytes <= race.max_megabytes
        records.append(
            {"job": race.title, "peer": peer.name}
            | {f"our_{key}": getattr(ours, key) for key in Timing._fields[:3]}
            | {f"peer_{key}": getattr(theirs, key) for key in Timing._fields[:3]}
            | {"peer_scale": peer.scale, "ratio": ratio, "target": target}
            | {"max_megabytes": race.max_megabytes}
            | {"met": None if target is None else fits and ratio >= target}
        )
    return records
