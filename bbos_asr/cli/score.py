"""`bbos-asr score`: error rates, and whether their differences are real."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bbos_asr.cli._options import INPUT_FILE
from bbos_asr.tables import SUFFIXES, one_line

if TYPE_CHECKING:
    from bbos_asr.score.comparison import Comparison


@click.command()
@click.argument("reference", metavar="REF", type=INPUT_FILE)
@click.argument("hypotheses", metavar="HYP...", type=INPUT_FILE, nargs=-1, required=True)
@click.option(
    "--aligner",
    type=click.Choice(["kaldi", "sclite"]),
    default="kaldi",
    help="Whose costs and ties to follow: compute-wer's or sclite's.",
)
@click.option(
    "--filter", type=click.Choice(["none", "wsj"]), default="none", help="Kaldi's WSJ text filter."
)
@click.option(
    "--ignore-case/--keep-case", default=None, help="[default: kaldi keeps it, sclite ignores it]"
)
@click.option("--cer", is_flag=True, help="Score characters instead of words.")
@click.option("--name", "names", multiple=True, help="A row's name: give one for each HYP.")
@click.option(
    "--ppl",
    type=(str, INPUT_FILE),
    multiple=True,
    metavar="NAME FILE",
    help="A row's perplexity, as saved from `ppl --json`. Repeat it for other rows.",
)
@click.option("--baseline", metavar="NAME", help="The row to test against.  [default: the first]")
@click.option("--note", "notes", multiple=True, help="A remark that stands in every format.")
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
@click.option("--utt2spk", type=INPUT_FILE, help="The speakers.  [default: utt2spk beside REF]")
def command(
    reference: str,
    hypotheses: tuple[str, ...],
    aligner: str,
    filter: str,
    ignore_case: bool | None,
    cer: bool,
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
    """Count word errors, and test whether the systems really differ.

    REF and each HYP are Kaldi text, trn or lhotse supervisions. A missing hypothesis counts as
    deletions. The report plots the tuning.json that lies beside a HYP.

    \b
    Example:
      bbos-asr score test.ref exp/first-pass/hyp.txt exp/kn3/hyp.txt \\
        --name "first pass" --name KN3 --ppl KN3 exp/kn3/ppl.json -o report.html
    """
    from bbos_asr.score.comparison import compare, read_perplexities
    from bbos_asr.score.conventions import Conventions
    from bbos_asr.score.details import kaldi_summary, wer_line

    if names and len(names) != len(hypotheses):
        raise click.UsageError(f"give --name once for each of the {len(hypotheses)} HYP files.")
    if [reference, *hypotheses].count("-") > 1:
        raise click.UsageError("standard input can be read only once. Name files for the rest.")
    ppl_files = dict(ppl)
    _check_outputs(outputs, details, [reference, *hypotheses, *ppl_files.values()])
    comparison = compare(
        reference,
        dict(zip(_distinct(names or hypotheses), hypotheses, strict=True)),
        Conventions(aligner, filter, ignore_case, cer),
        baseline=baseline,
        perplexities=dict(zip(ppl_files, read_perplexities([*ppl_files.values()]), strict=True)),
        note=" ".join(notes),
    )
    _save(comparison, outputs, details, utt2spk)
    format = "json" if as_json else format
    if format == "kaldi":
        click.echo("".join(map(kaldi_summary, comparison.scores.values())), nl=False)
        click.echo(one_line(comparison.note), nl=bool(notes))
        return
    if format == "text":
        lines = [f"{wer_line(s)} {one_line(name)}\n" for name, s in comparison.scores.items()]
        click.echo("".join(lines))
    click.echo(comparison.table.render(format), nl=False)


def _distinct(names: tuple[str, ...]) -> list[str]:
    return [f"{n} ({i + 1})" if n in names[:i] else n for i, n in enumerate(names)]


def _check_outputs(outputs: tuple[str, ...], details: str | None, inputs: list[str]) -> None:
    for path in (Path(name).resolve() for name in inputs if details):
        if path.match("scored_*.trn") and Path(details or "").resolve() in path.parents[:2]:
            raise click.UsageError(f"{path} is an input. Give --details another folder.")
    for output in map(Path, outputs):
        if output.suffix.lower() not in [*SUFFIXES, ".html"]:
            raise click.UsageError(f"end {output} in {', '.join(SUFFIXES)} or .html.")
        if output.resolve() in [Path(path).resolve() for path in inputs]:
            raise click.UsageError(f"{output} is an input. Give -o another name.")


def _save(
    comparison: Comparison, outputs: tuple[str, ...], details: str | None, utt2spk: str | None
) -> None:
    from bbos_asr.score.details import write_details

    for output in outputs:
        if output.lower().endswith(".html"):
            from bbos_asr.score.report import write_report

            write_report(comparison, output, utt2spk=utt2spk)
        else:
            comparison.table.save(output)
    for number, (name, score) in enumerate(comparison.scores.items() if details else [], 1):
        subfolder = f"{number}-" + re.sub(r"[^\w.+-]+", "_", name)[-60:]
        folder = Path(details or "", subfolder if len(comparison.scores) > 1 else "")
        write_details(score, folder, utt2spk)
