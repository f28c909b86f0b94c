"""Inputs in three sizes. The text is WordNet's glosses, on which nothing here was tuned."""

from __future__ import annotations

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np

from bbos_asr.decode import Lattices, read_lattices, write_lattices
from bbos_asr.resources import nltk_corpus
from bbos_asr.text.transcripts import read_transcripts
from benchmarks.harness import DATA, Workspace

LATTICES, LISTS, SPEECH = DATA / "lattices/librispeech", DATA / "nbest/test_other", DATA / "speech"
WORDS, OLD_LM = LATTICES / "words.txt", LATTICES / "first-pass.arpa.gz"
POSTERIORS, TOKENS = DATA / "earnings/test/posteriors.npz", DATA / "earnings/tokens.txt"
CALLS = DATA / "earnings/calls"
NEURAL_LM = "distilbert/distilgpt2"
SCALES = {"tiny": 0.01, "usual": 1, "tenfold": 10}
_USUAL_SENTENCES, _DEV_SENTENCES, _USUAL_RECORDINGS = 16_000, 2000, 5
_USUAL_PHRASES, _USUAL_NEURAL_LISTS = 1000, 20


@cache
def _glosses() -> list[str]:
    synsets = nltk_corpus("wordnet").all_synsets()
    texts = (text for synset in synsets for text in (synset.definition(), *synset.examples()))
    lines = sorted({" ".join(re.findall(r"[A-Z][A-Z']*", text.upper())) for text in texts} - {""})
    random.Random(0).shuffle(lines)
    return lines


@dataclass(frozen=True)
class Inputs:
    """Each file is made when it is first asked for. Larger sets of speech are renamed copies."""

    work: Workspace
    scale: float

    def _lines(self, name: str, lines: Iterator[str]) -> Path:
        return self.work.cached(name, lambda path: path.write_text("\n".join([*lines, ""])))

    def _scaled(self, items: list) -> Iterator[tuple[int, list]]:
        share = items[: max(int(self.scale * len(items)), 1)]
        return enumerate([share] * max(int(self.scale), 1))

    @property
    def text(self) -> Path:
        def lines() -> Iterator[str]:
            yield from _glosses()[_DEV_SENTENCES:][: int(self.scale * _USUAL_SENTENCES)]

        return self._lines("train.txt", lines())

    @property
    def prose(self) -> Path:
        lines = enumerate(self.text.read_text().splitlines())
        return self._lines("prose.txt", (f"{s.capitalize()}, at ${n % 900}.50." for n, s in lines))

    @property
    def posteriors(self) -> Path:
        def save(path: Path) -> None:
            copies = self._scaled(list(np.load(POSTERIORS).items()))
            np.savez(path, **{f"{n}-{name}": matrix for n, own in copies for name, matrix in own})

        return self.work.cached("posteriors.npz", save)

    @property
    def posterior_references(self) -> Path:
        def lines() -> Iterator[str]:
            said = read_transcripts(POSTERIORS.with_name("text"))
            for copy, names in self._scaled(list(np.load(POSTERIORS))):
                yield from (f"{copy}-{name} {' '.join(said[name])}" for name in names)

        return self._lines("posteriors.ref", lines())

    @property
    def phrases(self) -> Path:
        def lines() -> Iterator[str]:
            last_words = dict.fromkeys(" ".join(line.split()[-2:]) for line in _glosses())
            yield from islice(last_words, int(self.scale * _USUAL_PHRASES))

        return self._lines("phrases.txt", lines())

    @property
    def dev(self) -> Path:
        def lines() -> Iterator[str]:
            yield from _glosses()[: int(min(self.scale, 1) * _DEV_SENTENCES)]

        return self._lines("dev.txt", lines())

    @property
    def treebank(self) -> Path:
        return self.work / "train.conllu"  # the first command writes it

    def _table(self, name: str, source: Path) -> Path:
        rows = self._scaled(source.read_text().splitlines())
        return self._lines(name, (f"{copy}-{row}" for copy, own in rows for row in own))

    def _recognised(self, name: str, source: Path, to: str) -> Path:
        def batches() -> Iterator[Lattices]:
            whole = Lattices.concatenate(list(read_lattices(source, WORDS)))
            for copy, places in self._scaled(sorted(range(len(whole)), key=whole.ids.__getitem__)):
                part = whole.select(places)
                yield replace(part, ids=[f"{copy}-{each}" for each in part.ids])

        return self.work.cached(name, lambda path: write_lattices(batches(), path, to))

    @property
    def lattices(self) -> Path:
        return self._recognised("lattices.ark", LATTICES / "test", "kaldi")

    @property
    def lattice_references(self) -> Path:
        return self._table("lattices.ref", LATTICES / "test/ref.txt")

    @property
    def lists(self) -> Path:
        return self._recognised("lists.tsv", LISTS, "nbest")

    @property
    def few_lists(self) -> Path:
        """For a pretrained LM. None is a copy, since it scores each distinct sentence once."""

        def write(path: Path) -> None:
            whole = Lattices.concatenate(list(read_lattices(LISTS)))
            count = min(max(int(self.scale * _USUAL_NEURAL_LISTS), 1), len(whole))
            write_lattices([whole.select(range(count))], path, "nbest")

        return self.work.cached("few-lists.tsv", write)

    def calls(self, system: str) -> Path:
        """A folder of formatted transcripts, with one file for each whole call."""
        for copy, paths in self._scaled(sorted((CALLS / system).iterdir())):
            for path in paths:
                self._lines(f"{system}/{copy}-{path.name}", iter(path.read_text().splitlines()))
        return self.work / system

    @property
    def list_references(self) -> Path:
        return self._table("lists.ref", LISTS / "ref.txt")

    @property
    def speech(self) -> Path:
        for name in ("wav.scp", "text"):
            rows = (SPEECH / name).read_text().replace(" audio/", f" {SPEECH}/audio/").splitlines()
            copies = self._scaled(rows[:_USUAL_RECORDINGS])
            self._lines(f"speech/{name}", (f"{n}-{row}" for n, own in copies for row in own))
        return self.work / "speech"
