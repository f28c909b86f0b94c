"""Minimum error rate training (Och, 2003) on a fixed pool of hypotheses.

Along a line in weight space each hypothesis's cost is linear, so the points where an utterance's
best one changes can all be listed. That gives the exact optimum on the line, at whatever scale.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bbos_asr.kernel import Floats, Ints, kernel

_RESTARTS, _SWEEPS = 5, 8
_LM_WEIGHT_RANGE = 1e-4, 1e5


@dataclass(frozen=True)
class Pool:
    """Hypothesis i costs `acoustic[i] + features[i] @ factors`, and factor 0 is the LM weight."""

    first: Ints
    """Where each utterance's hypotheses begin."""
    errors: Ints
    acoustic: Floats
    features: Floats

    def centred(self, values: Floats) -> Floats:
        return values - np.repeat(values[self.first[:-1]], np.diff(self.first), axis=0)


def minimise(pool: Pool, factors: Floats, basis: Floats, seed: int) -> tuple[Floats, int]:
    """The best factors found by moving along the rows of `basis`, and their errors."""
    moves = pool.centred(pool.features @ basis.T)
    spread = np.sqrt((moves**2).mean(axis=0))
    varies = spread > 1e-9
    basis, moves = basis[varies] / spread[varies, None], moves[:, varies] / spread[varies]
    # Features are correlated, as an LM's cost and the number of words are: draw whitened lines.
    variances, axes = np.linalg.eigh(moves.T @ moves / len(moves))
    whitened = (axes / np.sqrt(np.maximum(variances, 1e-3))).T @ basis
    random = np.random.default_rng(seed)

    def drawn() -> Floats:
        return random.standard_normal(len(basis)) @ whitened

    best, fewest = _along(pool, factors, np.zeros_like(factors))
    reach = np.sqrt((pool.centred(pool.acoustic) ** 2).mean())
    for restart in range(1 + _RESTARTS * (len(basis) > 1)):
        point = best + reach * drawn() * (restart > 0) / 2
        if not _LM_WEIGHT_RANGE[0] < point[0] < _LM_WEIGHT_RANGE[1]:
            point = best
        errors: int | None = None
        for _ in range(_SWEEPS):
            before = errors
            for direction in [*basis, *(drawn() for _ in range(2 * len(basis)))]:
                point, errors = _along(pool, point, direction)
            if errors == before:
                break
        if errors is not None and (errors < fewest or restart == 0):
            best, fewest = point, errors
    return best, fewest


def _along(pool: Pool, factors: Floats, direction: Floats) -> tuple[Floats, int]:
    """The middle of the best stretch of a line, which is the nearest one of equals."""
    cost, slope = pool.acoustic + pool.features @ factors, pool.features @ direction
    low, high = -1e12, 1e12
    if abs(direction[0]) > 1e-12:
        low, high = sorted((limit - factors[0]) / direction[0] for limit in _LM_WEIGHT_RANGE)
    first_errors, steps, changes = _switches(pool.first, pool.errors, cost, slope, low, high)
    order = np.argsort(steps)
    edges = np.concatenate(([low], steps[order], [high]))
    errors = first_errors + np.concatenate(([0], np.cumsum(changes[order])))
    # A stretch that rounding the weights would miss does not count.
    narrow = np.diff(edges) <= 1e-3 * np.abs(edges[1:])
    distance = np.maximum(np.maximum(edges[:-1], -edges[1:]), 0)
    at = np.lexsort((distance, errors, narrow & (distance > 0)))[0]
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
    total, count = 0, 0
    for utterance in range(len(first) - 1):
        best = first[utterance]
        for i in range(best + 1, first[utterance + 1]):
            if cost[i] - cost[best] + low * (slope[i] - slope[best]) < 0:
                best = i
        total += errors[best]
        while True:  # the slope falls at each switch, so there are fewer of them than hypotheses
            following, step = -1, high
            for i in range(first[utterance], first[utterance + 1]):
                if slope[i] < slope[best] - 1e-9:
                    crossing = (cost[i] - cost[best]) / (slope[best] - slope[i])
                    if crossing < step:
                        following, step = i, crossing
            if following < 0:
                break
            steps[count], changes[count] = max(step, low), errors[following] - errors[best]
            count += changes[count] != 0
            best = following
    return total, steps[:count], changes[:count]
