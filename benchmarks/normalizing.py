"""Spoken form of the earnings calls' transcripts."""

from __future__ import annotations

from benchmarks.harness import DATA, Peer, Race, Workspace, bbos, python

PROSE = DATA / "earnings/text/train-raw.txt.gz"

# It goes the other way, from words to digits, but is what most people normalise English with.
WHISPER = """
import gzip, sys
from whisper_normalizer.english import EnglishTextNormalizer
normalize = EnglishTextNormalizer()
with gzip.open(sys.argv[1], "rt") as lines, open(sys.argv[2], "w") as output:
    output.writelines(normalize(line) + "\\n" for line in lines)
"""


def spoken_form(work: Workspace) -> Race:
    peer = python("-c", WHISPER, PROSE, work / "whisper-form.txt")
    return Race(
        "Normalising 1.27M words of prose",
        bbos("normalize", PROSE, "-o", work / "spoken-form.txt"),
        [Peer("whisper-normalizer", peer, target=2)],
    )


ROWS = [spoken_form]
