"""Perplexity against file size, for docs/best.md: `python -m benchmarks.sizes`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

import click

from bbos_asr.errors import require
from bbos_asr.io.files import cache_dir
from bbos_asr.tables import Column, Row, Table
from benchmarks.harness import Workspace, bbos, run
from benchmarks.quality import CORPORA

BUDGETS = ["2M", "6M", "10M", "80M"]
NGRAMS = [100_000, 300_000, 1_000_000, 10_000_000]  # the last leaves the 4-gram whole


def models(work: Workspace) -> list[tuple[str, Path]]:
    text, folder, vocabulary = CORPORA["novels"]
    training = [text, "--vocab", vocabulary, "--dev", folder / "dev.txt"]

    def made(name: str, *command: object) -> Path:
        return work.cached(f"sizes-{name}.lm", lambda path: run(bbos(*command, "-o", path)))

    whole = made("kn", "train", "kn", *training, "--order", 4)
    ours = [made(size, "train", "best", *training, "--max-size", size) for size in BUDGETS]
    pruned = [made(f"kn-{size}", "prune", whole, "--max-ngrams", size) for size in NGRAMS]
    return [("best", path) for path in ours] + [("Kneser-Ney 4-gram", path) for path in pruned]


def plot(rows: Sequence[Row], path: Path) -> None:
    figure = require("matplotlib.figure", "ontology").Figure((6, 3.6))
    axes = figure.subplots()
    for name in dict.fromkeys(row["model"] for row in rows):
        points = [(row["megabytes"], row["ppl"]) for row in rows if row["model"] == name]
        axes.plot(*zip(*points, strict=True), "o-", label=name)
    axes.set(xscale="log", xlabel="file size, MB", ylabel="test perplexity")
    axes.set_xticks([2, 5, 10, 20, 50], ["2", "5", "10", "20", "50"])
    axes.xaxis.set_minor_formatter("")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=100, bbox_inches="tight")


@click.command(context_settings={"show_default": True})
@click.option("--work", type=Path, default=cache_dir() / "quality", help="Keeps the models.")
@click.option("-o", "--output", type=Path, default="docs/best-sizes.png", help="Gets the plot.")
def main(work: Path, output: Path) -> None:
    """`best` under several budgets and a pruned Kneser-Ney model, on the novels."""
    rows = []
    for name, path in models(Workspace(work.resolve())):
        result = json.loads(
            run(bbos("ppl", path, CORPORA["novels"][1] / "test.txt", "--json")).output
        )
        rows.append({"model": name, "megabytes": path.stat().st_size / 2**20, "ppl": result["ppl"]})
    columns = [
        Column("Model", "{model}", left=True),
        Column("MB", "{megabytes:.1f}"),
        Column("Perplexity", "{ppl:.1f}"),
    ]
    click.echo(Table(columns, rows).render("markdown"))
    plot(rows, output)


if __name__ == "__main__":
    main()
