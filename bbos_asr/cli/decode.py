from __future__ import annotations

from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from bbos_asr.cli import _lattice_options as lattice
from bbos_asr.cli._options import output_option, workers_options
from bbos_asr.parallel import Workers

FILE = click.Path(exists=True, dir_okay=False)

_FOR_POCKETSPHINX = {"source", "lm", "lattice_beam", "output", "scheduler"}


@click.command()
@click.argument("source", metavar="POSTERIORS|SPEECH")
@click.option(
    "--tokens", type=FILE, help="The tokens.txt or vocab.json that names the columns of POSTERIORS."
)
@click.option(
    "--acoustic-model",
    metavar="NAME|DIR",
    help="A Hugging Face CTC model to run over SPEECH, such as facebook/wav2vec2-base-960h.",
)
@click.option(
    "--lm",
    type=FILE,
    metavar="MODEL",
    help="Any language model.  [default: none, for greedy decoding]",
)
@lattice.phrases_option
@click.option(
    "--tune",
    metavar="DEV",
    help="Dev posteriors or speech, on which to tune the weights that you do not set.",
)
@click.option("--tune-ref", type=click.Path(exists=True), help="The references of DEV.")
@lattice.weights_option
@click.option(
    "--lm-weight",
    type=click.FloatRange(min=0),
    metavar="W",
    help="The weight of the LM.  [default: 0.55]",
)
@click.option(
    "--word-penalty", type=float, metavar="P", help="The cost of each word.  [default: 1]"
)
@lattice.column_weights_option
@click.option(
    "--search-lm",
    type=FILE,
    metavar="MODEL",
    help="An n-gram or grammar to search with, before --lm is applied.  [default: made from --lm]",
)
@click.option("--lexicon", type=FILE, help="A phone model's pronunciations: WORD token token ...")
@click.option(
    "--blank",
    metavar="TOKEN|COLUMN",
    help="The CTC blank.  [default: found by its name, such as <blk>]",
)
@click.option(
    "--beam", type=click.IntRange(min=1), help="The hypotheses to keep per frame.  [default: 50]"
)
@click.option(
    "--beam-threshold",
    type=float,
    help="Drop hypotheses that are this many nats behind the best.  [default: 20]",
)
@click.option(
    "--lattice-beam",
    type=float,
    help="Keep the paths within this many nats of the best in the lattice.  "
    "[default: 10, or 8 for pocketsphinx]",
)
@click.option(
    "--engine",
    type=click.Choice(["native", "k2"]),
    default="native",
    help="Search on the fly, or through a static graph with k2.",
)
@click.option(
    "--export-graph",
    metavar="DIR",
    type=click.Path(file_okay=False),
    help="Also write k2's graph there, for icefall: HLG.pt, words.txt and tokens.txt.",
)
@click.option("--device", help="Where --acoustic-model and k2 run, such as cuda:0.  [default: cpu]")
@click.option(
    "--frame-shift",
    type=click.FloatRange(0, 10, min_open=True),
    help="Seconds per frame of POSTERIORS.  [default: 0.02]",
)
@click.option("-n", "nbest", type=click.IntRange(min=1), help="Write the N best to nbest.tsv.")
@click.option("--mbr", is_flag=True, help="Choose the hypotheses of minimum Bayes risk.")
@lattice.ctm_option
@click.option("--no-lattices", is_flag=True, help="Do not write the lattices.")
@output_option(
    "DIR", "The folder for hyp.txt, weights.json and a lattice per utterance.", folder=True
)
@workers_options
def command(source: str, output: str, workers: Workers, **given: Any) -> None:
    """Decode CTC posteriors, or speech, with a language model.

    POSTERIORS is an .npz file keyed by utterance, a folder of .npy files, or a Kaldi table
    (ark:FILE, scp:FILE). SPEECH is a Kaldi data folder, a lhotse, NeMo or CSV manifest, or audio
    files. With neither --tokens nor --acoustic-model, pocketsphinx decodes English speech.

    \b
    Example:
      bbos-asr decode test.npz --tokens tokens.txt --lm lm.arpa \\
          --tune dev.npz --tune-ref dev.ref -o decoded
      bbos-asr decode audio/ --acoustic-model facebook/wav2vec2-base-960h --lm lm.arpa -o decoded
    """
    if given["tokens"] is None and given["acoustic_model"] is None:
        _decode_with_pocketsphinx(source, output, workers, given)
    else:
        _decode_ctc(source, output, workers, given)


def _decode_with_pocketsphinx(
    source: str, output: str, workers: Workers, given: dict[str, Any]
) -> None:
    context = click.get_current_context()
    for option in context.command.params:
        is_given = context.get_parameter_source(option.name or "") == ParameterSource.COMMANDLINE
        if is_given and option.expose_value and option.name not in _FOR_POCKETSPHINX:
            raise click.UsageError(f"{option.opts[0]} needs --tokens or --acoustic-model.")
    if source.endswith((".npz", ".npy", ".ark")) or source.startswith(("ark:", "scp:")):
        raise click.UsageError("posteriors need the --tokens of the model that made them.")
    if given["lm"] is None:
        raise click.UsageError("give --tokens, or --acoustic-model, or an --lm for pocketsphinx.")
    from bbos_asr.decode.first_pass.sphinx import LATTICE_BEAM, decode

    lattice_beam = LATTICE_BEAM if given["lattice_beam"] is None else given["lattice_beam"]
    decode(source, given["lm"], output, lattice_beam=lattice_beam, workers=workers)


def _decode_ctc(source: str, output: str, workers: Workers, given: dict[str, Any]) -> None:
    from bbos_asr.decode import Development, Outputs
    from bbos_asr.decode.first_pass.ctc import Beams, Decoder, decode, read_posteriors

    def pick(*names: str) -> dict[str, Any]:
        return {name: given[name] for name in names if given[name] is not None}

    if (given["tune"] is None) != (given["tune_ref"] is None):
        raise click.UsageError("--tune and --tune-ref go together.")
    read: Any = read_posteriors
    about_model = pick("tokens", "blank", "frame_shift")
    uses_k2, graph_folder = given["engine"] == "k2", given["export_graph"]
    if given["acoustic_model"] is None and not uses_k2 and given["device"] is not None:
        raise click.UsageError("--device is for --acoustic-model or --engine k2.")
    if graph_folder is not None and not uses_k2:
        raise click.UsageError("--export-graph needs --engine k2.")
    if graph_folder is not None and Path(graph_folder).resolve() == Path(output).resolve():
        raise click.UsageError("give --export-graph another folder than -o.")
    if given["acoustic_model"] is not None:
        if about_model:
            option = next(iter(about_model)).replace("_", "-")
            raise click.UsageError(f"--acoustic-model has its own --{option}. Leave that out.")
        from bbos_asr.decode.first_pass.acoustic import AcousticModel

        model = AcousticModel(given["acoustic_model"], **pick("device"))
        read = model.posteriors
        about_model = {"tokens": model.ctc_tokens, "frame_shift": model.frame_shift}
    options = {"hypotheses": "beam", "threshold": "beam_threshold", "lattice": "lattice_beam"}
    widths = {name: given[option] for name, option in options.items() if given[option] is not None}
    decoder = Decoder(
        **about_model,
        **pick("lm", "search_lm", "lexicon", "phrases"),
        **pick("weights", "lm_weight", "word_penalty", "column_weights"),
        **(pick("engine", "device") if uses_k2 else {}),
        beams=Beams(**widths) if widths else None,
    )
    result = decode(
        source,
        output,
        decoder,
        read=read,
        tune=None if given["tune"] is None else Development(given["tune"], given["tune_ref"]),
        fixed=[*pick("lm_weight", "word_penalty"), *given["column_weights"]],
        outputs=Outputs(lattices=not given["no_lattices"], **pick("nbest", "mbr", "ctm")),
        workers=workers,
    )
    if graph_folder is not None:
        decoder.with_weights(result.weights).export_graph(graph_folder)
    click.echo(result)
