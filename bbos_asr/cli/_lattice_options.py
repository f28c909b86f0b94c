"""Options that the commands on lattices share."""

from __future__ import annotations

import click

words_option = click.option(
    "--words",
    type=click.Path(exists=True, dir_okay=False),
    help="The recogniser's words.txt, where words are given by id.",
)
lm_weight_option = click.option(
    "--lm-weight",
    type=click.FloatRange(min=0),
    metavar="W",
    help="Paths cost acoustic + W × (graph + P × words).  [default: by the input]",
)
word_penalty_option = click.option("--word-penalty", type=float, metavar="P", help="[default: 0]")
frame_shift_option = click.option(
    "--frame-shift",
    type=click.FloatRange(0, 10, min_open=True),
    help="Seconds a frame, where the input does not say: 0.01, or 0.03 for a chain model.",
)
system_option = click.option(
    "--system",
    type=click.Choice(["hybrid", "end-to-end", "ctc"]),
    help="The kind of recogniser, which sets the default weights.  [default: as the input says]",
)
ctm_option = click.option("--ctm", is_flag=True, help="Write hyp.ctm, with times and confidences.")
