from typing import Any

import click

from bbos_asr.cli.train._options import ngram_options, train_and_save


@click.command("wb")
@ngram_options
@click.option(
    "--interpolate/--backoff",
    default=True,
    help="Whether lower orders add to seen n-grams too, or to unseen ones alone.",
)
def command(**options: Any) -> None:
    """A Witten-Bell n-gram.

    TEXT has one sentence per line, or is formatted prose or a manifest. It may be compressed, and
    - is standard input.

    \b
    Example:
      bbos-asr train wb train.txt --vocab words.txt -o lm.arpa
    """
    train_and_save(method="wb", **options)
