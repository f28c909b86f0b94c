from __future__ import annotations

import click

from bbos_asr.cli._options import output_option, workers_options
from bbos_asr.parallel import Workers


@click.command()
@click.argument("manifests", type=click.Path(exists=True))
@click.option(
    "--lm",
    required=True,
    type=click.Path(exists=True),
    metavar="MODEL",
    help="The language model. One that is no n-gram is compiled for the search.",
)
@output_option("DIR", "Gets an SLF lattice for each utterance, and hyp.txt.", folder=True)
@click.option("--lattice-beam", default=8.0, help="Keep paths within so many nats of the best.")
@workers_options
def command(manifests: str, lm: str, output: str, lattice_beam: float, workers: Workers) -> None:
    """First pass: decode English speech into lattices, with pocketsphinx.

    MANIFESTS is a folder from `prepare`, a lhotse manifest, or a Kaldi data folder.

    \b
    Example:
      bbos-asr decode data/test --lm bigram.arpa -o exp/decode_test
    """
    from bbos_asr.decode.first_pass.sphinx import decode

    decode(manifests, lm, output, lattice_beam=lattice_beam, workers=workers)
