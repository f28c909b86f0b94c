"""The search error of SuperARV on lattices: `python -m benchmarks.search_error MODEL`."""

from __future__ import annotations

import click
import numpy as np

from bbos_asr.decode import Rescorer, Weights, nbest_paths, read_lattices
from bbos_asr.lm import load_grammar, load_model
from bbos_asr.tables import Column, Table
from benchmarks.quality import LATTICES

LIST_SIZE = 2000
WEIGHTS = Weights(10, 0, {"lm1": 1.0})


@click.command()
@click.argument("model")
def main(model: str) -> None:
    models = [load_model(model)], load_grammar(LATTICES / "first-pass.arpa.gz")
    batches = [
        batch
        for name in ("dev", "test")
        for batch in read_lattices(LATTICES / name, LATTICES / "words.txt")
    ]
    paths = [nbest_paths(batch, WEIGHTS.cost(batch.arcs), LIST_SIZE) for batch in batches]
    searches = {
        "the default": (Rescorer(*models), batches),
        "beam 8, --max-arcs 1000000": (Rescorer(*models, beam=8, max_arcs=10**6), batches),
        f"the first pass's {LIST_SIZE} best": (Rescorer(*models), [p.as_lists() for p in paths]),
    }
    costs, arcs = {}, {}
    for name, (rescorer, inputs) in searches.items():
        best, arcs[name] = [], 0
        for batch in inputs:
            rescored, notes = rescorer(batch, WEIGHTS)
            best.append(rescorer.best_paths(rescored, WEIGHTS).total(WEIGHTS.cost(rescored.arcs)))
            arcs[name] += notes.arcs_made
        costs[name] = np.concatenate(best)
    least = np.min(list(costs.values()), axis=0)
    rows = [
        {"search": name, "arcs": arcs[name], "misses": (cost > least + 1e-3).sum()}
        for name, cost in costs.items()
    ]
    columns = [
        Column("Search", "{search}", left=True),
        Column("Arcs made", "{arcs:,}"),
        Column("Lattices where it misses the best path known", "{misses}"),
    ]
    click.echo(Table(columns, rows).render("markdown"))


if __name__ == "__main__":
    main()
