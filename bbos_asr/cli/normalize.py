from typing import Any

import click

from bbos_asr.cli._options import INPUT_TEXT, output_option


@click.command("normalize")
@click.argument("text", type=INPUT_TEXT)
@click.option(
    "--case",
    type=click.Choice(["upper", "lower"]),
    help="The letter case to write.  [default: upper for English with capitals, else lower]",
)
@click.option(
    "--language",
    type=click.Choice(["auto", "english", "other"]),
    default="auto",
    help="Text in other languages only loses its case and punctuation.",
)
@output_option("TEXT", "The text to write, one sentence per line.")
def command(**options: Any) -> None:
    """Turn written prose into the words that are said.

    Sentences are split, punctuation is removed, and numbers, money, dates and abbreviations become
    words. Blank lines between documents are kept. TEXT may also be a manifest.

    \b
    Example:
      bbos-asr normalize reports.txt --case lower -o train.txt
    """
    from bbos_asr.text.normalizing import normalize

    normalize(**options)
