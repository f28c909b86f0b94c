"""Tuning uses only text that the counts have not seen."""

import gzip
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bbos_asr.errors import InputError
from bbos_asr.lm import mix, perplexity, train_ngram
from bbos_asr.lm.corpus import read_corpus
from bbos_asr.lm.held_out import hold_out
from bbos_asr.text import blocks
from tests.lm.references import ngram_counts, save_lines


def prose(count, seed=0, prefix="W"):
    """Sentences that never repeat."""
    draw = random.Random(seed)
    return [
        " ".join(f"{prefix}{draw.randrange(300)}" for _ in range(draw.randint(4, 14)))
        for _ in range(count)
    ]


def commands(count, seed):
    draw = random.Random(seed)
    rooms = [f"ROOM{number}" for number in range(8)]
    forms = ["STOP", "TURN ON THE {} LIGHT", "SET THE HEAT IN THE {} TO TWENTY DEGREES PLEASE"]
    return [draw.choice(forms).format(draw.choice(rooms)) for _ in range(count)]


def lines_of(corpus):
    return list(corpus.sentences())


TEXT, FRESH = prose(400), prose(40, seed=1)


@pytest.fixture(scope="module")
def calls(shared):
    """Training, dev and test lines of earnings calls."""
    folder = shared / "earnings/text"
    train = gzip.decompress((folder / "train.txt.gz").read_bytes()).decode().splitlines()[:3000]
    dev, test = ((folder / f"{name}.txt").read_text().splitlines() for name in ("dev", "test"))
    return train, dev[:300], test[:600]


def test_a_new_dev_text_is_left_as_it_is():
    split = hold_out(read_corpus(TEXT), FRESH)
    assert not split.hides_text
    assert lines_of(split.dev) == FRESH


def test_a_few_copies_leave_the_dev_text():
    split = hold_out(read_corpus(TEXT), [*TEXT[:15], *FRESH])
    assert not split.hides_text
    assert lines_of(split.dev) == FRESH


@pytest.mark.parametrize("times", [1, 2, 4])
def test_many_copies_hide_every_original(times):
    split = hold_out(read_corpus(TEXT * times), TEXT[:40])
    assert lines_of(split.dev) == TEXT[:40]
    assert lines_of(split.train) == TEXT[40:] * times
    assert [(TEXT * times)[index] for index in split.counted] == TEXT[40:] * times


def test_a_copy_with_other_line_breaks_is_found():
    words = " ".join(FRESH).split()
    whole, halves = " ".join(words[:40]), [" ".join(words[:20]), " ".join(words[20:40])]
    assert lines_of(hold_out(read_corpus([*TEXT, whole]), halves).train) == TEXT
    assert lines_of(hold_out(read_corpus([*halves, *TEXT]), [whole]).train) == TEXT


def test_commands_that_really_repeat_stay_on_both_sides():
    dev = commands(50, seed=1)
    split = hold_out(read_corpus(commands(500, seed=0)), dev)
    assert not split.hides_text
    assert lines_of(split.dev) == dev
    own = hold_out(read_corpus(commands(500, seed=0)))
    assert set(lines_of(own.dev)) <= set(lines_of(own.train))


@pytest.mark.parametrize("dev", [None, TEXT], ids=["no dev", "all of the text"])
def test_without_usable_dev_a_tenth_of_the_text_is_held_out(dev):
    split = hold_out(read_corpus(TEXT), dev)
    assert sorted(lines_of(split.train) + lines_of(split.dev)) == sorted(TEXT)
    assert 0.08 < len(split.dev.tokens) / len(split.whole.tokens) <= 0.1


@pytest.mark.parametrize("blank", ["\n", "\r\n", " \t\n\n"], ids=repr)
@pytest.mark.parametrize("block_bytes", [50, 1 << 21])
def test_whole_documents_are_held_out(blank, block_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", block_bytes)
    documents = [prose(7, seed, prefix=f"D{chr(65 + seed)}_") for seed in range(25)]
    text = blank.join("".join(f"{line} </s>\n" for line in lines) for lines in documents)
    (tmp_path / "text").write_text(blank + text + blank, newline="")
    corpus = read_corpus(tmp_path / "text")
    assert corpus.document_starts.tolist() == list(range(7, 175, 7))
    held_out = lines_of(hold_out(corpus).dev)
    assert held_out == [line for lines in documents if lines[0] in held_out for line in lines]
    assert len(held_out) == 14


def test_documents_that_stand_twice_are_held_out_twice():
    split = hold_out(read_corpus([*TEXT, "", *TEXT]))
    assert not set(lines_of(split.dev)) & set(lines_of(split.train))


def test_one_sentence_cannot_be_parted():
    with pytest.raises(InputError, match="one sentence"):
        hold_out(read_corpus(["A B"]))


@given(
    st.lists(st.lists(st.sampled_from("ABC"), min_size=1, max_size=11).map(" ".join), min_size=2)
)
def test_any_text_gives_something_to_count_and_something_to_tune_on(lines):
    for dev in (None, lines[:1]):
        split = hold_out(read_corpus(lines), dev)
        assert lines_of(split.train) == [lines[index] for index in split.counted] != []
        assert split.dev.is_target.any()


@pytest.mark.parametrize("copied", [150, 300, 3000])
def test_kneser_ney_survives_a_dev_text_that_it_was_trained_on(copied, calls):
    train, dev, test = calls
    plain, tuned = train_ngram(train), train_ngram(train, dev=train[:copied] + dev[copied:])
    assert tuned.ngram_counts == plain.ngram_counts  # no text is lost
    assert perplexity(tuned, test).ppl < 1.02 * perplexity(plain, test).ppl


def test_sentence_weights_stay_with_their_sentences(calls):
    train, _, test = calls
    train = list(filter(None, train))
    weighted = train_ngram(train, dev=train[:300], sentence_weights=np.ones(len(train)))
    expected = perplexity(train_ngram(train, dev=train[:300]), test).ppl
    assert perplexity(weighted, test).ppl == pytest.approx(expected, rel=1e-4)


def test_tuning_on_commands_still_gains():
    train, dev, test = commands(200, 0), commands(100, 1), commands(300, 2)
    tuned = perplexity(train_ngram(train, dev=dev), test).ppl
    assert tuned < perplexity(train_ngram(train), test).ppl
    weights = mix([train_ngram(TEXT), train_ngram(train)], dev=dev).weights
    assert weights[1] > 0.99


def test_a_mixture_is_tuned_on_what_no_component_has_seen(calls):
    train, dev, _ = calls
    models = [train_ngram(train[:1500]), train_ngram(train[1500:])]
    expected = mix(models, dev=dev).weights
    assert mix(models, dev=dev + train[:150]).weights == pytest.approx(expected, abs=0.02)
    with pytest.raises(InputError, match="was also training text"):
        mix(models, dev=train[:300])


def test_a_count_file_is_not_tuned_on_its_own_text(tmp_path):
    rows = [f"{' '.join(ngram)}\t{count}" for ngram, count in ngram_counts(TEXT, 3).items()]
    counts = save_lines(tmp_path / "counts", rows)
    with pytest.raises(InputError, match="was also training text"):
        train_ngram(count_file=counts, dev=TEXT[:40])
    tuned = train_ngram(count_file=counts, dev=[*TEXT[:15], *FRESH])
    expected = train_ngram(count_file=counts, dev=FRESH)
    np.testing.assert_allclose(tuned.log10_prob, expected.log10_prob, atol=1e-6)
