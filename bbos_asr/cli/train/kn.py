from typing import Any

import click

from bbos_asr.cli._options import INPUT_TEXT
from bbos_asr.cli.train._options import ngram_options, train_and_save


@click.command("kn")
@ngram_options
@click.option("--dev", type=INPUT_TEXT, help="Held-out text to tune the discounts on.")
def command(**options: Any) -> None:
    """An interpolated, modified Kneser-Ney n-gram.

    TEXT has one sentence per line, or is formatted prose or a manifest. It may be compressed, and
    - is standard input.

    \b
    Example:
      bbos-asr train kn train.txt --order 4 --vocab words.txt -o lm.arpa.gz
    """
    train_and_save(method="kn", **options)
