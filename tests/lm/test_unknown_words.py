"""One rule for unknown words, and the training that must keep to it."""

import gzip
import json
import lzma
from pathlib import Path

import numpy as np
import pytest

from bbos_asr.lm import (
    Mixture,
    Vocabulary,
    compile_ngrams,
    load_model,
    mix,
    perplexity,
    read_vocabulary,
    save_model,
    score_sentences,
    train_ngram,
)
from bbos_asr.lm.bbos import train_bbos, train_bbos_plus
from bbos_asr.lm.best import train_best
from bbos_asr.lm.spelling import UnknownWords
from bbos_asr.lm.superarv.training import train_superarv
from bbos_asr.lm.vocabulary import UNK
from tests.lm.references import assert_sums_to_one, distribution, save_lines, toy_text

NONSENSE, SENSE = "XQZJ QQQ ZZZK", "THE REVENUE GREW"
NAMES = [f"NAME{number}" for number in range(10)]
TRAINERS = {
    "kn": lambda text, dev: train_ngram(text, dev=dev),
    "wb": lambda text, dev: train_ngram(text, "wb"),
    "wb --backoff": lambda text, dev: train_ngram(text, "wb", interpolate=False),
    "bbos": lambda text, dev: train_bbos(text, dev, max_distance=1),
    "bbos-plus": train_bbos_plus,
    "superarv": train_superarv,
    "best": lambda text, dev: train_best(text, dev).model,
}


@pytest.fixture(scope="module")
def calls(shared, tmp_path_factory):
    """A training file, and dev and test lines, of which a tenth of the words are new."""
    folder = shared / "earnings/text"
    lines = gzip.decompress((folder / "train.txt.gz").read_bytes()).decode().splitlines()[:1500]
    dev, test = ((folder / f"{name}.txt").read_text().splitlines() for name in ("dev", "test"))
    return save_lines(tmp_path_factory.mktemp("calls") / "train.txt", lines), dev[:200], test[:300]


def rank_of_unknown(model):
    """As a share of the vocabulary: 0 for the likeliest word."""
    log10_probs = model.unigram_log10_probs(np.arange(len(model.vocabulary), dtype=np.int32))
    return np.mean(log10_probs > log10_probs[UNK])


@pytest.mark.parametrize("trainer", TRAINERS)
def test_a_dev_text_teaches_no_model_a_rate_of_unknown_words(trainer, calls, library):
    library("spacy")
    text, dev, test = calls
    model = TRAINERS[trainer](text, dev)
    ours, plain = perplexity(model, test), perplexity(train_ngram(text), test)
    assert ours.signature == plain.signature
    assert "unk:word" in ours.signature
    assert ours.log10_prob_of_oovs / ours.oovs < plain.log10_prob_of_oovs / plain.oovs + 0.4
    nonsense, sense = score_sentences(model, [NONSENSE, SENSE], oovs_as_unk=True)
    assert nonsense < sense
    exported = compile_ngrams(model, order=2, max_ngrams=20_000)
    assert rank_of_unknown(exported) > 0.25


@pytest.mark.parametrize("trainer", ["bbos", "bbos-plus", "superarv", "best"])
@pytest.mark.parametrize("has_dev", [True, False], ids=["dev is trained on", "no dev"])
def test_no_model_is_tuned_on_its_own_text(trainer, has_dev, calls, library):
    library("spacy")
    text, _, test = calls
    model = TRAINERS[trainer](text, text.read_text().splitlines()[:200] if has_dev else None)
    baseline = train_ngram(text, "wb" if trainer == "bbos" else "kn")
    ours, plain = perplexity(model, test), perplexity(baseline, test)
    assert ours.signature == plain.signature
    assert ours.ppl_without_oovs < plain.ppl_without_oovs


def test_one_unknown_word_gets_a_rare_words_share_of_the_class(calls, kenlm_scores, tmp_path):
    model = train_ngram(calls[0], vocabulary_size=800)
    assert rank_of_unknown(model) < 0.01
    assert "unk:class" in perplexity(model, calls[2]).signature
    save_model(model, tmp_path / "lm.arpa")
    whole = kenlm_scores(tmp_path / "lm.arpa", [NONSENSE, SENSE])
    assert whole[0] > whole[1]
    found = score_sentences(model, [NONSENSE, SENSE], oovs_as_unk=True)
    assert found == pytest.approx(whole, abs=1e-4)

    save_model(model, tmp_path / "lm.native")
    save_model(model, tmp_path / "G.fst")
    unigrams = 10.0 ** np.sort(model.log10_prob[4:804])
    for name in ("lm.arpa", "lm.native", "G.fst"):
        nonsense, sense = score_sentences(load_model(tmp_path / name), [NONSENSE, SENSE])
        assert nonsense < sense
        share = 10 ** ((nonsense - whole[0]) / 3)
        assert share * 10 ** model.log10_prob[1 + UNK] == pytest.approx(unigrams[80], rel=0.02)


def test_details_give_the_share_unless_asked_for_kenlms_scores(calls, bbos, tmp_path):
    bbos("train", "kn", calls[0], "--vocab-size", 800, "-o", model := tmp_path / "lm.arpa")
    text = save_lines(tmp_path / "text", [NONSENSE, SENSE])

    def scores(*options):
        result = json.loads(bbos("ppl", model, text, "--json", "--detail", "word", *options).stdout)
        return result["log10_prob"], [sentence["log10_prob"] for sentence in result["detail"]]

    total, (nonsense, sense) = scores()
    assert nonsense < sense
    assert sum(scores("--oovs-as-unk")[1]) == pytest.approx(total)
    assert "--detail" in bbos("ppl", model, text, "--oovs-as-unk", fails=True).stderr


def test_a_search_prices_a_new_word_alike_with_and_without_a_class(calls):
    def log10_prob(model):
        unknown = model.unigram_log10_probs(np.array([UNK], np.int32))
        return (unknown + UnknownWords(model).log10_shares(["RECONSIDERING"]))[0]

    plain, capped = train_ngram(calls[0]), train_ngram(calls[0], vocabulary_size=2000)
    assert log10_prob(capped) == pytest.approx(log10_prob(plain), abs=1)


@pytest.mark.parametrize("size", [None, 800])
@pytest.mark.parametrize("weight", [0.001, 0.01, 0.2])
def test_added_names_get_the_mass_of_their_weight(size, weight, calls):
    general, names = train_ngram(calls[0], vocabulary_size=size), train_ngram(NAMES, order=1)
    mixture = mix([general, names], [1 - weight, weight])
    probs = distribution(mixture, [])
    own = distribution(names, [])[names.vocabulary.ids(NAMES)].sum()
    of_unknown = distribution(general, [])[UNK]
    floor = len(NAMES) * of_unknown / len(mixture.vocabulary)
    assert probs[mixture.vocabulary.ids(NAMES)].sum() == pytest.approx(weight * own, abs=floor)
    assert probs[UNK] < of_unknown + 1e-4  # the names' own <unk> is not handed on
    assert_sums_to_one(mixture, [SENSE])


def test_what_release_one_stored_keeps_its_rules(tmp_path):
    """It mixed kn models of [A B, A, <unk> A] and [B C D] at 1 to 3, and scored these so."""
    stored = Path(__file__).parents[1] / "stored_models/v1/unlike-mixture.lm.xz"
    expected = json.loads((stored.parent / "scores.json").read_text())[stored.name]
    (tmp_path / "old.lm").write_bytes(lzma.decompress(stored.read_bytes()))
    save_model(old := load_model(tmp_path / "old.lm"), tmp_path / "again.lm")
    again = score_sentences(load_model(tmp_path / "again.lm"), list(expected))
    assert again == pytest.approx(list(expected.values()), abs=1e-5)
    mixed_anew = score_sentences(Mixture(old.components, old.weights), list(expected))
    assert mixed_anew != pytest.approx(again, abs=1e-2)


@pytest.mark.parametrize(("size", "key"), [(None, "ppl_without_oovs"), (100, "ppl")])
def test_a_table_leaves_oovs_out_where_no_rate_was_learnt(size, key, bbos, tmp_path):
    text = save_lines(tmp_path / "text", toy_text(400, words=300))
    test = save_lines(tmp_path / "test", toy_text(30, words=900, seed=1))
    bbos("train", "wb", text, *["--vocab-size", size] * bool(size), "-o", tmp_path / "lm")
    (tmp_path / "ppl").write_text(result := bbos("ppl", tmp_path / "lm", test, "--json").stdout)
    said = save_lines(tmp_path / "said", ["u1 A B"])
    table = bbos("score", said, said, "--name", "wb", "--ppl", "wb", tmp_path / "ppl").stdout
    assert f" {json.loads(result)[key]:.2f} " in table
    assert ("PPL leaves out" in table) == (size is None)


def test_vosks_spelling_is_the_unknown_word(bbos, tmp_path):
    symbols = ["<eps>", "[unk]", "A", "B", "#0", "<s>", "</s>"]
    words = save_lines(tmp_path / "words.txt", [f"{s} {i}" for i, s in enumerate(symbols)])
    assert read_vocabulary(words).words == ["[unk]", "<s>", "</s>", "A", "B"]
    text = save_lines(tmp_path / "text", ["A OTHER B", "A <unk> B"])
    bbos("train", "wb", text, "--vocab", words, "-o", arpa := tmp_path / "lm.arpa")
    assert "\tA [unk] B\n" in arpa.read_text()
    assert "<unk>" not in arpa.read_text()
    assert "Warning" not in bbos("compile", arpa, "--words", words, "-o", tmp_path / "G.fst").stderr
    expected = score_sentences(train_ngram(text, "wb", vocabulary=Vocabulary("AB")), ["A X B"])
    for model in (load_model(arpa), mix([load_model(arpa), train_ngram(["A B"])], [1, 0])):
        assert score_sentences(model, ["A X B", "A [unk] B"]) == pytest.approx(
            [*expected] * 2, abs=1e-5
        )
