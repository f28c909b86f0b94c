"""Prints the growth tables of docs/growth.md: `python -m benchmarks.scaling`."""

from __future__ import annotations

import logging
import re
import timeit
from collections import defaultdict
from itertools import chain
from pathlib import Path

import click

from bbos_asr.io.files import cache_dir
from bbos_asr.tables import Column, Table
from benchmarks.harness import Workspace, best_of, open_workspace, run
from benchmarks.scaling import commands, functions
from benchmarks.scaling.inputs import SCALES, Inputs

_QUICK_SECONDS = 2


def _table(title: str, cell: str, figures: dict[str, dict[str, float]]) -> str:
    columns = [Column(size.title(), cell.replace("SIZE", size)) for size in SCALES]
    rows = [{"job": name} | row for name, row in figures.items()]
    return Table([Column(title, "{job}", left=True), *columns], rows).render("markdown")


@click.command()
@click.argument("pattern", default="")
@click.option("--work", type=Path, default=cache_dir() / "scaling", help="Keeps the inputs.")
def main(pattern: str, work: Path) -> None:
    """PATTERN picks jobs by name, once a whole run has left the files that they read."""
    logging.disable(logging.WARNING)
    folder = open_workspace(work).folder
    sizes = {name: Inputs(Workspace(folder / name), n) for name, n in SCALES.items()}
    of_commands: dict[str, dict[str, float]] = defaultdict(dict)
    of_functions: dict[str, dict[str, float]] = defaultdict(dict)
    jobs = [(size, job) for size in sizes for job in commands.on_text(sizes[size])]
    jobs += [(s, job) for s in sizes for job in commands.on_speech(sizes[s], sizes["usual"])]
    for size, (name, command) in jobs:
        if re.search(pattern, name):
            timing = run(command)
            if size == "tiny" or timing.wall_seconds < _QUICK_SECONDS:  # tiny compiles the kernels
                timing = best_of(command, 2)
            of_commands[name] |= {size: timing.wall_seconds, f"{size}_mb": timing.peak_megabytes}
            click.echo(f"{name}, {size}: {timing.wall_seconds:.2f} s", err=True)
    click.echo(_table("Command", "{SIZE:.1f} s, {SIZE_mb:.0f} MB", of_commands))
    for size, given in sizes.items():
        for name, call in chain(
            functions.on_text(given), functions.on_speech(given, sizes["usual"])
        ):
            if re.search(pattern, name):
                of_functions[name][size] = 1000 * min(timeit.repeat(call, number=1, repeat=2))
    click.echo(_table("Function", "{SIZE:,.1f} ms", of_functions))


if __name__ == "__main__":
    main()
