"""The Python decoder: batches, threads, streams, and other kinds of model."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from bbos_asr.decode import Weights, best_paths
from bbos_asr.decode.first_pass.ctc import Beams, Decoder
from bbos_asr.decode.first_pass.ctc.search import Search
from bbos_asr.errors import InputError
from bbos_asr.lm import Mixture, load_model, save_model, score_sentences
from bbos_asr.lm.window import WindowModel
from tests.decode.first_pass.ctc.toys import LETTERS, TEXT, spoken, toy_lm


def noisy(sentence, seed):
    logits = spoken(sentence, certainty=7.0)
    return logits + 2 * np.random.default_rng(seed).standard_normal(logits.shape, np.float32)


@pytest.fixture(scope="module")
def decoder():
    return Decoder(LETTERS, toy_lm())


def test_batches_threads_and_copies_agree_with_single_matrices(decoder):
    matrices = [noisy(sentence, seed) for seed, sentence in enumerate(TEXT)]
    alone = list(map(decoder.decode, matrices))
    assert decoder.decode_batch(matrices) == alone
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(decoder.decode, matrices)) == alone
    assert pickle.loads(pickle.dumps(decoder)).decode_batch(matrices) == alone
    assert decoder.decode_batch([]) == []


@pytest.mark.parametrize("chunk", [1, 7, 1000])
@pytest.mark.parametrize("has_lm", [True, False])
def test_a_stream_gives_the_same_result_in_any_chunks(chunk, has_lm, decoder):
    decoder, logits = decoder if has_lm else Decoder(LETTERS), noisy(" ".join(TEXT[:4]), 0)
    stream = decoder.stream()
    for first in range(0, len(logits), chunk):
        stream.feed(logits[first : first + chunk])
    assert stream.finish() == decoder.decode(logits)
    with pytest.raises(InputError, match="finished"):
        stream.feed(logits)


def test_a_stream_has_partial_results(decoder):
    stream = decoder.stream()
    assert stream.partial == ""
    stream.feed(spoken("THE DO"))
    assert stream.partial == "THE DO"
    stream.feed(spoken("G SAT"))
    assert stream.partial == stream.finish().text == "THE DOG SAT"


def test_asking_for_partial_results_changes_no_later_one(decoder):
    logits = noisy(" ".join(TEXT[:4]), 3)
    asked_often = decoder.stream()
    for stop in range(3, len(logits), 3):
        asked_often.feed(logits[stop - 3 : stop])
        asked_once = decoder.stream()
        asked_once.feed(logits[:stop])
        assert asked_often.partial == asked_once.partial


def test_dropping_dead_traces_changes_no_result(decoder, monkeypatch):
    logits = noisy("THE ZEBRA SAW A QUAGGA ON THE MAT " * 6, 1)
    wide = decoder.with_weights(decoder.weights, Beams(500, 30.0, 5.0))
    expected, advance = wide.decode(logits), Search.advance

    def advance_and_collect(search, frames):
        for first in range(0, len(frames), 5):
            advance(search, frames[first : first + 5])
            search._make_room()

    monkeypatch.setattr(Search, "advance", advance_and_collect)
    assert wide.decode(logits) == expected


def test_a_long_stream_keeps_its_memory(decoder):
    stream, sentence = decoder.stream(), "THE CAT SAT ON THE MAT "
    chunk = np.vstack([spoken(sentence)] * 20)
    stream.feed(chunk)
    tracemalloc.start()
    for _ in range(99):
        stream.feed(chunk)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 99 * chunk.nbytes / 2
    assert stream.partial == (sentence * 2000).strip()


class LovesLogs(WindowModel):
    """After SAT, three words on, it knows better than any trigram."""

    history_words = 3

    def __init__(self, vocabulary):
        self.vocabulary = vocabulary

    def window_probs(self, rows):
        sat, log = self.vocabulary.ids(["SAT", "LOG"])
        return np.where(rows[:, 3] == sat, np.where(rows[:, 0] == log, 0.9, 1e-4), 0.05)


@pytest.mark.parametrize("has_search_lm", [True, False])
def test_a_model_that_is_no_ngram_is_applied_in_full(has_search_lm):
    trigram = toy_lm()
    model = Mixture([trigram, LovesLogs(trigram.vocabulary)], [0.1, 0.9])
    rivals = [(15, "L", -0.3), (16, "O", -0.3), (17, "G", -0.3)]
    logits = spoken("THE CAT SAT ON THE MAT", rivals=[(p + 4, *rest) for p, *rest in rivals])
    assert Decoder(LETTERS, trigram).decode(logits).text.endswith("MAT")
    search_lm = trigram if has_search_lm else None
    result = Decoder(LETTERS, model, weights=Weights(1.0), search_lm=search_lm).decode(logits)
    assert result.text == "THE CAT SAT ON THE LOG"
    arcs = result.lattice.arcs
    lm_cost = best_paths(result.lattice, Weights(1.0).cost(arcs)).total(arcs.costs["lm"])
    assert lm_cost == pytest.approx(-np.log(10) * score_sentences(model, [result.text]), abs=1e-3)


def test_a_grammar_and_a_closed_model_serve_as_the_lm(tmp_path):
    model, logits = toy_lm(), spoken("THE ZEBRA SAT ON THE MAT", rivals=[(11, "E", 1.0)])
    save_model(model, tmp_path / "G.fst")
    save_model(model, tmp_path / "lm.arpa")
    lines = (tmp_path / "lm.arpa").read_text().splitlines()
    lines = ["-99\t<unk>" if "<unk>" in line else line for line in lines]
    (tmp_path / "lm.arpa").write_text("\n".join(lines))
    assert load_model(tmp_path / "lm.arpa").is_closed
    for name in ("G.fst", "lm.arpa"):
        assert Decoder(LETTERS, tmp_path / name).decode(logits).text == "THE ZEBRA SAT ON THE MAT"


def test_a_listed_name_wins_where_it_is_nearly_heard_and_nowhere_else(decoder):
    misheard = spoken("WE SAW XIQU", rivals=[(7, "S", 3.0), (9, "K", 1.0)])
    biased = Decoder(LETTERS, toy_lm(), phrases=["Xiqu", "old mat"])
    assert decoder.decode(misheard).text != "WE SAW XIQU" == biased.decode(misheard).text
    assert [biased.decode(spoken(sentence)).text for sentence in TEXT] == TEXT
    forbidding = Weights(1.0, columns={"oov": 1000.0})
    assert biased.with_weights(forbidding).decode(misheard).text == "WE SAW XIQU"


@pytest.mark.parametrize("case", [str.upper, str.lower])
def test_words_with_dots_are_heard_without_them(case):
    written = [case("MR. LEE SAW A U. S. DOG"), case("THE E. C.'S PLAN A. FAILED")]
    decoder = Decoder(LETTERS, toy_lm(text=written * 3))
    heard = ["MISTER LEE SAW A U S DOG", "THE E C'S PLAN A FAILED"]
    assert [decoder.decode(spoken(sentence)).text for sentence in heard] == written
