"""Options that the commands on lattices share."""

from __future__ import annotations

import click

words_option = click.option(
    "--words",
    type=click.Path(exists=True, dir_okay=False),
    help="The recogniser's words.txt, if the input has word ids.",
)
lm_weight_option = click.option(
    "--lm-weight",
    type=click.FloatRange(min=0),
    metavar="W",
    help="A path costs acoustic + W × (graph + P × words).  "
    "[default: the input's own, or as usual for --system]",
)
word_penalty_option = click.option(
    "--word-penalty",
    type=float,
    metavar="P",
    help="The cost of each word.  [default: the input's own, or 0]",
)
frame_shift_option = click.option(
    "--frame-shift",
    type=click.FloatRange(0, 10, min_open=True),
    help="Seconds per frame, if the input does not say: 0.01, or 0.03 for a chain model.",
)
system_option = click.option(
    "--system",
    type=click.Choice(["hybrid", "end-to-end", "ctc"]),
    help="The kind of recogniser, which sets the default weights.  "
    "[default: inferred from the input's format]",
)
ctm_option = click.option("--ctm", is_flag=True, help="Write hyp.ctm, with times and confidences.")


def _named_weights(_: click.Context, __: click.Parameter, given: tuple[str]) -> dict[str, float]:
    try:
        return {name: float(value) for name, _, value in (each.partition("=") for each in given)}
    except ValueError:
        raise click.BadParameter("expected NAME=NUMBER, such as oov=5.") from None


column_weights_option = click.option(
    "--weight",
    "column_weights",
    multiple=True,
    metavar="NAME=W",
    callback=_named_weights,
    help="The weight of one term of a path's cost, such as lm1, oov, unigram, letters, phrase "
    "or neural. May be repeated.",
)
weights_option = click.option(
    "--weights",
    type=click.Path(exists=True, dir_okay=False),
    help="The weights.json of an earlier run.",
)
phrases_option = click.option(
    "--phrases",
    type=click.Path(exists=True, dir_okay=False),
    help="Names and phrases to favour, one per line.",
)
