"""bbos-plus: its bins, its classes, and what it does for words that the text never showed."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bbos_asr.annotate import read_conllu
from bbos_asr.errors import InputError
from bbos_asr.lm import Vocabulary, load_model, perplexity, train_ngram
from bbos_asr.lm.bbos import link, ontology_of, train_bbos, train_bbos_plus, word_classes
from bbos_asr.lm.bbos.plus import bin_counts, find_plus_bins
from bbos_asr.lm.bbos.relatives import Relatives
from bbos_asr.lm.treebank_corpus import corpus_of
from tests.lm.bbos.toys import (
    distances_from,
    distribution,
    listed_counts,
    plain,
    random_case,
    toy_ontology,
    treebank,
)

DRUGS = ["ASPIRIN", "CODEINE", "MORPHINE", "NAPROXEN", "INSULIN"]
TOWNS = ["LEEDS", "PARIS", "OSLO", "QUITO", "LAGOS"]
CLINIC = ontology_of(
    [(name, "DRUG", "is-a") for name in DRUGS] + [(name, "TOWN", "is-a") for name in TOWNS]
)


def clinic_notes(drugs, towns, size, seed):
    random = np.random.default_rng(seed)
    frames = [("SHE TAKES {} DAILY", drugs), ("HE LIVES IN {} NOW", towns)]
    filler = [f"W{i}" for i in range(30)]
    return [
        " ".join([*random.choice(filler, 3), frame.format(f"{random.choice(names)}/_/NN")])
        for _ in range(size)
        for frame, names in frames
    ]


@settings(max_examples=15)
@given(st.integers(0, 999))
def test_bins_agree_with_a_literal_implementation(seed):
    text, lemmas, edges = random_case(seed, sentences=20)
    ontology = toy_ontology(lemmas, edges[::2], is_a=edges[1::2])
    bins = find_plus_bins(Relatives(link(treebank(text), None, ontology), plus=True), 3, 10**6)
    split = [[tuple(token.split("/")) for token in line.split()] for line in text]
    seen = Counter(token for line in split for token in line if len(token) == 3)
    of_term = Counter(token[1:] for token in seen.elements())
    for distance, bin in enumerate(bins, 1):
        mean, never = Counter(), {}
        for line in split:
            words = ["<s>", *(token[0] for token in line)]
            for at, token in enumerate(line, 1):
                apart = distances_from(token[1], edges) if token in seen else {}
                appeal = {
                    other: (of_term[other[1:]] + 0.5) ** 0.8
                    for other in seen
                    if apart.get(other[1]) == distance and other[2] == token[2]
                }
                for other, own in appeal.items():
                    ngram, chance = (
                        (*words[max(at - 2, 0) : at], other[0]),
                        own / sum(appeal.values()),
                    )
                    mean[ngram] += chance
                    never[ngram] = never.get(ngram, 1) * (1 - chance)
        trie, counts = counted = bin_counts(bin)
        assert listed_counts(counted, bin.vocabulary) == pytest.approx(dict(mean))
        occurred = (trie, counts._replace(mean=1 - counts.chances[:, 0]))
        expected = {ngram: 1 - chance for ngram, chance in never.items()}
        assert listed_counts(occurred, bin.vocabulary) == pytest.approx(expected)


@pytest.mark.parametrize("order", [2, 3, 6])
def test_the_model_sums_to_one_and_compiles(bbos, files, tmp_path, order):
    bbos("train", "bbos-plus", *files, "--order", order, "-o", tmp_path / "m.lm")
    bbos("compile", tmp_path / "m.lm", "-o", tmp_path / "m.arpa")
    bbos("compile", tmp_path / "m.lm", "-o", tmp_path / "G.fst")
    for model in (load_model(tmp_path / name) for name in ("m.lm", "m.arpa", "G.fst")):
        for history in ([], ["THE"], ["OF", "THE", "BOTH", "NOWHERE", "OF", "N2NN"]):
            assert sum(distribution(model, history).values()) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("train", [train_bbos, train_bbos_plus])
def test_an_unseen_word_gets_its_relatives_contexts(train):
    text = clinic_notes(DRUGS[:3], TOWNS[:3], 100, seed=0)
    dev = plain(clinic_notes(DRUGS[:4], TOWNS[:4], 30, seed=1))
    model = train(treebank(text), dev, ontology=CLINIC)
    baseline = train_ngram(plain(text), vocabulary=model.vocabulary)
    takes, lives = (distribution(model, words.split()) for words in ("SHE TAKES", "LIVES IN"))
    assert takes["INSULIN"] > 20 * distribution(baseline, ["SHE", "TAKES"])["INSULIN"]
    assert takes["INSULIN"] > 4 * takes["LAGOS"] and lives["LAGOS"] > 4 * lives["INSULIN"]


def test_an_unseen_word_predicts_what_follows_its_relatives():
    text = clinic_notes(DRUGS[:3], TOWNS[:3], 100, seed=0)
    dev = plain(clinic_notes(DRUGS[:4], TOWNS[:4], 30, seed=1))
    model = train_bbos_plus(treebank(text), dev, ontology=CLINIC)
    drug, town = (distribution(model, ["W1", word]) for word in ("INSULIN", "LAGOS"))
    assert drug["DAILY"] > 2 * town["DAILY"] and town["NOW"] > 2 * drug["NOW"]


def test_classes_follow_wordnet():
    animals, drinks = ["dog", "wolf", "fox", "jackal"], ["beer", "ale", "stout"]
    text = [f"THE {name}/{name}/NN" for name in animals + drinks] * 3
    text += ["THE dogs/dog/NNS"]
    links = link(treebank(text))
    classes, ids = word_classes(links), links.vocabulary.ids
    for own in (classes.depths[1], classes.kinds):
        assert len({*own[ids(animals)]}) == len({*own[ids(drinks)]}) == 1
        assert len({*own[ids(["dog", "dogs", "beer", "THE", "</s>"])]}) == 5
    assert len({*classes.lexemes[ids(["dog", "dogs"])]}) == 1


def test_many_small_trees_make_few_classes():
    names = [f"NAME{i}" for i in range(3000)]
    ontology = ontology_of((a, b, "synonym") for a, b in zip(names[::2], names[1::2], strict=True))
    classes = word_classes(link(treebank([f"THE {name}" for name in names]), None, ontology))
    assert max(own.max() for own in (classes.kinds, classes.depths[0])) < 500


@pytest.mark.parametrize("train", [train_bbos, train_bbos_plus])
@pytest.mark.parametrize("words", [None, ["ASPIRIN", "OSLO"]])
def test_a_text_of_one_word(train, words):
    model = train(
        treebank(["ASPIRIN"]), ["OSLO"], ontology=CLINIC, vocabulary=words and Vocabulary(words)
    )
    assert sum(distribution(model, ["ASPIRIN"]).values()) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("order", [1, 7])
def test_orders_out_of_range_are_refused(order):
    with pytest.raises(InputError, match="from 2 to 6"):
        train_bbos_plus(treebank(["ASPIRIN"]), ["OSLO"], order, ontology=CLINIC)


def test_on_real_text_both_beat_their_baselines_and_plus_beats_its_control(shared):
    train, dev, test = (
        read_conllu(shared / f"treebank/en_ewt-ud-{name}.conllu.gz")
        for name in ("train", "dev", "test")
    )
    train, vocabulary = train.select(slice(None, None, 2)), Vocabulary(train.form.values)
    dev, test = corpus_of(dev.select(slice(500)), vocabulary), corpus_of(test, vocabulary)
    options = {"vocabulary": vocabulary, "max_bin_ngrams": 50_000}
    corpus = corpus_of(train, vocabulary)
    witten_bell, kneser_ney, published, plus, control = (
        perplexity(model, test).ppl
        for model in (
            train_ngram(corpus, "wb", vocabulary=vocabulary),
            train_ngram(corpus, "kn", vocabulary=vocabulary),
            train_bbos(train, dev, 3, **options),
            train_bbos_plus(train, dev, 3, **options),
            train_bbos_plus(train, dev, 3, shuffle_seed=1, **options),
        )
    )
    assert published < 0.95 * witten_bell
    assert plus < min(0.95 * kneser_ney, control)
