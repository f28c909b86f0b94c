"""Whether a difference in error rate is more than noise: the bootstrap, and NIST's MAPSSWE."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bbos_asr.arrays.ragged import Integers
from bbos_asr.score.alignment import CORRECT, INS
from bbos_asr.score.system import Score

SEED = 0
MIN_REPLICATES, MAX_REPLICATES = 1_000, 10_000
_DRAWS = 1_000_000  # sets the replicates between those limits


class Bootstrap(NamedTuple):
    """A 95% percentile interval of a rate in percent, and the two-sided p of its being zero."""

    low: float
    high: float
    p: float


class MatchedPairs(NamedTuple):
    """A negative `z` favours the system over the baseline."""

    segments: int
    z: float
    p: float


def bootstrap(errors: Integers, words: Integers) -> Bootstrap:
    """Resample utterances (Bisani and Ney, 2004). For a paired test, pass error differences."""
    if len(words) < 2 or not words.any():
        return Bootstrap(math.nan, math.nan, math.nan)
    # Utterances with equal counts are interchangeable, so only each kind's share is drawn.
    base = int(words.max()) + 1
    kinds, sizes = np.unique(errors * base + words, return_counts=True)
    replicates = min(max(_DRAWS // len(kinds), MIN_REPLICATES), MAX_REPLICATES)
    draws = np.random.default_rng(SEED).multinomial(len(words), sizes / len(words), replicates)
    rates = 100 * (draws @ (kinds // base)) / np.maximum(draws @ (kinds % base), 1)
    rates.sort()
    tail = min(np.count_nonzero(rates <= 0), np.count_nonzero(rates >= 0))
    p = min(1.0, 2 * (int(tail) + 1) / (replicates + 1))
    return Bootstrap(float(rates[replicates // 40]), float(rates[-1 - replicates // 40]), p)


def mapsswe(system: Score, baseline: Score) -> MatchedPairs:
    """The matched-pairs sentence-segment word error test (Gillick and Cox, 1989).

    A segment ends with its utterance, or after two adjacent words that both systems got right.
    """
    differences = _segment_differences(system, baseline)
    deviation = differences.std(ddof=1) if len(differences) > 1 else 0.0
    z = float(differences.mean() / deviation * math.sqrt(len(differences))) if deviation else 0.0
    return MatchedPairs(len(differences), z, math.erfc(abs(z) / math.sqrt(2)))


def _segment_differences(system: Score, baseline: Score) -> Integers:
    """The system's errors less the baseline's, in each segment where either has one."""
    ends = np.cumsum(system.reference.word_keys.lengths + 1) - 1
    ours, theirs = _slot_errors(system, ends), _slot_errors(baseline, ends)
    is_end = np.zeros(ends[-1] + 1, bool)
    is_end[ends] = True
    used = ours.used | theirs.used | is_end

    both_right = ~(ours.wrong | theirs.wrong | is_end)[used]
    none_inserted = (ours.inserted + theirs.inserted == 0)[used]
    is_second_right = both_right & np.roll(both_right, 1) & none_inserted
    closes = is_end[used] | is_second_right
    segment_of = np.cumsum(closes) - closes
    our_errors = np.bincount(segment_of, (ours.wrong + ours.inserted)[used])
    their_errors = np.bincount(segment_of, (theirs.wrong + theirs.inserted)[used])
    return (our_errors - their_errors)[our_errors + their_errors > 0].astype(np.int64)


class _SlotErrors(NamedTuple):
    """A slot is a place in the reference. Each utterance has one more than it has words."""

    used: NDArray[np.bool_]
    wrong: NDArray[np.bool_]
    inserted: Integers  # before the slot


def _slot_errors(score: Score, ends: Integers) -> _SlotErrors:
    lengths = score.reference.word_keys.lengths
    used = np.ones(ends[-1] + 1, bool)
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
    return _SlotErrors(used, wrong, np.bincount(slot_of[~takes_slot], minlength=len(used)))
