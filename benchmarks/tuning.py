"""How tuned weights do on other speech: `python -m benchmarks.tuning`, for docs/rescoring.md."""

from __future__ import annotations

import logging
from pathlib import Path

import click
import numpy as np

from bbos_asr.decode import Grid, Lattices, Rescorer, Weights, best_paths, read_lattices
from bbos_asr.decode.rescoring.given_weights import starting_weights
from bbos_asr.decode.tuning.tuner import tune
from bbos_asr.io.files import cache_dir
from bbos_asr.score.system import score_systems
from bbos_asr.tables import Column, Table
from bbos_asr.text.transcripts import read_transcripts
from benchmarks.harness import Workspace
from benchmarks.quality import LATTICES, LISTS, trained

SPLITS = 40


def held_out_wers(source: Path, rescorer: Rescorer, size: int) -> dict[str, float]:
    """Means over random splits of one set: `size` utterances tune, and the others are scored."""
    said = read_transcripts(source / "ref.txt")
    whole = Lattices.concatenate(list(read_lattices(source, rescorer.table.copy())))
    start = starting_weights(whole, rescorer)
    whole, random = rescorer(whole, start)[0], np.random.default_rng(0)

    def wer(lattices: Lattices, weights: Weights) -> float:
        heard = best_paths(lattices, weights.cost(lattices.arcs)).transcripts()
        total = score_systems({name: said[name] for name in heard}, [heard])[0].total
        return 100 * total.errors / total.words

    wers = []
    for _ in range(SPLITS):
        dev, rest = map(whole.select, np.split(random.permutation(len(whole)), [size]))
        references = {name: said[name] for name in dev.ids}
        tuned = (
            tune([dev], references, start, grid=grid, mixed=rescorer.lm_columns).weights
            for grid in (None, Grid())
        )
        wers.append([wer(rest, weights) for weights in (*tuned, start)])
    return dict(zip(("search", "grid", "default"), np.mean(wers, axis=0), strict=True))


@click.command()
@click.option("--work", type=Path, default=cache_dir() / "quality", help="Keeps the model.")
def main(work: Path) -> None:
    logging.disable(logging.WARNING)
    model = trained(Workspace(work.resolve()), "large", "kn")
    hybrid = Rescorer([model], LATTICES / "first-pass.arpa.gz", LATTICES / "words.txt")
    sets = {
        "20 of 30 lattices": (LATTICES / "dev", hybrid, 20),
        "30 of 2,864 ESPnet lists": (LISTS / "dev_other", Rescorer([model]), 30),
        "200 of them": (LISTS / "dev_other", Rescorer([model]), 200),
        "1,000 of them": (LISTS / "dev_other", Rescorer([model]), 1000),
    }
    rows = [{"set": name} | held_out_wers(*given) for name, given in sets.items()]
    columns = [
        Column("Tuned on", "{set}", left=True),
        Column("Held-out WER: the search", "{search:.2f}"),
        Column("the grid", "{grid:.2f}"),
        Column("default weights", "{default:.2f}"),
    ]
    click.echo(Table(columns, rows).render("markdown"))


if __name__ == "__main__":
    main()
