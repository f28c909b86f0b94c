from __future__ import annotations

from typing import Any

import click

from bbos_asr.cli import _lattice_options as lattice
from bbos_asr.cli._options import Numbers, normalize_option, output_option, workers_options
from bbos_asr.parallel import Workers

FILE = click.Path(exists=True, dir_okay=False)
REFERENCES = click.Path(exists=True)


def _check_grid_options(given: dict[str, Any]) -> None:
    if given["tune_by"] and given["tune_ref"] is None:
        raise click.UsageError("--tune-by needs --tune-ref.")
    for axis, held in (("grid_weights", "lm_weight"), ("grid_penalties", "word_penalty")):
        is_tuned = given["tune_by"] == "grid" and given[held] is None
        if given[axis] and not (given["grid"] or is_tuned):
            axis, held = (name.replace("_", "-") for name in (axis, held))
            raise click.UsageError(f"--{axis} is for --grid, or --tune-by grid without --{held}.")


@click.command()
@click.argument("source", metavar="INPUT")
@click.option(
    "--lm", "lms", multiple=True, type=FILE, help="The new language model. May be repeated."
)
@click.option(
    "--neural-lm",
    metavar="NAME|DIR",
    help="A causal Hugging Face model, such as openai-community/gpt2, to score the N best with.",
)
@click.option(
    "--neural-nbest",
    type=click.IntRange(min=1),
    help="How many hypotheses --neural-lm scores and keeps.  "
    "[default: all of a list, or 30 from a lattice]",
)
@click.option(
    "--old-lm",
    type=FILE,
    help="The ARPA file or G.fst that decoded the input. Its costs are taken out.",
)
@click.option("--trust-old-lm", is_flag=True, help="Do not test that --old-lm fits the lattices.")
@click.option(
    "--graph-costs",
    type=click.Choice(["keep", "drop"]),
    help="Without --old-lm, keep the graph costs as they are, or discard them.",
)
@lattice.words_option
@click.option(
    "--engine",
    type=click.Choice(["native", "k2"]),
    default="native",
    help="What runs the search. Both give the same result.",
)
@click.option("--device", default="cpu", help="Where k2 and --neural-lm run, such as cuda:0.")
@normalize_option
@lattice.system_option
@lattice.lm_weight_option
@lattice.word_penalty_option
@lattice.column_weights_option
@lattice.weights_option
@lattice.phrases_option
@click.option(
    "--tune",
    metavar="DEV_INPUT",
    help="Dev lattices or lists, on which to tune the weights that you do not set.",
)
@click.option(
    "--tune-ref",
    type=REFERENCES,
    help="The references of DEV_INPUT. Without --tune, give those of INPUT to cross-validate "
    "on it.",
)
@click.option(
    "--tune-by",
    type=click.Choice(["search", "grid"]),
    help="Search for all the weights, or try only the grid of LM weights and word penalties.  "
    "[default: search]",
)
@click.option("--grid", is_flag=True, help="Write penalty_P/LMWT.txt for each point of the grid.")
@click.option(
    "--grid-weights", type=Numbers(), help="The grid's LM weights.  [default: 7,8,...,17]"
)
@click.option(
    "--grid-penalties", type=Numbers(), help="The grid's word penalties.  [default: 0,0.5,1]"
)
@click.option("-n", "nbest", type=click.IntRange(min=1), help="Write the N best to nbest.tsv.")
@click.option(
    "--splice/--no-splice",
    default=None,
    help="Build each result from parts of several hypotheses in its list.  "
    "[default: if it helps in tuning an end-to-end system's lists]",
)
@click.option("--mbr", is_flag=True, help="Choose the hypotheses of minimum Bayes risk.")
@lattice.ctm_option
@lattice.frame_shift_option
@click.option(
    "--oracle",
    type=REFERENCES,
    metavar="REF",
    help="Write the paths closest to these references to oracle.txt.",
)
@click.option("--no-lattices", is_flag=True, help="Do not write the rescored lattices or lists.")
@click.option(
    "--beam",
    type=click.FloatRange(min=0, min_open=True),
    help="Drop paths that are this many nats worse than the best.  "
    "[default: no beam for n-grams, and 6 for other models]",
)
@click.option(
    "--max-arcs",
    type=click.IntRange(min=1),
    help="Prune a lattice once it has grown to this many arcs.  "
    "[default: 2000000 for n-grams, and 200000 for other models]",
)
@click.option(
    "--unk-cost",
    type=click.FloatRange(0, 1e6),
    help="The cost of an OOV word, in nats, under a model that has no <unk>.  "
    "[default: drop its paths]",
)
@click.option("--refuse-oov", is_flag=True, help="Drop the paths through words that --lm lacks.")
@output_option(
    "DIR", "The folder for hyp.txt, weights.json and the rescored lattices or lists.", folder=True
)
@workers_options
def command(source: str, output: str, workers: Workers, **given: Any) -> None:
    """Rescore lattices or N-best lists with new language models.

    INPUT is a Kaldi archive or decode folder, SLF files, a k2 .pt file, an ESPnet inference
    folder, or N-best lists as a table or JSON. Without --lm or --neural-lm, the result is the
    first pass's own best paths.

    \b
    Example:
      bbos-asr rescore decode_test --words words.txt --old-lm first-pass.arpa.gz \\
          --lm new.arpa --tune decode_dev --tune-ref dev.ref -o rescored
    """
    from bbos_asr.decode import Development, Grid, NeuralLm, Outputs, Rescorer, rescore

    def pick(*names: str) -> dict[str, Any]:
        return {name: given[name] for name in names}

    if given["tune"] is not None and given["tune_ref"] is None:
        raise click.UsageError("--tune and --tune-ref go together.")
    _check_grid_options(given)
    axes = {"lm_weights": given["grid_weights"], "penalties": given["grid_penalties"]}
    grid, tune = Grid(**{name: values for name, values in axes.items() if values}), None
    if given["tune_ref"] is not None:
        tune = Development(
            given["tune"], given["tune_ref"], grid if given["tune_by"] == "grid" else None
        )
    neural_lm = None
    if given["neural_lm"] is not None:
        as_written = given["normalize"] == "none"
        neural_lm = NeuralLm(given["neural_lm"], given["device"], given["neural_nbest"], as_written)
    elif given["neural_nbest"]:
        raise click.UsageError("--neural-nbest is for --neural-lm.")
    result = rescore(
        source,
        output,
        Rescorer(
            **pick("lms", "old_lm", "words", "engine", "device", "graph_costs"),
            **pick("beam", "max_arcs", "unk_cost", "refuse_oov", "trust_old_lm", "normalize"),
            phrases=given["phrases"],
            neural_lm=neural_lm,
        ),
        **pick("system", "frame_shift"),
        **pick("weights", "lm_weight", "word_penalty", "column_weights", "splice"),
        tune=tune,
        outputs=Outputs(
            lattices=not given["no_lattices"],
            grid=grid if given["grid"] else None,
            **pick("nbest", "mbr", "ctm", "oracle"),
        ),
        workers=workers,
    )
    click.echo(result)
