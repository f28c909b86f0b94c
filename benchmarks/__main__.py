"""Finds the rows, runs them, and writes the results as Markdown, JSON and a plot."""

from __future__ import annotations

import importlib
import os
import pkgutil
import platform
import re
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path

import click

import benchmarks
from bbos_asr import __version__
from bbos_asr.errors import require
from bbos_asr.io.files import cache_dir
from bbos_asr.parallel import available_cores
from bbos_asr.tables import Column, Row, Table
from benchmarks.harness import MAX_RUNS, STAND_IN, Race, Workspace, measure, open_workspace


def find_rows() -> dict[str, Callable[[Workspace], Race]]:
    """Every module's `ROWS`, named `module.function`."""
    names = [m.name for m in pkgutil.iter_modules(benchmarks.__path__) if m.name != "__main__"]
    return {
        f"{name}.{row.__name__}": row
        for name in names
        for row in getattr(importlib.import_module(f"benchmarks.{name}"), "ROWS", [])
    }


def times(ratio: float | None) -> str:
    if ratio is None:
        return ""
    return f"{ratio:.1f}×" if ratio >= 0.5 else f"1/{1 / ratio:.1f}×"


def machine() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{available_cores()} cores of {model[1] if model else platform.machine()}"


def results_table(records: Sequence[Row], load: float) -> Table:
    columns = [
        Column("Job", "{job}", left=True),
        Column("Peer", "{peer}", left=True),
        Column("Peer s", "{peer_wall_seconds:.2f}"),
        Column("Our s", "{our_wall_seconds:.2f}"),
        Column("Speed", lambda row: times(row["ratio"])),
        Column("Target", lambda row: times(row["target"])),
        Column("Met", lambda row: {True: "yes", False: "no", None: ""}[row["met"]], left=True),
        Column("CPU s, peer / ours", "{peer_cpu_seconds:.2f} / {our_cpu_seconds:.2f}"),
        Column("Peak MB, peer / ours", "{peer_peak_megabytes:.0f} / {our_peak_megabytes:.0f}"),
    ]
    note = (
        f"bbos-asr {__version__}, Python {platform.python_version()}, {machine()}; "
        f"load average {load:.1f} at the start."
    )
    remarks = ["Speed is the peer's wall time over ours."]
    if STAND_IN:
        remarks.append(
            "The inputs were made from the demo. They are far smaller than the jobs' names say, "
            "so start-up weighs more, and no target applies."
        )
    return Table(columns, records, note, remarks)


def plot(records: Sequence[Row], path: Path) -> None:
    figure = require("matplotlib.figure", "ontology").Figure((10, 1 + 0.45 * len(records)))
    axes, places = figure.subplots(), range(len(records))
    ratios = [row["ratio"] for row in records]
    colours = ["#0072b2" if ratio >= 1 else "#d55e00" for ratio in ratios]
    axes.barh(places, [ratio - 1 for ratio in ratios], 0.6, left=1, color=colours)
    axes.secondary_yaxis("right").set_yticks(places, list(map(times, ratios)))
    axes.set_yticks(places, [f"{row['job']}\nagainst {row['peer']}" for row in records], fontsize=8)
    axes.set_xlabel("times the peer's speed")
    axes.set(xscale="log", ylim=(len(records) - 0.5, -0.5))
    axes.set_xlim(min(1, *ratios) / 2, max(1, *ratios) * 2)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.xaxis.set_minor_formatter("")
    axes.axvline(1, color="grey", linewidth=1)
    figure.savefig(path, dpi=120, bbox_inches="tight")


@click.command(context_settings={"show_default": True})
@click.argument("wanted", metavar="[ROW]...", nargs=-1)
@click.option("--list", "only_list", is_flag=True, help="Name the rows and stop.")
@click.option("--work", type=Path, default=cache_dir() / "benchmarks", help="Keeps the inputs.")
@click.option("-o", "--output", type=Path, default="exp/benchmarks", help="Gets the results.")
@click.option("--runs", type=click.IntRange(min=1), default=MAX_RUNS, help="Most runs of a job.")
def main(wanted: tuple[str, ...], only_list: bool, work: Path, output: Path, runs: int) -> None:
    """Time bbos-asr beside its peers. A ROW is a module, a function or module.function.

    \b
    Example:
      python -m benchmarks scoring
    """
    rows = find_rows()
    aliases = {name: {name, *name.split(".")} for name in rows}
    if unknown := set(wanted).difference(*aliases.values()):
        raise click.UsageError(f"there is no row {min(unknown)}. Choose from: {', '.join(rows)}.")
    chosen = [name for name in rows if not wanted or aliases[name] & set(wanted)]
    if only_list:
        click.echo("\n".join(chosen))
        return
    workspace = open_workspace(work)
    records: list[Row] = []
    table, failed = results_table(records, os.getloadavg()[0]), []
    for name in chosen:
        click.echo(f"{name} ...", err=True)
        try:
            race = rows[name](workspace)
            records += [{"row": name} | record for record in measure(race, runs)]
        except Exception:  # one row's failure must not cost the others' results
            traceback.print_exc()
            failed.append(name)
        table.save(output / "results.md")
        table.save(output / "results.json")
    if records:
        click.echo(table.render(), nl=False)
        plot(records, output / "results.png")
    if failed:
        raise click.ClickException(f"these rows failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
