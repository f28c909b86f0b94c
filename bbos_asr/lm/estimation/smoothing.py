"""The one estimator: Witten-Bell and Kneser-Ney over any back-off chain.

An event is a target seen in a context. The estimator knows only which context an event has, and
which event it backs off to, so word n-grams, class models and tag models all share it:

    P(target | context) = discounted(event) + leftover(context) × P(target | shorter context)
    discounted(event)   = (count − discount(count)) / (total + per_type × types + constant)

Witten-Bell has no discounts and `per_type` 1. Modified Kneser-Ney has three discounts alone.
"""

from __future__ import annotations

import math
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bbos_asr.arrays.workspace import Workspace
from bbos_asr.kernel import Floats, Ints, Mask, inline, tight_kernel
from bbos_asr.parallel import for_ranges

Method = Literal["kn", "wb"]
FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)
CERTAIN = np.zeros((0, 5))
KEEP_ALL = np.zeros(0, np.bool_)
_EVENTS_AT_ONCE = 1 << 20


class Events(NamedTuple):
    """Events, sorted by context; contexts, sorted by level. Level 0 has the shortest contexts."""

    first_event: Ints  # per context, and one past the last
    lower: Ints  # per event: the same target one level down. Level 0 makes no use of it.
    first_context: Ints  # per level, and one past the last

    @property
    def levels(self) -> int:
        return len(self.first_context) - 1

    def contexts_of(self, level: int) -> tuple[int, int]:
        return int(self.first_context[level]), int(self.first_context[level + 1])

    def events_of(self, level: int) -> tuple[int, int]:
        first, stop = self.contexts_of(level)
        return int(self.first_event[first]), int(self.first_event[stop])


class Counts(NamedTuple):
    """How often each event occurred. With weighted occurrences, a count is a random variable."""

    mean: NDArray[Any]  # int32, or float64 with weights
    chances: Floats = CERTAIN  # P(count = 0), ..., P(count = 4); no rows if all counts are certain


class Parameters(NamedTuple):
    """One level's smoothing, as in the formula above."""

    discount1: float = 0.0
    discount2: float = 0.0
    discount3: float = 0.0
    per_type: float = 0.0
    constant: float = 0.0


WITTEN_BELL = Parameters(per_type=1.0)


def weighted_counts(
    size: int, event: Ints, weight: Floats, multiplicity: Ints | None = None, expected: bool = True
) -> Counts:
    """Counts of `size` events, from `multiplicity` occurrences of each `event` at each `weight`.

    An occurrence is real with probability `weight`. A weight above 1 is its whole part in certain
    occurrences and the rest in one uncertain one. Only Kneser-Ney needs `expected`.
    """
    if multiplicity is None:
        multiplicity = np.ones(len(event), np.int64)
    copies = multiplicity.astype(np.int64, copy=False)
    mean = np.bincount(event, weight * copies, size).astype(np.float64)
    if not expected:
        return Counts(mean)
    chances = np.zeros((size, 5))
    chances[:, 0] = 1.0
    _observe_all(chances, event.astype(np.int32), weight.astype(np.float64), copies)
    return Counts(mean, chances)


def pass_down(events: Events, counts: Counts, method: Method) -> None:
    """Give each lower level its counts, in place, on top of any that it has of its own.

    Witten-Bell sums the counts above. Kneser-Ney counts the events above, each with the
    probability that it occurred at all (Zhang and Chiang 2014).
    """
    for level in range(events.levels - 1, 0, -1):
        _pass_down(events.lower, *events.events_of(level), counts, method == "kn")


def counts_of_counts(events: Events, counts: Counts, level: int) -> Floats:
    """The expected numbers of events seen once, twice, three and four times."""
    first, stop = events.events_of(level)
    if len(counts.chances):
        return counts.chances[first:stop, 1:].sum(axis=0)
    totals = np.zeros(4)
    for start in range(first, stop, _EVENTS_AT_ONCE):
        piece = counts.mean[start : min(start + _EVENTS_AT_ONCE, stop)]
        totals += [np.count_nonzero(piece == count) for count in (1, 2, 3, 4)]
    return totals


def kneser_ney_parameters(counts_of_counts: Floats) -> Parameters | None:
    """Chen and Goodman's discounts, or None where the counts make them unsound."""
    n1, n2, n3, n4 = map(float, counts_of_counts)
    if min(n1, n2, n3) <= 0:
        return None
    y = n1 / (n1 + 2 * n2)
    discounts = (1 - 2 * y * n2 / n1, 2 - 3 * y * n3 / n2, 3 - 4 * y * n4 / n3)
    return Parameters(*discounts) if min(discounts) > 0 else None


def default_parameters(events: Events, counts: Counts, method: Method) -> list[Parameters]:
    """Each level's parameters from its counts alone."""
    if method == "wb":
        return [WITTEN_BELL] * events.levels
    return [
        kneser_ney_parameters(counts_of_counts(events, counts, level))
        or Parameters(*FALLBACK_DISCOUNTS)
        for level in range(events.levels)
    ]


def smooth(
    events: Events,
    counts: Counts,
    parameters: list[Parameters],
    keep: Mask = KEEP_ALL,
    workspace: Workspace | None = None,
) -> tuple[Floats, Floats]:
    """float32 `discounted` for each event and `leftover` for each context.

    An event that is not in `keep` leaves all of its mass over.
    """
    workspace = workspace or Workspace()
    discounted = workspace.zeros(len(events.lower), np.float32)
    leftover = workspace.zeros(len(events.first_event) - 1, np.float32)

    def smooth_level(level: int) -> None:
        floats = Parameters(*map(float, parameters[level]))  # so that one kernel serves

        def smooth_contexts(first: int, stop: int) -> None:
            _smooth(events.first_event, first, stop, counts, floats, keep, discounted, leftover)

        for_ranges(smooth_contexts, *events.contexts_of(level))

    for level in range(events.levels):
        smooth_level(level)
    return discounted, leftover


@inline
def count_classes(counts: Counts, event: int) -> tuple[float, float, float]:
    """The probabilities that the event's count is 1, is 2, and is 3 or more."""
    if len(counts.chances):
        never = counts.chances[event, 0]
        once = counts.chances[event, 1]
        twice = counts.chances[event, 2]
        thrice = counts.chances[event, 3]
        return once, twice, max(1.0 - never - once - twice, thrice)  # rounding may leave less
    count = counts.mean[event]
    return 1.0 * (count == 1), 1.0 * (count == 2), 1.0 * (count > 2)


@tight_kernel
def _smooth(
    first_event: Ints,
    first: int,
    stop: int,
    counts: Counts,
    parameters: Parameters,
    keep: Mask,
    discounted: Floats,
    leftover: Floats,
) -> None:
    """Fill in `discounted` and `leftover` for the contexts from `first` to `stop`."""
    for context in range(first, stop):
        members = range(first_event[context], first_event[context + 1])
        total = parameters.constant
        for event in members:
            total += counts.mean[event] + parameters.per_type * (counts.mean[event] > 0)
        scale = 1.0 / total if total > 0 else 0.0
        given = 0.0
        for event in members:
            once, twice, more = count_classes(counts, event)
            discount = (
                parameters.discount1 * once
                + parameters.discount2 * twice
                + parameters.discount3 * more
            )
            share = max(counts.mean[event] - discount, 0.0) * scale
            if len(keep) == 0 or keep[event]:
                discounted[event] = share
                given += share
        leftover[context] = max(1.0 - given, 0.0)


@inline
def _observe(chances: Floats, event: int, probability: float) -> None:
    """Add one occurrence, real with this probability, to the distribution of a count."""
    for count in range(4, 0, -1):
        chances[event, count] += probability * (chances[event, count - 1] - chances[event, count])
    chances[event, 0] *= 1.0 - probability


@tight_kernel
def _observe_all(chances: Floats, event: Ints, weight: Floats, copies: Ints) -> None:
    """Add `copies` occurrences of each `event`: a weight's whole part as certain ones."""
    for at in range(len(event)):
        whole = np.floor(weight[at])
        for _ in range(int(min(whole * copies[at], 5.0))):  # counts above 4 are not told apart
            _observe(chances, event[at], 1.0)
        if weight[at] > whole:
            _observe_binomial(chances, event[at], weight[at] - whole, copies[at])


@inline
def _observe_binomial(chances: Floats, event: int, probability: float, copies: int) -> None:
    """`_observe` many times at once: convolve the count's distribution with a binomial one."""
    none_real = math.exp(copies * math.log1p(-probability))
    odds = probability / (1.0 - probability)
    for count in range(4, -1, -1):
        binomial = none_real  # the probability that `added` of the copies are real
        total = 0.0
        for added in range(min(count, copies) + 1):
            total += binomial * chances[event, count - added]
            binomial *= odds * (copies - added) / (added + 1)
        chances[event, count] = total


@tight_kernel
def _pass_down(lower: Ints, first: int, stop: int, counts: Counts, distinct: bool) -> None:
    """Add each event's count to the event below, or with `distinct` the fact that it occurred."""
    for event in range(first, stop):
        if not distinct:
            counts.mean[lower[event]] += counts.mean[event]
        elif len(counts.chances):
            occurred = 1.0 - counts.chances[event, 0]
            counts.mean[lower[event]] += occurred
            _observe(counts.chances, lower[event], occurred)
        else:
            counts.mean[lower[event]] += counts.mean[event] > 0
