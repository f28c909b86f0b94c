"""A system's errors by their places in the reference, where two systems can be set side by side."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bbos_asr.arrays.ragged import Integers
from bbos_asr.score.alignment import CORRECT, INS
from bbos_asr.score.system import Score


class SlotErrors(NamedTuple):
    """A slot is a place in the reference. Each utterance has one more than it has words.

    Where the reference offers alternatives, only the slots of those that were chosen are `used`.
    """

    used: NDArray[np.bool_]
    is_end: NDArray[np.bool_]
    wrong: NDArray[np.bool_]
    inserted: Integers  # before the slot

    @property
    def errors(self) -> Integers:
        return self.wrong + self.inserted


def slot_errors(score: Score) -> SlotErrors:
    lengths = score.reference.word_keys.lengths
    ends = np.cumsum(lengths + 1) - 1
    is_end = np.zeros(ends[-1] + 1, bool)
    is_end[ends] = True
    used = np.ones_like(is_end)
    for row, reading in score.readings.items():
        slots = used[ends[row] - lengths[row] : ends[row]]
        slots[:] = False
        slots[reading.slots] = True

    aligned = score.alignment.operations
    operations = np.insert(aligned.flat(), np.cumsum(aligned.lengths), CORRECT)  # for the ends
    takes_slot = operations != INS
    slot_of = np.flatnonzero(used)[np.cumsum(takes_slot) - takes_slot]
    wrong = np.zeros_like(used)
    wrong[used] = operations[takes_slot] != CORRECT
    return SlotErrors(used, is_end, wrong, np.bincount(slot_of[~takes_slot], minlength=len(used)))
