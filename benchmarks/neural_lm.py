"""Rescoring with GPT-2: its speed, and with `python -m benchmarks.neural_lm SET` its word errors.

GPT-2's scores stay in the cache, so only the first run on a set takes long.
"""

from __future__ import annotations

import csv
import math
from pathlib import Path

import click

from bbos_asr.decode import Lattices, read_lattices, write_lattices
from bbos_asr.io.files import cache_dir, read_lines
from benchmarks import ctc
from benchmarks.harness import DATA, ROOT, Peer, Race, Workspace, bbos, python, run, without_cache

GPT2 = "openai-community/gpt2"
LISTS = DATA / "nbest"
DEV_STEP = 6  # a few weights need no more than every sixth of dev_other's 2,864 lists


def _every_nth_list(work: Workspace, step: int) -> Path:
    def write(path: Path) -> None:
        lists = Lattices.concatenate(list(read_lattices(LISTS / "dev_other")))
        in_order = sorted(range(len(lists)), key=lists.ids.__getitem__)
        write_lattices([lists.select(in_order[::step])], path, "nbest")

    return work.cached(f"dev-other-every-{step}.tsv", write)


def _rows(table: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(table.read_text().splitlines(), delimiter="\t"))


def scoring(work: Workspace) -> Race:
    lists, cache, output = _every_nth_list(work, 20), work / "empty-cache", work / "neural"

    def same_total_cost(_: str, theirs: str) -> None:
        costs = {row["text"]: float(row["neural_cost"]) for row in _rows(output / "nbest.tsv")}
        ours = sum(costs[row["text"]] for row in _rows(lists))  # a list may repeat an entry
        assert math.isclose(ours, float(theirs), rel_tol=1e-5), f"{ours} is not {theirs}"

    ours = bbos("rescore", lists, "--neural-lm", GPT2, "-o", output)
    return Race(
        "GPT-2's scores for 144 lists of 10",
        without_cache(ours, cache),
        [
            Peer(
                "a loop over batches",
                python(ROOT / "benchmarks/peers/gpt2_loop.py", GPT2, lists),
                2.5,
            )
        ],
        check=same_total_cost,
    )


def _compare(
    work: Workspace, test: Path, references: Path, tuning: list[object], models: tuple[Path, ...]
) -> None:
    """Print the first pass's WER, and each model's and GPT-2's, alone and together."""
    neural: list[object] = ["--neural-lm", GPT2]
    systems = {"first pass": [], "GPT-2": [*neural, *tuning]}
    for model in models:
        systems[model.stem] = ["--lm", model, *tuning]
        systems[f"{model.stem} and GPT-2"] = ["--lm", model, *neural, *tuning]
    named: list[object] = []
    for name, options in systems.items():
        folder = work / f"{test.name} {name}"
        printed = run(bbos("rescore", test, *options, "--no-lattices", "-o", folder)).output
        click.echo(printed, nl=False, err=True)
        named += [folder / "hyp.txt", "--name", name]
    baseline = models[-1].stem if models else "first pass"
    options = ["--baseline", baseline, "--format", "markdown"]
    click.echo(run(bbos("score", references, *named, *options)).output)


@click.group()
@click.option("--work", type=Path, default=cache_dir() / "benchmarks", help="Keeps the inputs.")
@click.pass_context
def main(context: click.Context, work: Path) -> None:
    work.mkdir(parents=True, exist_ok=True)
    context.obj = Workspace(work.resolve())


MODELS = click.argument(
    "models", nargs=-1, type=click.Path(True, resolve_path=True, path_type=Path)
)


@main.command()
@MODELS
@click.pass_obj
def lists(work: Workspace, models: tuple[Path, ...]) -> None:
    """ESPnet's lists of LibriSpeech's test-other, with MODELS of the novels."""
    dev, test = _every_nth_list(work, DEV_STEP), LISTS / "test_other"

    def write_references(path: Path) -> None:
        lines = sorted(line for _, line in read_lines(LISTS / "dev_other/ref.txt"))
        path.write_text("".join(f"{line}\n" for line in lines[::DEV_STEP]))

    references = work.cached(f"{dev.stem}.ref", write_references)
    _compare(work, test, test / "ref.txt", ["--tune", dev, "--tune-ref", references], models)


@main.command()
@MODELS
@click.pass_obj
def earnings(work: Workspace, models: tuple[Path, ...]) -> None:
    """The earnings call's CTC lattices from a 4-gram, with MODELS of the other calls."""
    weights, lattices = ctc.tuned_weights(work), {}
    for part in ("dev", "test"):
        lattices[part] = work / f"earnings-{part}"
        options = ["--tokens", ctc.TOKENS, "--lm", ctc.four_gram(work), "--weights", weights]
        run(bbos("decode", ctc.EARNINGS / part / "posteriors.npz", *options, "-o", lattices[part]))
    tuning = ["--tune", lattices["dev"], "--tune-ref", ctc.EARNINGS / "dev/text"]
    _compare(work, lattices["test"], ctc.TEST_REFERENCES, tuning, models)


ROWS = [scoring]

if __name__ == "__main__":
    main()
