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
    help="Paths cost acoustic + W × (graph + P × words).  [default: by the input's format]",
)
word_penalty_option = click.option("--word-penalty", type=float, metavar="P", help="[default: 0]")
frame_shift_option = click.option(
    "--frame-shift",
    type=click.FloatRange(0, 10, min_open=True),
    default=0.01,
    help="Seconds a frame, for the times written.",
)
ctm_option = click.option("--ctm", is_flag=True, help="Write hyp.ctm, with times and confidences.")
