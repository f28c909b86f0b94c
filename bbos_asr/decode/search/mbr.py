"""Minimum Bayes risk decoding, with word confidences and times.

This is the recursion of Xu, Povey, Mangu and Zhu (2011), which Kaldi's `lattice-mbr-decode` also
uses. A hypothesis has an empty slot around each word. Aligning the whole lattice with it gives each
slot a distribution over words, and taking the likeliest word of each cannot raise the risk.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bbos_asr.decode.lattice.lattices import Lattices
from bbos_asr.decode.search.paths import best_paths, check_alignment_size, extra_costs, start_frames
from bbos_asr.kernel import Floats, Ints, inline, kernel

BEAM = 15.0  # nats; a path beyond it has less than a millionth of the best one's posterior
MAX_ROUNDS = 100
_INSERTION_TIE_BREAK = 1e-5  # sends a word to an empty slot, where it can gather support
_PAIR, _INSERT, _DELETE = range(3)


class TimedWord(NamedTuple):
    word: str
    start_frame: float
    end_frame: float
    confidence: float


def timed_words(
    lattices: Lattices, cost: Floats, *, minimise_risk: bool = True
) -> dict[str, list[TimedWord]]:
    """Each utterance's hypothesis of least risk, or else its best path. `cost` is in nats."""
    pruned = near_best(lattices, cost)
    return dict(zip(pruned[0].ids, _decode(*pruned, minimise_risk), strict=True))


def near_best(lattices: Lattices, cost: Floats) -> tuple[Lattices, Floats]:
    """The part of the lattices that holds nearly all of their posterior, and its costs."""
    kept = np.flatnonzero(extra_costs(lattices, cost) <= BEAM)
    pruned = lattices.with_costs({"total": cost}).keep_arcs(kept)
    return pruned, pruned.arcs.costs["total"]


def _decode(lattices: Lattices, cost: Floats, minimise_risk: bool) -> Iterator[list[TimedWord]]:
    source, frame = lattices.source, start_frames(lattices)
    forward = log_forward(lattices.start, source, lattices.target, cost)
    share = np.exp(forward[source] - cost - forward[lattices.target])
    first_word, best_words = best_paths(lattices, cost).word_runs()
    arc_offsets = lattices.arc_offsets
    for i, start in enumerate(lattices.start):
        arcs = slice(*arc_offsets[i : i + 2])
        used, word = np.unique(np.maximum(lattices.arcs.word[arcs], 0), return_inverse=True)
        graph = source[arcs] - start, lattices.target[arcs] - start, word, share[arcs]
        hypothesis = np.searchsorted(used, best_words[first_word[i] : first_word[i + 1]])
        for _ in range(MAX_ROUNDS):
            slots = np.zeros(2 * len(hypothesis) + 2, np.int64)  # slot 0 stands before the first
            slots[2::2] = hypothesis
            check_alignment_size(lattices, i, len(slots))
            posterior, frames = np.zeros((len(slots), len(used))), np.zeros((len(slots), 2))
            _align(*graph, frame[start : lattices.first_node[i + 1]], slots, posterior, frames)
            support = posterior[np.arange(len(slots)), slots]
            better = posterior.max(axis=1) > support + 1e-9
            if not (minimise_risk and better.any()):
                break
            chosen = np.where(better, posterior.argmax(axis=1), slots)
            hypothesis = chosen[chosen > 0]
        times = frames[2::2] / np.maximum(support[2::2, None], 1e-300)
        times = np.maximum.accumulate(times.ravel()).reshape(-1, 2)  # words do not overlap
        yield [
            TimedWord(lattices.words[each], begin, end, min(confidence, 1.0))
            for each, (begin, end), confidence in zip(
                used[slots[2::2]].tolist(), times.tolist(), support[2::2].tolist(), strict=True
            )
        ]


@kernel
def log_forward(start: Ints, source: Ints, target: Ints, cost: Floats) -> Floats:
    """The log of the total probability of the paths into each node."""
    forward = np.full(target[-1] + 1, -np.inf)
    for node in start:
        forward[node] = 0.0
    for arc in range(len(cost)):
        forward[target[arc]] = np.logaddexp(forward[target[arc]], forward[source[arc]] - cost[arc])
    return forward


@inline
def _along_arc(before: Floats, word: int, slots: Ints, after: Floats, move: Ints) -> None:
    """One row of the edit distance, from the expected row at the arc's source."""
    insertion = 1.0 + _INSERTION_TIE_BREAK if word else 0.0
    after[0], move[0] = before[0] + insertion, _INSERT
    for q in range(1, len(slots)):
        best, move[q] = before[q - 1] + (word != slots[q]), _PAIR
        if before[q] + insertion < best:
            best, move[q] = before[q] + insertion, _INSERT
        if after[q - 1] + (slots[q] != 0) < best:
            best, move[q] = after[q - 1] + (slots[q] != 0), _DELETE
        after[q] = best


@kernel
def _align(
    source: Ints,
    target: Ints,
    word: Ints,
    share: Floats,
    frame: Ints,
    slots: Ints,
    posterior: Floats,
    frames: Floats,
) -> None:
    """Add up each slot's posteriors by word, and the weighted frames of the word that it holds."""
    size = len(slots)
    distance, mass = np.zeros((len(frame), size)), np.zeros((len(frame), size))
    row, move = np.empty(size), np.empty(size, np.int64)
    for q in range(1, size):
        distance[0, q] = distance[0, q - 1] + (slots[q] != 0)
    for arc in range(len(word)):
        _along_arc(distance[source[arc]], word[arc], slots, row, move)
        for q in range(size):
            distance[target[arc], q] += share[arc] * row[q]

    mass[len(frame) - 1, size - 1] = 1.0
    for arc in range(len(word) - 1, -1, -1):
        _along_arc(distance[source[arc]], word[arc], slots, row, move)
        carried = 0.0
        for q in range(size - 1, -1, -1):
            here, carried = carried + share[arc] * mass[target[arc], q], 0.0
            if move[q] == _INSERT:
                mass[source[arc], q] += here
            elif move[q] == _DELETE:
                posterior[q, 0] += here
                carried = here
            else:
                mass[source[arc], q - 1] += here
                posterior[q, word[arc]] += here
                if word[arc] == slots[q]:
                    frames[q, 0] += here * frame[source[arc]]
                    frames[q, 1] += here * frame[target[arc]]
    carried = 0.0
    for q in range(size - 1, 0, -1):
        carried += mass[0, q]
        posterior[q, 0] += carried
