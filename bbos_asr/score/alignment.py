"""Edit alignments of many pairs at once, with the costs and ties of Kaldi or of sclite.

Pairs of like length share one table, which is filled an anti-diagonal at a time. The cells of an
anti-diagonal do not depend on each other, so each step is a few NumPy calls on a block. A long
pair is aligned alone: as bit vectors with Kaldi's costs, and in strips with sclite's.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bbos_asr.arrays.ragged import Integers, Sequences
from bbos_asr.errors import InputError
from bbos_asr.parallel import thread_map

SUB, DEL, INS, CORRECT, _DONE = range(5)
MAX_LENGTH = 60_000  # time grows with its square

_BLOCK_CELLS = 1 << 17
_TABLE_CELLS = 1 << 27
_ROWS_A_STRIP = 128
_LENGTH_FOR_BITS = 1000
_BITS_A_STRIP = 1 << 24
_MOVE_BITS = 3
_MOVE_MASK = (1 << _MOVE_BITS) - 1


class Aligner(NamedTuple):
    """An alignment has the highest total gain: 1 for a substitution, `match_gain` for a match.

    Costs of 1/1/1 for SUB/DEL/INS come to a gain of 2, and costs of 4/3/3 to a gain of 3.
    """

    match_gain: int
    preference: tuple[int, int, int]  # on ties, from the end of the utterance; SUB is the diagonal


ALIGNERS = {"kaldi": Aligner(2, (INS, DEL, SUB)), "sclite": Aligner(3, (SUB, INS, DEL))}


class _Traces(NamedTuple):
    """The operations of some pairs, a column for each: last first, and padded with `_DONE`."""

    pairs: Integers
    operations: Integers


@dataclass(frozen=True)
class Alignment:
    """`counts[pair]` holds substitutions, deletions and insertions: columns SUB, DEL and INS."""

    counts: Integers
    _traces: list[_Traces]

    @cached_property
    def operations(self) -> Sequences:
        """SUB, DEL, INS or CORRECT for each column of each pair's alignment."""
        starts, lengths = np.zeros((2, len(self.counts)), np.int64)
        blocks: list[Integers] = [np.zeros(0, np.uint8)]
        size = 0
        for pairs, trace in self._traces:
            # A trace runs backwards, so once reversed its padding comes first.
            blocks.append(trace[::-1].T.ravel())
            lengths[pairs] = (trace != _DONE).sum(axis=0)
            starts[pairs] = size + len(trace) * np.arange(1, len(pairs) + 1) - lengths[pairs]
            size += trace.size
        return Sequences(np.concatenate(blocks), starts, lengths)

    def replacing(self, operations: Mapping[int, Sequence[int]]) -> Alignment:
        """With other operations for some of the pairs."""
        counts, traces = self.counts.copy(), self._traces.copy()
        for pair, replacement in operations.items():
            trace = np.array(replacement[::-1], np.uint8)
            counts[pair] = np.bincount(trace, minlength=CORRECT)[:CORRECT]
            traces.append(_Traces(np.array([pair]), trace[:, None]))
        return Alignment(counts, traces)


def align(references: Sequences, hypotheses: Sequences, aligner: str = "kaldi") -> Alignment:
    """Align each reference with its hypothesis, as `compute-wer` or `sclite` would."""
    if aligner not in ALIGNERS:
        raise InputError(f"there is no aligner {aligner!r}. Choose {' or '.join(ALIGNERS)}.")
    sizes = np.maximum(references.lengths, hypotheses.lengths)
    if sizes.max(initial=0) > MAX_LENGTH:
        raise InputError(f"an utterance may hold {MAX_LENGTH:,} words. Cut it into segments.")
    counts = np.zeros((len(sizes), 3), np.int64)
    by_bits = (sizes >= _LENGTH_FOR_BITS) & (aligner == "kaldi")

    def align_batch(pairs: Integers) -> _Traces:
        said, heard = references.select(pairs), hypotheses.select(pairs)
        if by_bits[pairs[0]]:
            trace = _trace_by_bits(said.row(0).tolist(), heard.row(0).tolist())
        elif len(pairs) == 1 and int(said.lengths[0]) * int(heard.lengths[0]) > _TABLE_CELLS:
            trace = _trace_in_strips(said.row(0), heard.row(0), ALIGNERS[aligner])
        else:
            moves = _fill_table(_columns(said), _columns(heard), ALIGNERS[aligner])
            trace = _trace_back(moves, said.lengths, heard.lengths, ALIGNERS[aligner])
        for kind in (SUB, DEL, INS):
            counts[pairs, kind] = (trace == kind).sum(axis=0, dtype=np.uint16)
        return _Traces(pairs, trace)

    run = thread_map if sizes.sum() > 8 * _BLOCK_CELLS else map
    return Alignment(counts, list(run(align_batch, _batches(sizes, alone=by_bits))))


def count_errors(
    references: Integers,
    reference_offsets: Integers,
    hypotheses: Integers,
    hypothesis_offsets: Integers,
    reference_of: Integers | None = None,
    aligner: str = "kaldi",
) -> Integers:
    """Substitutions, deletions and insertions of each hypothesis, as an array of three columns.

    Hypothesis `i` is `hypotheses[hypothesis_offsets[i]:hypothesis_offsets[i + 1]]`, in word ids.
    It is compared with reference `reference_of[i]`, or by default with reference `i`.
    """
    said = Sequences.from_offsets(references, reference_offsets)
    heard = Sequences.from_offsets(hypotheses, hypothesis_offsets)
    return align(said if reference_of is None else said.select(reference_of), heard, aligner).counts


def _batches(sizes: Integers, alone: NDArray[np.bool_]) -> Iterator[Integers]:
    """Group pairs whose lengths are within about 15% of each other."""
    yield from np.flatnonzero(alone)[:, None]
    classes = (5 * np.log2(sizes + 4)).astype(np.uint8)
    order = np.argsort(classes, kind="stable")
    order = order[~alone[order]]
    for group in np.split(order, np.flatnonzero(np.diff(classes[order])) + 1):
        size = int(sizes[group].max(initial=1))
        width = max(1, min(_BLOCK_CELLS // size, _TABLE_CELLS // size**2))
        for first in range(0, len(group), width):
            yield group[first : first + width]


def _columns(sequences: Sequences) -> Integers:
    """One sequence a column. What lies past a sequence's end never reaches its alignment."""
    positions = np.arange(sequences.lengths.max())[:, None] + sequences.starts
    return sequences.values.take(positions, mode="clip")


def _move_codes(aligner: Aligner) -> dict[int, int]:
    """Codes for a total's low bits, so that `maximum` breaks ties and records the move too."""
    codes = {move: 2 * rank for rank, move in enumerate(reversed(aligner.preference))}
    return codes | {CORRECT: codes[SUB] + 1, _DONE: _MOVE_MASK}


def _fill_table(said: Integers, heard: Integers, aligner: Aligner) -> Integers:
    """The best last move after `i` reference and `j` hypothesis words, at `[i + j, i, pair]`.

    The first index wraps around, which fills the corners that the skew would leave empty.
    """
    rows, width = said.shape
    columns = len(heard)
    codes = _move_codes(aligner)
    total = np.int16 if aligner.match_gain * (rows + 1) << _MOVE_BITS < 1 << 15 else np.int32
    # A cell holds its total gain in the high bits, and the code of its last move in the low ones.
    sub_gain = total((1 << _MOVE_BITS) + codes[SUB])
    match_bonus = np.uint8(((aligner.match_gain - 1) << _MOVE_BITS) + 1)

    moves = np.empty((columns + 1, rows + 1, width), np.uint8)
    moves[:, 0] = codes[INS]
    moves[np.arange(rows + 1) % len(moves), np.arange(rows + 1)] = codes[DEL]
    moves[0, 0] = codes[_DONE]
    older, old, new = np.zeros((3, rows + 1, width), total)
    backwards = heard[::-1].copy()
    for diagonal in range(2, rows + columns + 1):
        first, stop = max(1, diagonal - columns), min(rows + 1, diagonal)
        here, above = slice(first, stop), slice(first - 1, stop - 1)
        shift = columns - diagonal
        matches = said[above] == backwards[first + shift : stop + shift]
        best = np.add(older[above], sub_gain, out=new[here])
        best += matches.view(np.uint8) * match_bonus
        np.maximum(best, old[above] + total(codes[DEL]), out=best)
        np.maximum(best, old[here] + total(codes[INS]), out=best)
        moves[diagonal % len(moves), here] = best  # the low byte is enough
        best &= total(~_MOVE_MASK)
        older, old, new = old, new, older
    return moves


def _trace_back(moves: Integers, rows: Integers, columns: Integers, aligner: Aligner) -> Integers:
    """Each pair's operations as a column, last first, padded with `_DONE`."""
    _, height, width = moves.shape
    operation_of = np.zeros(256, np.uint8)
    for operation, code in _move_codes(aligner).items():
        operation_of[code :: _MOVE_MASK + 1] = operation
    cells_back = {SUB: 2 * height + 1, CORRECT: 2 * height + 1, DEL: height + 1, INS: height}
    step_of = width * np.array([cells_back.get(kind, 0) for kind in range(5)])[operation_of]

    places = ((rows.astype(np.int64) + columns) * height + rows) * width + np.arange(width)
    trace: list[Integers] = []
    while not trace or places.max() >= width:
        trace.append(moves.take(places % moves.size))
        places -= step_of.take(trace[-1])
    return operation_of.take(np.array(trace))


def _trace_in_strips(said: Integers, heard: Integers, aligner: Aligner) -> Integers:
    """`_trace_back` for one pair that is too long for a table.

    Only the top row of each strip of the table is kept, and the strip is filled again from it.
    """
    strip = np.zeros((_ROWS_A_STRIP + 1, len(heard) + 1), np.int32)

    def fill(top: Integers, words: Integers, columns: int) -> None:
        """A row of total gains for each of `words`, below the row `top`."""
        strip[0] = top
        for above, row, word in zip(strip, strip[1:, 1 : columns + 1], words, strict=False):
            np.add(above[:columns], 1, out=row)
            row[np.flatnonzero(heard[:columns] == word)] += aligner.match_gain - 1
            np.maximum(row, above[1 : columns + 1], out=row)  # a deletion
            np.maximum.accumulate(row, out=row)  # runs of insertions

    tops = [strip[0].copy()]
    for first in range(0, len(said) - _ROWS_A_STRIP, _ROWS_A_STRIP):
        fill(tops[-1], said[first:], len(heard))
        tops.append(strip[-1].copy())
    trace = []
    i, j = len(said), len(heard)
    while i and j:
        first = (len(tops) - 1) * _ROWS_A_STRIP
        fill(tops.pop(), said[first:i], j)
        while i > first and j:
            above, row = strip[i - first - 1], strip[i - first]
            match = said[i - 1] == heard[j - 1]
            diagonal = above[j - 1] + (aligner.match_gain if match else 1)
            totals = {SUB: diagonal, DEL: above[j], INS: row[j - 1]}
            move = max(aligner.preference, key=totals.__getitem__)
            trace.append(CORRECT if match and move == SUB else move)
            i, j = i - (move != INS), j - (move != DEL)
    return np.array(trace + [DEL] * i + [INS] * j, np.uint8)[:, None]


_BitRow = tuple[int, int, int]
"""Where the edit distance rises from the left, falls from the left, and rises from above, in a bit
for each word heard. A rise makes an insertion, or from above a deletion, a best last move."""


def _trace_by_bits(said: list[int], heard: list[int]) -> Integers:
    """`_trace_back` for one pair with Kaldi's costs, by the algorithm of Myers (1999).

    A Python integer holds a whole row. Only the top row of each strip is kept, as above.
    """
    every_bit = (1 << len(heard)) - 1
    places = dict.fromkeys(said, 0)
    for place, word in enumerate(heard):
        if word in places:
            places[word] |= 1 << place

    def rows_below(top: _BitRow, words: list[int]) -> list[_BitRow]:
        rows = []
        rises, falls, _ = top
        for word in words:
            matches = places[word]
            equals_diagonal = (((matches & rises) + rises) ^ rises) | matches | falls
            rises_from_above = falls | ((equals_diagonal | rises) ^ every_bit)
            left_rose = rises_from_above << 1 | 1
            left_fell = (rises & equals_diagonal) << 1
            rises = (left_fell | ((equals_diagonal | left_rose) ^ every_bit)) & every_bit
            falls = left_rose & equals_diagonal & every_bit
            rows.append((rises, falls, rises_from_above))
        return rows

    height = _BITS_A_STRIP // max(len(heard), 1)
    tops = [(every_bit, 0, 0)]
    for first in range(0, len(said) - height, height):
        tops.append(rows_below(tops[-1], said[first : first + height])[-1])
    trace = []
    i, j = len(said), len(heard)
    while i and j:
        first = (len(tops) - 1) * height
        rows = rows_below(tops.pop(), said[first:i])
        while i > first and j:
            rises, _, rises_from_above = rows[i - first - 1]
            if rises >> (j - 1) & 1:
                move = INS
            elif rises_from_above >> (j - 1) & 1:
                move = DEL
            else:
                move = CORRECT if said[i - 1] == heard[j - 1] else SUB
            trace.append(move)
            i, j = i - (move != INS), j - (move != DEL)
        del rows  # before the next strip takes as much memory
    return np.array(trace + [DEL] * i + [INS] * j, np.uint8)[:, None]
