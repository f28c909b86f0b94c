"""Formatted prose trains, tunes and tests a model as its spoken form does."""

import json
import random

import pytest

from bbos_asr.errors import InputError
from bbos_asr.lm import Vocabulary, load_model, mix, perplexity, score_words, train_ngram
from bbos_asr.lm.superarv.training import train_superarv
from tests.lm.references import save_lines

SUBJECTS = {"The dog": "THE DOG", "Mr. Lee": "MISTER LEE", "A horse": "A HORSE"}
VERBS = {"saw": "SAW", "found, at last,": "FOUND AT LAST"}
OBJECTS = {"$5.": "FIVE DOLLARS", "the cat!": "THE CAT", "2 men?": "TWO MEN"}


def write_pair(folder, name, count):
    """The same sentences as paragraphs of prose, and in spoken form."""
    choose = random.Random(count).choice
    picks = [[choose(list(p.items())) for p in (SUBJECTS, VERBS, OBJECTS)] for _ in range(count)]
    written, spoken = ([" ".join(part[i] for part in parts) for parts in picks] for i in (0, 1))
    paragraphs = [" ".join(written[start : start + 3]) for start in range(0, count, 3)]
    return save_lines(folder / f"{name}.prose", paragraphs), save_lines(folder / name, spoken)


@pytest.fixture
def texts(tmp_path):
    return *write_pair(tmp_path, "train", 90), *write_pair(tmp_path, "dev", 30)


@pytest.mark.parametrize("trainer", ["wb", "kn", "superarv", "bbos", "bbos-plus", "best"])
def test_every_trainer_reads_prose_in_spoken_form(trainer, texts, bbos, library, tmp_path):
    library("spacy")
    prose, spoken, dev_prose, dev_spoken = texts
    (ontology := tmp_path / "edges").write_text("dog animal\ncat animal\nhorse animal\n")
    options = ["--order", 2, "-o", tmp_path / "lm"]
    options += ["--ontology", ontology] if trainer[0] == "b" else []
    results = []
    for text, dev in [(spoken, dev_spoken), (prose, dev_prose)]:
        done = bbos("train", trainer, text, *options, *([] if trainer == "wb" else ["--dev", dev]))
        assert ("is formatted prose" in done.stderr) == (text == prose)
        results.append(json.loads(bbos("ppl", tmp_path / "lm", dev, "--json").stdout))
    assert results[0] == results[1] and results[0]["oovs"] == 0


def test_prose_follows_the_vocabulary_or_the_dev_text(texts):
    prose, spoken, dev_prose, dev_spoken = texts
    lower = spoken.read_text().lower().replace("mister", "mr.").splitlines()
    expected = train_ngram(lower)
    model = train_ngram(prose, vocabulary=Vocabulary(expected.vocabulary.words))
    assert perplexity(model, dev_prose) == perplexity(expected, dev_prose)
    assert perplexity(model, dev_prose).oovs == 0
    assert "mister" in train_ngram(prose, dev=dev_spoken.read_text().lower().split("\n")).vocabulary


def test_mixing_and_details_take_prose(texts):
    _, spoken, dev_prose, dev_spoken = texts
    models = [train_ngram(spoken, order=order) for order in (1, 3)]
    assert list(mix(models, dev=dev_prose).weights) == list(mix(models, dev=dev_spoken).weights)
    scored = [sentence.words for sentence in score_words(models[0], ["A dog. The 2 men!"])]
    assert scored == [["A", "DOG", "</s>"], ["THE", "TWO", "MEN", "</s>"]]


def test_a_cased_and_punctuated_model(texts, bbos, tmp_path):
    prose, spoken, dev_prose, _ = texts
    bbos("train", "kn", prose, "--normalize", "none", "--dev", dev_prose, "-o", tmp_path / "lm")
    model = load_model(tmp_path / "lm")
    assert {"The", "found,", "$5."} <= set(model.vocabulary.words)
    result = perplexity(model, dev_prose)
    assert (result.oovs, result.sentences) == (0, 10)
    bbos("train", "kn", spoken, "-o", tmp_path / "lm")
    literal = bbos("ppl", tmp_path / "lm", prose, "--normalize", "none", fails=True)
    assert "letter case" in literal.stderr


def test_each_weight_stays_with_its_line():
    weights = [1, 0.5, 0.25]
    prose = train_ngram(["Yes. No.", "...", "Yes, 2."], "wb", sentence_weights=weights)
    plain = train_ngram(["YES NO", "<unk>", "YES TWO"], "wb", sentence_weights=weights)
    assert perplexity(prose, ["YES NO TWO"]) == perplexity(plain, ["YES NO TWO"])


def test_prose_at_the_end_of_a_plain_text_is_found():
    model = train_ngram(["YES NO"] * 50_000 + ["Yes, no."] * 10_000)
    assert model.vocabulary.words[3:] == ["NO", "YES"]


def test_a_treebank_of_prose_is_refused(texts, bbos, library, tmp_path):
    library("spacy")
    prose, _, dev_prose, _ = texts
    bbos("annotate", prose, "--normalize", "none", "-o", treebank := tmp_path / "train.conllu")
    with pytest.raises(InputError, match="case and punctuation"):
        train_superarv(treebank, dev_prose)
    assert "found," in train_superarv(treebank, dev_prose, normalize="none").vocabulary
    bbos("annotate", prose, "-o", treebank)
    assert "FOUND" in train_superarv(treebank, dev_prose).vocabulary
