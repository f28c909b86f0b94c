"""A small feed-forward network that scores a product model's classes and words.

    inputs  = the vectors of the nearest words side by side, then the sum of the further ones
    gates, values, direct = inputs × first_layer + first_bias
    summary = (max(gates, 0) × values) × second_layer + direct
    a class's score = summary · its vector + its bias, and a word's likewise

That is Bengio et al.'s model (2003) with a gated linear unit (Dauphin et al. 2017). A word has one
vector, both to be read and to be predicted (Press and Wolf 2017).
"""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bbos_asr.arrays.aligned import aligned_zeros
from bbos_asr.kernel import Floats, Ints, vector_kernel
from bbos_asr.lm.classes.choices import Partition
from bbos_asr.lm.fields import Fields, array_field, check, check_range
from bbos_asr.lm.ngram.trie import MAX_ORDER

FAR_WEIGHT = np.float32(0.35)
"""Of each further word in their sum, which is then about as long as one vector."""

_ROWS_PER_PIECE = 512  # their activations stay in the processor's cache
_ROWS_PER_TABLE = 1 << 16  # they hold about a tenth as many distinct words
_LEAST_MEAN_RUN = 16  # of words of one class, for which a call of NumPy pays
_TABULATED_SLOTS = 4  # a narrower one is multiplied as quickly as a table is read


class Slots(NamedTuple):
    """For each word of the history, latest first: where its vector goes among the inputs."""

    start: Ints
    width: Ints  # a word that stands further back gives only the head of its vector
    weight: Floats

    @classmethod
    def of(cls, near_widths: list[int], far_words: int, width: int) -> Slots:
        starts = np.cumsum([0, *near_widths]).tolist()
        return cls(
            np.array(starts[:-1] + starts[-1:] * far_words, np.int32),
            np.array(near_widths + [width] * far_words, np.int32),
            np.array([1] * len(near_widths) + [FAR_WEIGHT] * far_words, np.float32),
        )

    @property
    def inputs(self) -> int:
        return int((self.start.astype(np.int64) + self.width).max())


class Weights(NamedTuple):
    """float32 in memory, and float16 in the store."""

    word_vectors: Floats  # (words + 1, width): the last is for `NOT_KNOWN`
    word_bias: Floats
    first_layer: Floats  # (inputs, 2 × hidden + width)
    first_bias: Floats
    second_layer: Floats  # (hidden, width)
    class_vectors: Floats  # (width, classes)
    class_bias: Floats


class Network(NamedTuple):
    slots: Slots
    weights: Weights

    def summaries(self, rows: Ints) -> Floats:
        """The vector that stands for each window's history."""
        summaries = np.empty((len(rows), self.weights.second_layer.shape[1]), np.float32)
        for first in range(0, len(rows), _ROWS_PER_TABLE):
            part = slice(first, first + _ROWS_PER_TABLE)
            self._summarise(rows[part], summaries[part])
        return summaries

    def _summarise(self, rows: Ints, summaries: Floats) -> None:
        """The nearest words' shares of the first layer are worked out once for each word."""
        weights, hidden = self.weights, len(self.weights.second_layer)
        nearest = min(_TABULATED_SLOTS, len(self.slots.start))
        (biases, bias_of_row), *tables = (self._shares(rows, slot) for slot in range(nearest))
        biases += weights.first_bias

        first_input = self.slots.start[nearest:].min(initial=len(weights.first_layer))
        start, width, weight = self.slots
        further = Slots(start[nearest:] - first_input, width[nearest:], weight[nearest:])
        further_layer = weights.first_layer[first_input:]
        for first in range(0, len(rows), _ROWS_PER_PIECE):
            piece = slice(first, first + _ROWS_PER_PIECE)
            inputs = np.zeros((len(rows[piece]), len(further_layer)), np.float32)
            _gather(weights.word_vectors, further, rows[piece, nearest:], inputs)
            layer = inputs @ further_layer
            for shares, share_of_row in tables:
                _add_rows(shares, share_of_row[piece], layer)
            gated = np.empty((len(layer), hidden), np.float32)
            apply_gates(layer, biases, bias_of_row[piece], gated)
            np.add(gated @ weights.second_layer, layer[:, 2 * hidden :], out=summaries[piece])

    def _shares(self, rows: Ints, slot: int) -> tuple[Floats, Ints]:
        """What each distinct word in a slot adds to the first layer, and each row's word."""
        start, width, weight = (field[slot] for field in self.slots)
        words, word_of_row = np.unique(rows[:, 1 + slot], return_inverse=True)
        vectors = weight * self.weights.word_vectors[words, :width]
        return vectors @ self.weights.first_layer[start : start + width], word_of_row

    def inputs(self, rows: Ints) -> Floats:
        inputs = np.zeros((len(rows), len(self.weights.first_layer)), np.float32)
        _gather(self.weights.word_vectors, self.slots, rows, inputs)
        return inputs

    def class_scores(self, summaries: Floats) -> Floats:
        """(summaries, classes)."""
        scores = summaries @ self.weights.class_vectors
        scores += self.weights.class_bias
        return scores

    def word_scores(self, summaries: Floats, words: Ints, partition: Partition) -> Floats:
        """The scores of each word's whole class, end to end. Quickest if sorted by class."""
        scores = np.empty(partition.of_word.candidates[words].sum(), np.float32)
        classes = partition.of_class.target[words]
        _score_words(self.weights, partition, summaries, classes, scores)
        return scores

    def word_scores_by_class(self, summaries: Floats, words: Ints, partition: Partition) -> Floats:
        """As `word_scores`, with one product of matrices for each run of one class."""
        classes, weights = partition.of_class.target[words], self.weights
        edges = [*np.flatnonzero(np.diff(classes, prepend=-1)).tolist(), len(words)]
        if len(words) < _LEAST_MEAN_RUN * len(edges):
            return self.word_scores(summaries, words, partition)
        scores = []
        for first, stop in pairwise(edges):
            members = partition.members_of(classes[first])
            own = summaries[first:stop] @ weights.word_vectors[members].T
            own += weights.word_bias[members]
            scores.append(own.reshape(-1))
        return np.concatenate(scores)

    def as_stored(self) -> Network:
        """With the rounding of the store, so that saving changes no score."""
        rounded = (aligned(array.astype(np.float16)) for array in self.weights)
        return Network(self.slots, Weights(*rounded))

    def to_fields(self) -> Fields:
        halved = (array.astype(np.float16) for array in self.weights)
        return {"slots": self.slots, "weights": Weights(*halved)}

    @classmethod
    def from_fields(cls, fields: Fields, words: int, classes: int) -> Network:
        start = array_field(fields["slots"], "start", np.int32)
        slots = Slots(
            start,
            array_field(fields["slots"], "width", np.int32, len(start)),
            array_field(fields["slots"], "weight", np.float32, len(start)),
        )
        hidden, width = array_field(fields["weights"], "second_layer", np.float16, ndim=2).shape
        check(0 < len(start) < MAX_ORDER and start.min() >= 0, "inputs")
        check_range(slots.width, 0, width + 1, "inputs")

        def stored(name: str, shape: tuple[int, ...]) -> Floats:
            array = fields["weights"][name]
            check(array.dtype == np.float16 and array.shape == shape, name)
            array = aligned(array)  # NumPy checks float32 far sooner than float16
            check(np.isfinite(array).all(), name)
            return array

        shapes = weight_shapes(words, classes, slots.inputs, hidden, width)
        return cls(slots, Weights(**{name: stored(name, shapes[name]) for name in shapes}))


def weight_shapes(
    words: int, classes: int, inputs: int, hidden: int, width: int
) -> dict[str, tuple[int, ...]]:
    return {
        "word_vectors": (words + 1, width),
        "word_bias": (words,),
        "first_layer": (inputs, 2 * hidden + width),
        "first_bias": (2 * hidden + width,),
        "second_layer": (hidden, width),
        "class_vectors": (width, classes),
        "class_bias": (classes,),
    }


def aligned(values: Floats) -> Floats:
    """A float32 copy that starts on a cache line."""
    copy = aligned_zeros(values.size, np.float32).reshape(values.shape)
    copy[...] = values
    return copy


@vector_kernel
def apply_gates(layer: Floats, biases: Floats, bias_of_row: Ints, gated: Floats) -> None:
    """Add each row's bias to the first layer in place, and let its gates scale its values."""
    hidden = gated.shape[1]
    for row in range(len(layer)):
        own, bias, out = layer[row], biases[bias_of_row[row]], gated[row]
        for at in range(len(own)):
            own[at] += bias[at]
        values = own[hidden:]
        for at in range(hidden):
            out[at] = max(own[at], np.float32(0)) * values[at]


@vector_kernel
def add_scaled(target: Floats, scale: np.float32, source: Floats) -> None:
    """Add `scale × source` to `target`, which may be the shorter."""
    for at in range(len(target)):
        target[at] += scale * source[at]


@vector_kernel
def _add_rows(table: Floats, chosen: Ints, out: Floats) -> None:
    for row in range(len(out)):
        add_scaled(out[row], np.float32(1), table[chosen[row]])


@vector_kernel
def _gather(vectors: Floats, slots: Slots, rows: Ints, inputs: Floats) -> None:
    for slot in range(len(slots.start)):
        start, width = np.uint64(slots.start[slot]), np.uint64(slots.width[slot])
        weight = slots.weight[slot]
        for row in range(len(rows)):
            own, vector = inputs[row], vectors[rows[row, 1 + slot]]
            for at in range(width):
                own[start + np.uint64(at)] += weight * vector[at]


@vector_kernel
def _score_words(
    weights: Weights, partition: Partition, summaries: Floats, classes: Ints, scores: Floats
) -> None:
    filled = 0
    for row, own in enumerate(classes):
        summary = summaries[row]
        for word in partition.members[
            partition.first_member[own] : partition.first_member[own + 1]
        ]:
            vector, score = weights.word_vectors[word], weights.word_bias[word]
            for at in range(len(summary)):
                score += summary[at] * vector[at]
            scores[filled] = score
            filled += 1
