"""A hypothesis that an N-best list lacks, put together from pieces of those that it has.

A list that mends one error in one entry and another in the next seldom has room for both repairs.
Each entry is the best one with some edits, and edits far apart change the cost independently. So
least squares prices each edit, whatever models made the costs, and the cheap ones are all made.
"""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.ragged import Sequences
from bbos_asr.decode.lattice.lattices import Lattices
from bbos_asr.decode.search.nbest import nbest_paths
from bbos_asr.kernel import Floats
from bbos_asr.score.alignment import CORRECT, DEL, INS, align

MAX_ENTRIES = 100
_LEAST_SAVING = 1e-3  # less is rounding


class _Edit(NamedTuple):
    """`words` take the place of the best entry's from `start` up to `stop`."""

    stop: int
    start: int
    words: tuple[int, ...]


def spliced_words(lists: Lattices, cost: Floats) -> list[list[int]]:
    """Each utterance's cheapest combination of edits, as indices into `lists.words`."""
    ranked = nbest_paths(lists, cost, MAX_ENTRIES)
    first_word, word = ranked.word_runs()
    entries, totals = Sequences.from_offsets(word, first_word), ranked.total(cost)
    first_entry = np.searchsorted(ranked.owner, np.arange(len(lists) + 1))
    edits = _edits(entries.select(first_entry[ranked.owner]), entries)
    return [
        _spliced(entries.row(first).tolist(), edits[first:stop], totals[first:stop] - totals[first])
        for first, stop in pairwise(first_entry.tolist())
    ]


def splice(lists: Lattices, cost: Floats) -> dict[str, list[str]]:
    """The words of each utterance. They are its best entry's unless a combination is cheaper."""
    found = zip(lists.ids, spliced_words(lists, cost), strict=True)
    return {name: [lists.words[word] for word in words] for name, words in found}


def _edits(bests: Sequences, entries: Sequences) -> list[list[_Edit]]:
    """For each entry, the runs of its alignment that differ from its list's best."""
    aligned = align(bests, entries).operations
    ends = np.cumsum(aligned.lengths)
    operations = np.insert(aligned.flat(), ends, CORRECT)  # closes each entry's last run
    starts = ends - aligned.lengths + np.arange(len(ends))
    runs = np.flatnonzero(np.diff(operations != CORRECT, prepend=False)).reshape(-1, 2)
    entry = np.searchsorted(starts, runs[:, 0], "right") - 1

    def places(skipped: int) -> np.ndarray:
        passed = np.append(0, np.cumsum(operations != skipped))
        return passed[runs] - passed[starts[entry], None]

    edits: list[list[_Edit]] = [[] for _ in ends]
    words, own = entries.values.tolist(), places(DEL) + entries.starts[entry, None]
    for at, start, stop, first, last in np.column_stack((entry, places(INS), own)).tolist():
        edits[at].append(_Edit(stop, start, tuple(words[first:last])))
    return edits


def _spliced(best: list[int], entries: list[list[_Edit]], extra_costs: Floats) -> list[int]:
    edits = sorted({edit for entry in entries for edit in entry})
    if len(edits) < 2:
        return best
    column = {edit: at for at, edit in enumerate(edits)}
    has_edit = np.zeros((len(entries), len(edits)))
    for row, entry in zip(has_edit, entries, strict=True):
        row[[column[edit] for edit in entry]] = 1
    chosen = _cheapest_apart(edits, np.linalg.lstsq(has_edit, extra_costs, rcond=None)[0])
    if chosen not in entries:  # an entry's cost is known, and is no less than the best one's
        for stop, start, words in reversed(chosen):
            best[start:stop] = words
    return best


def _cheapest_apart(edits: list[_Edit], prices: Floats) -> list[_Edit]:
    """Of edits that are sorted by their ends, the cheapest set with a word between any two."""
    sets: list[tuple[float, list[_Edit]]] = [(0.0, [])]
    for at in np.flatnonzero(prices < -_LEAST_SAVING):
        total, before = min(s for s in sets if not s[1] or s[1][-1].stop < edits[at].start)
        sets.append((total + prices[at], [*before, edits[at]]))
    return min(sets)[1]
