from typing import Any

import click

from bbos_asr.cli import _ontology_options as shared
from bbos_asr.cli._lattice_options import words_option
from bbos_asr.cli._options import INPUT_TEXT, output_option
from bbos_asr.cli.train._options import dev_option

FILE = click.Path(exists=True, dir_okay=False)


@click.command("sweep")
@dev_option
@click.option("--test", type=INPUT_TEXT, help="The text to report on.  [default: the dev text]")
@shared.ontology_options()
@shared.max_distance_option
@shared.optimiser_option
@click.option("--lattices", metavar="INPUT", help="For Table II: the test lattices or lists.")
@click.option("--ref", type=FILE, help="Their references.")
@click.option(
    "--tune", metavar="DEV_INPUT", help="The dev lattices or lists, on which each row is tuned."
)
@click.option("--tune-ref", type=FILE, help="Their references.")
@click.option(
    "--old-lm",
    type=FILE,
    help="The ARPA file or G.fst that decoded the input. Its costs are taken out.",
)
@click.option(
    "--graph-costs",
    type=click.Choice(["keep", "drop"]),
    help="Without --old-lm, keep the graph costs as they are, or discard them.",
)
@words_option
@output_option("DIR", "The folder for the tables, every mixture's figures and a plot.", folder=True)
def command(**options: Any) -> None:
    """Try every subset of BBOS bins under every graph metric.

    Writes the paper's Table I, with a shuffled ontology beside it, and given lattices its
    Table II. TEXT is CoNLL-U, or plain text to annotate.

    \b
    Example:
      bbos-asr sweep train.txt --dev dev.txt --test test.txt -o sweep
    """
    from bbos_asr.decode import Development, Rescorer
    from bbos_asr.sweep import Recognition, sweep

    sets = [options.pop(name) for name in ("lattices", "ref", "tune", "tune_ref")]
    first_pass = {name: options.pop(name) for name in ("old_lm", "graph_costs", "words")}
    if all(sets):
        tune, rescorer = Development(*sets[2:]), Rescorer(**first_pass)
        options["recognition"] = Recognition(sets[0], sets[1], tune, rescorer)
    elif any(sets) or any(first_pass.values()):
        raise click.UsageError("Table II needs all of --lattices, --ref, --tune and --tune-ref.")
    click.echo("\n".join(table.render() for table in sweep(**options)), nl=False)
