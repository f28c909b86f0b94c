"""ARPA files: other toolkits' dialects, our own output, and damage."""

import bz2
import gzip

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bbos_asr.errors import InputError
from bbos_asr.lm import Vocabulary, load_model, save_model, score_sentences, train_ngram
from bbos_asr.text import blocks
from bbos_asr.text.scan import parse_number
from tests.lm.references import TOY_ARPA, Arpa, distribution, toy_text

VALID = [
    "cmu/100.lm.bz2",
    "cmu/102.lm.gz",
    "cmu/104.lm.gz",
    "cmu/turtle.lm",
    "cmu/turtle.ug.lm",
    "kaldi/input.arpa",
    "kaldi/missing_backoffs.arpa",
    "kaldi/task.arpabo",
    "kaldi/unused_backoffs.arpa",
    "kenlm/test.arpa",
    "kenlm/test_nounk.arpa",
]

parse_number_from_python = numba.njit(parse_number.py_func)


def assert_scores_as(model, reference, tolerance=1e-4):
    lines = reference.wandering_sentences()
    expected = list(map(reference.sentence, lines))
    np.testing.assert_allclose(score_sentences(model, lines), expected, atol=tolerance)
    for line in lines[:10]:  # the scorer takes another way through the model
        *history, word = [w if w in model.vocabulary else reference.unknown for w in line.split()]
        found = distribution(model, history)[model.vocabulary.index[word]]
        expected = reference.log10_prob(["<s>", *history], word)
        assert np.log10(found) == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("name", VALID)
def test_other_toolkits_files_score_right_and_convert(name, shared, oracle, kenlm_scores, tmp_path):
    path = shared / "arpa" / name
    unpack = {".gz": gzip.decompress, ".bz2": bz2.decompress}.get(path.suffix, bytes)
    reference, model = Arpa(unpack(path.read_bytes()).decode()), load_model(path)
    assert_scores_as(model, reference)
    for copy in (tmp_path / "copy.arpa", tmp_path / "copy.lm", tmp_path / "copy.arpa.gz"):
        save_model(model, copy)
        assert_scores_as(load_model(copy), reference)
    if model.order > 1:  # KenLM reads no unigram model
        lines = reference.wandering_sentences()
        # Some of these lack suffixes, for which KenLM's default table has too little room.
        oracle("build_binary", "-p", 9, tmp_path / "copy.arpa", tmp_path / "copy.klm")
        found = kenlm_scores(tmp_path / "copy.klm", lines)
        np.testing.assert_allclose(found, score_sentences(model, lines), atol=1e-3)


@pytest.mark.parametrize("order", range(2, 7))
@pytest.mark.parametrize(
    "options", [{}, {"method": "wb", "interpolate": False}, {"min_counts": (1, 2)}], ids=str
)
def test_kenlm_scores_what_we_write(order, options, kenlm_scores, tmp_path):
    model, lines = train_ngram(toy_text(), order=order, **options), toy_text(30, 40, seed=1)
    save_model(model, tmp_path / "lm.arpa")
    found = kenlm_scores(tmp_path / "lm.arpa", lines)
    np.testing.assert_allclose(found, score_sentences(model, lines), atol=1e-4)


def shuffled(text):
    parts = [part.split("\n") for part in text.split("\n\n")]
    return "\n\n".join("\n".join(p[:1] + p[:0:-1] if "grams" in p[0] else p) for p in parts)


VARIANTS = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "BOM": lambda text: "\ufeff" + text,
    "spaces": lambda text: text.replace("\t", "  "),
    "tabs": lambda text: text.replace(" ", "\t"),
    "indented": lambda text: text.replace("\n", " \n  "),
    "no blank lines": lambda text: text.replace("\n\n", "\n"),
    "many blank lines": lambda text: text.replace("\n", "\n\n"),
    "no final newline": str.rstrip,
    "preamble": lambda text: "Made by hand.\n\\end\\\nsee \\data\\ below\n" + text,
    "postscript": lambda text: text + "-1 junk\n",
    "padded counts": lambda text: text.replace("=", " =     "),
    "empty top order": lambda text: text.replace("3=2", "3=2\nngram 4=0"),
    "exponents": lambda text: text.replace("-0.25", "-2.5E-01").replace("-0.7", "-.07e+1"),
    "infinity": lambda text: text.replace("-99", "-inf"),
    "zero back-offs": lambda text: text.replace("</s>\n", "</s>\t0\n"),
    "unsorted": shuffled,
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("block_bytes", [7, 1 << 21])
def test_a_file_as_people_save_it(variant, block_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block_bytes)
    path = tmp_path / "my model.txt"
    path.write_bytes(VARIANTS[variant](TOY_ARPA).encode())
    assert_scores_as(load_model(path), Arpa(TOY_ARPA), 1e-6)


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("\\end\\\n", "", 22, "cut short"),
        ("\\data\\", "data", 23, "no language model"),
        ("ngram 2=4", "ngram 2=5", 3, "declares 5 2-grams, but the file holds 4"),
        ("ngram 2=4", "ngram 2=3", 3, "declares 3"),
        ("ngram 2=4", "ngram 2=999999999999999", 3, "declares"),
        ("ngram 2=4", "ngram 3=4", 3, "expected `ngram 2=COUNT`"),
        ("\\2-grams:", "\\7-grams:", 13, "out of sequence"),
        ("\\3-grams:", "\\2-grams:", 19, "stands twice"),
        ("\\end\\\n", TOY_ARPA, 23, "stands twice"),
        ("-0.6\t", "nan\t", 16, "not a number"),
        ("-0.6\t", "-0,6\t", 16, "not a number"),
        ("-0.6\t", "0.6\t", 16, "above zero"),
        ("\t-0.25", "\tinf", 15, "not a number"),
        ("\tÉTÉ A", "\tÉTÉ", 17, "2 word"),
        ("\tÉTÉ A", "\tÉTÉ A -1 -1", 17, "2 word"),
        ("\tÉTÉ A", "\tÉTÉ B", 17, "not among the unigrams"),
        ("\tÉTÉ A", "\tA ÉTÉ", 17, "listed twice"),
        ("-0.7\t</s>", "-0.7\tB", 6, "</s> is not among"),
        ("-0.4\tA", "-0.4\t\0", 10, "not UTF-8"),
        ("ngram 3=2", "".join(f"ngram {k}=2\n" for k in range(3, 99)), 18, "16 at most"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_gets_its_line_and_leaves_nothing(old, new, line, message, bbos, tmp_path):
    path = tmp_path / "bad.arpa"
    path.write_text(TOY_ARPA.replace(old, new))
    error = bbos("compile", path, "-o", tmp_path / "out.lm", fails=True).stderr
    assert message in error
    assert f"{path}:{line}: " in error
    assert list(tmp_path.iterdir()) == [path]


def test_a_file_without_a_sentence_start_is_refused(shared):
    with pytest.raises(InputError, match="<s> is not among the unigrams"):
        load_model(shared / "arpa/kaldi/missing_bos.arpa")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_every_cut_is_noticed(pack, tmp_path):
    data = pack(TOY_ARPA.rstrip().encode())
    for size in range(len(data)):
        (tmp_path / "cut").write_bytes(data[:size])
        with pytest.raises(InputError):
            load_model(tmp_path / "cut")


def test_an_impossible_unknown_word_stays_listed_while_ngrams_use_it(as_arpa, toy_arpa):
    toy_arpa.write_text(TOY_ARPA.replace("-1.5\t", "-99\t").replace("\tÉTÉ A", "\tÉTÉ <unk>"))
    assert "<unk>" in as_arpa(load_model(toy_arpa)).words


def test_very_long_words_are_written(tmp_path):
    lines = [line.replace("W2", "X" * 90_000) for line in toy_text(60)]
    save_model(model := train_ngram(lines), tmp_path / "lm.arpa")
    found = score_sentences(load_model(tmp_path / "lm.arpa"), lines)
    np.testing.assert_allclose(found, score_sentences(model, lines), atol=1e-5)


@pytest.mark.parametrize("name", ["lm.arpa", "lm.native"])
@pytest.mark.parametrize("word", ["NEW YORK", "", "A\nB"])
def test_a_word_that_would_not_read_back_is_refused(name, word, tmp_path):
    with pytest.raises(InputError, match="holds a blank"):
        save_model(train_ngram(["A"], vocabulary=Vocabulary(["A", word])), tmp_path / name)


@given(st.floats(-1e30, 1e30, width=64), st.sampled_from(["%r", "%.7g", "%f", "%+E"]))
def test_numbers_parse_as_python_parses_them(number, layout):
    text = (layout % number).encode()
    value, end = parse_number_from_python(
        np.frombuffer(bytearray(text + blocks.PADDING), np.uint8), 0
    )
    assert (value, end) == (pytest.approx(float(text), rel=1e-14, abs=1e-290), len(text))
