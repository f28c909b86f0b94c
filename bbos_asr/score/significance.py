"""Whether a difference in error rate is more than noise: by resampling, and by NIST's MAPSSWE."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.ragged import Integers
from bbos_asr.score.sampling import effective_samples
from bbos_asr.score.slots import SlotErrors, slot_errors
from bbos_asr.score.system import Score

SEED = 0
MIN_REPLICATES, MAX_REPLICATES = 1_000, 10_000
MANY = 50  # samples or segments, from which on their sum is close enough to normal
_DRAWS = 1_000_000  # sets the replicates between those limits


class Interval(NamedTuple):
    """A 95% interval of a rate in percent, and the two-sided p of its being zero."""

    low: float
    high: float
    p: float


class MatchedPairs(NamedTuple):
    """A negative `z` favours the system over the baseline."""

    segments: int
    z: float
    p: float


_UNKNOWN = Interval(math.nan, math.nan, math.nan)


def bootstrap(errors: Integers, words: Integers) -> Interval:
    """Draw samples with replacement (Bisani and Ney, 2004). To pair, pass differences in errors.

    The interval is of percentiles, and is too narrow unless the samples are many.
    """
    if len(words) < 2 or not words.any():
        return _UNKNOWN
    # Samples with equal counts are interchangeable, so only each kind's share is drawn.
    base = int(words.max()) + 1
    kinds, sizes = np.unique(errors * base + words, return_counts=True)
    errors_of_kind, words_of_kind = np.divmod(kinds, base)
    replicates = min(max(_DRAWS // len(kinds), MIN_REPLICATES), MAX_REPLICATES)
    draws = np.random.default_rng(SEED).multinomial(len(words), sizes / len(words), replicates)
    rates = 100 * (draws @ errors_of_kind) / np.maximum(draws @ words_of_kind, 1)
    rates.sort()
    tail = min(np.count_nonzero(rates <= 0), np.count_nonzero(rates >= 0))
    p = min(1.0, 2 * (int(tail) + 1) / (replicates + 1))
    return Interval(float(rates[replicates // 40]), float(rates[-1 - replicates // 40]), p)


def jackknife(errors: Integers, words: Integers) -> Interval:
    """Leave out one sample at a time. This holds for few and unequal samples, such as speakers.

    The rate over its standard error is taken to follow Student's t, with one degree of freedom
    less than the effective number of samples.
    """
    if np.count_nonzero(words) < 2:
        return _UNKNOWN
    count, rate = len(words), 100 * errors.sum() / words.sum()
    rates_without = 100 * (errors.sum() - errors) / (words.sum() - words)
    variance = (count - 1) / count * ((rates_without - rate) ** 2).sum()
    # A few samples may agree by luck, yet each error is at least as uncertain as a tossed coin.
    least_variance = np.abs(errors).sum() * (100 / words.sum()) ** 2
    standard_error = math.sqrt(max(variance, least_variance))
    if not standard_error:
        return Interval(0.0, 0.0, 1.0)
    t, within = _students_t(max(effective_samples(words) - 1, 1))
    margin = standard_error * np.interp(0.95, within, t)
    p = 1 - np.interp(abs(rate) / standard_error, t, within)
    return Interval(float(rate - margin), float(rate + margin), float(p))


def _students_t(degrees: float) -> tuple[np.ndarray, np.ndarray]:
    """Rising values of t, and the chance of lying within each. SciPy takes too long to load.

    With t = √degrees · tan(angle), the density of the angle is cos(angle) ** (degrees - 1).
    """
    angles = np.linspace(0, min(math.pi / 2, 12 / math.sqrt(degrees)), 4097)
    midpoints = (angles[1:] + angles[:-1]) / 2
    within = np.append(0, np.cumsum(np.cos(midpoints) ** (degrees - 1)))
    return math.sqrt(degrees) * np.tan(angles), within / within[-1]


def mapsswe(system: Score, baseline: Score) -> MatchedPairs:
    """The matched-pairs sentence-segment word error test (Gillick and Cox, 1989).

    A segment ends with its utterance, or after two adjacent words that both systems got right.
    """
    return matched_pairs(slot_errors(system), slot_errors(baseline))


def matched_pairs(ours: SlotErrors, theirs: SlotErrors) -> MatchedPairs:
    """`mapsswe` for errors that have been placed already."""
    differences = _segment_differences(ours, theirs)
    changed = differences[differences != 0]
    if not len(changed):
        return MatchedPairs(len(differences), 0.0, 1.0)
    # Equal differences have no spread around their mean, so there it is taken around zero.
    deviation = differences.std(ddof=1) if np.ptp(differences) else abs(differences[0])
    z = float(differences.mean() / deviation * math.sqrt(len(differences)))
    p = math.erfc(abs(z) / math.sqrt(2)) if len(changed) >= MANY else _exact_p(changed)
    return MatchedPairs(len(differences), z, p)


def _exact_p(differences: Integers) -> float:
    """The chance of a sum as far from zero, if each difference could as well have either sign."""
    sizes = np.abs(differences)
    chances = np.zeros(sizes.sum() + 1)  # of each sum of the sizes that come out positive
    chances[0] = 1.0
    for size in sizes:
        chances[size:] += chances[:-size].copy()
        chances /= 2
    lesser_side = min(sizes[differences > 0].sum(), sizes[differences < 0].sum())
    return min(1.0, 2 * float(chances[: lesser_side + 1].sum()))


def _segment_differences(ours: SlotErrors, theirs: SlotErrors) -> Integers:
    """Our errors less theirs, in each segment where either has one."""
    used = ours.used | theirs.used
    both_right = ~(ours.wrong | theirs.wrong | ours.is_end)[used]
    none_inserted = (ours.inserted + theirs.inserted == 0)[used]
    is_second_right = both_right & np.roll(both_right, 1) & none_inserted
    closes = ours.is_end[used] | is_second_right
    segment_of = np.cumsum(closes) - closes
    our_errors = np.bincount(segment_of, ours.errors[used])
    their_errors = np.bincount(segment_of, theirs.errors[used])
    return (our_errors - their_errors)[our_errors + their_errors > 0].astype(np.int64)
