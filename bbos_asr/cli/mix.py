from typing import Literal

import click

from bbos_asr.cli._options import INPUT_FILE, INPUT_TEXT, Numbers
from bbos_asr.cli.train._options import model_output


@click.command("mix")
@click.argument("models", metavar="MODEL...", nargs=-1, required=True, type=INPUT_FILE)
@click.option(
    "--dev", type=INPUT_TEXT, help="Text to tune the weights on, which no model was trained on."
)
@click.option(
    "--weights", type=Numbers(), help="One weight per model. They are scaled to sum to 1."
)
@click.option(
    "--optimiser",
    type=click.Choice(["em", "powell"]),
    help="How to tune the weights on --dev.  [default: em]",
)
@model_output
def command(
    models: tuple[str, ...],
    dev: str | None,
    weights: tuple[float, ...] | None,
    optimiser: Literal["em", "powell"] | None,
    output: str,
) -> None:
    """Interpolate models, and print their weights.

    The native format keeps the exact mixture. An ARPA file gets one merged model, which is exact
    for the n-grams that it lists.

    \b
    Example:
      bbos-asr mix general.arpa domain.arpa --dev dev.txt -o mixed.arpa
    """
    from bbos_asr.lm import load_model, mix, save_model
    from bbos_asr.parallel import thread_map

    if (dev is None) == (weights is None):
        raise click.UsageError("give either --dev or --weights.")
    if optimiser and dev is None:
        raise click.UsageError("--optimiser tunes on --dev. With --weights, leave it out.")
    mixture = mix(list(thread_map(load_model, models)), weights, dev, optimiser or "em")
    save_model(mixture, output)
    for weight, name in zip(mixture.weights, models, strict=True):
        click.echo(f"{weight:.6f}\t{name}", err=output == "-")
