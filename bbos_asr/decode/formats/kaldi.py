"""Where Kaldi's lattices differ from ours: final weights, one arc a frame, and N-best archives."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.ragged import offsets, owners
from bbos_asr.decode.formats.kaldi_binary import encode_binary
from bbos_asr.decode.formats.kaldi_text import encode_text
from bbos_asr.decode.lattice.lattices import EPSILON, FINAL, Arcs, Lattices, chains, split_arcs
from bbos_asr.decode.lattice.topology import sort_arcs
from bbos_asr.decode.search.paths import Paths, list_entries
from bbos_asr.errors import InputError
from bbos_asr.kernel import Ints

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
    ends = split_arcs(source, lattices.target_or_end[order], pieces, lattices.first_node[-1])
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
    """Pass one input's archives on, as N-best lists if they are from `lattice-to-nbest`."""
    batches = iter(batches)
    are_lists, looked_at = _look_for_lists(batches)
    batches = chain(looked_at, batches)
    if not are_lists:
        yield from batches
        return
    for _, of_one_file in groupby(batches, lambda batch: batch.origin.path):
        held: list[Lattices] = []  # a list may go on in the next batch
        for batch in of_one_file:
            starts = [i for i, name in enumerate(batch.ids) if name.endswith("-1")]
            if starts and (held or starts[-1]):
                whole = [*held, batch.select(range(starts[-1]))] if starts[-1] else held
                yield _gather(Lattices.concatenate(whole))
                batch = _without_spare_frames(batch.select(range(starts[-1], len(batch))))
                held = []
            held.append(batch)
        yield _gather(Lattices.concatenate(held))


def _look_for_lists(batches: Iterator[Lattices]) -> tuple[bool, list[Lattices]]:
    """Whether these are lists, and the batches that had to be read to tell.

    An id cannot tell `speaker-2` from a second best, but one list's paths are equally long. Entries
    that are all `ID-1` say nothing, so the search goes on until there is a second best.
    """
    looked_at: list[Lattices] = []
    previous, previous_frames = _NO_ENTRY, 0
    for batch in batches:
        looked_at.append(batch)
        has_second_best = False
        frames = np.add.reduceat(batch.arcs.frames, batch.arc_offsets[:-1]).tolist()
        for entry, own_frames in zip(_ranked(batch), frames, strict=True):
            if not entry.may_follow(previous) or (entry.rank > 1 and own_frames != previous_frames):
                return False, looked_at
            has_second_best |= entry.rank > 1
            previous, previous_frames = entry, own_frames
        if has_second_best:
            return True, looked_at
    return False, looked_at


class _Entry(NamedTuple):
    utterance: str
    rank: int
    """From 1. It is 0 for a lattice that can be no entry of a list."""

    def may_follow(self, previous: _Entry) -> bool:
        return self.rank == 1 or self == (previous.utterance, previous.rank + 1)


_NO_ENTRY = _Entry("", 0)


def _ranked(entries: Lattices) -> Iterator[_Entry]:
    is_linear = np.diff(entries.arc_offsets) == np.diff(entries.first_node) - 1
    for name, linear in zip(entries.ids, is_linear.tolist(), strict=True):
        match = _RANKED.fullmatch(name)
        yield _Entry(match[1], int(match[2])) if match and linear else _NO_ENTRY


def _without_spare_frames(lattices: Lattices) -> Lattices:
    arcs = replace(lattices.arcs, first_frame=offsets(lattices.arcs.frames)[:-1])
    return replace(lattices, arcs=arcs, alignment=lattices.frame_ids())


def _list_offsets(entries: Lattices) -> Ints:
    first, previous = [], _NO_ENTRY
    for i, entry in enumerate(_ranked(entries)):
        if not entry.may_follow(previous):
            raise InputError(
                f"{entries.ids[i]} does not continue the N-best lists before it. Keep lattices "
                "apart from lists, and each list's entries in order.",
                entries.origin.path,
            )
        if entry.rank == 1:
            first.append(i)
        previous = entry
    return np.array([*first, len(entries)])


def _gather(entries: Lattices) -> Lattices:
    first = _list_offsets(entries)
    named = replace(entries, ids=[entries.ids[i].removesuffix("-1") for i in first[:-1]])
    return Paths(named, owners(first), entries.arc_offsets, np.arange(len(entries.arcs))).as_lists()
