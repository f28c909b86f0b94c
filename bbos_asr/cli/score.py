"""`bbos-asr score`: error rates, and whether their differences are real."""

from __future__ import annotations

import logging
import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bbos_asr.cli._options import INPUT_FILE
from bbos_asr.io.inputs import Inputs
from bbos_asr.tables import SUFFIXES, one_line

if TYPE_CHECKING:
    from bbos_asr.score.comparison import Comparison

log = logging.getLogger(__name__)

FILE_OR_FOLDER = click.Path(exists=True, allow_dash=True)


@click.command()
@click.argument("reference", metavar="REF", type=FILE_OR_FOLDER)
@click.argument("hypotheses", metavar="HYP...", type=FILE_OR_FOLDER, nargs=-1)
@click.option(
    "--normalize",
    type=click.Choice(["auto", "english", "basic", "none"]),
    default="auto",
    help="`english` normalises as the Open ASR Leaderboard does, and `basic` drops case and "
    "punctuation. `auto` uses one of them if any file is formatted prose.",
)
@click.option(
    "--unit",
    type=click.Choice(["word", "char", "mixed"]),
    help="What to count; `mixed` is Chinese or Japanese by character and the rest by word.  "
    "[default: as the reference's script calls for]",
)
@click.option("--cer", is_flag=True, help="Short for --unit char.")
@click.option(
    "--ids/--no-ids",
    "has_ids",
    default=None,
    help="Whether plain lines start with utterance ids.  [default: as their first words show]",
)
@click.option(
    "--aligner",
    type=click.Choice(["kaldi", "sclite"]),
    help="Align words as this tool does.  "
    "[default: sclite for an stm reference, and otherwise kaldi]",
)
@click.option(
    "--filter", type=click.Choice(["none", "wsj"]), default="none", help="Kaldi's WSJ text filter."
)
@click.option(
    "--ignore-case/--keep-case",
    default=None,
    help="Whether to ignore letter case.  [default: kaldi keeps it, sclite ignores it]",
)
@click.option(
    "--phrases", type=INPUT_FILE, help="Count the recall of these names and phrases, one per line."
)
@click.option("--name", "names", multiple=True, help="A row's name: give one for each HYP.")
@click.option(
    "--ppl",
    type=(str, INPUT_FILE),
    multiple=True,
    metavar="NAME FILE",
    help="A row's perplexity, as saved from `ppl --json`. Repeat it for other rows.",
)
@click.option("--baseline", metavar="NAME", help="The row to test against.  [default: the first]")
@click.option(
    "--note", "notes", multiple=True, help="A remark to add to the output, in every format."
)
@click.option(
    "--format",
    type=click.Choice([*SUFFIXES.values(), "kaldi"]),
    default="text",
    help="What to print; `kaldi` is compute-wer's three lines for each HYP.",
)
@click.option("--json", "as_json", is_flag=True, help="Short for --format json.")
@click.option(
    "-o",
    "--output",
    "outputs",
    multiple=True,
    metavar="FILE",
    help=f"Save the table ({', '.join(SUFFIXES)}) or the report (.html). Can be repeated.",
)
@click.option("--details", metavar="DIR", help="Write Kaldi's wer_details files here.")
@click.option(
    "--utt2spk",
    type=INPUT_FILE,
    help="The speaker of each utterance.  [default: from REF, the utt2spk beside it, or the ids]",
)
def command(
    reference: str,
    hypotheses: tuple[str, ...],
    normalize: str,
    unit: str | None,
    has_ids: bool | None,
    aligner: str | None,
    filter: str,
    ignore_case: bool | None,
    cer: bool,
    phrases: str | None,
    names: tuple[str, ...],
    ppl: tuple[tuple[str, str], ...],
    baseline: str | None,
    notes: tuple[str, ...],
    format: str,
    as_json: bool,
    outputs: tuple[str, ...],
    details: str | None,
    utt2spk: str | None,
) -> None:
    """Count word errors, and test whether systems really differ.

    REF and each HYP are Kaldi text, parallel lines, a folder with a file for each recording, trn,
    stm, ctm, or a lhotse, NeMo, CSV or TSV manifest. A file that holds both sides, as icefall's
    recogs does, needs no HYP. A missing hypothesis counts as deletions.

    \b
    Example:
      bbos-asr score test.ref exp/first-pass/hyp.txt exp/kn3/hyp.txt \\
        --name "first pass" --name KN3 --ppl KN3 exp/kn3/ppl.json -o report.html
    """
    from bbos_asr.score.comparison import compare
    from bbos_asr.score.conventions import Conventions
    from bbos_asr.score.records import read_perplexities
    from bbos_asr.text.phrases import read_phrases

    if [reference, *hypotheses, phrases, utt2spk].count("-") > 1:
        raise click.UsageError("standard input can be read only once. Name files for the rest.")
    systems = hypotheses or (reference,)
    if names and len(names) != len(systems):
        raise click.UsageError(f"give --name once for each of the {len(systems)} HYP files.")
    if cer and unit not in (None, "char"):
        raise click.UsageError(f"--cer is short for --unit char. Leave it out for --unit {unit}.")
    unit = "char" if cer else unit
    ppl_files = dict(ppl)
    _check_outputs(
        outputs, details, [reference, *hypotheses, *ppl_files.values(), phrases, utt2spk]
    )
    perplexities, perplexity_note = read_perplexities([*ppl_files.values()])
    comparison = compare(
        reference,
        dict(zip(_distinct(names or systems), systems, strict=True)),
        Conventions(aligner or "auto", filter, ignore_case, unit or "auto", normalize),
        baseline=baseline,
        perplexities=dict(zip(ppl_files, perplexities, strict=True)),
        note=" ".join([*notes, perplexity_note]).strip(),
        has_ids=has_ids,
        utt2spk=utt2spk,
        phrases=read_phrases(phrases) if phrases else (),
    )
    rows = comparison.scores[comparison.baseline].hypothesis.origin.pieces
    if not hypotheses and all(row.predicted is None for row in rows):
        raise click.UsageError(f"{reference} holds no hypotheses. Give a HYP after it.")
    _save(comparison, outputs, details, utt2spk)
    _print(comparison, "json" if as_json else format)


def _print(comparison: Comparison, format: str) -> None:
    from bbos_asr.score.comparison import TUNED_ON_INPUT
    from bbos_asr.score.details import kaldi_summary, wer_line

    if format == "kaldi":  # whose lines scripts parse, so that cautions go to the log
        for name in comparison.tuned_on_input:
            log.warning("%s was %s, so its result is too good.", name, TUNED_ON_INPUT)
        click.echo("".join(map(kaldi_summary, comparison.scores.values())), nl=False)
        click.echo(one_line(comparison.note), nl=bool(comparison.note))
        return
    if format == "text":
        for name, score in comparison.scores.items():
            caution = f" ({TUNED_ON_INPUT})" if name in comparison.tuned_on_input else ""
            click.echo(f"{wer_line(score)} {one_line(name)}{caution}")
        click.echo()
    click.echo(comparison.table.render(format), nl=False)


def _distinct(names: tuple[str, ...]) -> list[str]:
    return [f"{n} ({i + 1})" if n in names[:i] else n for i, n in enumerate(names)]


def _check_outputs(outputs: tuple[str, ...], details: str | None, read: list[str | None]) -> None:
    folders = [Path(path) for path in read if path and Path(path).is_dir()]
    inputs = Inputs([*read, *(file for folder in folders for file in folder.iterdir())])
    for pattern in ("scored_*.trn", "*/scored_*.trn") if details else ():
        for path in Path(details or "").glob(pattern):
            inputs.protect(path, "--details")
    for output in outputs:
        if Path(output).suffix.lower() not in [*SUFFIXES, ".html"]:
            raise click.UsageError(f"end {output} in {', '.join(SUFFIXES)} or .html.")
        inputs.protect(output)


def _save(
    comparison: Comparison, outputs: tuple[str, ...], details: str | None, utt2spk: str | None
) -> None:
    from bbos_asr.score.details import write_details

    for output in outputs:
        if output.lower().endswith(".html"):
            from bbos_asr.score.report import write_report

            write_report(comparison, output)
        else:
            comparison.table.save(output)
    for number, (name, score) in enumerate(comparison.scores.items() if details else [], 1):
        subfolder = f"{number}-" + re.sub(r"[^\w.+-]+", "_", name)[-60:]
        folder = Path(details or "", subfolder if len(comparison.scores) > 1 else "")
        write_details(score, folder, utt2spk)
