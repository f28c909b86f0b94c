"""Mixing, against brute force and OpenGrm."""

import numpy as np
import pytest

from bbos_asr.lm import Vocabulary, load_model, mix, perplexity, score_sentences, train_ngram
from tests.lm.references import (
    TOY_ARPA,
    Arpa,
    assert_sums_to_one,
    distribution,
    save_lines,
    toy_text,
)

VOCABULARY = Vocabulary(f"W{word}" for word in range(30))
TEXTS = [toy_text(150), toy_text(60, words=17, seed=1), toy_text(80, words=26, seed=2)]
DEV = [*toy_text(30, seed=3), *toy_text(50, words=17, seed=4)]


@pytest.fixture(scope="module")
def models():
    settings = zip(TEXTS, ["kn", "wb", "kn"], [3, 2, 4], strict=True)
    return [train_ngram(*each, vocabulary=VOCABULARY) for each in settings]


def test_a_mixture_is_exact(models, as_arpa):
    parts = [as_arpa(model) for model in models]
    mixture = mix(models, [5, 3, 2])
    for line, score in zip(DEV, score_sentences(mixture, DEV), strict=True):
        words = ["<s>", *line.split(), "</s>"]
        probs = [
            np.dot([0.5, 0.3, 0.2], [10 ** part.log10_prob(words[:at], word) for part in parts])
            for at, word in enumerate(words)
        ]
        assert score == pytest.approx(np.log10(probs[1:]).sum(), abs=2e-5)
    assert_sums_to_one(mixture, DEV)


def test_a_merged_model_lists_every_ngram_at_its_exact_probability(models, as_arpa, tmp_path):
    parts, merged = [as_arpa(model) for model in models], as_arpa(mix(models, [5, 3, 2]))
    assert merged.log10_probs.keys() == {ngram for part in parts for ngram in part.log10_probs}
    for (*history, word), log10_prob in merged.log10_probs.items():
        probs = [10 ** part.log10_prob(history, word) for part in parts]
        assert log10_prob == pytest.approx(np.log10(np.dot([0.5, 0.3, 0.2], probs)), abs=1e-5)
    assert_sums_to_one(load_model(tmp_path / "converted.arpa"), DEV)


def test_merging_is_opengrm(bbos, oracle, tmp_path):
    vocabulary, files = save_lines(tmp_path / "vocabulary", VOCABULARY.words), []
    for at in (0, 2):
        text, arpa = save_lines(tmp_path / "text", TEXTS[at]), tmp_path / f"{at}.arpa"
        bbos("train", "kn", text, "--vocab", vocabulary, "-o", arpa)
        oracle("ngramread", "--ARPA", arpa, arpa.with_suffix(".fst"))
        files.append(arpa)
    ours = Arpa(bbos("mix", *files, "--weights", "0.7,0.3", "-o", "-").stdout)
    options = ["--method=model_merge", "--normalize", "--alpha=0.7", "--beta=0.3"]
    merged = oracle("ngrammerge", *options, *(file.with_suffix(".fst") for file in files)).stdout
    theirs = Arpa(oracle("ngramprint", "--ARPA", input=merged).stdout.decode())
    assert ours.log10_probs == pytest.approx(theirs.log10_probs, abs=2e-5)
    assert list(map(ours.sentence, DEV)) == pytest.approx(list(map(theirs.sentence, DEV)), abs=1e-3)


@pytest.mark.parametrize("optimiser", ["em", "powell"])
def test_tuned_weights_beat_a_grid(models, optimiser):
    grid = [(a, b, 10 - a - b) for a in range(11) for b in range(11 - a)]
    best = min(perplexity(mix(models, weights), DEV).ppl for weights in grid)
    assert perplexity(mix(models, dev=DEV, optimiser=optimiser), DEV).ppl <= best * 1.0001


def test_a_model_shares_its_unknown_word_among_the_words_that_it_lacks():
    first, second = train_ngram(["A B", "A"]), train_ngram(["B C D"])
    mixture = mix([first, second], [1, 3])
    (unknown, _, _, a, b), theirs = distribution(first, []), distribution(second, [])
    probs = dict(zip(mixture.vocabulary.words, distribution(mixture, []), strict=True))
    assert probs["A"] == pytest.approx(0.25 * a + 0.75 * theirs[0] / 7)  # one of the 7 words
    assert probs["B"] == pytest.approx(0.25 * b + 0.75 * theirs[3])
    assert probs["C"] == pytest.approx(0.25 * unknown / 7 + 0.75 * theirs[4])
    assert probs["<unk>"] == pytest.approx(0.25 * unknown * 5 / 7 + 0.75 * theirs[0] * 6 / 7)


@pytest.mark.parametrize("first", [[], ["<UNK>"], ["<unk>", "<UNK>"]], ids=str)
@pytest.mark.parametrize("second", [[], ["<UNK>"], ["<unk>", "<UNK>"]], ids=str)
def test_unlike_vocabularies_sum_to_one(first, second, as_arpa, tmp_path):
    lines = [*toy_text(40, seed=1, prefix="V"), *TEXTS[1]]
    words = sorted({word for line in lines for word in line.split()})
    models = [
        train_ngram(TEXTS[0], vocabulary=Vocabulary([*first, *VOCABULARY.words[3:20]])),
        train_ngram(lines, "wb", 2, vocabulary=Vocabulary([*second, *words[5:]])),
    ]
    mixture = mix(models, dev=DEV)
    assert_sums_to_one(mixture, lines)
    as_arpa(mixture)
    assert_sums_to_one(load_model(tmp_path / "converted.arpa"), lines)


def test_a_mixture_of_closed_models_is_closed(as_arpa, tmp_path):
    closed = TOY_ARPA.replace("-1.5\t<unk>\n", "").replace("1=5", "1=4")
    (tmp_path / "a").write_text(closed)
    (tmp_path / "b").write_text(closed.replace("ÉTÉ", "B"))
    merged = as_arpa(mix([load_model(tmp_path / "a"), load_model(tmp_path / "b")], [1, 1]))
    assert sorted(merged.words) == ["</s>", "<s>", "A", "B", "ÉTÉ"]
    assert merged.log10_probs["B",] == pytest.approx(-0.5 + np.log10(0.5), abs=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "either --dev or --weights"),
        (["--weights", "1,1", "--optimiser", "em"], "tunes on --dev"),
        (["--weights", "1"], "as many weights"),
        (["--weights", "1,-1"], "negative"),
        (["--weights", "0,0"], "all zero"),
        (["--weights", "1,nan"], "not a list of numbers"),
    ],
)
def test_bad_weights_are_refused(options, message, toy_arpa, bbos, tmp_path):
    result = bbos("mix", toy_arpa, toy_arpa, *options, "-o", tmp_path / "out", fails=True)
    assert message in result.stderr
    assert not (tmp_path / "out").exists()
