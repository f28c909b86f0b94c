"""Training `best` on 37M words, the size of WSJ's text: `python -m benchmarks.best_large`.

It takes too long to be a row of the benchmark. The text is made of perturbed copies of the novels,
so it shows what training costs, and its perplexity means nothing.
"""

from __future__ import annotations

from pathlib import Path

from bbos_asr.io.files import cache_dir
from bbos_asr.lm.best.reading import parsed_sample
from bbos_asr.lm.corpus import read_corpus
from benchmarks.harness import Workspace, bbos, open_workspace, run
from benchmarks.ngrams import NOVELS, write_perturbed_copies

COPIES = 37 / 12.8


def large_text(work: Workspace) -> Path:
    return work.cached("best-large.txt", lambda path: write_perturbed_copies(work, COPIES, path))


def main() -> None:
    work = open_workspace(cache_dir() / "benchmarks")
    text, model = large_text(work), work / "best-large.lm"
    corpus = read_corpus(text)
    parsed_sample(corpus, corpus, None, None)  # into the cache, so that parsing is not timed
    timing = run(bbos("train", "best", text, "--dev", NOVELS / "dev.txt", "-o", model))
    print(timing.output)
    print(
        f"{timing.wall_seconds:.0f} s, {timing.cpu_seconds:.0f} CPU s, "
        f"{timing.peak_megabytes:.0f} MB of memory, a file of {model.stat().st_size >> 20} MB"
    )


if __name__ == "__main__":
    main()
