"""Training a product model: its evidence from the training text, and its coefficients on dev.

Dev decides how far each kind of evidence is trusted, and nothing about any one word.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bbos_asr.kernel import Floats, Ints
from bbos_asr.lm.classes.adam import Adam
from bbos_asr.lm.classes.choices import Partition, softmax
from bbos_asr.lm.classes.columns import PREDICTED, Chain, lay_out
from bbos_asr.lm.classes.expert_counting import CountedExpert, Keeping, count_expert
from bbos_asr.lm.classes.experts import EXPONENT, REACHES, SIZE_CLASSES, add_gradient
from bbos_asr.lm.classes.product import FACTORS, OF_CLASS, OF_WORD, ProductModel, Questions
from bbos_asr.lm.corpus import Corpus
from bbos_asr.lm.vocabulary import BOS
from bbos_asr.lm.window import cut_short, windows
from bbos_asr.parallel import thread_map
from bbos_asr.progress import track

_BATCH_SIZE = 512
_EPOCHS = (0.5, 1, 1.5, 3)  # over dev, for each reach
_RATES = np.array([0.05, 0.1])  # of exponents and offsets
_NETWORK_RATE = 0.03
_PRIOR_TOKENS = 200  # how much dev text it takes to pull a size class away from its level


def train_product(
    train: Corpus,
    dev: Corpus | ProductModel,
    maps: Mapping[str, Ints],
    class_chains: Sequence[Chain],
    word_chains: Sequence[Chain],
    min_context_count: int = 1,
) -> ProductModel:
    """A model of counts alone. The first chain of each factor should be its best.

    Contexts with a smaller total than `min_context_count` are left out. In place of a dev text,
    a model with the same chains may lend its tuning.
    """
    numbered, *columns = lay_out(maps, class_chains, word_chains)
    keepings = [
        [Keeping(place == 0 or not chain, 1, min_context_count) for place, chain in enumerate(own)]
        for own in (class_chains, word_chains)
    ]
    counted = count_experts(train, numbered, columns, keepings)
    model = with_experts(ProductModel(train.vocabulary, numbered, [], []), counted)
    if isinstance(dev, ProductModel):
        copy_coefficients(dev, counted)
    else:
        tune_product(model, dev)
    return model


def count_experts(
    corpus: Corpus,
    maps: Ints,
    columns: Sequence[Sequence[Ints]],
    keepings: Sequence[Sequence[Keeping]],
) -> list[list[CountedExpert]]:
    """For each factor, an untuned expert for each of its chains' columns."""
    partition = Partition.of(maps[PREDICTED])
    jobs = [
        (own_columns, choices, keeping)
        for factor, choices in ((OF_CLASS, partition.of_class), (OF_WORD, partition.of_word))
        for own_columns, keeping in zip(columns[factor], keepings[factor], strict=True)
    ]
    experts = thread_map(lambda job: count_expert(corpus.tokens, maps, *job), jobs)
    counted = list(track(experts, "Counting chains", len(jobs)))
    return [counted[: len(columns[OF_CLASS])], counted[len(columns[OF_CLASS]) :]]


def with_experts(model: ProductModel, factors: Sequence[Sequence[CountedExpert]]) -> ProductModel:
    of_class, of_word = ([counted.expert for counted in own] for own in factors)
    return replace(model, class_experts=of_class, word_experts=of_word)


def copy_coefficients(tuned: ProductModel, factors: Sequence[Sequence[CountedExpert]]) -> None:
    """Give new counts the tuning of a model with the same chains."""
    for factor in FACTORS:
        for counted, expert in zip(factors[factor], tuned.experts(factor), strict=True):
            counted.expert.coefficients[:] = expert.coefficients


def target_windows(dev: Corpus, history_words: int) -> Ints:
    """The windows of the tokens that may tune a model."""
    return windows(dev.tokens, history_words)[dev.is_target[dev.tokens != BOS]]


def tune_product(model: ProductModel, dev: Corpus) -> None:
    """Set the model's coefficients, by stochastic gradient descent on dev's log likelihood."""
    rows = target_windows(dev, model.history_words)
    list(thread_map(lambda factor: _tune(model, factor, rows), FACTORS))


def _tune(model: ProductModel, factor: int, dev: Ints) -> None:
    experts = model.experts(factor)
    dev = dev[model.choices(factor).candidates[dev[:, 0]] > 1]
    rows = _lessons(dev)
    ends = np.cumsum([0, *(len(expert.coefficients) for expert in experts)])
    by_size = Adam(np.zeros((ends[-1], REACHES, SIZE_CLASSES, 2)), 0.3 * _RATES)
    shared = Adam(np.zeros((ends[-1], REACHES, 1, 2)), _RATES)
    of_network = Adam(model.network_exponents[factor], _NETWORK_RATE)
    share_of_counts = 1.0
    if model.network is not None:
        of_network.values[:], share_of_counts = (0.75, 0.5) if experts else (1.0, 0.0)
    shared.values[..., EXPONENT] = share_of_counts * 0.5 / max(len(experts), 1)
    shared.values[: ends[:2][-1], ..., EXPONENT] = share_of_counts * 0.6

    def update_experts() -> None:
        coefficients = shared.values + by_size.values
        for expert, first in zip(experts, ends, strict=False):
            expert.coefficients[:] = coefficients[first : first + len(expert.coefficients)]

    update_experts()
    for first in range(0, len(rows), _BATCH_SIZE):
        batch = rows[first : first + _BATCH_SIZE]
        questions = model.ask(factor, batch, model.summaries(batch))
        gradient, network_gradient = _gradient(model, factor, questions)
        pace = 1 - first / len(rows)
        by_size.step(gradient + by_size.values * _PRIOR_TOKENS / len(dev), pace)
        shared.step(gradient.sum(axis=2, keepdims=True), pace)
        of_network.step(network_gradient, pace)
        update_experts()


def _lessons(dev: Ints) -> Ints:
    """Dev's windows several times over, some with their history cut short, in a seeded shuffle."""
    random = np.random.default_rng(0)
    parts = []
    for reach, epochs in enumerate(_EPOCHS):
        rows = dev[np.resize(random.permutation(len(dev)), int(epochs * len(dev)))]
        if reach < REACHES - 1:
            cut_short(rows, np.full(len(rows), reach))
        parts.append(rows)
    rows = np.concatenate(parts)
    return rows[random.permutation(len(rows))]


def _gradient(model: ProductModel, factor: int, questions: Questions) -> tuple[Floats, Floats]:
    """Of the experts' coefficients, one after another, and of the network's exponents."""
    experts, choices = model.experts(factor), model.choices(factor)
    starts, network_scores = (
        choices.offsets(questions.words),
        model.network_scores(factor, questions),
    )
    errors = softmax(model.scores(factor, questions, starts, network_scores), starts)
    errors[starts[:-1] + choices.target[questions.words]] -= 1
    errors /= len(questions.words)

    gradients = [np.zeros_like(expert.coefficients) for expert in experts]
    for expert, contexts, gradient in zip(experts, questions.contexts, gradients, strict=True):
        add_gradient(expert, contexts, questions.reach, starts, errors, gradient)
    of_network = np.zeros(len(questions.words))
    if network_scores is not None:
        of_network = np.add.reduceat(errors * network_scores, starts[:-1])
    none = np.zeros((0, REACHES, SIZE_CLASSES, 2))
    by_reach = np.bincount(questions.reach, of_network, REACHES).astype(np.float64)
    return np.concatenate([none, *gradients]), by_reach
