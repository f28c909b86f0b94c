"""CTC decoding beside flashlight and pyctcdecode: `python -m benchmarks.ctc` plots WER by time.

All three get the same posteriors and the same ARPA 4-gram, with weights that were tuned on dev.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

import click

from bbos_asr.decode.first_pass.ctc import Beams
from bbos_asr.errors import require
from bbos_asr.io.files import cache_dir, read_lines
from bbos_asr.score.comparison import compare
from bbos_asr.tables import Column, Row, Table
from benchmarks.harness import (
    DATA,
    ROOT,
    Command,
    Peer,
    Race,
    Workspace,
    bbos,
    best_of,
    open_workspace,
    run,
)

EARNINGS = DATA / "earnings"
TEXT, TOKENS = EARNINGS / "text/train.txt.gz", EARNINGS / "tokens.txt"
TEST, TEST_REFERENCES = EARNINGS / "test/posteriors.npz", EARNINGS / "test/text"
TUNING = ["--tune", EARNINGS / "dev/posteriors.npz", "--tune-ref", EARNINGS / "dev/text"]

PEERS_FOLDER = cache_dir() / "oracles/ctc-peers"
OURS = "bbos-asr"
DEFAULT_BEAM = Beams().hypotheses
BEAMS = {
    OURS: sorted({5, 10, 25, DEFAULT_BEAM, 250}),
    "flashlight": [10, 25, 100, 500],
    "pyctcdecode": [10, 100, 500],
}
BASELINE = "flashlight", 500
_DETAILS = {"SUB", "DEL", "INS", "SER"}


def four_gram(work: Workspace) -> Path:
    return work.cached(
        "earnings-kn4.arpa", lambda path: run(bbos("train", "kn", TEXT, "--order", 4, "-o", path))
    )


def tuned_weights(work: Workspace) -> Path:
    """Tuned anew for each run, as the decoder may have changed. This is not timed."""
    folder = work / "ctc-tuned"
    run(bbos("decode", TEST, "--tokens", TOKENS, "--lm", four_gram(work), *TUNING, "-o", folder))
    return folder / "weights.json"


def _hypotheses(work: Workspace, decoder: str, beam: int) -> Path:
    return work / f"ctc-{decoder}-{beam}" / "hyp.txt"


def _our_command(work: Workspace, beam: int, weights: Path) -> Command:
    options = ["--tokens", TOKENS, "--lm", four_gram(work), "--weights", weights]
    options += ["--beam", beam, "--nj", 1]  # one core, as the peers use
    return bbos("decode", TEST, *options, "-o", _hypotheses(work, OURS, beam).parent)


def _peer_command(work: Workspace, peer: str, beam: int) -> Command:
    def list_words(path: Path) -> None:
        words = {word for _, line in read_lines(TEXT) for word in line.split()}
        path.write_text("".join(f"{word}\n" for word in sorted(words)))

    run([ROOT / "local/install_ctc_peers.sh", sys.executable, PEERS_FOLDER])
    (output := _hypotheses(work, peer, beam)).parent.mkdir(exist_ok=True)
    program = [PEERS_FOLDER / "bin/python", ROOT / "benchmarks/peers/ctc_decode.py", peer]
    words = work.cached("earnings-words.txt", list_words)
    return [*program, TEST, TOKENS, four_gram(work), words, beam, output]


def decode(work: Workspace) -> Race:
    def no_more_errors(*_: str) -> None:
        files = {OURS: _hypotheses(work, OURS, DEFAULT_BEAM), "peer": _hypotheses(work, *BASELINE)}
        scores = compare(TEST_REFERENCES, files).scores
        ours, theirs = (scores[name].total.wer for name in files)
        assert ours <= theirs, f"our WER is {ours:.2f}, and flashlight's {theirs:.2f}"

    return Race(
        "CTC decoding of 13 minutes, a 4-gram, lattices written",
        _our_command(work, DEFAULT_BEAM, tuned_weights(work)),
        [Peer("flashlight, beam 500", _peer_command(work, *BASELINE), target=10)],
        check=no_more_errors,
    )


def _name(decoder: str, beam: int) -> str:
    return f"{decoder}, beam {beam}"


def _measured(work: Workspace, runs: int) -> Table:
    """Each decoder's time at each beam, its WER, and paired tests against the baseline."""
    weights, rows, files = tuned_weights(work), [], {}
    run(_our_command(work, DEFAULT_BEAM, weights))  # compiles the kernels
    for decoder, beams in BEAMS.items():
        for beam in beams:
            click.echo(f"{_name(decoder, beam)} ...", err=True)
            if decoder == OURS:
                command = _our_command(work, beam, weights)
            else:
                command = _peer_command(work, decoder, beam)
            seconds = best_of(command, runs).cpu_seconds
            rows.append({"decoder": decoder, "beam": beam, "cpu_seconds": seconds})
            files[_name(decoder, beam)] = _hypotheses(work, decoder, beam)
    scored = compare(TEST_REFERENCES, files, baseline=_name(*BASELINE)).table
    columns = [Column("Decoder", "{name}", left=True), Column("CPU s", "{cpu_seconds:.1f}")]
    columns += [each for each in scored.columns[1:] if each.title not in _DETAILS]
    return Table(columns, [row | dict(more) for row, more in zip(rows, scored.rows, strict=True)])


def plot(rows: Sequence[Row], path: Path) -> None:
    figure = require("matplotlib.figure", "ontology").Figure((7, 4.2))
    axes = figure.subplots()
    for decoder, colour in zip(BEAMS, ["#0072b2", "#d55e00", "#009e73"], strict=True):
        own = sorted((r for r in rows if r["decoder"] == decoder), key=lambda r: r["cpu_seconds"])
        points = [(row["cpu_seconds"], row["wer"]) for row in own]
        axes.plot(*zip(*points, strict=True), "o-", color=colour, label=decoder)
        for row, point in zip(own, points, strict=True):
            beam = str(row["beam"])
            axes.annotate(beam, point, (4, 4), textcoords="offset points", fontsize=8, color=colour)
    axes.set(xscale="log", xlabel="CPU seconds of the whole process", ylabel="WER, %")
    axes.set_title("An earnings call of 13 minutes; each point is labelled with its beam", size=10)
    axes.xaxis.set_major_locator(
        require("matplotlib.ticker", "ontology").LogLocator(subs=(1, 2, 5))
    )
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.margins(0.07)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=120, bbox_inches="tight")


@click.command(context_settings={"show_default": True})
@click.option("--work", type=Path, default=cache_dir() / "benchmarks", help="Keeps the inputs.")
@click.option("--plot", "image", type=Path, default=ROOT / "docs/ctc-speed.png")
@click.option("--runs", type=click.IntRange(min=1), default=3, help="Most runs of a job.")
def main(work: Path, image: Path, runs: int) -> None:
    """Print each decoder's WER and time at several beams, and plot them."""
    table = _measured(open_workspace(work), runs)
    click.echo(table.render("markdown"))
    plot(table.rows, image)


ROWS = [decode]

if __name__ == "__main__":
    main()
