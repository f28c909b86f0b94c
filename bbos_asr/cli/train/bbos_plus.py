from typing import Any

import click

from bbos_asr.cli import _ontology_options as shared
from bbos_asr.cli.train._options import dev_option, model_output


@click.command("bbos-plus")
@dev_option
@shared.ontology_options(order=6)
@shared.shuffle_option
@model_output
def command(output: str, **options: Any) -> None:
    """BBOS on Kneser-Ney, with the ontology's classes in the history.

    TEXT is CoNLL-U, or plain text to annotate. A word that the ontology knows and TEXT lacks gets
    the contexts of its relatives.

    \b
    Example:
      bbos-asr train bbos-plus train.txt --dev dev.txt -o bbos-plus.lm
    """
    from bbos_asr.lm import save_model
    from bbos_asr.lm.bbos.plus import train_bbos_plus

    save_model(train_bbos_plus(**options), output)
