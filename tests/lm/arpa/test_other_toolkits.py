"""Model files of other toolkits: read as they mean them, or refused by name."""

import os
import re
from pathlib import Path

import numpy as np
import pytest

from bbos_asr.errors import InputError
from bbos_asr.lm import Vocabulary, load_model, perplexity, save_model, train_ngram
from bbos_asr.lm.subwords import subword_kind
from tests.lm.references import TOY_ARPA, save_lines, toy_text
from tests.oracles import find_program

TEXT = toy_text()
WORDS = [f"{first}{second}" for first in "bcdfg" for second in ("an", "ell", "ost", "ur", "ime")]
PIECES = {
    "SentencePiece": [*(f"▁{word}" for word in WORDS), "s", "ing"],
    "byte-level": [*(f"Ġ{word}" for word in WORDS), "s", "ing"],
    "WordPiece": [*"abcdefghijklmnopqrstuvwxyz", "##an", "##ell", "##s", "##ing"],
    "subword-nmt": [*(f"{word}@@" for word in WORDS), "s", "ing"],
    "NeMo": [chr(100 + token) for token in range(128)],
    "single characters": [*"abcdefghijklmnopqrstuvwxyz'", "<space>"],
}


@pytest.fixture(scope="module")
def irstlm(oracle, tmp_path_factory):
    """A folder with IRSTLM's own iARPA, ARPA, binary and quantised files of one model."""
    folder = tmp_path_factory.mktemp("irstlm")
    save_lines(folder / "text", [f"<s> {line} </s>" for line in TEXT])
    programs = Path(find_program("build-lm.sh") or ".").parent
    environment = os.environ | {"IRSTLM": str(programs.parent)}
    oracle("build-lm.sh", "-i", "text", "-n", 3, "-o", "lm.ilm.gz", cwd=folder, env=environment)
    oracle("compile-lm", "--text=yes", "lm.ilm.gz", "lm.arpa", cwd=folder)
    oracle("compile-lm", "lm.ilm.gz", "lm.blm", cwd=folder)
    oracle("quantize-lm", "lm.arpa", "lm.qlm", cwd=folder)
    return folder


def test_iarpa_is_what_irstlm_compiles_it_to(irstlm, oracle):
    ours, theirs = load_model(irstlm / "lm.ilm.gz"), load_model(irstlm / "lm.arpa")
    assert ours.ngram_counts == theirs.ngram_counts
    np.testing.assert_allclose(ours.log10_prob, theirs.log10_prob, atol=1e-5)
    lines = toy_text(50, seed=1)
    save_lines(irstlm / "test", [f"<s> {line} </s>" for line in lines])
    printed = oracle("compile-lm", "lm.ilm.gz", "--eval=test", cwd=irstlm).stdout
    expected = float(re.search(rb" PP=([\d.]+)", printed)[1])
    assert perplexity(ours, lines).ppl == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("name", "advice"), [("lm.blm", "compile-lm"), ("lm.qlm", "quantised")])
def test_irstlms_other_files_are_named(name, advice, irstlm):
    with pytest.raises(InputError, match=f"(?=.*IRSTLM).*{advice}"):
        load_model(irstlm / name)


def test_sphinxs_binaries_are_named(library, tmp_path):
    shipped = library("pocketsphinx").get_model_path("en-us/en-us-phone.lm.bin")
    (tmp_path / "lm.DMP").write_bytes(b"\x11\0\0\0Darpa Trigram LM\0\x06\0\0\0lm.txt")
    for path in (shipped, tmp_path / "lm.DMP"):
        with pytest.raises(InputError, match=r"Sphinx.*pocketsphinx_lm_convert"):
            load_model(path)


def with_copied_start(text, times=1):
    """What the script does: after the line of <s>, the same line for </s>."""
    start = re.search(r"(?m)^\S+\t<s>(\t.*)?\n", text)[0]
    count = int(re.search(r"ngram 1=(\d+)", text)[1])
    patched = text.replace(start, start + times * start.replace("<s>", "</s>"))
    return patched.replace(f"ngram 1={count}\n", f"ngram 1={count + times}\n")


@pytest.mark.parametrize("times", [1, 2])
@pytest.mark.parametrize("start", ["0", "-99"])
def test_a_sentence_end_that_was_copied_from_the_start_is_dropped(start, times, bbos, tmp_path):
    (tmp_path / "patched").write_text(with_copied_start(TOY_ARPA.replace("-99", start), times))
    (tmp_path / "original").write_text(TOY_ARPA)
    patched, original = (
        bbos("compile", tmp_path / name, "-o", "-") for name in ("patched", "original")
    )
    assert patched.stdout == original.stdout
    assert "patched:9: dropped" in patched.stderr


def test_a_file_with_only_the_copy_left_is_refused(toy_arpa):
    toy_arpa.write_text(TOY_ARPA.replace("-99", "0").replace("-0.7\t</s>", "0\t</s>\t-0.4"))
    with pytest.raises(InputError, match=r":9: </s> has probability 1"):
        load_model(toy_arpa)


@pytest.mark.parametrize("kind", PIECES)
def test_a_model_of_pieces_scores_pieces_and_refuses_words(kind, bbos, tmp_path):
    pieces = PIECES[kind]
    lines = [" ".join(pieces[first : first + 4]) for first in range(len(pieces))]
    save_model(train_ngram(lines, normalize="none"), model := tmp_path / "lm.arpa")
    assert kind in subword_kind(load_model(model).vocabulary)
    text = save_lines(tmp_path / "text", lines)
    assert ", 0 OOVs" in bbos("ppl", model, text, "--normalize", "none").stdout

    text = save_lines(tmp_path / "text", [" ".join(WORDS)])
    assert kind in bbos("ppl", model, text, fails=True).stderr
    rows = ["utterance\tacoustic_score\ttext", "u\t-1\tban cell dost", "u\t-2\tban cell"]
    lists = save_lines(tmp_path / "lists.tsv", rows)
    assert kind in bbos("rescore", lists, "--lm", model, "-o", tmp_path / "out", fails=True).stderr


def test_words_are_not_taken_for_pieces():
    assert subword_kind(Vocabulary([*WORDS, "##", "a", "i"])) is None
    assert subword_kind(Vocabulary("ABC")) is None


def test_a_vocabulary_of_another_language_is_refused():
    with pytest.raises(InputError, match="hardly a word"):
        train_ngram(TEXT * 2, vocabulary=Vocabulary(WORDS))
