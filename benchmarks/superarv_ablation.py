"""Prints the table in docs/superarv.md: `python -m benchmarks.superarv_ablation small.conllu`."""

from __future__ import annotations

import click

from bbos_asr.annotate import load_treebank
from bbos_asr.lm import perplexity, read_vocabulary
from bbos_asr.lm.superarv.model import SuperArvModel
from bbos_asr.lm.superarv.tags import DEFAULT_PARTS, PARTS
from bbos_asr.lm.superarv.training import Settings, train_superarv
from bbos_asr.progress import track
from bbos_asr.tables import Column, Table
from tests.demo_data import SHARED_DATA

NOVELS = SHARED_DATA / "novels"
_ABOUT_NEEDS = ("selected-phrases", "need-labels", "need-categories", "order")


def settings_to_try() -> list[str]:
    """The default with each part switched. A part that describes needs comes with some."""
    removed = [f"default,no-{part}" for part in DEFAULT_PARTS]
    added = [
        f"default,{'right-needs,' * (part in _ABOUT_NEEDS)}{part}"
        for part in PARTS
        if part not in DEFAULT_PARTS
    ]
    return ["default", "none", *removed, *added, "all"]


@click.command()
@click.argument("text")
def main(text: str) -> None:
    """TEXT is the novels' small training text, plain or annotated."""
    treebank, dev = load_treebank(text), NOVELS / "dev.txt"
    vocabulary, rows = read_vocabulary(NOVELS / "vocab.txt"), []
    for parts in track(settings_to_try(), "models"):
        settings = Settings(parts, tuning_rounds=1)
        model = train_superarv(treebank, dev, vocabulary=vocabulary, settings=settings)
        assert isinstance(model, SuperArvModel)
        tags = len(model.tags) - 2  # not those of <s> and </s>
        rows.append({"parts": parts, "tags": tags, "ppl": perplexity(model, dev).ppl})
    columns = [
        Column("--parts", "{parts}", left=True),
        Column("Tags", "{tags:,}"),
        Column("Dev perplexity", "{ppl:.1f}"),
    ]
    click.echo(Table(columns, rows).render("markdown"))


if __name__ == "__main__":
    main()
