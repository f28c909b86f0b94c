from __future__ import annotations

import click

from bbos_asr.recipe import init_recipe


@click.command()
@click.argument("folder", type=click.Path(file_okay=False), metavar="DIR")
def command(folder: str) -> None:
    """Copy the recipe into DIR, to edit and run as DIR/run.sh.

    \b
    Example:
      bbos-asr init my-recipe
      my-recipe/run.sh --help
    """
    script = init_recipe(folder)
    click.echo(f"Wrote {script}. Its settings are in {script.parent / 'conf'}.")
