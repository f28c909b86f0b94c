from __future__ import annotations

import click

from bbos_asr.download import ITEMS, SOURCES, download


@click.command()
@click.argument("items", nargs=-1, type=click.Choice(ITEMS))
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="NAME",
    help="A Hugging Face model for --acoustic-model or --neural-lm. May be repeated.",
)
@click.option(
    "--source",
    type=click.Choice(SOURCES),
    envvar="BBOS_ASR_DATA_SOURCE",
    show_envvar=True,
    help="Fetch the parser and corpora only from spaCy's and NLTK's own servers (`makers`), or "
    "only from conda-forge.  [default: try both]",
)
def command(items: tuple[str, ...], models: tuple[str, ...], source: str | None) -> None:
    """Fetch language data and Hugging Face models.

    If you name no item and no model, it fetches all the items that are missing:

    \b
    parser   spaCy's en_core_web_sm
    wordnet  NLTK's WordNet
    reuters  the demo's text
    voices   the demo's two Piper voices

    \b
    Example:
      bbos-asr download parser wordnet
    """
    download(items if items or models else ITEMS, [source] if source else SOURCES)
    for name in models:
        from bbos_asr.decode.pretrained.checkpoint import Checkpoint
        from bbos_asr.decode.pretrained.loading import fetch_weights

        fetch_weights(Checkpoint.find(name))
