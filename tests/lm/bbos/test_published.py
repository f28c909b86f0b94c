"""BBOS as published, against sums worked out by hand and a literal implementation."""

import math
import tracemalloc
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bbos_asr.lm import load_model, perplexity
from bbos_asr.lm.bbos import link, ontology_of, train_bbos
from bbos_asr.lm.bbos.metrics import METRICS, graph_metrics
from bbos_asr.lm.bbos.published import bin_counts, bin_model, find_bins
from bbos_asr.lm.bbos.relatives import Relatives
from bbos_asr.lm.corpus import read_corpus
from bbos_asr.lm.estimation.smoothing import pass_down
from tests.lm.bbos.toys import (
    distribution,
    listed_counts,
    literal_bin,
    literal_witten_bell,
    plain,
    random_case,
    toy_ontology,
    treebank,
)

pytestmark = pytest.mark.usefixtures("own_cache")

# dog - hound - cur - mutt, where no word of the text is a form of cur
PETS = toy_ontology(
    ["dog", "hound", "cur", "mutt"], [("dog", "hound"), ("hound", "cur"), ("cur", "mutt")]
)
PET_TEXT = ["THE DOG/dog/NN"] * 3 + ["A HOUND/hound/NN", "THE DOGS/dog/NNS", "A MUTT/mutt/NN"]


def bins_of(text, ontology, order, metric="none", max_distance=3, **options):
    relatives = Relatives(link(treebank(text), ontology=ontology))
    distances = range(1, max_distance + 1)
    found = find_bins(relatives, order, [metric], distances, max_distance, **options)
    return [found[metric, distance] for distance in distances]


def counts_in(bin, length=None):
    counted = bin_counts(bin)
    pass_down(counted.trie.events, counted.counts, "wb")
    counts = listed_counts(counted, bin.received.vocabulary)
    return {ngram: count for ngram, count in counts.items() if length in (None, len(ngram))}


def test_counts_are_those_of_equation_2():
    # R is 2 for DOG and DOGS (HOUND, MUTT), 3 for HOUND (DOG, DOGS, MUTT) and 3 for MUTT.
    first, second, third = bins = [counts_in(bin, 2) for bin in bins_of(PET_TEXT, PETS, 2)]
    unrelated = {("<s>", "THE"): 4, ("<s>", "A"): 2, ("DOG", "</s>"): 3}
    unrelated |= {(word, "</s>"): 1 for word in ("DOGS", "HOUND", "MUTT")}
    for distance, counts in enumerate(bins, 1):
        assert {key: counts.pop(key) * distance for key in unrelated} == pytest.approx(unrelated)
    assert first == pytest.approx(
        {("THE", "HOUND"): (3 + 1) / (1 * 3), ("A", "DOG"): 1 / (1 * 2), ("A", "DOGS"): 1 / (1 * 2)}
    )
    assert second == pytest.approx({("A", "MUTT"): 1 / (2 * 3), ("A", "HOUND"): 1 / (2 * 3)})
    assert third == pytest.approx(
        {("THE", "MUTT"): (3 + 1) / (3 * 3), ("A", "DOG"): 1 / (3 * 2), ("A", "DOGS"): 1 / (3 * 2)}
    )


def test_degree_is_that_of_the_relative_that_gives():
    first = counts_in(bins_of(PET_TEXT, PETS, 2, "degree")[0], 2)
    assert first["THE", "HOUND"] == pytest.approx(1 * 4 / 3)
    assert first["A", "DOG"] == pytest.approx(2 * 1 / 2)


def test_a_bin_is_smoothed_by_witten_bell():
    # Its unigrams: HOUND 4/3, DOG 1/2, DOGS 1/2, THE 4, A 2 and </s> 6. 8 words can be predicted.
    unigram = (4 / 3 + 6 / 8) / (43 / 3 + 6)
    model = bin_model(bins_of(PET_TEXT, PETS, 2)[0])
    assert distribution(model, ["THE"])["HOUND"] == pytest.approx((4 / 3 + unigram) / (4 / 3 + 1))


@settings(max_examples=20)
@given(st.integers(0, 999), st.integers(1, 4), st.sampled_from(METRICS), st.integers(1, 5))
def test_bins_agree_with_a_literal_implementation(seed, order, metric, max_distance):
    text, lemmas, edges = random_case(seed, sentences=15)
    ontology = toy_ontology(lemmas, edges)
    value = dict(zip(lemmas, graph_metrics(ontology).get(metric, np.ones(24)), strict=True))

    def alpha(giver, receiver):
        if metric == "modularity":
            return 1 if value[giver] == value[receiver] else 1 / math.e
        return value[giver]

    for distance, bin in enumerate(bins_of(text, ontology, order, metric, max_distance), 1):
        expected = +literal_bin(text, edges, order, distance, max_distance, alpha)
        assert counts_in(bin) == pytest.approx(dict(expected))
        probability, model = (
            literal_witten_bell(expected, len(bin.received.vocabulary)),
            bin_model(bin),
        )
        for line in plain(text[:3]):
            history = ["<s>", *line.split()[:-1]]
            recent = tuple(history[max(len(history) - order + 1, 0) :])
            ours = distribution(model, history[1:])
            assert ours == pytest.approx({w: probability(recent, w) for w in ours}, rel=1e-4)


def test_more_than_one_block_of_searches():
    text, lemmas, edges = random_case(1, size=100, sentences=150)
    bin = bins_of(text, toy_ontology(lemmas, edges), 1, max_distance=2)[1]
    assert counts_in(bin) == pytest.approx(dict(literal_bin(text, edges, 1, 2, 2)))


@pytest.mark.parametrize("limit", [1, 10, 60, 200])
def test_a_full_bin_keeps_its_largest_shares_and_all_of_its_unigrams(limit):
    text, lemmas, edges = random_case(2)
    ontology = toy_ontology(lemmas, edges)
    whole, cut = (bins_of(text, ontology, 3, "pagerank", max_ngrams=n)[1] for n in (10**6, limit))
    every, kept = (
        np.sort(np.concatenate([part.weight * part.tokens for part in bin.received.shares()]))[::-1]
        for bin in (whole, cut)
    )
    assert len(every) > limit
    assert kept == pytest.approx(every[every > every[limit] * (1 + 1e-9)])
    assert counts_in(cut, 1) == pytest.approx(counts_in(whole, 1))
    assert sum(distribution(bin_model(cut), ["THE"]).values()) == pytest.approx(1, abs=1e-5)


def test_a_hub_does_not_exhaust_memory():
    names = [f"DRUG{i}" for i in range(4000)]
    text = [f"TAKE W{i % 50} {name}" for i, name in enumerate(names)]
    ontology = ontology_of((name, "DRUG", "is-a") for name in names)
    dev = read_corpus(text[:50])
    train_bbos(treebank(text[:2]), dev, ontology=ontology, max_distance=1)  # compiles
    tracemalloc.start()
    model = train_bbos(treebank(text), dev, ontology=ontology, max_bin_ngrams=10_000)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 4000**2 * 4  # less than one number for each pair of relatives
    assert sum(distribution(model, ["TAKE", "W1"]).values()) == pytest.approx(1, abs=1e-4)


def test_metrics_agree_with_their_equations():
    _, lemmas, edges = random_case(3)
    edges += pairwise(lemmas)  # one component
    metrics = graph_metrics(toy_ontology(lemmas, edges))
    weight = np.zeros((len(lemmas), len(lemmas)))
    for a, b in edges:
        weight[lemmas.index(a), lemmas.index(b)] += 1
    weight += weight.T
    linked = (weight > 0) * 1.0
    assert metrics["degree"] == pytest.approx(weight.sum(axis=1))
    assert metrics["hits"] == pytest.approx(abs(np.linalg.eigh(linked)[1][:, -1]), abs=1e-6)
    rank = metrics["pagerank"]
    assert rank == pytest.approx(0.15 / len(lemmas) + 0.85 * linked @ (rank / linked.sum(axis=1)))


def test_communities_are_found_and_cached(own_cache):
    triangles = [("a", "b"), ("b", "c"), ("a", "c"), ("x", "y"), ("y", "z"), ("x", "z")]
    ontology = toy_ontology("abcxyz", [*triangles, ("c", "x")])
    community = graph_metrics(ontology)["modularity"].tolist()
    assert community == [community[0]] * 3 + [1 - community[0]] * 3
    (stored,) = own_cache.glob("ontology/*")
    stored.write_bytes(stored.read_bytes()[:100])
    assert graph_metrics(ontology)["modularity"].tolist() == community


def test_the_shuffle_permutes_words_among_lexemes_of_their_part_of_speech():
    text, lemmas, edges = random_case(4)
    ontology = toy_ontology(lemmas, edges)
    real, shuffled, again, other = (
        link(treebank(text), None, ontology, seed).lexeme for seed in (None, 0, 0, 1)
    )
    assert (shuffled == again).all() and (shuffled != other).any()
    assert (shuffled != real)[real >= 0].mean() > 0.5
    assert Counter(real) == Counter(shuffled) and ((real < 0) == (shuffled < 0)).all()
    assert (ontology.part[real] == ontology.part[shuffled]).all()


@pytest.mark.parametrize("metric", METRICS)
def test_the_command_trains_a_mixture_that_sums_to_one(bbos, files, tmp_path, metric):
    bbos("train", "bbos", *files, "--metric", metric, "--bins", "3,1", "-o", tmp_path / "m.lm")
    model = load_model(tmp_path / "m.lm")
    assert len(model.components) == 3
    for history in ([], ["THE"], ["THE", "BOTH"], ["NOWHERE", "OF"]):
        assert sum(distribution(model, history).values()) == pytest.approx(1, abs=1e-5)


def test_powell_and_em_find_the_same_mixture():
    text, lemmas, edges = random_case(5, sentences=200)
    dev, ontology = plain(text[100:]), toy_ontology(lemmas, edges)
    powell, em = (
        perplexity(
            train_bbos(treebank(text[:100]), dev, ontology=ontology, optimiser=name), dev
        ).ppl
        for name in ("powell", "em")
    )
    assert powell == pytest.approx(em, rel=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--bins", "0,1"], "from 1 to --max-distance"),
        (["--bins", "6"], "from 1 to --max-distance"),
        (["--bins", "1,x"], "not a list of numbers"),
        (["--max-distance", "0"], "may be 1 to 10"),
        (["--max-distance", "99"], "may be 1 to 10"),
        (["--order", "0"], "the order may be"),
        (["--shuffle-ontology", "-1"], "x>=0"),
        (["--max-bin-ngrams", "0"], "x>=1"),
        (["--ontology", "absent.txt"], "absent.txt: No such file"),
    ],
)
def test_bad_options_are_refused(bbos, files, tmp_path, options, message):
    result = bbos("train", "bbos", *files, *options, "-o", tmp_path / "m.lm", fails=True)
    assert message in result.stderr and not (tmp_path / "m.lm").exists()
