from typing import Any

import click

from bbos_asr.cli._ontology_options import ontology_option
from bbos_asr.cli._options import INPUT_TEXT, normalize_option, workers_options
from bbos_asr.cli.train._options import (
    dev_option,
    model_output,
    order_option,
    size_in_bytes,
    vocabulary_option,
)


@click.command("best")
@click.argument("text", type=INPUT_TEXT)
@dev_option
@order_option(16)
@click.option(
    "--max-size",
    "max_bytes",
    metavar="SIZE",
    callback=size_in_bytes,
    help="The largest size of the file, such as 20M.  "
    "[default: 64M, times √(millions of words) above a million]",
)
@vocabulary_option
@normalize_option
@ontology_option
@workers_options
@model_output
def command(output: str, **options: Any) -> None:
    """The strongest model: a small neural network times n-gram counts.

    TEXT is CoNLL-U, or plain text, which is annotated first if it is English. Training prints
    each component's size, and the dev perplexity without it.

    \b
    Example:
      bbos-asr train best train.txt --dev dev.txt --vocab words.txt -o best.lm
    """
    from bbos_asr.lm import save_model
    from bbos_asr.lm.best import train_best

    best = train_best(**options)
    save_model(best.model, output)
    click.echo(best.report.render(), nl=False, err=output == "-")
