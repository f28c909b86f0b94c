"""Alignment with a reference that offers alternatives or optional words, a row at a time."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bbos_asr.errors import InputError
from bbos_asr.score.alignment import CORRECT, DEL, INS, SUB, Aligner
from bbos_asr.text.transcripts.trn import CLOSE, OPEN, OPTIONAL, OR

MAX_CELLS = 1 << 28
MAX_ALTERNATIVES = 256

_COST_UNIT = 1000  # an empty alternative costs 1, so that it loses a tie, as in sclite


class Reading(NamedTuple):
    """The best way through a reference. Rival alternatives number their words from one slot."""

    words: list[str]
    slots: list[int]
    operations: list[int]
    unspoken: list[int]  # the places, among the operations, of optional words that were left out


class _Arc(NamedTuple):
    word: str  # empty for an empty alternative
    slot: int
    sources: list[int]
    is_optional: bool = False


class _Step(NamedTuple):
    """Where a move comes from in the table, and what it costs."""

    row: int
    column: int
    cost: int


def align_alternations(tokens: list[str], heard: list[str], aligner: Aligner) -> Reading:
    """Choose among the alternatives in `tokens` so that `heard` costs the least."""
    arcs, finals = _network(tokens)
    if sum(len(arc.sources) for arc in arcs) * len(heard) > MAX_CELLS:
        raise InputError("with alternations it may hold about 16,000 words. Cut it into segments.")
    table = _Table(arcs, heard, aligner)
    words, slots, operations, unspoken = [], [], [], []
    row, column = table.cheapest(finals, len(heard)), len(heard)
    while row or column:
        arc = arcs[row]
        move, (row, column, cost) = table.last_move(row, column)
        if arc.is_optional and move == DEL:  # which `sclite -D` counts as correct
            operations.append(CORRECT)
            unspoken.append(len(operations))
        elif arc.word or move == INS:
            operations.append(move if cost else CORRECT)
        if arc.word and move != INS:
            words.append(arc.word)
            slots.append(arc.slot)
    unspoken = [len(operations) - from_end for from_end in unspoken]
    return Reading(words[::-1], slots[::-1], operations[::-1], unspoken)


class _Table:
    """`costs[row, column]` is the least cost of reaching an arc's end with so many words heard."""

    def __init__(self, arcs: list[_Arc], heard: list[str], aligner: Aligner) -> None:
        self.arcs, self.heard, self.preference = arcs, heard, aligner.preference
        self.gap_cost = aligner.match_gain * _COST_UNIT
        self.substitution_cost = 2 * (aligner.match_gain - 1) * _COST_UNIT

        hypothesis = np.array(heard, object)
        insertions = self.gap_cost * np.arange(len(heard) + 1, dtype=np.int32)
        self.costs = np.tile(insertions, (len(arcs), 1))
        for row, arc in enumerate(arcs[1:], 1):
            before = self.costs[arc.sources].min(axis=0)
            best = before + self._deletion_cost(arc)
            if arc.word:
                diagonal = before[:-1] + self.substitution_cost * (hypothesis != arc.word)
                best[1:] = np.minimum(best[1:], diagonal)
            self.costs[row] = np.minimum.accumulate(best - insertions) + insertions

    def cheapest(self, rows: list[int], column: int) -> int:
        return rows[self.costs[rows, column].argmin()]

    def last_move(self, row: int, column: int) -> tuple[int, _Step]:
        """Of the moves that reach a cell at its least cost, the one that the aligner prefers."""
        arc, steps = self.arcs[row], {}
        if column:
            steps[INS] = _Step(row, column - 1, self.gap_cost)
        if row:
            steps[DEL] = _Step(self.cheapest(arc.sources, column), column, self._deletion_cost(arc))
        if arc.word and column:
            cost = self.substitution_cost * (self.heard[column - 1] != arc.word)
            steps[SUB] = _Step(self.cheapest(arc.sources, column - 1), column - 1, cost)
        best_moves = [
            move
            for move, step in steps.items()
            if self.costs[step.row, step.column] + step.cost == self.costs[row, column]
        ]
        move = min(best_moves, key=self.preference.index)
        return move, steps[move]

    def _deletion_cost(self, arc: _Arc) -> int:
        if arc.is_optional:
            return 2 * self.gap_cost // 3
        return self.gap_cost if arc.word else 1


def _network(tokens: list[str]) -> tuple[list[_Arc], list[int]]:
    """The arcs in topological order after a dummy first one, and those that end the utterance."""
    arcs, frontier = [_Arc("", -1, [])], [0]
    entries: list[list[int]] = []
    exits: list[list[int]] = []
    is_optional = False

    def extend(sources: list[int], word: str) -> list[int]:
        slot = max(arcs[source].slot for source in sources) + bool(word)
        arcs.append(_Arc(word, slot, sources, is_optional))
        return [len(arcs) - 1]

    for token in tokens:
        if token == OPTIONAL or (token == CLOSE and is_optional):
            is_optional = token == OPTIONAL
        elif token == OPEN:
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
