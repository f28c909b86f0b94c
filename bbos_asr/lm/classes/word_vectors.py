"""Word vectors while they are trained: each is a sum, so that rare words learn from their like.

A word's vector is its own part plus one part for each of its features, such as its tag, its lemma
and its ending (Botha and Blunsom 2014). Only the sums are stored.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bbos_asr.kernel import Floats, Ints, vector_kernel
from bbos_asr.lm.classes.adam import SQUARE_DECAY
from bbos_asr.lm.classes.network import add_scaled, aligned

_FIRST_SPREAD = 0.05
_OWN_RATE, _FEATURE_RATE = 0.02, 0.01
_OWN_DECAY, _FEATURE_DECAY = 3.5, 0.3  # nats that a part shrinks by in one pass over the text
_MOST_DECAY_IN_ALL = 20  # more passes over a small text take more dropout, and no more of this
_MOST_DECAY_IN_A_STEP = 0.05
_LEAST_SPREAD = 0.3  # of a gradient: a word that was hardly touched takes no full step
_ONE = np.float32(1)


class _Parts(NamedTuple):
    """Vectors that are updated by RMSProp, with one mean square for each whole vector."""

    values: Floats
    mean_square: Floats


class WordVectors:
    """`sums` holds the vectors. Each of `gradients` is for one thread to add to."""

    def __init__(
        self,
        features: Sequence[Ints],
        counts: Ints,
        width: int,
        threads: int,
        random: np.random.Generator,
    ) -> None:
        self._features = _shared_features(features, len(counts))
        own, shared = (
            aligned(random.normal(0, _FIRST_SPREAD, (size, width)))
            for size in (len(counts) + 1, self._features.max(initial=-1) + 1)
        )
        own[:-1][counts == 0] = 0
        self._own, self._shared = (_Parts(v, np.zeros(len(v), np.float32)) for v in (own, shared))
        self._shared_gradient = aligned(np.zeros_like(shared))
        self._steps = 0
        self.gradients = [aligned(np.zeros_like(own)) for _ in range(threads)]
        self.sums = aligned(own)
        _sum_parts(own, shared, self._features, self.sums)

    def step(self, pace: float, share_of_text: float, passes: float) -> None:
        """Use up the gradients, which come from that share of one of so many passes."""
        self._steps += 1
        unbias = 1 / (1 - SQUARE_DECAY**self._steps)
        gradient, *others = self.gradients
        for other in others:
            _move(other.reshape(-1), gradient.reshape(-1))
        _pass_to_features(gradient, self._features, self._shared_gradient)
        for parts, own_gradient, rate, decay in (
            (self._own, gradient, _OWN_RATE, _OWN_DECAY),
            (self._shared, self._shared_gradient, _FEATURE_RATE, _FEATURE_DECAY),
        ):
            decay_per_pass = min(decay, _MOST_DECAY_IN_ALL / passes)
            kept = 1 - pace * min(decay_per_pass * share_of_text, _MOST_DECAY_IN_A_STEP)
            _descend(parts, own_gradient, pace * rate, np.float32(kept), unbias)
        _sum_parts(self._own.values, self._shared.values, self._features, self.sums)


def _shared_features(features: Sequence[Ints], words: int) -> Ints:
    """(words + 1, features): each value that several words have gets a number, and others -1."""
    numbers = np.full((words + 1, len(features)), -1, np.int32)
    for column, feature in enumerate(features):
        _, value, sizes = np.unique(feature, return_inverse=True, return_counts=True)
        number = numbers.max() + np.cumsum(sizes > 1)
        numbers[:-1, column] = np.where(sizes > 1, number, -1)[value]
    return numbers


@vector_kernel
def _move(source: Floats, target: Floats) -> None:
    for at in range(len(source)):
        target[at] += source[at]
        source[at] = 0


@vector_kernel
def _sum_parts(own: Floats, shared: Floats, features: Ints, sums: Floats) -> None:
    for word in range(len(own)):
        total, part = sums[word], own[word]
        for at in range(len(total)):
            total[at] = part[at]
        for feature in features[word]:
            if feature >= 0:
                add_scaled(total, _ONE, shared[feature])


@vector_kernel
def _pass_to_features(gradient: Floats, features: Ints, shared_gradient: Floats) -> None:
    for word in range(len(gradient)):
        for feature in features[word]:
            if feature >= 0:
                add_scaled(shared_gradient[feature], _ONE, gradient[word])


@vector_kernel
def _descend(parts: _Parts, gradient: Floats, rate: float, kept: np.float32, unbias: float) -> None:
    """Shrink each vector to `kept` of itself, step against its gradient, and clear that."""
    for row in range(len(gradient)):
        vector, slope = parts.values[row], gradient[row]
        square = np.float32(0)
        for at in range(len(slope)):
            square += slope[at] * slope[at]
        parts.mean_square[row] += (1 - SQUARE_DECAY) * (
            square / len(slope) - parts.mean_square[row]
        )
        step = np.float32(rate / (np.sqrt(parts.mean_square[row] * unbias) + _LEAST_SPREAD))
        for at in range(len(slope)):
            vector[at] = kept * vector[at] - step * slope[at]
            slope[at] = 0
