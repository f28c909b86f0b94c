"""What is written for each batch of rescored lattices."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from bbos_asr.decode.formats import k2
from bbos_asr.decode.formats.conversion import slf_files
from bbos_asr.decode.formats.formatted import AsScored, ranked_entries
from bbos_asr.decode.formats.kaldi import encode_archive
from bbos_asr.decode.formats.lists import encode_table
from bbos_asr.decode.formats.reading import KALDI_JOB_NAME
from bbos_asr.decode.lattice.fillers import without_silences
from bbos_asr.decode.lattice.lattices import ACOUSTIC, Lattices
from bbos_asr.decode.lattice.origin import Origin
from bbos_asr.decode.lattice.weights import Grid, Weights
from bbos_asr.decode.rescoring.rescorer import Rescorer
from bbos_asr.decode.rescoring.stage import Notes
from bbos_asr.decode.search.mbr import timed_words
from bbos_asr.decode.search.nbest import check_list_size, nbest_paths
from bbos_asr.decode.search.paths import best_paths, oracle_paths
from bbos_asr.decode.search.splicing import splice
from bbos_asr.decode.search.word_times import check_word_times, ctm_lines
from bbos_asr.io.files import StrPath
from bbos_asr.io.result_folder import compressed
from bbos_asr.kernel import Floats

HYPOTHESES, TABLE, CTM = "hyp.txt", "nbest.tsv", "hyp.ctm"


@dataclass(frozen=True)
class Outputs:
    """What to write beside hyp.txt.

    Args:
        lattices: the rescored lattices or lists, in the input's format.
        nbest: this many distinct hypotheses an utterance, in nbest.tsv.
        mbr: make hyp.txt the hypotheses of least Bayes risk, not the best paths.
        ctm: hyp.ctm, with times and confidences.
        oracle: references, to write the closest paths to oracle.txt.
        grid: best paths at each of its points, in penalty_P/LMWT.txt.
    """

    lattices: bool = True
    nbest: int | None = None
    mbr: bool = False
    ctm: bool = False
    oracle: StrPath | None = None
    grid: Grid | None = None

    def __post_init__(self) -> None:
        check_list_size(1 if self.nbest is None else self.nbest)  # before tuning takes its time


@dataclass
class Written:
    """What one batch adds to each file."""

    utterances: int
    origin: Origin
    notes: Notes
    files: dict[str, bytes] = field(default_factory=dict)
    headers: dict[str, bytes] = field(default_factory=dict)
    tensors: dict[str, Any] | None = None


@dataclass(frozen=True)
class Job:
    """Rescores and encodes one batch. It pickles, so it can run on another machine."""

    rescorer: Rescorer
    weights: Weights
    outputs: Outputs
    held_out: Mapping[str, Weights] = field(default_factory=dict)
    """Other weights for choosing some utterances' hypotheses, as cross-validation needs."""

    def __call__(self, shard: tuple[Lattices, Mapping[str, Sequence[str]] | None]) -> Written:
        original, references = shard
        rescored, notes = self.rescorer(original, self.weights)
        lattices = self.rescorer.folded(rescored, self.weights)
        written = Written(len(lattices), lattices.origin, notes)
        for part, weights in self._parts(rescored) if self.held_out else [(lattices, self.weights)]:
            for name, content in self._hypotheses(part, weights).items():
                written.files[name] = written.files.get(name, b"") + content
        if references is not None:
            is_plain = original.arcs.written is None
            oracle = (
                oracle_paths(without_silences(original), references)
                if is_plain
                else AsScored(references).oracle(original)
            )
            written.files["oracle.txt"] = kaldi_text(oracle.transcripts())
        if self.outputs.grid is not None:
            written.files |= _grid_files(lattices, self.weights, self.outputs.grid)
        if self.outputs.lattices:
            self._add_lattices(lattices, written)
        if self.outputs.nbest:
            lists = self._ranked(lattices, self.outputs.nbest)
            written.headers[TABLE], written.files[TABLE] = encode_table(lists)
        written.files = compressed(written.files)
        return written

    def _parts(self, lattices: Lattices) -> Iterator[tuple[Lattices, Weights]]:
        """Runs of utterances that have the same weights."""
        own_weights = [self.held_out.get(name, self.weights) for name in lattices.ids]
        for weights, places in groupby(range(len(lattices)), own_weights.__getitem__):
            yield lattices.select(list(places)), weights

    def _hypotheses(self, lattices: Lattices, weights: Weights) -> dict[str, bytes]:
        outputs = self.outputs
        if outputs.mbr or outputs.ctm:
            return timed_files(lattices, weights.nats(lattices), outputs)
        if weights.splice and lattices.are_lists:
            return {HYPOTHESES: kaldi_text(splice(lattices, weights.cost(lattices.arcs)))}
        return {HYPOTHESES: kaldi_text(self.rescorer.best_paths(lattices, weights).transcripts())}

    def _ranked(self, lattices: Lattices, n: int) -> Lattices:
        return nbest_paths(lattices, self.weights.cost(lattices.arcs), n).as_lists()

    def _add_lattices(self, lattices: Lattices, written: Written) -> None:
        if lattices.arcs.written is not None:
            lattices = ranked_entries(lattices, self.weights.cost(lattices.arcs)).as_lists()
        elif lattices.are_lists:
            lattices = self._ranked(lattices, np.diff(lattices.first_arc)[lattices.start].max())
        if lattices.origin.format == "kaldi":
            name = Path(lattices.origin.path or "").name
            content = b"".join(part for entry in encode_archive(lattices) for part in entry)
            written.files[name if KALDI_JOB_NAME.fullmatch(name) else "lat.1.gz"] = content
        elif lattices.origin.format == "slf":
            written.files |= slf_files(lattices)
        elif lattices.origin.format == "k2":
            written.tensors = k2.to_tensors(lattices)
        else:
            written.headers[TABLE], written.files[TABLE] = encode_table(lattices)


def kaldi_text(transcripts: Mapping[str, Sequence[str]]) -> bytes:
    return "".join(" ".join([name, *words]) + "\n" for name, words in transcripts.items()).encode()


def timed_files(lattices: Lattices, nats: Floats, outputs: Outputs) -> dict[str, bytes]:
    """hyp.txt and, if it is asked for, hyp.ctm."""
    frame_shift = check_word_times(lattices) if outputs.ctm else None
    timed = timed_words(lattices, nats, minimise_risk=outputs.mbr)
    hypotheses = {name: [each.word for each in words] for name, words in timed.items()}
    if lattices.arcs.written is not None:  # only an entry has formatting, so the closest stands in
        hypotheses = oracle_paths(
            ranked_entries(lattices, nats).as_lists(), hypotheses
        ).transcripts()
    files = {HYPOTHESES: kaldi_text(hypotheses)}
    if frame_shift is not None:
        files[CTM] = ctm_lines(timed, frame_shift).encode()
    return files


def _grid_files(lattices: Lattices, weights: Weights, grid: Grid) -> dict[str, bytes]:
    files, acoustic = {}, lattices.arcs.costs[ACOUSTIC]
    for penalty in grid.penalties:
        graph = Weights(1.0, penalty, weights.columns).graph_cost(lattices.arcs)
        for lm_weight in grid.lm_weights:
            best = best_paths(lattices, acoustic + lm_weight * graph)
            files[f"penalty_{float(penalty)}/{lm_weight:g}.txt"] = kaldi_text(best.transcripts())
    return files
