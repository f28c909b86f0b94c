from __future__ import annotations

import click

from bbos_asr.cli._options import (
    INPUT_TEXT,
    normalize_option,
    output_option,
    workers_options,
)
from bbos_asr.parallel import Workers
from bbos_asr.resources import DEFAULT_PARSER
from bbos_asr.text.normalizer import Normalize


@click.command()
@click.argument("text", type=INPUT_TEXT)
@output_option("OUT.conllu", "The treebank to write, compressed if its name says so.")
@click.option("--parser", default=DEFAULT_PARSER, help="A spaCy pipeline's name or folder.")
@normalize_option
@workers_options
def command(text: str, output: str, parser: str, normalize: Normalize, workers: Workers) -> None:
    """Tag, lemmatise and parse a text, as CoNLL-U.

    TEXT has one sentence per line, and its words become the tokens. Formatted prose is converted
    to spoken form first.

    \b
    Example:
      bbos-asr annotate train.txt -o train.conllu
    """
    from bbos_asr.annotate import annotate_file

    annotate_file(text, output, workers, parser, normalize)
