"""Scoring and rescoring with `best`, beside n-grams of the same text."""

from __future__ import annotations

from pathlib import Path

from benchmarks.harness import Command, Peer, Race, Workspace, bbos, run, shell
from benchmarks.ngrams import NOVELS, plain_text
from benchmarks.rescoring import LATTICES, WORDS
from benchmarks.superarv import annotated_novels

VOCABULARY = ["--vocab", NOVELS / "vocab.txt"]


def _model(work: Workspace) -> Path:
    def train(path: Path) -> None:
        options = [*VOCABULARY, "--dev", NOVELS / "dev.txt", "-o", path]
        run(bbos("train", "best", annotated_novels(work), *options))

    return work.cached("best.lm", train)


def _kneser_ney(work: Workspace, order: int, suffix: str) -> Path:
    def train(path: Path) -> None:
        run(bbos("train", "kn", NOVELS / "small.txt.gz", "--order", order, *VOCABULARY, "-o", path))

    return work.cached(f"best-peer-{order}.{suffix}", train)


def score(work: Workspace) -> Race:
    """The text is ten times the training text, so most of it is new to both models."""
    arpa = _kneser_ney(work, 4, "arpa")
    theirs = work.cached("best-peer.klm", lambda path: run(["build_binary", arpa, path]))
    text = plain_text(work, "train")
    return Race(
        "Perplexity of 12.8M words under best",
        bbos("ppl", _model(work), text),
        [Peer("KenLM query, a 4-gram", shell("query -v summary {} < {}", theirs, text), 1 / 15)],
    )


def rescore(work: Workspace) -> Race:
    def with_model(model: Path) -> Command:
        options = ["--words", WORDS, "--old-lm", LATTICES / "first-pass.arpa.gz", "--no-lattices"]
        output = work / f"with-{model.name}"
        return bbos("rescore", LATTICES / "test", *options, "--lm", model, "-o", output)

    return Race(
        "Rescore 90 lattices with best",
        with_model(_model(work)),
        [Peer("ours with a trigram", with_model(_kneser_ney(work, 3, "lm")), 1 / 5)],
    )


ROWS = [score, rescore]
