"""Training the network on the text alone, by gradient descent with dropout.

The result is the same on any number of cores: every batch is cut into the same lanes, whose
gradients are added in the same order.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from bbos_asr.kernel import Floats, Ints, vector_kernel
from bbos_asr.lm.classes.adam import Adam, RotatedAdam
from bbos_asr.lm.classes.choices import Partition, softmax
from bbos_asr.lm.classes.network import (
    Network,
    Slots,
    Weights,
    add_scaled,
    apply_gates,
    weight_shapes,
)
from bbos_asr.lm.classes.word_vectors import WordVectors
from bbos_asr.lm.vocabulary import BOS, UNK
from bbos_asr.lm.window import cut_short, windows_at
from bbos_asr.parallel import thread_map
from bbos_asr.progress import track

_LANES = 2
_LEAST_LANE_TOKENS, _MOST_LANE_TOKENS = 32, 512
_LEAST_TOKENS_FOR_A_THREAD = 256
_WANTED_STEPS = 600
_WORDS_PER_TOKEN = 12  # all the word vectors move once in a twelfth as many tokens as there are
_RATE, _WEIGHT_DECAY = 3e-3, 0.05
_WARM_UP_STEPS, _COOLING_SHARE = 30, 0.8
_SHARE_CUT_SHORT, _CHANCE_OF_A_CUT = 0.06, 0.3  # compiling asks for short histories
_UNSEEN_COUNT = 0.5
_NEGLIGIBLE_ERROR = np.float32(1e-6)
_SPARE_DRAWS = 1 << 16


@dataclass(frozen=True)
class NetworkSettings:
    """The network's shape, and how long and hard it is trained."""

    width: int  # of a word's vector
    near_shares: Sequence[float]  # how much of its vector each of the nearest words gives
    far_words: int
    hidden: int
    dropout: float
    passes: float

    def slots(self) -> Slots:
        near_widths = [round(share * self.width) for share in self.near_shares]
        return Slots.of(near_widths, self.far_words, self.width)

    def shapes(self, words: int, classes: int) -> dict[str, tuple[int, ...]]:
        return weight_shapes(words, classes, self.slots().inputs, self.hidden, self.width)


class _Lane(NamedTuple):
    """One thread's part of a batch."""

    rows: Ints
    input_mask: Floats
    hidden_mask: Floats
    word_gradient: Floats


class _Gradient(NamedTuple):
    first_layer: Floats
    first_bias: Floats
    second_layer: Floats
    class_vectors: Floats
    class_bias: Floats


def train_network(
    tokens: Ints,
    counts: Ints,
    partition: Partition,
    features: Sequence[Ints],
    settings: NetworkSettings,
) -> Network:
    """Each of `features` gives each word id a value. `counts` set the words' biases for good."""
    random = np.random.default_rng(0)
    vectors = WordVectors(features, counts, settings.width, _LANES, random)
    network = _untrained(settings, vectors.sums, counts, partition, random)
    matrices = [getattr(network.weights, name) for name in _Gradient._fields]
    optimisers = [RotatedAdam(m, _RATE) if m.ndim == 2 else Adam(m, _RATE) for m in matrices]

    places = np.flatnonzero(tokens != BOS).astype(np.int32)
    lane_tokens = int(settings.passes * len(places) / (_LANES * _WANTED_STEPS))
    lane_tokens = min(max(lane_tokens, _LEAST_LANE_TOKENS), _MOST_LANE_TOKENS)
    batch_tokens = _LANES * lane_tokens
    steps = math.ceil(settings.passes * len(places) / batch_tokens)
    steps_per_move = math.ceil(len(counts) / _WORDS_PER_TOKEN / batch_tokens)
    dropout = _Dropout(
        settings.dropout, lane_tokens * sum(network.weights.first_layer.shape), random
    )

    def lane(own_places: Ints, word_gradient: Floats) -> _Lane:
        rows = _lesson(tokens, own_places, len(network.slots.start), partition, random)
        input_mask = dropout.mask(len(rows), network.slots.inputs)
        return _Lane(rows, input_mask, dropout.mask(len(rows), settings.hidden), word_gradient)

    each = thread_map if lane_tokens >= _LEAST_TOKENS_FOR_A_THREAD else map
    batches = _batches(places, batch_tokens, random)
    with threadpool_limits(1, "blas"):  # its sums would otherwise depend on its threads
        for step in track(range(steps), "Training the network"):
            lanes = list(map(lane, np.split(next(batches), _LANES), vectors.gradients))
            gradients = list(each(partial(_gradient, network, partition), lanes))
            pace = min((step + 1) / _WARM_UP_STEPS, (1 - step / steps) / _COOLING_SHARE, 1)
            for optimiser, *parts in zip(optimisers, *gradients, strict=True):
                if optimiser.values.ndim == 2:
                    optimiser.values *= 1 - pace * _RATE * _WEIGHT_DECAY
                optimiser.step(sum(parts), pace)
            if (step + 1) % steps_per_move == 0:
                vectors.step(pace, steps_per_move * batch_tokens / len(places), settings.passes)
    return network.as_stored()


def _untrained(
    settings: NetworkSettings,
    word_vectors: Floats,
    counts: Ints,
    partition: Partition,
    random: np.random.Generator,
) -> Network:
    """A network that gives about the words' frequencies."""
    shapes, hidden = settings.shapes(len(counts), partition.classes), settings.hidden

    def drawn(name: str, gain: float) -> Floats:
        return random.normal(0, gain / math.sqrt(shapes[name][0]), shapes[name]).astype(np.float32)

    # Unseen words together are as common as those seen once (Good 1953), and none is commoner.
    unseen, seen_once = (int(np.count_nonzero(counts == times)) for times in (0, 1))
    share_of_unseen = max(seen_once, 1) / max(unseen, 1)
    frequency = counts + min(share_of_unseen, _UNSEEN_COUNT)
    frequency[UNK] += counts[UNK] == 0  # it then costs about what it does under Kneser-Ney
    of_class = np.add.reduceat(frequency[partition.members], partition.first_member[:-1])
    weights = Weights(
        word_vectors=word_vectors,
        word_bias=np.log(frequency / of_class[partition.of_class.target]).astype(np.float32),
        first_layer=drawn("first_layer", 1),
        first_bias=np.zeros(shapes["first_bias"], np.float32),
        second_layer=drawn("second_layer", 0.5),
        class_vectors=drawn("class_vectors", 0.5),
        class_bias=np.log(of_class / of_class.sum()).astype(np.float32),
    )
    weights.first_layer[:, 2 * hidden :] *= 0.3
    weights.first_bias[hidden : 2 * hidden] = 0.5  # each gate starts out as a plain ReLU
    return Network(settings.slots(), weights)


def _batches(places: Ints, size: int, random: np.random.Generator) -> Iterator[Ints]:
    """Endless batches of the places, which are shuffled for each pass."""
    while True:
        random.shuffle(places)
        for first in range(0, len(places), size):
            yield places.take(np.arange(first, first + size), mode="wrap")


def _lesson(
    tokens: Ints, places: Ints, lags: int, partition: Partition, random: np.random.Generator
) -> Ints:
    """The windows at these places, sorted by class. A few have their history cut short."""
    rows = windows_at(tokens, places, lags)
    short = rows[: round(_SHARE_CUT_SHORT * len(rows))]
    cut_short(short, random.geometric(_CHANCE_OF_A_CUT, len(short)) - 1)
    return rows[np.argsort(partition.of_class.target[rows[:, 0]], kind="stable")]


class _Dropout:
    """Masks are runs of one long draw, since drawing each anew would take as long as the rest."""

    def __init__(self, chance: float, largest_mask: int, random: np.random.Generator) -> None:
        is_kept = random.random(largest_mask + _SPARE_DRAWS) >= chance
        self._draws, self._random = (is_kept / (1 - chance)).astype(np.float32), random

    def mask(self, rows: int, columns: int) -> Floats:
        first = self._random.integers(_SPARE_DRAWS)
        return self._draws[first : first + rows * columns].reshape(rows, columns)


def _gradient(network: Network, partition: Partition, lane: _Lane) -> _Gradient:
    """Of the lane's negative log likelihood. That of the word vectors is added to the lane's."""
    weights, words = network.weights, lane.rows[:, 0]
    hidden = len(weights.second_layer)
    inputs = network.inputs(lane.rows)
    inputs *= lane.input_mask
    layer = inputs @ weights.first_layer
    gated = np.empty((len(layer), hidden), np.float32)
    apply_gates(layer, weights.first_bias[None], np.zeros(len(layer), np.int64), gated)
    gated *= lane.hidden_mask
    summaries = gated @ weights.second_layer + layer[:, 2 * hidden :]

    class_errors = network.class_scores(summaries)
    word_errors = network.word_scores(summaries, words, partition)
    for errors, choices in (
        (class_errors.reshape(-1), partition.of_class),
        (word_errors, partition.of_word),
    ):
        offsets = choices.offsets(words)
        softmax(errors, offsets)[offsets[:-1] + choices.target[words]] -= 1

    of_summaries = class_errors @ weights.class_vectors.T
    _back_through_words(weights.word_vectors, partition, lane, summaries, word_errors, of_summaries)
    of_gated = of_summaries @ weights.second_layer.T
    of_layer = layer  # which is not needed again
    _back_through_gates(of_layer, of_gated, lane.hidden_mask)
    of_layer[:, 2 * hidden :] = of_summaries
    of_inputs = of_layer @ weights.first_layer.T
    of_inputs *= lane.input_mask
    _scatter(of_inputs, network.slots, lane.rows, lane.word_gradient)
    return _Gradient(
        first_layer=inputs.T @ of_layer,
        first_bias=of_layer.sum(axis=0),
        second_layer=gated.T @ of_summaries,
        class_vectors=summaries.T @ class_errors,
        class_bias=class_errors.sum(axis=0),
    )


@vector_kernel
def _back_through_words(
    vectors: Floats,
    partition: Partition,
    lane: _Lane,
    summaries: Floats,
    errors: Floats,
    of_summaries: Floats,
) -> None:
    """Add what the errors of the words' scores owe to the summaries and to the word vectors."""
    at = 0
    for row in range(len(summaries)):
        own = partition.of_class.target[lane.rows[row, 0]]
        for word in partition.members[
            partition.first_member[own] : partition.first_member[own + 1]
        ]:
            if abs(errors[at]) > _NEGLIGIBLE_ERROR:
                add_scaled(of_summaries[row], errors[at], vectors[word])
                add_scaled(lane.word_gradient[word], errors[at], summaries[row])
            at += 1


@vector_kernel
def _back_through_gates(layer: Floats, of_gated: Floats, mask: Floats) -> None:
    """Replace the layer's gates and values by their gradients."""
    hidden = of_gated.shape[1]
    for row in range(len(layer)):
        gates, values = layer[row], layer[row, hidden:]
        for at in range(hidden):
            error = of_gated[row, at] * mask[row, at] * np.float32(gates[at] > 0)
            gates[at], values[at] = error * values[at], error * gates[at]


@vector_kernel
def _scatter(of_inputs: Floats, slots: Slots, rows: Ints, word_gradient: Floats) -> None:
    for row in range(len(rows)):
        for slot, start in enumerate(slots.start):
            own = word_gradient[rows[row, 1 + slot], : slots.width[slot]]
            add_scaled(own, slots.weight[slot], of_inputs[row, start:])
