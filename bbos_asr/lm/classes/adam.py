"""Kingma and Ba's update, plain and rotated."""

from __future__ import annotations

import numpy as np

from bbos_asr.kernel import Floats

_MEAN_DECAY, SQUARE_DECAY = 0.9, 0.99
_LEAST_SPREAD = 1e-4
_COVARIANCE_DECAY, _STEPS_BETWEEN_SAMPLES = 0.95, 4
_STEPS_BETWEEN_TURNS, _EARLY_TURNS = 200, (12, 40, 100)


class Adam:
    """Moves `values` in place. `rates` is one number, or an array that broadcasts to them."""

    def __init__(self, values: Floats, rates: Floats | float) -> None:
        self.values, self._rates = values, rates
        self._mean, self._square = np.zeros_like(values), np.zeros_like(values)
        self.steps = 0

    def step(self, gradient: Floats, pace: float) -> None:
        """`pace` is the share of the rates that the schedule allows now."""
        self.steps += 1
        self._mean += (1 - _MEAN_DECAY) * (gradient - self._mean)
        self._square += (1 - SQUARE_DECAY) * (gradient**2 - self._square)
        spread = np.sqrt(self._square / (1 - SQUARE_DECAY**self.steps))
        self.values -= pace * self._rates * self._mean / (spread + _LEAST_SPREAD)

    def turn(self, rotation: Floats) -> None:
        """Carry the running means over to other axes."""
        self._mean, self._square = rotation @ self._mean, rotation**2 @ self._square


class RotatedAdam:
    """Adam for a matrix, along the principal axes of its gradient's columns.

    A layer's inputs are strongly correlated, and on those axes they are not, so that fewer steps
    are needed. This is the one-sided form of SOAP (Vyas et al. 2024).
    """

    def __init__(self, values: Floats, rate: float) -> None:
        self.values, self._adam = values, Adam(np.zeros_like(values), rate)
        self._covariance = np.zeros((len(values), len(values)), values.dtype)
        self._axes = np.eye(len(values), dtype=values.dtype)

    def step(self, gradient: Floats, pace: float) -> None:
        steps = self._adam.steps
        if steps % _STEPS_BETWEEN_SAMPLES == 0:
            self._covariance *= _COVARIANCE_DECAY
            self._covariance += gradient @ gradient.T
        if steps % _STEPS_BETWEEN_TURNS == 0 or steps in _EARLY_TURNS:
            axes = np.linalg.eigh(self._covariance)[1]
            self._adam.turn(axes.T @ self._axes)
            self._axes = axes
        self._adam.values[...] = 0
        self._adam.step(self._axes.T @ gradient, pace)
        self.values += self._axes @ self._adam.values
