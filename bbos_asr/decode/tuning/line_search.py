"""Minimum error rate training (Och, 2003) on a fixed pool of hypotheses.

Along a line in weight space each hypothesis's cost is linear, so the points where an utterance's
best one changes can all be listed. That gives the exact optimum on the line, at whatever scale.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bbos_asr.arrays.ragged import offsets, spans
from bbos_asr.kernel import Floats, Ints, kernel

_RESTARTS, _SWEEPS, _RESAMPLES = 5, 8, 32
_LM_WEIGHT_RANGE = 1e-4, 1e5
_FAR, _NEAR_THE_EDGE = 1e12, 0.95


@dataclass(frozen=True)
class Pool:
    """Hypothesis i costs `acoustic[i] + features[i] @ factors`, and factor 0 is the LM weight."""

    first: Ints
    """Where each utterance's hypotheses begin."""
    errors: Ints
    acoustic: Floats
    features: Floats

    def cost(self, factors: Floats) -> Floats:
        return self.acoustic + self.features @ factors

    def errors_at(self, factors: Floats) -> int:
        """The errors of each utterance's cheapest hypothesis, or the first of equals."""
        cost = self.cost(factors)
        lowest = np.repeat(np.minimum.reduceat(cost, self.first[:-1]), np.diff(self.first))
        cheapest = np.flatnonzero(cost == lowest)
        return int(self.errors[cheapest[np.searchsorted(cheapest, self.first[:-1])]].sum())

    def weighted(self, times: Ints) -> Pool:
        """Each utterance's errors count so many `times`. Those that count for nothing go."""
        kept = np.flatnonzero(times)
        sizes = np.diff(self.first)[kept]
        rows = spans(self.first[kept], sizes)
        errors, features = self.errors[rows] * np.repeat(times[kept], sizes), self.features[rows]
        return Pool(offsets(sizes), errors, self.acoustic[rows], np.asfortranarray(features))

    def centred(self, values: Floats) -> Floats:
        return values - np.repeat(values[self.first[:-1]], np.diff(self.first), axis=0)

    def spread(self, factors: Floats, acoustic_weight: float = 0.0) -> float:
        """How far these factors set the hypotheses of an utterance apart."""
        cost = acoustic_weight * self.acoustic + self.features @ factors
        return float(np.sqrt((self.centred(cost) ** 2).mean()))


class _Directions:
    """Lines to search along: the rows of a basis that make a difference, and random ones."""

    def __init__(self, pool: Pool, basis: Floats, seed: int) -> None:
        moves = pool.centred(pool.features @ basis.T)
        spread = np.sqrt((moves**2).mean(axis=0))
        varies = spread > 1e-9
        self.basis, moves = basis[varies] / spread[varies, None], moves[:, varies] / spread[varies]
        # Features are correlated, as an LM's cost and the number of words are: draw whitened lines.
        variances, axes = np.linalg.eigh(moves.T @ moves / len(moves))
        self._whitened = (axes / np.sqrt(np.maximum(variances, 1e-3))).T @ self.basis
        self.random = np.random.default_rng(seed)

    def drawn(self) -> Floats:
        return self.random.standard_normal(len(self.basis)) @ self._whitened

    def sweep(self, pool: Pool, point: Floats) -> tuple[Floats, int]:
        drawn = [self.drawn() for _ in range(2 * len(self.basis))]
        for direction in [*self.basis, *drawn] or [np.zeros_like(point)]:
            point, errors = _along(pool, point, direction)
        return point, errors


def minimise(pool: Pool, factors: Floats, basis: Floats, seed: int) -> tuple[Floats, int]:
    """The best factors found by moving along the rows of `basis`, and their errors."""
    directions = _Directions(pool, basis, seed)
    best, fewest = _along(pool, factors, np.zeros_like(factors))
    reach = pool.spread(np.zeros_like(factors), 1.0)
    for restart in range(1 + _RESTARTS * (len(directions.basis) > 1)):
        point: Floats = best + reach * directions.drawn() * (restart > 0) / 2
        if not _LM_WEIGHT_RANGE[0] < point[0] < _LM_WEIGHT_RANGE[1]:
            point = best
        errors: int | None = None
        for _ in range(_SWEEPS):
            before = errors
            point, errors = directions.sweep(pool, point)
            if errors == before:
                break
        if errors is not None and (errors < fewest or restart == 0):
            best, fewest = point, errors
    return best, fewest


def bagged(pool: Pool, best: Floats, basis: Floats) -> Floats:
    """The mean of the optima near `best` on bootstrap samples of the utterances (Breiman, 1996).

    The deepest dip of a small set's errors is mostly chance. Ranking ignores a cost's scale, so
    each optimum is scaled to the same spread, and one that runs off cannot drag the others along.
    """
    directions, sizes, optima = _Directions(pool, basis, 0), np.diff(pool.first), []
    for _ in range(_RESAMPLES):
        drawn = directions.random.integers(len(sizes), size=len(sizes))
        optima.append(directions.sweep(pool.weighted(np.bincount(drawn)), best)[0])
    return np.average(optima, 0, [1 / (pool.spread(each, 1.0) + 1e-9) for each in optima])


def off_plateau(pool: Pool, factors: Floats, direction: Floats) -> Floats:
    """Go along `direction`, one step at most, if no errors change however far one goes back.

    A set on which no unknown word is ever right would have their cost grow without end. That is
    no evidence for a huge cost, so the weight returns to near where the errors begin to change.
    """
    cost, slope = pool.cost(factors), pool.features @ direction
    _, steps, _ = _switches(pool.first, pool.errors, cost, slope, -_FAR, 1.0)
    nearest = float(steps.min(initial=np.inf))
    return factors if nearest <= 0 else factors + min(_NEAR_THE_EDGE * nearest, 1.0) * direction


def _along(pool: Pool, factors: Floats, direction: Floats) -> tuple[Floats, int]:
    """The middle of the best stretch of a line, which is the nearest one of equals."""
    cost, slope = pool.cost(factors), pool.features @ direction
    low, high = -_FAR, _FAR
    if abs(direction[0]) > 1e-12:
        low, high = sorted((limit - factors[0]) / direction[0] for limit in _LM_WEIGHT_RANGE)
    first_errors, steps, changes = _switches(pool.first, pool.errors, cost, slope, low, high)
    order = np.argsort(steps)
    edges = np.concatenate(([low], steps[order], [high]))
    errors = first_errors + np.concatenate(([0], np.cumsum(changes[order])))
    # A stretch that rounding the weights would miss does not count.
    narrow = np.diff(edges) <= 1e-3 * np.abs(edges[1:])
    distance = np.maximum(np.maximum(edges[:-1], -edges[1:]), 0)
    stretches = np.flatnonzero(~narrow | (distance == 0))
    stretches = stretches[errors[stretches] == errors[stretches].min()]
    at = stretches[distance[stretches].argmin()]
    begin, end = edges[at : at + 2]
    step = (begin + end) / 2
    if at in (0, len(steps)):  # open on one side: stay in it, or go just inside
        near = np.clip(0.0, begin, end)
        step = near + np.sign(near) * min(abs(near) / 2, (end - begin) / 2)
    return factors + step * direction, int(errors[at])


@kernel
def _switches(
    first: Ints, errors: Ints, cost: Floats, slope: Floats, low: float, high: float
) -> tuple[int, Floats, Ints]:
    """The errors at `low`, the steps at which they change on the way to `high`, and by how much."""
    steps, changes = np.empty(len(cost)), np.empty(len(cost), np.int64)
    flatter = np.empty(len(cost), np.int64)  # the hypotheses that may still overtake the best
    total, count = 0, 0
    for utterance in range(len(first) - 1):
        begin, end = first[utterance], first[utterance + 1]
        best = begin
        for i in range(begin, end):
            flatter[i - begin] = i
            if cost[i] - cost[best] + low * (slope[i] - slope[best]) < 0:
                best = i
        total += errors[best]
        size = end - begin
        while True:  # the slope falls at each switch, so there are fewer of them than hypotheses
            kept = 0
            for place in range(size):
                flatter[kept] = flatter[place]
                kept += slope[flatter[place]] < slope[best] - 1e-9
            size, following, step = kept, -1, high
            for place in range(size):
                i = flatter[place]
                crossing = (cost[i] - cost[best]) / (slope[best] - slope[i])
                following, step = i if crossing < step else following, min(crossing, step)
            if following < 0:
                break
            steps[count], changes[count] = max(step, low), errors[following] - errors[best]
            count += changes[count] != 0
            best = following
    return total, steps[:count], changes[:count]
