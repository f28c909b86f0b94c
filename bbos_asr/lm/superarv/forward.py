"""The forward pass's inner loops, over a trellis of (candidate tag, hypothesis) for each query.

A hypothesis is a row: the last words, latest first, then as many tags. -1 is not known.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bbos_asr.kernel import Floats, Ints, inline, kernel, tight_kernel
from bbos_asr.lm.superarv.lexicon import END_TAG, TagLexicon
from bbos_asr.lm.superarv.lookup import Questions

MAX_BEAM = 256


class Queries(NamedTuple):
    """A word to follow a beam, whose hypotheses are `size` rows from `first_row` on."""

    first_row: Ints
    size: Ints
    word: Ints
    first_cell: Ints  # and one past the last. A query's cells are its beam for each of its tags.


class Beams(NamedTuple):
    """The beam after each query, one after the other."""

    size: Ints
    rows: Ints
    weight: Floats  # sums to one in a beam
    previous: Ints  # the row that a hypothesis continues

    @classmethod
    def room_for(cls, queries: int, most: int, row_width: int) -> Beams:
        """Empty arrays for so many beams, with `most` hypotheses in all."""
        rows = np.empty((most, row_width), np.int32)
        return cls(np.empty(queries, np.int64), rows, np.empty(most), np.empty(most, np.int64))

    def part(self, beams: slice, rows: slice) -> Beams:
        return Beams(self.size[beams], self.rows[rows], self.weight[rows], self.previous[rows])


class Trellis(NamedTuple):
    """What some queries ask of the two factors. Queries of one beam share rows and pairs."""

    row: Ints  # the hypotheses
    pair_hypothesis: Ints  # per (hypothesis, tag): an index into `row`
    pair_row: Ints
    pair_tag: Ints
    pair: Ints  # per cell
    entry: Ints  # per cell: its word and tag in the lexicon

    def tag_questions(self) -> Questions:
        """One for each pair."""
        return Questions(self.row, np.zeros_like(self.row), self.pair_hypothesis, self.pair_tag)

    def word_questions(self) -> Questions:
        """One for each cell."""
        return Questions(self.pair_row, self.pair_tag, self.pair, self.entry)


class Scratch(NamedTuple):
    """Room for `extend`, with an entry for each hypothesis that a beam may hold."""

    group: Ints  # the first hypothesis that this one merges with
    mass: Floats  # of a group, under one tag
    top_cell: Ints  # the heaviest groups so far, as candidate × `MAX_BEAM` + hypothesis
    top_mass: Floats

    @classmethod
    def of(cls, beam: int) -> Scratch:
        group, top_cell = np.empty((2, beam), np.int64)
        return cls(group, np.empty(beam), top_cell, np.empty(beam))


@kernel
def lay_out(queries: Queries, lexicon: TagLexicon, tags: int) -> Trellis:
    """Give each query a cell for each of its word's tags and each hypothesis of its beam."""
    cells = queries.first_cell[-1]
    row, pair_hypothesis = np.empty(cells, np.int32), np.empty(cells, np.int32)
    pair_row, pair_tag = np.empty(cells, np.int32), np.empty(cells, np.int32)
    pair, cell_entry = np.empty(cells, np.int32), np.empty(cells, np.int32)
    first_pair = np.full(tags, -1, np.int64)
    rows = pairs = cell = first_pair_of_beam = 0
    for query, word in enumerate(queries.word):
        beam, size = queries.first_row[query], queries.size[query]
        if query == 0 or beam != queries.first_row[query - 1]:
            for at in range(size):
                row[rows + at] = beam + at
            rows, first_pair_of_beam = rows + size, pairs
        for entry in range(lexicon.first_entry[word], lexicon.first_entry[word + 1]):
            tag = lexicon.tag[entry]
            if first_pair[tag] < first_pair_of_beam:
                for at in range(size):
                    new = np.uint64(pairs + at)
                    pair_hypothesis[new] = rows - size + at
                    pair_row[new], pair_tag[new] = beam + at, tag
                first_pair[tag] = pairs
                pairs += size
            for at in range(size):
                pair[np.uint64(cell)], cell_entry[np.uint64(cell)] = first_pair[tag] + at, entry
                cell += 1
    return Trellis(
        row[:rows], pair_hypothesis[:pairs], pair_row[:pairs], pair_tag[:pairs], pair, cell_entry
    )


@tight_kernel
def multiply_factors(
    queries: Queries, trellis: Trellis, weight: Floats, of_tag: Floats, of_word: Floats, out: Floats
) -> None:
    """Give each cell P(hypothesis) × P(tag | hypothesis) × P(word | tag, hypothesis).

    The last is the sum of what `out` holds for the cell, and `of_word` for its query and tag.
    """
    candidate = 0
    for query, size in enumerate(queries.size):
        beam = queries.first_row[query]
        for first in range(queries.first_cell[query], queries.first_cell[query + 1], size):
            for row in range(size):
                cell = np.uint32(first + row)
                before = weight[np.uint32(beam + row)] * of_tag[np.uint32(trellis.pair[cell])]
                out[cell] = before * (out[cell] + of_word[candidate])
            candidate += 1


@tight_kernel
def extend(
    queries: Queries,
    joint: Floats,
    lexicon: TagLexicon,
    remembered: Ints,
    rows: Ints,
    min_share: float,
    noise: Floats,
    scratch: Scratch,
    out: Beams,
) -> int:
    """Fill `out` with the likeliest hypotheses after each word, and count its rows.

    Hypotheses that differ only in what the model now forgets become one. That one continues
    the likeliest of them, after each is multiplied by the next number in `noise`. With the
    inverses of exponential draws there, that samples one by its probability (the Gumbel-max trick).
    """
    lags = len(remembered)
    group, mass, top_cell, top_mass = scratch
    filled = draws = 0
    for query, word in enumerate(queries.word):
        beam, size = queries.first_row[query], queries.size[query]
        first_cell, first_entry = queries.first_cell[query], lexicon.first_entry[word]
        _group(rows, beam, size, remembered, lexicon.tag[first_entry] == END_TAG, group)
        kept, floor = 0, 0.0
        for candidate in range(lexicon.first_entry[word + 1] - first_entry):
            cell = first_cell + candidate * size
            for row in range(size):
                mass[row] = 1e-300
                mass[np.uint64(group[row])] += joint[np.uint64(cell + row)]
            for row in range(size):
                if group[row] == row and mass[row] >= floor:
                    floor = max(floor, mass[row] * min_share)
                    kept = _offer(mass[row], candidate * MAX_BEAM + row, top_mass, top_cell, kept)
        total, first = 0.0, filled
        for at in range(kept):
            if top_mass[at] < floor:
                continue
            candidate, leader = divmod(top_cell[at], MAX_BEAM)
            best, previous = -1.0, leader
            for row in range(leader, size):
                if group[row] == leader:
                    draws = draws + 1 if draws + 1 < len(noise) else 0
                    merit = joint[first_cell + candidate * size + row] * noise[draws]
                    if merit > best:
                        best, previous = merit, row
            out.rows[filled, 0] = word
            out.rows[filled, lags] = lexicon.tag[first_entry + candidate]
            for lag in range(1, lags):
                out.rows[filled, lag] = rows[beam + previous, lag - 1]
                out.rows[filled, lags + lag] = _older(rows, beam + previous, remembered, lag)
            out.weight[filled], out.previous[filled] = top_mass[at], beam + previous
            total += top_mass[at]
            filled += 1
        for row in range(first, filled):
            out.weight[row] /= total
        out.size[query] = filled - first
    return filled


@inline
def _older(rows: Ints, row: int, remembered: Ints, lag: int) -> int:
    """What is kept of the tag that moves `lag` + 1 words back."""
    tag = rows[row, len(remembered) + lag - 1]
    return remembered[lag, tag] if tag >= 0 else -1


@inline
def _group(rows: Ints, beam: int, size: int, remembered: Ints, ends: bool, group: Ints) -> None:
    """For each hypothesis, the first one that will have the same past after one more word."""
    for row in range(size):
        for other in range(row + 1):
            lag = len(remembered) if ends else 1
            while lag < len(remembered) and _older(rows, beam + row, remembered, lag) == _older(
                rows, beam + other, remembered, lag
            ):
                lag += 1
            if lag == len(remembered):
                group[row] = other
                break


@inline
def _offer(mass: float, cell: int, top_mass: Floats, top_cell: Ints, kept: int) -> int:
    """Keep the heaviest cells in the order they came, so that equal tags stay neighbours."""
    if kept == len(top_mass):
        lightest = 0
        for at in range(kept):
            if top_mass[at] < top_mass[lightest]:
                lightest = at
        if mass <= top_mass[lightest]:
            return kept
        kept -= 1
        for at in range(lightest, kept):
            top_mass[at], top_cell[at] = top_mass[at + 1], top_cell[at + 1]
    top_mass[kept], top_cell[kept] = mass, cell
    return kept + 1
