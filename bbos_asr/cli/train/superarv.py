from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from bbos_asr.cli._options import INPUT_FILE, INPUT_TEXT, normalize_option, workers_options
from bbos_asr.cli.train._options import dev_option, model_output, order_option, vocabulary_option
from bbos_asr.parallel import Workers
from bbos_asr.text.normalizer import Normalize

if TYPE_CHECKING:
    from bbos_asr.lm import Vocabulary


@click.command("superarv")
@click.argument("texts", type=INPUT_TEXT, nargs=-1, required=True, metavar="TEXT...")
@dev_option
@order_option(4)
@vocabulary_option
@normalize_option
@click.option(
    "--parts",
    default="default",
    help="What a tag holds besides its category, such as all, none or default,mood,no-governor.",
)
@click.option(
    "--min-tag-count",
    type=click.IntRange(min=1),
    default=50,
    help="A tag that occurs less often is replaced by a coarser one.",
)
@click.option(
    "--tag-chain",
    "tag_chains",
    multiple=True,
    metavar="COLUMNS",
    help='A back-off chain for tags, such as "t1 w1 t2 w2". Repeat it to average several.',
)
@click.option(
    "--word-chain", "word_chains", multiple=True, metavar="COLUMNS", help="The same for words."
)
@click.option("--beam", type=int, default=12, help="Tag histories kept after each word.")
@click.option(
    "--fallback-parse",
    "fallbacks",
    type=INPUT_FILE,
    multiple=True,
    help="Another parse of TEXT, for the sentences that the parses before it lack or leave broken.",
)
@workers_options
@model_output
def command(
    texts: tuple[str, ...],
    dev: str | None,
    order: int,
    vocabulary: Vocabulary | None,
    normalize: Normalize,
    fallbacks: tuple[str, ...],
    workers: Workers,
    output: str,
    **settings: Any,
) -> None:
    """The almost-parsing model: words and their SuperARVs together.

    TEXT is CoNLL-U, or plain text, which is annotated first. Several texts train apart, and
    their models are mixed.

    \b
    Example:
      bbos-asr train superarv train.conllu --dev dev.txt -o superarv.lm
    """
    if fallbacks and len(texts) > 1:
        raise click.UsageError("--fallback-parse goes with one TEXT. Train each apart, and mix.")
    from bbos_asr.annotate import load_treebank
    from bbos_asr.lm import save_model
    from bbos_asr.lm.corpus import normalizer_for
    from bbos_asr.lm.superarv.parses import combine_parses
    from bbos_asr.lm.superarv.training import Settings, train_superarv

    chosen = Settings(**settings)
    normalizer = normalizer_for(normalize, vocabulary)
    parses = [
        load_treebank(path, workers, normalizer=normalizer)
        for path in (*texts, *fallbacks)
        if fallbacks
    ]
    text = combine_parses(parses) if fallbacks else texts
    save_model(train_superarv(text, dev, order, vocabulary, chosen, workers, normalize), output)
