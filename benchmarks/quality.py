"""The perplexity and word error tables of docs/results.md: `python -m benchmarks.quality TABLE`.

Models are kept in the work folder, so empty it when the training code changes.
"""

from __future__ import annotations

import json
from pathlib import Path

import click

from bbos_asr.io.files import cache_dir
from bbos_asr.tables import Column, Table
from benchmarks.harness import ROOT, Workspace, bbos, run
from tests.demo_data import SHARED_DATA

NOVELS, LISTS = SHARED_DATA / "novels", SHARED_DATA / "nbest"
LATTICES = SHARED_DATA / "lattices/librispeech"
CALLS = SHARED_DATA / "earnings/text"
DEMO = ROOT / "data/demo/lm"  # after ./run.sh --stop-stage 1

# The training text, the folder of dev.txt and test.txt, and the vocabulary.
CORPORA = {
    "novels": (NOVELS / "small.txt.gz", NOVELS, NOVELS / "vocab.txt"),
    "newswire": (DEMO / "train.txt", DEMO, DEMO / "vocab.txt"),
    "earnings": (CALLS / "train.txt.gz", CALLS, CALLS / "vocab.txt"),
    "large": (NOVELS / "train.txt.gz", NOVELS, NOVELS / "vocab.txt"),
    "large-open": (NOVELS / "train.txt.gz", NOVELS, None),
}
MODELS = {
    "wb": "wb",
    "kn": "kn",
    "kn5": "kn --order 5",
    "bbos": "bbos",
    "bbos-shuffled": "bbos --shuffle-ontology 1",
    "bbos-plus": "bbos-plus",
    "bbos-plus-shuffled": "bbos-plus --shuffle-ontology 1",
    "superarv": "superarv",
    "best": "best",
}


def trained(work: Workspace, corpus: str, name: str) -> Path:
    text, folder, vocabulary = CORPORA[corpus]

    def train(path: Path) -> None:
        options: list[object] = [text]
        arguments = MODELS[name].split()
        if arguments[0] not in ("wb", "kn", "best"):  # which parses what it needs by itself
            annotated = f"{text.name.split('.')[0]}-{folder.name}.conllu.gz"
            options = [work.cached(annotated, lambda out: run(bbos("annotate", text, "-o", out)))]
        if arguments[0] not in ("wb", "kn"):
            options += ["--dev", folder / "dev.txt"]
        options += ["--vocab", vocabulary] if vocabulary else []
        timing = run(bbos("train", *arguments, *options, "-o", path))
        click.echo(f"{corpus} {name}: {timing[:3]}\n{timing.output}", err=True)

    return work.cached(f"{corpus}-{name}.lm", train)


def perplexity_on_test(work: Workspace, corpus: str, name: str) -> float:
    text = CORPORA[corpus][1] / "test.txt"
    return json.loads(run(bbos("ppl", trained(work, corpus, name), text, "--json")).output)["ppl"]


@click.group()
@click.option("--work", type=Path, default=cache_dir() / "quality", help="Keeps the models.")
@click.pass_context
def main(context: click.Context, work: Path) -> None:
    context.obj = Workspace(work.resolve())


@main.command()
@click.argument("corpora", nargs=-1, required=True, type=click.Choice(list(CORPORA)))
@click.option("--models", default=",".join(MODELS), show_default=True)
@click.pass_obj
def perplexity(work: Workspace, corpora: tuple[str, ...], models: str) -> None:
    """Each model's test perplexity."""
    rows: list[dict[str, object]] = [{"model": MODELS[name]} for name in models.split(",")]
    columns = [Column("train", "{model}", left=True)]
    for corpus in corpora:
        baseline = perplexity_on_test(work, corpus, "kn")
        for row, name in zip(rows, models.split(","), strict=True):
            ppl = perplexity_on_test(work, corpus, name)
            row |= {corpus: ppl, f"{corpus}_ratio": ppl / baseline}
        columns += [Column(corpus, f"{{{corpus}:.1f}}"), Column("× KN3", f"{{{corpus}_ratio:.3f}}")]
    click.echo(Table(columns, rows).render("markdown"))


@main.command()
@click.argument("corpus", type=click.Choice(["novels", "large", "large-open"]))
@click.option("--lists", is_flag=True, help="The N-best lists, in place of the lattices.")
@click.pass_obj
def wer(work: Workspace, corpus: str, lists: bool) -> None:
    """Word errors on the lattices or on the N-best lists. Weights are dev's."""
    dev, test = LISTS / "dev_other", LISTS / "test_other"
    words: list[object] = []
    old_lm: list[object] = []
    if not lists:
        dev, test = LATTICES / "dev", LATTICES / "test"
        words = ["--words", LATTICES / "words.txt"]
        old_lm = ["--old-lm", LATTICES / "first-pass.arpa.gz"]
    systems: list[object] = []
    variants = ["", " --no-splice"] if lists else [""]
    for name in ["first pass", *(model + end for end in variants for model in ("kn", "best"))]:
        options, folder = [*words, "--no-lattices"], work / f"{corpus}-{dev.name}-{name}"
        model, *more = name.split()
        if model in MODELS:
            options += ["--lm", trained(work, corpus, model), *old_lm, *more]
            options += ["--tune", dev, "--tune-ref", dev / "ref.txt"]
        run(bbos("rescore", test, *options, "-o", folder))
        systems += [folder / "hyp.txt", "--name", name]
    options = ["--baseline", "kn", "--format", "markdown"]
    click.echo(run(bbos("score", test / "ref.txt", *systems, *options)).output)


if __name__ == "__main__":
    main()
