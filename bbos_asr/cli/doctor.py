from __future__ import annotations

import click

from bbos_asr import __version__
from bbos_asr.diagnosis import BROKEN, OK, PARTS, diagnose
from bbos_asr.io.files import cache_dir


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS), metavar="[PART]...")
def command(parts: tuple[str, ...]) -> None:
    """Report what is installed, and how to get the rest.

    It checks the extras, k2 and the language data. It fails if something is broken, or if a PART
    that you name is missing.

    \b
    Example:
      bbos-asr doctor
      bbos-asr doctor k2 wordnet
    """
    click.echo(f"bbos-asr {__version__}, with its cache in {cache_dir()}")
    findings = diagnose(parts or PARTS)
    for part, state, detail in findings:
        click.echo(f"{part:9} {state:8} {detail}".rstrip())
    if bad := [f.part for f in findings if f.state == BROKEN or (parts and f.state != OK)]:
        raise click.ClickException(f"not usable: {', '.join(bad)}. The report gives the remedy.")
