"""Ragged arrays: runs of items, end to end in one flat array."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:  # scoring uses this module, and starts sooner without Numba
    from bbos_asr.kernel import Ints

Integers = NDArray[np.integer[Any]]


class Sequences(NamedTuple):
    """Sequence `i` is `values[starts[i]:][:lengths[i]]`. Sequences may share their values."""

    values: Integers
    starts: Integers
    lengths: Integers

    @classmethod
    def from_offsets(cls, values: Integers, offsets: Integers) -> Sequences:
        return cls(values, offsets[:-1], np.diff(offsets))

    def select(self, rows: Integers) -> Sequences:
        return Sequences(self.values, self.starts[rows], self.lengths[rows])

    def row(self, row: int) -> Integers:
        return self.values[self.starts[row] :][: self.lengths[row]]

    def flat(self) -> Integers:
        """The sequences, one after another."""
        shifts = self.starts - (np.cumsum(self.lengths) - self.lengths)
        return self.values[np.repeat(shifts, self.lengths) + np.arange(self.lengths.sum())]


def offsets(lengths: Any) -> Ints:
    """Where each of several consecutive runs begins, and where the last one ends."""
    result = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=result[1:])
    return result


def owners(first: Ints) -> Ints:
    """The run that each item lies in, given the runs' offsets."""
    return np.repeat(np.arange(len(first) - 1), np.diff(first))


def spans(first: Ints, lengths: Ints) -> Ints:
    """The ranges from each `first`, of each length, end to end."""
    ends = np.cumsum(lengths)
    return np.repeat(first - (ends - lengths), lengths) + np.arange(lengths.sum())


def renumbered(values: Ints) -> tuple[Ints, Ints]:
    """The distinct values in order, and the place of each value among them. None is negative."""
    if values.max(initial=0) > 16 * len(values):
        return np.unique(values, return_inverse=True)
    present = np.zeros(values.max(initial=0) + 1, np.bool_)
    present[values] = True
    return np.flatnonzero(present), (np.cumsum(present) - 1)[values]
