"""Texts, vocabularies and count files as people bring them, and perplexity."""

import gzip
import json
import lzma

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bbos_asr.errors import InputError
from bbos_asr.lm import load_model, read_vocabulary, score_sentences, train_ngram
from bbos_asr.lm.corpus import read_corpus
from bbos_asr.text import blocks
from tests.lm.references import TOY_ARPA, save_lines

CLEAN = "A ÉTÉ\u00a0X 50%_&\n$(x) ../x \\data\\ A\nA\n"
VARIANTS = {
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "BOM on each line": "".join(f"\ufeff{line}\n" for line in CLEAN.split("\n")).encode(),
    "tabs and padding": CLEAN.replace(" ", "\t ").replace("\n", " \n ").encode(),
    "blank lines": ("\n" + CLEAN.replace("\n", "\n \n\n")).encode(),
    "no final newline": CLEAN.strip().encode(),
    "markers": "".join(f"<s> {line} </s>\n" for line in CLEAN.strip().split("\n")).encode(),
    "markers on one line": CLEAN.replace("\n", " </s> <s> ").encode(),
    "gzip in two members": gzip.compress(CLEAN[:9].encode()) + gzip.compress(CLEAN[9:].encode()),
    "xz": lzma.compress(CLEAN.encode()),
}


def spelt(corpus):
    return [corpus.vocabulary.words[token] for token in corpus.tokens]


def marked(sentences):
    return [word for sentence in sentences if sentence for word in ("<s>", *sentence, "</s>")]


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("block_bytes", [3, 1 << 21])
def test_a_text_as_people_save_it(variant, block_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block_bytes)
    (tmp_path / "my text").write_bytes(VARIANTS[variant])
    expected = marked(line.split(" ") for line in CLEAN.strip().split("\n"))
    assert spelt(read_corpus(tmp_path / "my text")) == expected


@given(st.lists(st.lists(st.text("abé語", min_size=1, max_size=20), max_size=5)).filter(any))
def test_words_of_any_length_keep_their_spelling(sentences):
    assert spelt(read_corpus(map(" ".join, sentences))) == marked(sentences)


def test_the_word_table_grows_in_mid_sentence():
    words = [f"COMMONPREFIX{number}" for number in range(150_000)]
    assert spelt(read_corpus([" ".join(words * 2)])) == marked([words * 2])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", ":1: the text is empty"),
        (b" \n\n<s> </s>\n", ":1: the text is empty"),
        ("A\nÉTÉ\n".encode("latin-1"), ":2: this is not UTF-8"),
        ("A B\n".encode("utf-16"), ":1: this is not UTF-8"),
        (gzip.compress(CLEAN.encode())[:-5], ": the file is cut short"),
        (b"1\tA\ta\tDET\tDT\t_\t0\troot\t_\t_\n", ":1: this is CoNLL-U"),
        (b"<eps> 0\nA 1\n", ":1: this is a words.txt"),
        (b"A\t2\nA B\t1\nB\t1.5\n", ":1: every line ends in a tab and a number"),
        (b"011c0201 A B\n011c0202 C\n011c0203\n", ":1: every line starts with an utterance id"),
        (b"116-288045-0000 A\n116-288045-0001 B\n116-288045-0002 C\n", ":1: every line starts"),
        (b"utt1 A\nutt2 A\nutt3 A\n", ":1: every line starts"),
    ],
)
def test_what_is_no_text_is_refused(data, message, bbos, tmp_path):
    (path := tmp_path / "text").write_bytes(data)
    assert f"{path}{message}" in bbos("train", "kn", path, "-o", tmp_path / "lm", fails=True).stderr
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    "lines",
    [["1 A", "2 B", "3 C"], ["B-52 A", "B-52 B", "F-16 C"], ["w_1 w_2", "w_3 w_4", "w_5 w_6"]],
)
def test_text_that_only_resembles_a_table_is_text(lines):
    assert spelt(read_corpus(lines)) == marked(line.split() for line in lines)


def test_an_endless_line_is_refused(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 10)
    monkeypatch.setattr("bbos_asr.io.files.MAX_LINE_BYTES", 100)
    with pytest.raises(InputError, match=":2: a line may hold"):
        read_corpus(["A", "B " * 100])


def test_a_model_does_not_replace_its_text(bbos, tmp_path):
    text = save_lines(tmp_path / "text", ["A B"])
    assert "would be overwritten" in bbos("train", "wb", text, "-o", text, fails=True).stderr
    assert text.read_text() == "A B\n"
    assert "is a folder" in bbos("train", "wb", text, "-o", tmp_path, fails=True).stderr


@pytest.mark.parametrize(
    "text",
    [
        "ÉTÉ\nA\n",
        "\ufeffA\r\n\r\nÉTÉ\r\nA",
        "<eps> 0\nA 1\nÉTÉ 2\n#0 3\n<s> 4\n</s> 5\n",
        "A\t120\nÉTÉ\t7\n",
        ";;; a lexicon\nA AH\nA(2) EY\nÉTÉ EY T EY\n",
        "## a list\n#####\nA\nÉTÉ\n",
        "Made by hand.\n" + TOY_ARPA,
    ],
)
def test_a_vocabulary_in_any_usual_form(text, tmp_path):
    (tmp_path / "vocabulary").write_bytes(text.encode())
    assert read_vocabulary(tmp_path / "vocabulary").words == ["<unk>", "<s>", "</s>", "A", "ÉTÉ"]


@pytest.mark.parametrize(
    ("text", "message"),
    [("\n", "empty"), ("A B C D\n", "all on one line"), ("  12 A\n  3 B\n", "word first")],
)
def test_what_is_no_vocabulary_is_refused(text, message, tmp_path):
    (tmp_path / "vocabulary").write_text(text)
    with pytest.raises(InputError, match=message):
        read_vocabulary(tmp_path / "vocabulary")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", ":1: there are no counts"),
        ("A B 0\n", ":1: there are no counts"),
        ("A B 1\nA B\n", ":2: 'A B': expected words"),
        ("A B -1\n", ":1: 'A B -1': expected"),
        ("A B inf\n", ":1: 'A B inf': expected"),
        ("7\n", ":1: '7': expected"),
        ("A <s> 1\n", ":1: 'A <s> 1': expected"),
        ("A 1\n", ": the longest n-grams have 1 words"),
        ("A B C 1\n", ": there are no 2-grams"),
        ("A 1\nB 1\nA B 5\n", ":2: this count is less"),
    ],
)
def test_a_bad_count_file_is_refused(text, message, bbos, tmp_path):
    (path := tmp_path / "counts").write_text(text)
    options = ["--counts", "--order", 2, "-o", tmp_path / "lm"]
    assert f"{path}{message}" in bbos("train", "kn", path, *options, fails=True).stderr


def test_a_memory_cap_that_counts_would_not_keep_is_refused(bbos, tmp_path):
    counts = save_lines(tmp_path / "counts", ["A\t1", "</s>\t1"])
    options = ["--counts", "--order", 1, "--memory", "1G", "-o", tmp_path / "lm"]
    assert "Leave out --memory" in bbos("train", "kn", counts, *options, fails=True).stderr


def test_perplexity_by_hand(toy_arpa, bbos, tmp_path):
    text = save_lines(tmp_path / "text", ["A ÉTÉ", "ÉTÉ OTHER"])
    first = [-0.2, -0.15, -0.05]
    second = [-0.4 + -0.5, -0.2 + -1.5, -0.7]  # back-off weight + probability
    result = json.loads(bbos("ppl", toy_arpa, text, "--json", "--detail", "word").stdout)
    assert [result[key] for key in ("tokens", "oovs", "sentences")] == [6, 1, 2]
    assert result["log10_prob"] == pytest.approx(-3.7)
    assert result["ppl"] == pytest.approx(10 ** (3.7 / 6))
    assert result["ppl_without_oovs"] == pytest.approx(10 ** (2.0 / 5))
    np.testing.assert_allclose([s["log10_probs"] for s in result["detail"]], [first, second], 1e-6)
    assert "-1.700000\tOTHER\tOOV\n" in bbos("ppl", toy_arpa, text, "--detail", "word").stdout
    assert "-0.400000\tA ÉTÉ\n" in bbos("ppl", toy_arpa, text, "--detail", "sentence").stdout


def test_a_batch_keeps_its_empty_sentences(toy_arpa):
    scores = score_sentences(load_model(toy_arpa), ["", "<s> A ÉTÉ </s>", " "])
    assert scores == pytest.approx([-0.4 + -0.7, -0.4, -0.4 + -0.7])


def test_either_spelling_is_the_unknown_word_unless_both_are_listed(toy_arpa):
    for unknown in ("<unk>", "<UNK>"):
        model = train_ngram([f"A {unknown} B", "A B"])
        assert model.vocabulary.words[0] == unknown
        assert len(set(score_sentences(model, ["A <unk>", "A <UNK>", "A OTHER"]))) == 1
    toy_arpa.write_text(TOY_ARPA.replace("ÉTÉ", "<UNK>"))
    scores = score_sentences(load_model(toy_arpa), ["A <unk>", "A OTHER", "A <UNK>"])
    assert scores[0] == scores[1] < scores[2] == pytest.approx(-0.4)


def test_text_in_another_case_is_refused(toy_arpa, bbos, tmp_path):
    text = save_lines(tmp_path / "text", ["a été"])
    assert "letter case" in bbos("ppl", toy_arpa, text, fails=True).stderr
