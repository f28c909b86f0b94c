"""Combines several systems by decoding the union of their lattices for least Bayes risk."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from bbos_asr.decode.formats.facts import with_frame_shift
from bbos_asr.decode.formats.lists import Hypothesis, make_lists
from bbos_asr.decode.formats.reading import holds_lattices, log_input, read_lattices
from bbos_asr.decode.formats.slf import SECONDS_A_FRAME
from bbos_asr.decode.lattice.fillers import without_silences
from bbos_asr.decode.lattice.lattices import ACOUSTIC, Arcs, Lattices
from bbos_asr.decode.lattice.symbol_table import SymbolTable, WordsLike
from bbos_asr.decode.lattice.topology import sort_arcs
from bbos_asr.decode.lattice.weights import default_weights
from bbos_asr.decode.rescoring.outputs import HYPOTHESES, Outputs, timed_files
from bbos_asr.decode.search.mbr import log_forward, near_best
from bbos_asr.decode.search.paths import start_frames
from bbos_asr.decode.search.word_times import check_word_times
from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath
from bbos_asr.io.result_folder import result_folder
from bbos_asr.parallel import thread_map
from bbos_asr.progress import track
from bbos_asr.text.transcripts import read_transcripts

log = logging.getLogger(__name__)

_UTTERANCES_A_BATCH = 64


def combine(
    systems: Sequence[StrPath],
    output: StrPath,
    *,
    weights: Sequence[float] | None = None,
    words: WordsLike = None,
    ctm: bool = False,
    frame_shift: float | None = None,
) -> Path:
    """Write the combined hypotheses to the folder `output`, and return their file.

    A system is a folder that `rescore` wrote, any other lattices or lists, or a file of
    hypotheses, which then votes with full confidence. `weights` are the systems' shares.
    `frame_shift` is for the systems that do not state their own.
    """
    shares = [1.0] * len(systems) if weights is None else list(weights)
    if len(systems) < 2 or len(shares) != len(systems) or not all(0 < s < math.inf for s in shares):
        raise InputError("give two systems or more, and a weight above 0 for each or for none.")
    if frame_shift is not None and not ctm:
        raise InputError("--frame-shift is for the times of --ctm. Give both, or neither.")
    common, streams = SymbolTable(), []
    for system, share in zip(systems, shares, strict=True):
        batches = _read(system, words)
        if ctm:
            batches = (_in_common_frames(batch, frame_shift) for batch in batches)
        streams.append(_posteriors(batches, share, common))
    outputs = Outputs(mbr=True, ctm=ctm)

    def decode(groups: list[list[Lattices]]) -> dict[str, bytes]:
        union = _union(groups)
        return timed_files(union, union.arcs.costs[ACOUSTIC], outputs)

    groups = _by_utterance(streams)
    pieces = iter(lambda: list(islice(groups, _UTTERANCES_A_BATCH)), [])
    with result_folder(output, last=HYPOTHESES, inputs=[*systems, words]) as folder:
        for files in track(thread_map(decode, pieces), "Batches combined"):
            for name, content in files.items():
                folder.append(name, content)
    return Path(output) / HYPOTHESES


def _read(system: StrPath, words: WordsLike) -> Iterator[Lattices]:
    path = Path(system)
    if path.is_file() and not holds_lattices(path):
        said = read_transcripts(path, hypotheses=True).items()
        votes = (Hypothesis(name, " ".join(text), {}) for name, text in said)
        return make_lists(votes, SymbolTable(), str(path))
    batches = read_lattices(system, None if (path / "words.txt").is_file() else words)
    first = next(batches)
    log_input(system, first)
    return chain([first], batches)


def _in_common_frames(lattices: Lattices, frame_shift: float | None) -> Lattices:
    """Systems may differ in their frames, so all are counted in those of SLF."""
    if lattices.origin.frame_shift is None:
        lattices = lattices.with_origin(with_frame_shift(lattices.origin, frame_shift))
    seconds = start_frames(lattices) * check_word_times(lattices)
    frame = np.rint(seconds / SECONDS_A_FRAME).astype(np.int64)
    arcs = replace(lattices.arcs, frames=frame[lattices.target] - frame[lattices.source])
    origin = replace(lattices.origin, frame_shift=SECONDS_A_FRAME, word_aligned=True)
    return replace(lattices, arcs=arcs, origin=origin)


def _posteriors(
    batches: Iterable[Lattices], share: float, common: SymbolTable
) -> Iterator[Lattices]:
    """One lattice at a time, in the `common` labels, with posteriors that sum to `share`."""
    for batch in map(without_silences, batches):
        batch, cost = near_best(batch, default_weights(batch.origin).nats(batch))
        forward = log_forward(batch.start, batch.source, batch.target, cost)
        is_final = batch.arcs.word < 0
        cost[is_final] += forward[batch.target[is_final]] - math.log(share)
        word, spellings, labels = common.from_spellings(batch.arcs.word, batch.words)
        arcs = replace(batch.arcs, word=word, costs={ACOUSTIC: cost})
        batch = replace(
            batch, arcs=arcs, words=spellings, labels=labels, alignment=batch.alignment[:0]
        )
        yield from (batch.select([i]) for i in range(len(batch)))


def _by_utterance(streams: Sequence[Iterator[Lattices]]) -> Iterator[list[Lattices]]:
    """Each utterance's lattices. Only those that come out of order wait in memory."""
    early: list[dict[str, Lattices]] = [{} for _ in streams]
    partial, complete = [], 0
    for k, stream in enumerate(streams):
        while lattice := early[k].pop(next(iter(early[k]))) if early[k] else next(stream, None):
            name, group = lattice.ids[0], [lattice]
            for waiting, other in zip(early[k + 1 :], streams[k + 1 :], strict=True):
                while name not in waiting and (ahead := next(other, None)):
                    waiting[ahead.ids[0]] = ahead
                group += [waiting.pop(name)] if name in waiting else []
            complete += len(group) == len(streams)
            partial += [name] if len(group) < len(streams) else []
            yield group
    if not complete:
        raise InputError("the systems have no utterance in common. Give results of one test set.")
    if partial:
        log.warning(
            "%d utterances, such as %s, are missing from a system.", len(partial), partial[0]
        )


def _union(groups: Sequence[Sequence[Lattices]]) -> Lattices:
    members = Lattices.concatenate([lattice for group in groups for lattice in group])
    start = members.first_node[-1] + np.arange(len(groups))
    source = np.append(members.source, np.repeat(start, [len(group) for group in groups]))
    layout = sort_arcs(start, source, np.append(members.target_or_end, members.start))
    arcs = Arcs.concatenate([members.arcs, Arcs.free(np.zeros(len(members), np.int64))])
    return replace(members.with_layout(layout, arcs), ids=[group[0].ids[0] for group in groups])
