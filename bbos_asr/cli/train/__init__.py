import click

from bbos_asr.cli._group import PackageGroup


@click.group("train", cls=PackageGroup, package=__name__)
def command() -> None:
    """Train a language model.

    \b
    Example:
      bbos-asr train kn train.txt --order 3 -o lm.arpa
      bbos-asr train best train.txt --dev dev.txt -o best.lm
    """
