"""What `best` promises of its file, its counts and its repeatability."""

import struct
import zlib

import numpy as np
import pytest

from bbos_asr.errors import InputError
from bbos_asr.lm import Vocabulary, load_model, perplexity, save_model, score_sentences, train_ngram
from bbos_asr.lm.bbos import ontology_of
from bbos_asr.lm.best import reading, settings, train_best, training
from bbos_asr.lm.classes import network_training
from bbos_asr.lm.corpus import read_corpus
from bbos_asr.parallel import limit_cores
from tests.lm.references import assert_sums_to_one, distribution, save_lines, toy_text
from tests.lm.superarv.toys import clauses, plain, treebank
from tests.lm.test_fuzz import fuzz

TRAIN, DEV, TEST = (toy_text(n, words=400, seed=n) for n in (2000, 200, 300))
ANIMALS = ontology_of((name, "animal", "is-a") for name in ("fish", "duck", "dog"))


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    return save_lines(tmp_path_factory.mktemp("best") / "train.txt", TRAIN)


@pytest.fixture(scope="module")
def best(text):
    return train_best(text, DEV)


def test_the_file_scores_as_the_model_did_and_has_the_reported_size(best, tmp_path):
    save_model(best.model, tmp_path / "lm")
    stored = score_sentences(load_model(tmp_path / "lm"), TEST)
    assert stored.tolist() == score_sentences(best.model, TEST).tolist()
    assert 0 <= best.report.rows[-1]["bytes"] - (tmp_path / "lm").stat().st_size <= 64


def test_any_number_of_cores_gives_the_same_file(text, tmp_path, monkeypatch):
    monkeypatch.setattr(network_training, "_LEAST_TOKENS_FOR_A_THREAD", 1)
    for cores in (1, 3):
        with limit_cores(cores):
            save_model(train_best(text, DEV).model, tmp_path / str(cores))
    assert (tmp_path / "1").read_bytes() == (tmp_path / "3").read_bytes()


@pytest.mark.parametrize(("kilobytes", "dev"), [(38, DEV), (45, None), (70, DEV)])
def test_the_file_keeps_its_budget(kilobytes, dev, best, text, tmp_path):
    assert best.report.rows[-1]["bytes"] > kilobytes << 10
    model = train_best(text, dev, max_bytes=kilobytes << 10).model
    save_model(model, tmp_path / "lm")
    assert 0.8 * (kilobytes << 10) < (tmp_path / "lm").stat().st_size <= kilobytes << 10
    assert_sums_to_one(load_model(tmp_path / "lm"), TRAIN[:1])
    assert perplexity(model, TEST).ppl < perplexity(train_ngram(TRAIN, order=1), TEST).ppl


def test_a_budget_that_nothing_fits_is_refused_with_one_that_does(text, bbos, tmp_path):
    command = "train", "best", text, "-o", tmp_path / "lm", "--max-size"
    least = bbos(*command, "5K", fails=True).stderr.split(" takes ")[1].split()[0]
    assert not (tmp_path / "lm").exists()
    bbos(*command, least)
    assert (tmp_path / "lm").stat().st_size <= int(least[:-1]) << 10


@pytest.mark.parametrize("dev", [DEV, None], ids=["dev", "held out"])
def test_every_bigram_and_trigram_of_the_text_is_listed(dev, text):
    model = train_best(text, dev).model
    sentences = [["<s>", *line.split(), "</s>"] for line in TRAIN]
    for order, rows in enumerate(model.seen_ngrams(3), 2):
        expected = {tuple(s[i : i + order]) for s in sentences for i in range(len(s) - order + 1)}
        assert sorted(tuple(model.vocabulary.words[w] for w in row) for row in rows) == sorted(
            expected
        )


def test_a_word_that_was_never_seen_costs_about_what_it_does_under_kneser_ney(best):
    ours, theirs = (
        np.mean([np.log10(distribution(model, line.split()[:2])[0]) for line in TEST[:50]])
        for model in (best.model, train_ngram(TRAIN))
    )
    assert ours == pytest.approx(theirs, abs=0.5)


def test_a_word_far_back_in_the_sentence_is_heeded(tmp_path):
    def echoes(seed):
        firsts = (line.split()[0] for line in toy_text(1000, words=8, seed=seed))
        return [f"{first} A B C D E F G {first}" for first in firsts]

    text = save_lines(tmp_path / "train.txt", echoes(0))
    near, far = (train_best(text, echoes(1)[:200], order).model for order in (8, 9))
    assert perplexity(far, echoes(2)).ppl < 0.92 * perplexity(near, echoes(2)).ppl


def test_a_sample_of_a_large_text_shows_its_rare_words():
    corpus = read_corpus(["THE SAME OLD WORDS"] * 500 + ["THE ODD ONE", "ANOTHER"])
    sample = corpus.select(reading.telling_sentences(corpus, 300))
    assert len(sample.tokens) < 310 and sample.word_counts()[1:].all()


def test_words_outside_the_parsed_sample_are_still_counted(monkeypatch):
    monkeypatch.setattr(reading, "MOST_PARSED_TOKENS", 5)
    monkeypatch.setattr(settings, "SMALL_TEXT_TOKENS", 5)
    model = train_best(treebank(*clauses(200)), plain(clauses(20, seed=1))).model
    assert_sums_to_one(model, plain(clauses(2)))
    assert perplexity(model, plain(clauses(50, seed=2))).ppl < 4.5


@pytest.mark.parametrize("dev", [plain(clauses(30, seed=1)), None], ids=["dev", "held out"])
def test_superarv_joins_only_where_it_gains_and_fits(dev, monkeypatch):
    def components(least_gain, **options):
        monkeypatch.setattr(training, "_LEAST_GAIN_OF_SUPERARV", least_gain)
        best = train_best(treebank(*clauses(80)), dev, ontology=ANIMALS, **options)
        assert_sums_to_one(best.model, plain(clauses(1)))
        return [row["component"] for row in best.report.rows], best.report.rows[-1]["bytes"]

    mixed, size = components(0.5)
    assert mixed[-2].startswith("SuperARV")
    assert components(0.5, max_bytes=size - 1)[0] == components(2)[0] == mixed[:-2] + mixed[-1:]


def test_an_ontology_is_not_ignored_for_want_of_a_parse(text, tmp_path):
    with pytest.raises(InputError, match="needs a parse"):
        train_best(text, DEV, ontology=save_lines(tmp_path / "edges", ["W1 W2", "W2 W3"]))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # forged weights overflow
def test_a_forged_file_is_refused_or_harmless(tmp_path):
    lines = toy_text(12, words=8)
    text = save_lines(tmp_path / "train.txt", lines)
    vocabulary = Vocabulary(f"W{i}" for i in range(200))
    save_model(train_best(text, DEV[:9], 2, vocabulary=vocabulary).model, tmp_path / "lm")

    def read(path):
        model = load_model(path)
        return score_sentences(model, lines), model.seen_ngrams(3)

    body = (tmp_path / "lm").read_bytes()[:-4]
    fuzz(body, tmp_path, read, lambda body: body + struct.pack("<I", zlib.crc32(body)))
