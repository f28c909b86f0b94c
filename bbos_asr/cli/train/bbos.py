from typing import Any

import click

from bbos_asr.cli import _ontology_options as shared
from bbos_asr.cli._options import Numbers
from bbos_asr.cli.train._options import dev_option, model_output


@click.command("bbos")
@dev_option
@shared.ontology_options()
@shared.metric_option
@click.option("--bins", type=Numbers(int), help="The distances to mix.  [default: all]")
@shared.max_distance_option
@shared.optimiser_option
@shared.shuffle_option
@model_output
def command(output: str, **options: Any) -> None:
    """Bin-Based Ontological Smoothing, as published.

    A Witten-Bell n-gram is mixed with bins, which hold the counts that words receive from their
    relatives at each distance. TEXT is CoNLL-U, or plain text to annotate.

    \b
    Example:
      bbos-asr train bbos train.txt --dev dev.txt --bins 1,3,5 -o bbos.lm
    """
    from bbos_asr.lm import save_model
    from bbos_asr.lm.bbos.published import train_bbos

    save_model(train_bbos(**options), output)
