"""What static grammars of one size keep of `best`: `python -m benchmarks.grammars CORPUS...`."""

from __future__ import annotations

import math
from pathlib import Path

import click

from bbos_asr.io.files import cache_dir
from bbos_asr.lm import (
    LanguageModel,
    compile_grammar,
    compile_ngrams,
    load_model,
    perplexity,
)
from bbos_asr.lm.fst.grammar import Grammar
from bbos_asr.tables import Column, Table
from benchmarks.harness import Workspace
from benchmarks.quality import CORPORA, trained

COLUMNS = [
    Column("Text", "{corpus}", left=True),
    Column("Grammar", "{name}", left=True),
    Column("Arcs", "{arcs:,}"),
    Column("Perplexity", "{ppl:.1f}"),
    Column("Gain kept", "{kept:.0%}"),
]


def ngram_grammar(model: LanguageModel, arcs: int) -> Grammar:
    """An n-gram's back-off arcs count too, so its number of n-grams is found by trial."""
    ngrams = compile_ngrams(model, max_ngrams=arcs)
    grammar, count = compile_grammar(ngrams), sum(ngrams.ngram_counts)
    for _ in range(3):
        count = count * arcs // grammar.size
        grammar = compile_grammar(ngrams, max_ngrams=count)
    return grammar


def rows_of(work: Workspace, corpus: str, multiples: tuple[int, ...]) -> list[dict[str, object]]:
    trigram, fivegram, best = (load_model(trained(work, corpus, n)) for n in ("kn", "kn5", "best"))
    grammars = [("KN3", baseline := compile_grammar(trigram))]
    for arcs in (multiple * baseline.size for multiple in multiples):
        grammars.append(("Kneser-Ney 5-gram, pruned", ngram_grammar(fivegram, arcs)))
        grammars.append(("`best`, through ARPA", ngram_grammar(best, arcs)))
        grammars.append(("`best`, with classes", compile_grammar(best, max_ngrams=arcs)))
    text = CORPORA[corpus][1] / "test.txt"
    first, whole = (perplexity(model, text).ppl for model in (baseline, best))
    rows: list[dict[str, object]] = []
    for name, grammar in grammars:
        ppl = perplexity(grammar, text).ppl
        kept = math.log(first / ppl) / math.log(first / whole)
        row = {"corpus": corpus, "name": name, "arcs": grammar.size}
        rows.append(row | {"ppl": ppl, "kept": kept})
    return rows


@click.command()
@click.argument("corpora", nargs=-1, required=True, type=click.Choice(list(CORPORA)))
@click.option("--times", type=int, multiple=True, default=[3], help="Sizes, in KN3s.")
@click.option("--work", type=Path, default=cache_dir() / "quality", help="Keeps the models.")
def main(corpora: tuple[str, ...], times: tuple[int, ...], work: Path) -> None:
    rows = [row for name in corpora for row in rows_of(Workspace(work.resolve()), name, times)]
    click.echo(Table(COLUMNS, rows).render("markdown"))


if __name__ == "__main__":
    main()
