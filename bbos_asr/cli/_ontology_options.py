"""Options that the commands on ontologies share."""

from __future__ import annotations

from collections.abc import Callable

import click

from bbos_asr.cli._options import INPUT_TEXT, Command, normalize_option, workers_options
from bbos_asr.cli.train._options import order_option, vocabulary_option

ontology_option = click.option(
    "--ontology",
    multiple=True,
    metavar="FILE",
    help="Your own relations, as an edge list or SKOS. Repeat it for more files, "
    "or for `wordnet` as well.  [default: wordnet]",
)
shuffle_option = click.option(
    "--shuffle-ontology",
    "shuffle_seed",
    type=click.IntRange(min=0),
    metavar="SEED",
    help="As a control, swap words' places in the ontology at random, within each part of speech.",
)
metric_option = click.option(
    "--metric",
    type=click.Choice(["none", "hits", "pagerank", "modularity", "degree"]),
    default="none",
    help="The graph metric that weights each relative's counts.",
)
max_distance_option = click.option(
    "--max-distance", default=5, help="The most edges between a word and its relatives."
)
optimiser_option = click.option(
    "--optimiser",
    type=click.Choice(["powell", "em"]),
    default="powell",
    help="How to find the mixture's weights.",
)


def ontology_options(order: int = 3) -> Callable[[Command], Command]:
    """TEXT, and the options that say how its words are linked to an ontology and counted."""

    def add(command: Command) -> Command:
        for option in (
            workers_options,
            click.option(
                "--max-bin-ngrams",
                type=click.IntRange(min=1),
                default=1_000_000,
                help="Keep only this many of the largest counts in each bin.",
            ),
            ontology_option,
            normalize_option,
            vocabulary_option,
            order_option(order),
            click.argument("text", type=INPUT_TEXT),
        ):
            command = option(command)
        return command

    return add
