"""The network against a literal version of its formulae, and its gradient against differences."""

import numpy as np
import pytest

from bbos_asr.lm.classes import network_training
from bbos_asr.lm.classes.choices import Partition
from bbos_asr.lm.classes.network import FAR_WEIGHT, Network, Weights
from bbos_asr.lm.classes.network_training import NetworkSettings
from bbos_asr.lm.classes.product import ProductModel
from bbos_asr.lm.corpus import read_corpus
from bbos_asr.lm.vocabulary import BOS
from bbos_asr.lm.window import cut_short, windows
from tests.lm.references import assert_sums_to_one, toy_text

SETTINGS = NetworkSettings(
    width=6, near_shares=(1, 0.5), far_words=3, hidden=5, dropout=0, passes=1
)
LINES = toy_text(12, words=9)
CORPUS = read_corpus(LINES)
WORDS = np.arange(len(CORPUS.vocabulary), dtype=np.int32)
CLASSES = WORDS % 3
ROWS = windows(CORPUS.tokens, 5)
cut_short(ROWS[:20], np.arange(20) % 5)


@pytest.fixture
def network():
    random = np.random.default_rng(0)
    shapes = SETTINGS.shapes(len(WORDS), 3)
    drawn = {name: random.normal(0, 0.5, shape).astype("f4") for name, shape in shapes.items()}
    return Network(SETTINGS.slots(), Weights(**drawn))


def literal_prob(weights, row):
    word, first, second, *far = row
    vectors = weights.word_vectors
    inputs = np.concatenate([vectors[first], vectors[second][:3], FAR_WEIGHT * vectors[far].sum(0)])
    gates, values, direct = np.split(inputs @ weights.first_layer + weights.first_bias, [5, 10])
    summary = (np.maximum(gates, 0) * values) @ weights.second_layer + direct
    of_classes = np.exp(summary @ weights.class_vectors + weights.class_bias)
    of_words = np.exp(vectors[:-1] @ summary + weights.word_bias)
    is_mate = (CLASSES[word] == CLASSES) & (WORDS != BOS)
    return of_classes[CLASSES[word]] / of_classes.sum() * of_words[word] / of_words[is_mate].sum()


def test_the_network_follows_its_formulae_and_sums_to_one(network):
    model = ProductModel(CORPUS.vocabulary, np.array([WORDS, CLASSES]), [], [], network)
    expected = [literal_prob(network.weights, row) for row in ROWS]
    assert model.window_probs(ROWS) == pytest.approx(expected, rel=1e-4)
    assert_sums_to_one(model, LINES)


@pytest.mark.parametrize("tabulated_slots", [1, 2, 16])
def test_the_shortcuts_for_large_batches_follow_the_formulae(network, tabulated_slots, monkeypatch):
    shortcuts = {"TABULATED_SLOTS": tabulated_slots, "ROWS_PER_TABLE": 5, "ROWS_PER_PIECE": 2}
    for name, value in (shortcuts | {"LEAST_MEAN_RUN": 1}).items():
        monkeypatch.setattr(f"bbos_asr.lm.classes.network._{name}", value)
    model = ProductModel(CORPUS.vocabulary, np.array([WORDS, CLASSES]), [], [], network)
    expected = [literal_prob(network.weights, row) for row in ROWS]
    assert model.window_probs(ROWS) == pytest.approx(expected, rel=1e-4)


def test_the_gradient_is_that_of_the_likelihood(network):
    ones = (np.ones((len(ROWS), size), "f4") for size in (network.slots.inputs, SETTINGS.hidden))
    lane = network_training._Lane(ROWS, *ones, np.zeros_like(network.weights.word_vectors))
    found = network_training._gradient(network, Partition.of(CLASSES), lane)._asdict()
    exact = Weights(*(array.astype(float) for array in network.weights))
    random = np.random.default_rng(1)
    for name, gradient in (found | {"word_vectors": lane.word_gradient}).items():
        step = random.normal(0, 1e-6, gradient.shape)
        moved = (exact._replace(**{name: getattr(exact, name) + s}) for s in (step, -step))
        up, down = (-sum(np.log(literal_prob(weights, row)) for row in ROWS) for weights in moved)
        assert (gradient * step).sum() == pytest.approx((up - down) / 2, rel=1e-3), name
