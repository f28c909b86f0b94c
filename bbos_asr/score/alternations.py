"""Alignment with a reference that offers alternatives, a row of the table at a time."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bbos_asr.errors import InputError
from bbos_asr.score.alignment import CORRECT, DEL, INS, SUB, Aligner
from bbos_asr.text.trn import CLOSE, OPEN, OR

MAX_CELLS = 1 << 28
MAX_ALTERNATIVES = 256

_COST_UNIT = 1000  # an empty alternative costs 1, so that it loses a tie, as in sclite


class Reading(NamedTuple):
    """The best way through a reference. Rival alternatives number their words from one slot."""

    words: list[str]
    slots: list[int]
    operations: list[int]


class _Arc(NamedTuple):
    word: str  # empty for an empty alternative
    slot: int
    sources: list[int]


def align_alternations(tokens: list[str], heard: list[str], aligner: Aligner) -> Reading:
    arcs, finals = _network(tokens)
    if sum(len(arc.sources) for arc in arcs) * len(heard) > MAX_CELLS:
        raise InputError("with alternations it may hold about 16,000 words. Cut it into segments.")
    gap, swap = aligner.match_gain * _COST_UNIT, 2 * (aligner.match_gain - 1) * _COST_UNIT
    hypothesis, ramp = np.array(heard, object), gap * np.arange(len(heard) + 1, dtype=np.int32)

    costs = np.tile(ramp, (len(arcs), 1))
    for row, (word, _, sources) in enumerate(arcs[1:], 1):
        before = costs[sources].min(axis=0)
        best = before + (gap if word else 1)
        if word:
            best[1:] = np.minimum(best[1:], before[:-1] + swap * (hypothesis != word))
        costs[row] = np.minimum.accumulate(best - ramp) + ramp  # runs of insertions

    def cheapest(rows: list[int], column: int) -> int:
        return rows[costs[rows, column].argmin()]

    reading, row, column = Reading([], [], []), cheapest(finals, len(heard)), len(heard)
    while row or column:
        word, slot, sources = arcs[row]
        moves = {INS: (row, column - 1, gap)} if column else {}
        if row:
            moves[DEL] = cheapest(sources, column), column, gap if word else 1
        if word and column:
            moves[SUB] = (
                cheapest(sources, column - 1),
                column - 1,
                swap * (heard[column - 1] != word),
            )
        tight = {m for m, (r, c, cost) in moves.items() if costs[r, c] + cost == costs[row, column]}
        move = min(tight, key=aligner.preference.index)
        row, column, cost = moves[move]
        if word or move == INS:
            reading.operations.append(move if cost else CORRECT)
        if word and move != INS:
            reading.words.append(word)
            reading.slots.append(slot)
    return Reading(reading.words[::-1], reading.slots[::-1], reading.operations[::-1])


def _network(tokens: list[str]) -> tuple[list[_Arc], list[int]]:
    """The arcs in topological order after a dummy first one, and those that end the utterance."""
    arcs, frontier = [_Arc("", -1, [])], [0]
    entries: list[list[int]] = []
    exits: list[list[int]] = []

    def extend(sources: list[int], word: str) -> list[int]:
        arcs.append(_Arc(word, max(arcs[s].slot for s in sources) + bool(word), sources))
        return [len(arcs) - 1]

    for token in tokens:
        if token == OPEN:
            entries.append(frontier)
            exits.append([])
        elif token in (OR, CLOSE):
            exits[-1] += extend(frontier, "") if frontier is entries[-1] else frontier
            if len(exits[-1]) > MAX_ALTERNATIVES:
                raise InputError(f"braces may offer {MAX_ALTERNATIVES} alternatives. Remove some.")
            frontier = entries[-1]
            if token == CLOSE:
                entries.pop()
                frontier = exits.pop()
        else:
            frontier = extend(frontier, token)
    return arcs, frontier
