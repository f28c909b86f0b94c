"""`train best`, and compiling models that are no n-grams."""

import gc
import gzip
import json

import numpy as np
import pytest

from bbos_asr.annotate import write_conllu
from bbos_asr.lm import Scorer, compile_ngrams, load_model, perplexity, save_model, train_ngram
from bbos_asr.lm.best import train_best
from bbos_asr.lm.compile.growing import grow
from tests.lm.references import assert_sums_to_one, distribution, save_lines, toy_text
from tests.lm.superarv.toys import clauses, plain, treebank


@pytest.fixture(scope="module")
def novels(any_data, library, tmp_path_factory):
    """Training text, the best model of it, its trigram, and a test text."""
    library("spacy")
    lines = gzip.decompress((any_data / "novels/small.txt.gz").read_bytes()).decode().splitlines()
    train = save_lines(tmp_path_factory.mktemp("best") / "train.txt", lines[:2500])
    best = train_best(train, lines[2500:3200])
    return lines[:2500], best, train_ngram(train), lines[3200:4000]


def test_best_sums_to_one_and_beats_kneser_ney(novels):
    train, best, trigram, test = novels
    network, *_, whole = best.report.rows
    assert network["component"] == "network" and network["all_but_it"] > whole["ppl"]
    assert best.model.vocabulary == trigram.vocabulary
    assert_sums_to_one(best.model, train[:1])
    assert perplexity(best.model, test).ppl < 0.85 * perplexity(trigram, test).ppl


@pytest.mark.parametrize("growth", [1, 5])
@pytest.mark.usefixtures("shared")  # the gain is that on its novels
def test_a_compiled_model_keeps_gain_as_kenlm_measures_it(growth, novels, oracle, tmp_path):
    train, best, trigram, test = novels
    size = growth * sum(trigram.ngram_counts)
    compiled = compile_ngrams(best.model, max_ngrams=size)
    assert sum(compiled.ngram_counts) == size
    assert_sums_to_one(compiled, train[:2], tolerance=1e-4)
    save_model(compiled, tmp_path / "lm.arpa")
    text = save_lines(tmp_path / "test.txt", test).read_bytes()
    summary = oracle("query", "-v", "summary", tmp_path / "lm.arpa", input=text).stdout
    by_kenlm = float(summary.splitlines()[0].split()[-1])
    assert by_kenlm == pytest.approx(perplexity(compiled, test).ppl, rel=1e-4)
    assert by_kenlm < 0.95 * perplexity(trigram, test).ppl


@pytest.mark.parametrize("order", [2, 3, 4])
def test_with_room_for_every_ngram_growing_recovers_the_source(order):
    lines = toy_text(60, words=5)
    source = train_ngram(lines, order=order)
    nothing_seen = train_ngram(["W0"], order=order, vocabulary=source.vocabulary).trie
    grown = grow(source, nothing_seen, [10_000] * (order - 1))
    for line in toy_text(20, words=5, seed=3):
        history = line.split()
        assert distribution(grown, history) == pytest.approx(
            distribution(source, history), rel=1e-4
        )


def test_growing_passes_over_the_ngrams_of_rare_histories():
    lines = toy_text(300)
    source = train_ngram(lines, order=4)
    grown = grow(source, source.trie, [0, 0, 0], least_share=0.002)
    assert 0 < grown.ngram_counts[3] < source.ngram_counts[3]
    for order in (3, 4):
        shorter = set(map(tuple, grown.trie.rows(order - 1).tolist()))
        assert all(tuple(row[1:]) in shorter for row in grown.trie.rows(order).tolist())
    assert_sums_to_one(grown, lines[:20], tolerance=1e-4)


def test_compiling_frees_each_batch_without_the_garbage_collector(novels):
    """Commands hardly ever collect, so a cycle would keep every batch's states."""
    gc.collect()
    gc.disable()
    try:
        compile_ngrams(novels[1].model, max_ngrams=30_000)
        assert not [each for each in gc.get_objects() if Scorer in type(each).__mro__]
    finally:
        gc.enable()


def test_a_lower_order_is_refitted_and_not_just_cut_off():
    train, test = toy_text(3000), toy_text(500, seed=1)
    bigram = compile_ngrams(train_ngram(train, order=4), order=2)
    assert bigram.order == 2
    assert_sums_to_one(bigram, train)
    assert perplexity(bigram, test).ppl < 1.02 * perplexity(train_ngram(train, order=2), test).ppl


@pytest.mark.parametrize("order", [1, 2, 4])
def test_text_in_another_language_gets_the_components_that_apply(order, bbos, tmp_path):
    train = save_lines(tmp_path / "train.txt", toy_text(prefix="Ü"))
    dev = save_lines(tmp_path / "dev.txt", toy_text(50, seed=1, prefix="Ü"))
    done = bbos("train", "best", train, "--dev", dev, "-o", tmp_path / "lm")
    assert "without tags and the ontology" in done.stderr
    assert "network" in done.stdout and "counts of classes" in done.stdout
    assert_sums_to_one(load_model(tmp_path / "lm"), toy_text(2, prefix="Ü"))
    done = bbos(
        "compile", tmp_path / "lm", "--order", order, "--dev", dev, "-o", tmp_path / "G.fst"
    )
    compiled = json.loads(bbos("ppl", tmp_path / "G.fst", dev, "--json").stdout)["ppl"]
    assert f"{compiled:.2f} compiled" in done.stdout


@pytest.mark.parametrize("sentences", [1, 100])
@pytest.mark.parametrize("order", [2, 6])
def test_a_tiny_parsed_text_trains_and_compiles(sentences, order, bbos, tmp_path):
    write_conllu(treebank(*clauses(sentences)), tmp_path / "train.conllu")
    lines = plain(clauses(3, seed=1))
    options = ["--dev", save_lines(tmp_path / "dev.txt", lines), "--order", order]
    done = bbos("train", "best", tmp_path / "train.conllu", *options, "-o", tmp_path / "lm.arpa")
    assert "network" in done.stdout and "without tags" not in done.stderr
    model = load_model(tmp_path / "lm.arpa")
    assert model.order == min(order, 4)
    assert_sums_to_one(model, lines, tolerance=1e-4)
    assert np.isfinite(perplexity(model, lines).ppl)


def test_a_grammar_is_not_silently_approximated(bbos, tmp_path):
    save_model(train_ngram(toy_text()), tmp_path / "G.fst")
    done = bbos("compile", tmp_path / "G.fst", "-o", tmp_path / "lm.arpa", fails=True)
    assert "Give the model that it came from" in done.stderr
    assert not (tmp_path / "lm.arpa").exists()
