from __future__ import annotations

from typing import Any

import click

from bbos_asr.cli import _lattice_options as lattice
from bbos_asr.cli._options import output_option, workers_options


@click.command()
@click.argument("source", metavar="INPUT")
@click.option(
    "--to",
    required=True,
    type=click.Choice(["kaldi", "kaldi-text", "slf", "k2", "nbest", "espnet"]),
    help="The format to write.",
)
@click.option(
    "-n",
    type=click.IntRange(min=1),
    help="Keep the N best distinct hypotheses.  [default: 100, when lattices become lists]",
)
@click.option(
    "--beam",
    type=click.FloatRange(min=0),
    help="Keep the paths within this many nats of the best.",
)
@lattice.words_option
@lattice.system_option
@lattice.lm_weight_option
@lattice.word_penalty_option
@click.option(
    "--compact/--no-compact", default=True, help="Kaldi's CompactLattice, or its Lattice."
)
@lattice.frame_shift_option
@output_option("OUT", "A file, or a folder for slf and espnet.", folder=True)
@workers_options
def command(**given: Any) -> None:
    """Convert lattices or N-best lists to another format.

    Acoustic and graph costs stay separate, wherever the format allows it.

    \b
    Example:
      bbos-asr convert decode_test --words words.txt --to nbest -n 100 -o test.tsv
    """
    from bbos_asr.decode import convert

    convert(**given)
