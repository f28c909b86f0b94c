"""Training a product model: its evidence from the training text, and its coefficients on dev.

Dev decides how far each kind of evidence is trusted, and nothing about any one word.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from bbos_asr.kernel import Floats, Ints
from bbos_asr.lm.classes.columns import PREDICTED, ChainLayout, lay_out, words_back
from bbos_asr.lm.classes.experts import (
    REACHES,
    Expert,
    add_gradient,
    add_scores,
    expert_of,
    reaches,
)
from bbos_asr.lm.classes.product import Choices, ProductModel, choices_of, softmax
from bbos_asr.lm.corpus import Corpus
from bbos_asr.lm.estimation.chain import count_chain
from bbos_asr.lm.vocabulary import BOS
from bbos_asr.lm.window import NOT_KNOWN, windows
from bbos_asr.parallel import thread_map
from bbos_asr.progress import track

_BATCH_SIZE = 512
_EPOCHS = (0.5, 1, 1.5, 3)  # over dev, for each reach
_RATES = np.array([0.05, 0.1])  # of exponents and offsets


def train_product(
    train: Corpus,
    dev: Corpus,
    maps: Mapping[str, Ints],
    class_chains: Sequence[str],
    word_chains: Sequence[str],
    min_context_count: int = 1,
) -> ProductModel:
    """Each chain, as in `lay_out`, becomes an expert. The first of each factor should be its best.

    Contexts with a smaller total than `min_context_count` are left out.
    """
    numbered, *layouts = lay_out(maps, class_chains, word_chains)
    lags = words_back([layout.columns for factor in layouts for layout in factor])
    choices = choices_of(numbered[PREDICTED])
    rows = windows(train.tokens, lags)
    factors = [
        _count(numbered, own_layouts, own_choices, rows, min_context_count)
        for own_layouts, own_choices in zip(layouts, choices, strict=True)
    ]
    rows = windows(dev.tokens, lags)[dev.is_target[dev.tokens != BOS]]
    list(thread_map(lambda i: _tune(factors[i], numbered, choices[i], rows), range(2)))
    return ProductModel(train.vocabulary, numbered, *factors)


def _count(
    maps: Ints, layouts: list[ChainLayout], choices: Choices, rows: Ints, min_count: int
) -> list[Expert]:
    rows = np.asfortranarray(rows[choices.candidates[rows[:, 0]] > 1])
    targets = choices.target[rows[:, 0]]

    def count(layout: ChainLayout) -> Expert:
        counted = count_chain(layout.values(maps, rows), targets, layout.depths)
        # A lowest level says only how common the target is, so one chain's is enough.
        with_lowest_level = layout is layouts[0] or len(layout.depths) == 1
        return expert_of(counted, layout, min_count, with_lowest_level)

    return list(track(thread_map(count, layouts), "Counting chains", len(layouts)))


def _tune(experts: list[Expert], maps: Ints, choices: Choices, dev: Ints) -> None:
    """Set the experts' coefficients, by stochastic gradient descent on the log likelihood."""
    dev = dev[choices.candidates[dev[:, 0]] > 1]
    rows = _lessons(dev)
    ends = np.cumsum([len(expert.coefficients) for expert in experts])
    by_size = _Adam(np.zeros((ends[-1], *experts[0].coefficients.shape[1:])), 0.3 * _RATES)
    shared = _Adam(np.zeros((ends[-1], REACHES, 1, 2)), _RATES)
    shared.values[..., 0] = 0.5 / len(experts)
    shared.values[: ends[0], ..., 0] = 0.6

    def update_experts() -> None:
        parts = np.split(shared.values + by_size.values, ends[:-1])
        for expert, coefficients in zip(experts, parts, strict=True):
            expert.coefficients[:] = coefficients

    update_experts()
    for first in range(0, len(rows), _BATCH_SIZE):
        gradient = _gradient(experts, maps, choices, rows[first : first + _BATCH_SIZE])
        pace = 1 - first / len(rows)
        # Little dev text must not pull a size class far from its level.
        by_size.step(gradient + by_size.values * 200 / len(dev), pace)
        shared.step(gradient.sum(axis=2, keepdims=True), pace)
        update_experts()


def _lessons(dev: Ints) -> Ints:
    """Dev's windows several times over, some with their history cut short, in a seeded shuffle."""
    random = np.random.default_rng(0)
    parts = []
    for reach, epochs in enumerate(_EPOCHS):
        rows = dev[np.resize(random.permutation(len(dev)), int(epochs * len(dev)))]
        if reach < REACHES - 1:
            rows[:, 1 + reach :] = NOT_KNOWN
        parts.append(rows)
    rows = np.concatenate(parts)
    return rows[random.permutation(len(rows))]


def _gradient(experts: list[Expert], maps: Ints, choices: Choices, rows: Ints) -> Floats:
    offsets, reach = choices.offsets(rows), reaches(rows)
    scores = np.zeros(offsets[-1], np.float32)
    contexts = [expert.contexts(maps, rows) for expert in experts]
    for expert, found in zip(experts, contexts, strict=True):
        add_scores(expert, found, reach, offsets, scores)
    errors = softmax(scores, offsets)
    errors[offsets[:-1] + choices.target[rows[:, 0]]] -= 1
    gradients = [np.zeros_like(expert.coefficients) for expert in experts]
    for expert, found, gradient in zip(experts, contexts, gradients, strict=True):
        add_gradient(expert, found, reach, offsets, errors, gradient)
    return np.concatenate(gradients) / len(rows)


class _Adam:
    """Kingma and Ba's update, on `values` in place."""

    def __init__(self, values: Floats, rates: Floats) -> None:
        self.values, self._rates, self._steps = values, rates, 0
        self._mean, self._square = np.zeros_like(values), np.zeros_like(values)

    def step(self, gradient: Floats, pace: float) -> None:
        self._steps += 1
        self._mean += 0.1 * (gradient - self._mean)
        self._square += 0.01 * (gradient**2 - self._square)
        spread = np.sqrt(self._square / (1 - 0.99**self._steps))
        self.values -= pace * self._rates * self._mean / (spread + 1e-4)
