"""Training and scoring the SuperARV model, beside KenLM on a trigram of the same text."""

from __future__ import annotations

from pathlib import Path

from benchmarks.harness import Command, Peer, Race, Workspace, bbos, run, shell
from benchmarks.ngrams import NOVELS, plain_text


def annotated_novels(work: Workspace) -> Path:
    text = NOVELS / "small.txt.gz"
    return work.cached("small.conllu", lambda path: run(bbos("annotate", text, "-o", path)))


def _train(work: Workspace, output: Path) -> Command:
    options = ["--vocab", NOVELS / "vocab.txt", "--dev", NOVELS / "dev.txt"]
    return bbos("train", "superarv", annotated_novels(work), *options, "-o", output)


def _lmplz(work: Workspace, output: Path) -> Command:
    return shell("lmplz -o 3 -S 1G < {} > {}", plain_text(work, "small"), output)


def train(work: Workspace) -> Race:
    return Race(
        "SuperARV training, 1.25M annotated words",
        _train(work, work / "out.lm"),
        [Peer("lmplz, one trigram", _lmplz(work, work / "out.arpa"), target=1 / 20)],
    )


def score(work: Workspace) -> Race:
    """The text is ten times the training text, so most of it is new to both models."""
    ours = work.cached("superarv.lm", lambda path: run(_train(work, path)))
    arpa = work.cached("superarv-peer.arpa", lambda path: run(_lmplz(work, path)))
    theirs = work.cached("superarv-peer.klm", lambda path: run(["build_binary", arpa, path]))
    text = plain_text(work, "train")
    return Race(
        "SuperARV perplexity of 12.8M words",
        bbos("ppl", ours, text),
        [Peer("KenLM query, a trigram", shell("query -v summary {} < {}", theirs, text), 1 / 15)],
    )


ROWS = [train, score]
