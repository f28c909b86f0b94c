"""Prints the tables of docs/superarv.md.

python -m benchmarks.superarv_tables ablation train.conllu
python -m benchmarks.superarv_tables search superarv.lm
"""

from __future__ import annotations

from dataclasses import replace

import click
import numpy as np

from bbos_asr.annotate import load_treebank
from bbos_asr.decode import Lattices, Rescorer, Weights, best_paths, nbest_paths, read_lattices
from bbos_asr.kernel import Floats
from bbos_asr.lm import load_model, perplexity, read_vocabulary
from bbos_asr.lm.superarv.model import SuperArvModel
from bbos_asr.lm.superarv.tags import DEFAULT_PARTS, PARTS
from bbos_asr.lm.superarv.training import Settings, train_superarv
from bbos_asr.progress import track
from bbos_asr.tables import Column, Table
from benchmarks.harness import DATA

NOVELS, LATTICES = DATA / "novels", DATA / "lattices/librispeech"
LIST_SIZE = 500


@click.group()
def main() -> None:
    pass


@main.command()
@click.argument("text")
def ablation(text: str) -> None:
    """Dev perplexity with each part of a tag switched, on the novels' small TEXT."""
    treebank, dev = load_treebank(text), NOVELS / "dev.txt"
    vocabulary, rows = read_vocabulary(NOVELS / "vocab.txt"), []
    switched = [f"default,{'no-' * (part in DEFAULT_PARTS)}{part}" for part in PARTS]
    for parts in track(["default", "none", *switched, "all"], "models"):
        model = train_superarv(treebank, dev, vocabulary=vocabulary, settings=Settings(parts))
        assert isinstance(model, SuperArvModel)
        tags = len(model.tags) - 2  # not those of <s> and </s>
        rows.append({"parts": parts, "tags": tags, "ppl": perplexity(model, dev).ppl})
    columns = [
        Column("--parts", "{parts}", left=True),
        Column("Tags", "{tags:,}"),
        Column("Dev perplexity", "{ppl:.1f}"),
    ]
    click.echo(Table(columns, rows).render("markdown"))


@main.command()
@click.argument("model")
def search(model: str) -> None:
    """How often lattice rescoring misses a better path, on the LibriSpeech dev and test lattices.

    No lattice can be enumerated, so exhaustive scoring takes the first pass's best sentences. A
    search is charged with an error wherever any of the three found a cheaper path.
    """
    words, weights = LATTICES / "words.txt", Weights(10.0, 0.0, {"lm1": 1.0})
    default = Rescorer([load_model(model)], LATTICES / "first-pass.arpa.gz", words)
    wide = replace(default, beam=14.0, max_arcs=1_000_000)

    def best_costs(rescored: Lattices) -> Floats:
        cost = weights.cost(rescored.arcs)
        return best_paths(rescored, cost).total(cost) / weights.nat

    def exhaustive(lattices: Lattices) -> Floats:
        lists = nbest_paths(lattices, weights.cost(lattices.arcs), LIST_SIZE).as_lists()
        return best_costs(default(lists, weights)[0])

    found = []
    for batch in (b for part in ("dev", "test") for b in read_lattices(LATTICES / part, words)):
        widely = wide(batch, weights)[0]
        found.append(
            [best_costs(default(batch, weights)[0]), best_costs(widely), exhaustive(batch)]
        )
    costs = np.hstack(found)
    names = [
        "lattice, the defaults",
        "lattice, wide",
        f"each of the first pass's {LIST_SIZE:,} best",
    ]
    rows = [
        {"search": name, "errors": int((loss > 1e-3).sum()), "of": len(loss), "worst": loss.max()}
        for name, loss in zip(names, costs - costs.min(axis=0), strict=True)
    ]
    columns = [
        Column("Search", "{search}", left=True),
        Column("Utterances with a better path", "{errors} of {of}"),
        Column("Largest loss in nats", "{worst:.2f}"),
    ]
    click.echo(Table(columns, rows).render("markdown"))


if __name__ == "__main__":
    main()
