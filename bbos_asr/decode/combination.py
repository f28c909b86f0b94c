"""Combines several systems by decoding the union of their lattices for least Bayes risk."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from bbos_asr.decode.formats.lists import Hypothesis, make_lists
from bbos_asr.decode.formats.reading import holds_lattices, read_lattices
from bbos_asr.decode.formats.slf import SECONDS_A_FRAME
from bbos_asr.decode.lattice.lattices import ACOUSTIC, Arcs, Lattices
from bbos_asr.decode.lattice.symbol_table import SymbolTable, WordsLike
from bbos_asr.decode.lattice.topology import sort_arcs
from bbos_asr.decode.lattice.weights import default_weights, folder_weights
from bbos_asr.decode.rescoring.outputs import HYPOTHESES, Outputs, timed_files
from bbos_asr.decode.search.mbr import log_forward, near_best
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
    frame_shift: float = SECONDS_A_FRAME,
) -> Path:
    """Write the combined hypotheses to the folder `output`, and return their file.

    A system is a folder that `rescore` wrote, any other lattices or lists, or a file of
    hypotheses, which then votes with full confidence. `weights` are the systems' shares.
    """
    shares = [1.0] * len(systems) if weights is None else list(weights)
    if len(systems) < 2 or len(shares) != len(systems) or not all(0 < s < math.inf for s in shares):
        raise InputError("give two systems or more, and a weight above 0 for each or for none.")
    common = SymbolTable()
    streams = [
        _posteriors(s, share, words, common) for s, share in zip(systems, shares, strict=True)
    ]
    outputs = Outputs(mbr=True, ctm=ctm, frame_shift=frame_shift)

    def decode(groups: list[list[Lattices]]) -> dict[str, bytes]:
        union = _union(groups)
        return timed_files(union, union.arcs.costs[ACOUSTIC], outputs)

    groups = _by_utterance(streams)
    batches = iter(lambda: list(islice(groups, _UTTERANCES_A_BATCH)), [])
    with result_folder(output, last=HYPOTHESES, inputs=[*systems, words]) as folder:
        for files in track(thread_map(decode, batches), "Batches combined"):
            for name, content in files.items():
                folder.append(name, content)
    return Path(output) / HYPOTHESES


def _posteriors(
    system: StrPath, share: float, words: WordsLike, common: SymbolTable
) -> Iterator[Lattices]:
    """One lattice at a time, in the `common` labels, with posteriors that sum to `share`."""
    path = Path(system)
    if path.is_file() and not holds_lattices(path):
        said = read_transcripts(path).items()
        votes = (Hypothesis(name, " ".join(text), {}) for name, text in said)
        batches = make_lists(votes, SymbolTable(), str(path))
    else:
        batches = read_lattices(system, None if (path / "words.txt").is_file() else words)
    saved = folder_weights(path)
    for batch in batches:
        weights = saved or default_weights(batch.origin)
        batch, cost = near_best(batch, weights.cost(batch.arcs) / weights.nat)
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
    layout = sort_arcs(start, source, np.append(members.loose_target, members.start))
    arcs = Arcs.concatenate([members.arcs, Arcs.free(np.zeros(len(members), np.int64))])
    return replace(members.with_layout(layout, arcs), ids=[group[0].ids[0] for group in groups])
