from __future__ import annotations

from typing import Any

import click

from bbos_asr.cli import _lattice_options as lattice
from bbos_asr.cli._options import Numbers, output_option


@click.command()
@click.argument("systems", metavar="SYSTEM...", nargs=-1, required=True)
@click.option("--weights", type=Numbers(), help="Each system's weight.  [default: equal]")
@lattice.words_option
@lattice.ctm_option
@lattice.frame_shift_option
@output_option("DIR", "The folder for hyp.txt.", folder=True)
def command(**given: Any) -> None:
    """Combine systems by minimum Bayes risk decoding.

    A SYSTEM is a folder that `rescore` wrote, other lattices or lists, or a file of hypotheses.

    \b
    Example:
      bbos-asr combine rescored_kn rescored_superarv -o combined
    """
    from bbos_asr.decode import combine

    click.echo(combine(**given))
