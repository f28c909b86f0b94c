"""Stochastic gradient descent, for the few hundred numbers that dev text decides."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from bbos_asr.kernel import Floats, Ints

_BATCH_SIZE = 256


def batches(size: int, epochs: int) -> Iterator[tuple[Ints, float]]:
    """Seeded batches of indices, each with a pace that falls from 1 to 0.

    A small dev text gets few steps, and so leaves the values near where they start.
    """
    random = np.random.default_rng(0)
    parts = [
        batch
        for _ in range(epochs if size else 0)
        for batch in np.array_split(random.permutation(size), -(-size // _BATCH_SIZE))
    ]
    for done, batch in enumerate(parts):
        yield batch, 1 - done / len(parts)


class Adam:
    """Kingma and Ba's update, on `values` in place."""

    def __init__(self, values: Floats, rate: float | Floats) -> None:
        self.values, self._rate, self._steps = values, rate, 0
        self._mean, self._square = np.zeros_like(values), np.zeros_like(values)

    def step(self, gradient: Floats, pace: float) -> None:
        self._steps += 1
        self._mean += 0.1 * (gradient - self._mean)
        self._square += 0.01 * (gradient**2 - self._square)
        spread = np.sqrt(self._square / (1 - 0.99**self._steps))
        self.values -= pace * self._rate * self._mean / (spread + 1e-4)
