"""The BBOS paper's 155 mixtures, on a text of the paper's size."""

from __future__ import annotations

from benchmarks.harness import Peer, Race, Workspace, bbos, run, shell
from benchmarks.ngrams import NOVELS, plain_text


def sweep(work: Workspace) -> Race:
    text = NOVELS / "small.txt.gz"
    annotated = work.cached("small.conllu", lambda path: run(bbos("annotate", text, "-o", path)))
    options = ["--vocab", NOVELS / "vocab.txt", "--dev", NOVELS / "dev.txt"]
    lmplz = shell("lmplz -o 3 -S 1G < {} > {}", plain_text(work, "small"), work / "out.arpa")
    return Race(
        "Sweep of 155 BBOS mixtures, 1.25M annotated words",
        bbos("sweep", annotated, *options, "-o", work / "sweep"),
        [Peer("lmplz, one trigram", lmplz, target=1 / 40)],
        max_megabytes=4000,
    )


ROWS = [sweep]
