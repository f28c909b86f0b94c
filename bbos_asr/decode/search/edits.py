"""Where similar sentences differ, in time that grows with the differences and not the length.

This is Ukkonen's (1985) edit distance. For d errors, row d of a table says how far along each
diagonal an alignment can get. A diagonal is the number of insertions less that of deletions.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bbos_asr.kernel import Ints, inline, kernel

MAX_ERRORS = 4096
"""Sentences that are further apart differ in one edit, from end to end."""

_UNREACHED = -2


class Edits(NamedTuple):
    """In a `pair`'s second sentence, `words[begin:end]` stand for `words[start:stop]`."""

    pair: Ints
    start: Ints
    stop: Ints
    begin: Ints
    end: Ints

    def select(self, chosen: Ints) -> Edits:
        return Edits(*(column[chosen] for column in self))


def find_edits(words: Ints, first_word: Ints, first: Ints, second: Ints) -> Edits:
    """The runs of errors from each sentence `first[i]` to `second[i]`, pair after pair."""
    longest = min(int(np.diff(first_word).max()), MAX_ERRORS)
    table = np.empty((longest + 1) ** 2, np.int32)
    return Edits(*_find_edits(words, first_word, first, second, table).reshape(-1, 5).T.copy())


@kernel
def _find_edits(words: Ints, first_word: Ints, first: Ints, second: Ints, table: Ints) -> Ints:
    """The fields of one edit after another. Each pair's are found from its end backwards."""
    found = [0][:0]
    for pair in range(len(first)):
        old_at, new_at = first_word[first[pair]], first_word[second[pair]]
        old = words[old_at : first_word[first[pair] + 1]]
        new = words[new_at : first_word[second[pair] + 1]]
        errors = _fill(table, old, new)
        if errors < 0:
            found.extend([pair, old_at, old_at + len(old), new_at, new_at + len(new)])
        # Of equal alignments, this takes Kaldi's: an insertion if it can, and else a deletion.
        i, j = len(old), len(new)
        stop, end = i, j
        while errors > 0:
            if j and _furthest(table, errors - 1, j - 1 - i) >= i:
                j -= 1
            elif i and _furthest(table, errors - 1, j - i + 1) >= i - 1:
                i -= 1
            elif old[i - 1] != new[j - 1]:
                i, j = i - 1, j - 1
            else:
                if i < stop or j < end:
                    found.extend([pair, old_at + i, old_at + stop, new_at + j, new_at + end])
                i, j = i - 1, j - 1
                stop, end = i, j
                continue
            errors -= 1
        if i < stop or j < end:
            found.extend([pair, old_at + i, old_at + stop, new_at + j, new_at + end])
    return np.array(found)


@kernel
def _fill(table: Ints, old: Ints, new: Ints) -> int:
    """The edit distance, or -1 if it is above `MAX_ERRORS`."""
    for row in range(min(max(len(old), len(new)), MAX_ERRORS) + 1):
        for diagonal in range(-row, row + 1):
            substituted = _furthest(table, row - 1, diagonal) + 1 if row else 0
            inserted = _furthest(table, row - 1, diagonal - 1)
            deleted = _furthest(table, row - 1, diagonal + 1) + 1
            stop = min(len(old), len(new) - diagonal)
            at = min(max(substituted, inserted, deleted), stop)
            if at < max(0, -diagonal):
                at = _UNREACHED
            while 0 <= at < stop and old[at] == new[at + diagonal]:
                at += 1
            table[row * row + row + diagonal] = at
        if _furthest(table, row, len(new) - len(old)) == len(old):
            return row
    return -1


@inline
def _furthest(table: Ints, row: int, diagonal: int) -> int:
    """How many words of the old sentence can be passed with at most `row` errors."""
    return table[row * row + row + diagonal] if abs(diagonal) <= row else _UNREACHED
