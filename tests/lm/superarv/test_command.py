"""`train superarv` and `parse`, and the model inside the rest of the product."""

import gzip
import itertools

import numpy as np
import pytest

from bbos_asr.lm import Mixture, load_model, perplexity, score_sentences, train_ngram
from tests.lm.references import distribution, save_lines
from tests.lm.superarv.toys import WHAT_DID_YOU_LEARN, clauses, conllu, plain

TRAIN = [*clauses(120), *[WHAT_DID_YOU_LEARN] * 3]


@pytest.fixture
def train(bbos, tmp_path):
    """`train(*options)` gives the model's path, or with `fails=True` the message."""
    (tmp_path / "my train.conllu").write_text(conllu(*TRAIN))
    dev = save_lines(tmp_path / "dev.txt", plain(clauses(30, seed=1)))

    def run(*options, text=tmp_path / "my train.conllu", fails=False):
        output = tmp_path / "superarv.lm"
        result = bbos("train", "superarv", text, "--dev", dev, *options, "-o", output, fails=fails)
        return result.stderr if fails else output

    return run


def test_what_did_you_learn(bbos, train):
    model = train("--parts", "all", "--min-tag-count", 1)
    what, did, you, learn = bbos("parse", model, "WHAT DID YOU LEARN").stdout.strip().splitlines()
    assert what.split() == ["WHAT", "WP", "type=int", "G=obj→(verb)", "word<G"]
    assert "inversion=yes gap=yes mood=whquestion" in did
    assert "G=subj→(verb)" in you
    assert "Need1=obj←(pron) Need2=subj←(pron)  Need1<Need2<word=G" in learn


def test_context_tells_a_noun_from_a_verb_and_tags_an_unknown_word(bbos, train):
    printed = bbos("parse", train(), "--text", "-", input="FISH FISH FISH\r\nTHE $(x) SAW").stdout
    tagged = [line.split()[:2] for line in printed.splitlines() if line]
    assert [tag for _, tag in tagged] == ["NN", "VBD", "NN", "DT", "NN", "VBD"]
    assert tagged[4][0] == "$(x)"


def test_a_file_as_windows_saves_it_trains_the_same_model(train, tmp_path):
    clean = train().read_bytes()
    saved = "\ufeff# by hand\n" + conllu(*TRAIN).rstrip()
    (tmp_path / "saved.gz").write_bytes(gzip.compress(saved.replace("\n", "\r\n").encode()))
    assert train(text=tmp_path / "saved.gz").read_bytes() == clean


def test_sources_train_apart_and_mix(bbos, train, tmp_path):
    (tmp_path / "other.conllu").write_text(conllu(*clauses(60, nouns=("CAT", "OWL"))))
    model = load_model(path := train(tmp_path / "other.conllu"))
    assert isinstance(model, Mixture) and model.weights[0] > 0.9  # dev has no cats or owls
    assert "OWL" in model.vocabulary
    assert distribution(model, ["THE", "OWL"]).sum() == pytest.approx(1, abs=1e-5)
    assert bbos("parse", path, "THE DOG ATE").stdout.split()[:2] == ["THE", "DT"]


def test_a_fallback_parse_supplies_what_the_first_lacks(train, tmp_path):
    whole = train().read_bytes()
    (tmp_path / "part.conllu").write_text(conllu(*TRAIN[:50]))
    options = "--fallback-parse", tmp_path / "my train.conllu"
    assert train(*options, text=tmp_path / "part.conllu").read_bytes() == whole


def test_one_word_is_enough_to_train_on(train, tmp_path):
    (tmp_path / "one.conllu").write_text(conllu("FISH _ _ _ 0 _"))
    model = load_model(train(text=tmp_path / "one.conllu"))
    assert distribution(model, ["FISH", "DUCK"]).sum() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--order", 1], "order is from 2 to 5"),
        (["--order", 99], "order is from 2 to 5"),
        (["--beam", 0], "from 1 to 256"),
        (["--parts", "default,colour"], "no part called 'colour'"),
        (["--parts", ""], "no part called ''"),
        (["--tag-chain", "t1 x2"], "'x2' is no column"),
        (["--tag-chain", "t1+"], "'' is no column"),
        (["--tag-chain", "t0"], "'t0' is no column"),
        (["--tag-chain", "b0: t1"], "Only a word chain"),
        (["--word-chain", "t0: w1"], "cannot predict 't0'"),
        (["--word-chain", "w3", "--order", 3], "needs an order of 4"),
        (["--word-chain", "w1 " * 17], "16 columns"),
        (["--min-tag-count", 0], "--min-tag-count"),
    ],
)
def test_bad_options(train, options, message):
    assert message in train(*options, fails=True)


def test_bad_files(bbos, train, tmp_path):
    assert "CoNLL-U, not plain text" in train("--dev", tmp_path / "my train.conllu", fails=True)
    assert "empty" in train("--dev", save_lines(tmp_path / "empty", []), fails=True)
    lower = save_lines(tmp_path / "lower", ["the dog ate"])
    assert "letter case" in train("--dev", lower, fails=True)
    assert "letter case" in bbos("parse", train(), "what did you learn", fails=True).stderr
    assert "either sentences" in bbos("parse", train(), fails=True).stderr
    bbos("train", "kn", lower, "-o", tmp_path / "kn.lm")
    assert "no SuperARVs" in bbos("parse", tmp_path / "kn.lm", "the dog", fails=True).stderr


@pytest.mark.parametrize("engine", ["native", "k2"])
def test_lattice_rescoring_finds_the_best_of_all_paths(bbos, train, library, tmp_path, engine):
    if engine == "k2":
        library("k2")
    words = ["THE", "FISH", "SAW", "ATE"]
    costs = np.random.default_rng(0).uniform(0, 2, (12, 4, len(words))).round(3)
    with (tmp_path / "lat.txt").open("w") as archive:
        for number, cost in enumerate(costs):
            arcs = [f"{n} {n + 1} {w + 1} 0,{c},1\n" for (n, w), c in np.ndenumerate(cost)]
            archive.write(f"u{number:02}\n{''.join(arcs)}4\n\n")
    table = save_lines(tmp_path / "words", [f"{w} {i}" for i, w in enumerate(["<eps>", *words])])
    model = train()
    options = ["--words", table, "--lm", model, "--lm-weight", 1, "--engine", engine]
    bbos("rescore", tmp_path / "lat.txt", *options, "--nj", 1, "-o", tmp_path / "out")

    paths = np.array(list(itertools.product(range(len(words)), repeat=4)))
    lines = [" ".join(words[w] for w in path) for path in paths]
    lm_cost = -np.log(10) * score_sentences(load_model(model), lines)
    best = (costs[:, np.arange(4), paths].sum(axis=2) + lm_cost).argmin(axis=1)
    found = (tmp_path / "out/hyp.txt").read_text().splitlines()
    assert found == [f"u{number:02} {lines[path]}" for number, path in enumerate(best)]


def test_plain_text_is_parsed_and_beats_kneser_ney(train, shared, library, tmp_path, monkeypatch):
    library("spacy")
    monkeypatch.setattr("bbos_asr.annotate.text.cache_dir", lambda: tmp_path)
    with gzip.open(shared / "novels/small.txt.gz", "rt") as stream:
        lines = list(itertools.islice(stream, 1300))
    text = save_lines(tmp_path / "train.txt", [line.strip() for line in lines])
    vocabulary = ["--vocab", shared / "novels/vocab.txt"]
    model = load_model(train("--dev", shared / "novels/dev.txt", *vocabulary, text=text))
    baseline = train_ngram(text, "kn", vocabulary=model.vocabulary)
    test = shared / "novels/test.txt"
    assert perplexity(model, test).ppl < 0.9 * perplexity(baseline, test).ppl
