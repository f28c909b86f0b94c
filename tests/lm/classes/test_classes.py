"""Exchange clustering and product models, against brute force."""

import math
import struct
import zlib
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bbos_asr.lm import load_model, perplexity, save_model, score_sentences, train_ngram
from bbos_asr.lm.classes import expert_counting
from bbos_asr.lm.classes.columns import CLASS, WORD, Column
from bbos_asr.lm.classes.exchange import exchange_classes, neighbours
from bbos_asr.lm.classes.product_training import train_product
from bbos_asr.lm.corpus import read_corpus, read_on
from bbos_asr.lm.model import LanguageModel
from bbos_asr.lm.vocabulary import BOS, RESERVED
from tests.lm.references import assert_sums_to_one, distribution, toy_text
from tests.lm.test_fuzz import fuzz

TRAIN, DEV = toy_text(400), toy_text(200, seed=1)


def class_bigram_likelihood(tokens, classes):
    pairs = [(classes[a], classes[b]) for a, b in pairwise(tokens) if b != BOS]

    def total(items):
        return sum(count * math.log(count) for count in Counter(items).values())

    return total(pairs) - total(a for a, _ in pairs) - total(b for _, b in pairs)


@given(seed=st.integers(0, 1000), count=st.integers(2, 4))
def test_no_single_move_improves_the_exchanged_classes(seed, count):
    corpus = read_corpus(toy_text(25, words=8, seed=seed))
    tokens = corpus.tokens.tolist()
    classes = exchange_classes(neighbours(corpus), count, seed, rounds=30).tolist()
    reached = class_bigram_likelihood(tokens, classes)
    for word in range(len(RESERVED), len(classes)):
        for other in range(len(RESERVED), len(RESERVED) + count):
            moved = [*classes[:word], other, *classes[word + 1 :]]
            assert class_bigram_likelihood(tokens, moved) <= reached + 1e-6


def chains(*written):
    """Such as `c1 w2`: the predicted class one back and the word two back. `a` is another map."""
    names = {"w": WORD, "c": CLASS, "a": "a"}
    return [tuple(Column(names[c[0]], int(c[1])) for c in chain.split()) for chain in written]


def product(class_chains, word_chains, train=TRAIN, min_count=1):
    corpus = read_corpus(train)
    words = np.arange(len(corpus.vocabulary))
    maps = {CLASS: words % 5, "a": words % 3}
    dev = read_on(DEV, corpus.vocabulary)
    return train_product(corpus, dev, maps, chains(*class_chains), chains(*word_chains), min_count)


@pytest.mark.parametrize("min_count", [1, 3])
def test_a_product_sums_to_one(min_count):
    model = product(["c1 w1 c2", "a2 a3 w4", ""], ["w1 w2", "a1 a2", ""], min_count=min_count)
    assert_sums_to_one(model, TRAIN)


def test_one_expert_at_exponent_one_is_kneser_ney(monkeypatch):
    """With every word in one class, the evidence must multiply out to the chain's own estimate."""
    monkeypatch.setattr(expert_counting, "_EVIDENCE_UNIT", 1 / 50)  # a toy's evidence is small
    corpus = read_corpus(TRAIN)
    # The unknown word is unseen. In a class of its own, it stays out of the second factor.
    maps = {CLASS: np.arange(len(corpus.vocabulary)) > 0}
    model = train_product(corpus, corpus, maps, chains(""), chains("w1"))
    model.word_experts[0].coefficients[:] = [1, 0]
    bigram = train_ngram(corpus, order=2, vocabulary=corpus.vocabulary)
    for history in (["W0"], ["W3"], ["W17"]):
        ours, theirs = (distribution(each, history)[1:] for each in (model, bigram))
        # The two share out the uniform floor over vocabularies that differ by that one word.
        assert ours / ours.sum() == pytest.approx(theirs / theirs.sum(), rel=0.02)


def test_counting_in_shards_gives_the_same_tree_and_much_the_same_model(monkeypatch):
    both = ["w1 w2 w3", "a2 w1", ""]
    whole = product(both, both, toy_text(3000))
    monkeypatch.setattr(expert_counting, "SHARD_TOKENS", 5000)
    sharded = product(both, both, toy_text(3000))
    for factor in range(2):
        for ours, theirs in zip(sharded.experts(factor), whole.experts(factor), strict=True):
            assert [a.tolist() for a in ours.tree] == [a.tolist() for a in theirs.tree]
    assert_sums_to_one(sharded, TRAIN)
    assert perplexity(sharded, DEV).ppl == pytest.approx(perplexity(whole, DEV).ppl, rel=0.01)


def test_whole_sentences_score_as_word_by_word():
    model = product(["c1 w1 c2", "a2 w4"], ["w1 w2"])
    tokens = read_on(DEV, model.vocabulary).tokens
    assert model.score_batch(tokens) == pytest.approx(LanguageModel.score_batch(model, tokens))


def test_a_product_learns_from_a_word_that_a_trigram_cannot_see():
    def text(seed):
        return [f"{line.split()[0]} A B {line.split()[0]}" for line in toy_text(400, seed=seed)]

    corpus = read_corpus(text(0))
    maps = {CLASS: np.arange(len(corpus.vocabulary)) % 5}
    both = chains("w1 w2", "w3")
    model = train_product(corpus, read_on(text(1) * 20, corpus.vocabulary), maps, both, both)
    assert perplexity(model, text(2)).ppl < 0.7 * perplexity(train_ngram(corpus), text(2)).ppl


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # forged weights overflow
def test_a_forged_product_model_is_refused_or_harmless(tmp_path):
    model = product(["c1 w1", "a2"], ["w1"], train=toy_text(12, words=8))
    save_model(model, tmp_path / "lm")
    stored = score_sentences(load_model(tmp_path / "lm"), DEV)
    assert stored.tolist() == score_sentences(model, DEV).tolist()
    fuzz(
        (tmp_path / "lm").read_bytes()[:-4],
        tmp_path,
        lambda path: score_sentences(load_model(path), DEV[:9]),
        lambda body: body + struct.pack("<I", zlib.crc32(body)),
    )
