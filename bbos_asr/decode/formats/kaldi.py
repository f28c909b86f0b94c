"""Where Kaldi's lattices differ from ours: final weights, one arc a frame, and N-best archives."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from bbos_asr.arrays.ragged import offsets, owners
from bbos_asr.decode.formats.kaldi_binary import encode_binary
from bbos_asr.decode.formats.kaldi_text import encode_text
from bbos_asr.decode.lattice.lattices import EPSILON, FINAL, Arcs, Lattices, chains, split_arcs
from bbos_asr.decode.lattice.topology import sort_arcs
from bbos_asr.decode.search.paths import Paths, list_entries
from bbos_asr.errors import InputError
from bbos_asr.kernel import Ints

log = logging.getLogger(__name__)

MAX_FRAMES_WRITTEN = 1 << 29

_RANKED = re.compile(r"(.+)-([1-9]\d{0,8})")


def encode_archive(
    lattices: Lattices, *, binary: bool = True, compact: bool = True
) -> list[tuple[bytes, bytes]]:
    """Each entry's key with its space, and its lattice. A list gives entries `ID-1`, `ID-2`, ..."""
    if lattices.arcs.frames.sum() > MAX_FRAMES_WRITTEN:
        raise InputError(
            f"the alignments from {lattices.ids[0]} on are too long to write. "
            "Prune the lattices, or cut the recordings.",
            lattices.origin.path,
        )
    if lattices.are_lists:
        lattices = _one_lattice_an_entry(lattices)
    bodies = (encode_binary if binary else encode_text)(_fitted(lattices, compact), compact)
    return [(f"{name} ".encode(), body) for name, body in zip(lattices.ids, bodies, strict=True)]


def _fitted(lattices: Lattices, compact: bool) -> Lattices:
    """Leave a node one final arc at most, as its first; and unless `compact`, an arc one frame."""
    is_final, source = lattices.arcs.word == FINAL, lattices.source
    if compact and (lattices.first_arc[source[is_final]] == np.flatnonzero(is_final)).all():
        return lattices
    order = np.lexsort((~is_final, source))
    arcs, is_final = lattices.arcs[order], is_final[order]
    detour = is_final & (lattices.first_arc[source] != np.arange(len(arcs)))
    if compact:
        pieces = 1 + detour
    else:
        pieces = np.maximum(arcs.frames, 1) + (detour | is_final & (arcs.frames > 0))
    first = offsets(pieces)
    whole = arcs[owners(first)]
    step = np.arange(first[-1]) - np.repeat(first[:-1], pieces)
    word = np.where((step == 0) & (whole.word != FINAL), whole.word, EPSILON)
    word[first[1:][is_final] - 1] = FINAL
    frames = whole.frames * (step == 0) if compact else (step < whole.frames).astype(np.int64)
    costs = {name: cost * (step == 0) for name, cost in whole.costs.items()}
    ends = split_arcs(source, lattices.loose_target[order], pieces, lattices.first_node[-1])
    split = Arcs(word, costs, frames, whole.first_frame + step)
    return lattices.with_layout(sort_arcs(lattices.start, *ends), split)


def _one_lattice_an_entry(lists: Lattices) -> Lattices:
    entries = list_entries(lists)
    each = np.arange(len(entries.owner))
    ranks = 1 + each - np.searchsorted(entries.owner, entries.owner)
    ids = [f"{lists.ids[i]}-{rank}" for i, rank in zip(entries.owner, ranks, strict=True)]
    layout = chains(each, entries.first_step, len(each))
    return replace(lists.with_layout(layout, lists.arcs[entries.arcs]), ids=ids)


def with_lists_gathered(batches: Iterable[Lattices]) -> Iterator[Lattices]:
    """Pass an archive on, as N-best lists if it is one from `lattice-to-nbest`."""
    batches = iter(batches)
    first = next(batches, None)
    if first is None:
        return
    if not _is_nbest(first):
        yield from chain([first], batches)
        return
    log.info("%s holds single paths ID-1, ID-2, ...: reading N-best lists.", first.origin.path)
    held = first
    for batch in batches:  # a list may go on in the next batch
        joined = Lattices.concatenate([held, batch])
        last = _list_offsets(joined)[-2]
        if last:
            yield _gather(joined.select(range(last)))
        held = _without_spare_frames(joined.select(range(last, len(joined))))
    yield _gather(held)


def _without_spare_frames(lattices: Lattices) -> Lattices:
    arcs = replace(lattices.arcs, first_frame=offsets(lattices.arcs.frames)[:-1])
    return replace(lattices, arcs=arcs, alignment=lattices.frame_ids())


def _list_offsets(entries: Lattices) -> Ints:
    first, previous = [], ("", 0)
    is_linear = np.diff(entries.arc_offsets) == np.diff(entries.first_node) - 1
    for i, name in enumerate(entries.ids):
        match = _RANKED.fullmatch(name)
        ranked = (match[1], int(match[2])) if match and is_linear[i] else None
        if ranked is None or (ranked[1] > 1 and ranked != (previous[0], previous[1] + 1)):
            raise InputError(
                f"{name} does not continue the N-best lists before it. Keep lattices apart from "
                "lists, and each list's entries in order.",
                entries.origin.path,
            )
        if ranked[1] == 1:
            first.append(i)
        previous = ranked
    return np.array([*first, len(entries)])


def _is_nbest(entries: Lattices) -> bool:
    """An id cannot tell `speaker-2` from a second best, but one list's paths are equally long."""
    try:
        first = _list_offsets(entries)
    except InputError:
        return False
    frames = np.add.reduceat(entries.arcs.frames, entries.arc_offsets[:-1])
    equally_long = (frames == frames[first[owners(first)]]).all()
    return bool(len(first) <= len(entries) and equally_long and (frames.any() or len(first) > 2))


def _gather(entries: Lattices) -> Lattices:
    first = _list_offsets(entries)
    named = replace(entries, ids=[entries.ids[i].removesuffix("-1") for i in first[:-1]])
    return Paths(named, owners(first), entries.arc_offsets, np.arange(len(entries.arcs))).as_lists()
