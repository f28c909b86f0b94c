"""Formatting is not counted, and scripts without blanks are counted by character."""

import json

import pytest

from bbos_asr.score.comparison import compare
from bbos_asr.score.conventions import Conventions
from bbos_asr.score.recall import Recall, rare_word_recall
from bbos_asr.score.system import score_systems
from tests.score.helpers import write_kaldi


def scored(said, heard, **conventions):
    (score,) = score_systems({"u1": said}, [{"u1": heard}], Conventions(**conventions))
    return score.total.errors, score.total.words, score.conventions


@pytest.mark.parametrize(
    ("said", "heard", "errors", "words", "normalize", "metric"),
    [
        ("SNOW FELL ON THE PASS", "Snow fell, on the pass.", 0, 5, "english", "WER"),
        (
            "Dr. Lee paid $20 for the colour.",
            "doctor lee paid twenty dollars for the color",
            0,
            7,
            "english",
            "WER",
        ),
        ("MR. LEE ,COMMA <NOISE> I'M 20", "MR. LEE COMMA I AM TWENTY", 4, 6, "none", "WER"),
        ("Er ist schön, und sie auch.", "er ist schon und sie auch", 1, 6, "basic", "WER"),
        ("山上的雪很厚", "山上的血很厚", 1, 6, "none", "CER"),
        ("山上 的 雪 很 厚", "山上的雪，很厚。", 0, 6, "basic", "CER"),
        ("ゆきが降った", "ゆきは降った", 1, 6, "none", "CER"),
        ("打开 window 看雪", "打开widow看 雪", 1, 5, "none", "MER"),
        ("we didn’t stop", "we didn't stop", 0, 4, "english", "WER"),
        ("SNOW FELL", "snow fall", 1, 2, "none", "WER"),
    ],
)
def test_the_defaults_follow_the_text(said, heard, errors, words, normalize, metric):
    *counts, conventions = scored(said, heard)
    assert (counts, conventions.metric) == ([errors, words], metric)
    assert f"normalize:{normalize}" in conventions.signature


def test_options_overrule_the_defaults():
    assert scored("SNOW FELL ON IT", "Snow fell on it.", normalize="none")[0] == 4
    assert scored("snow fell on it", "Snow fell on it.", ignore_case=False)[0] == 2
    assert scored("fifty", "50", normalize="english")[0] == 0
    assert scored("I'M TWENTY", "I AM 20", normalize="english")[0] == 0
    assert scored("山上 的 雪", "山上 的血", unit="word")[:2] == (2, 3)
    assert scored("看 window", "看 widow", unit="char")[:2] == (1, 7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--cer --unit mixed", "short for --unit char"),
        ("--normalize basic --keep-case", "folds case"),
    ],
)
def test_options_that_contradict_each_other_are_refused(options, message, bbos, tmp_path):
    path = write_kaldi(tmp_path / "text", {"u1": "A"})
    assert message in bbos("score", path, path, *options.split(), fails=True).stderr


def test_one_formatted_system_has_every_system_normalised():
    systems = [{"u1": "we are here"}, {"u1": "We're here."}]
    assert [s.total.errors for s in score_systems({"u1": "WE'RE HERE"}, systems)] == [0, 0]


def test_alternations_survive_normalising(tmp_path):
    (tmp_path / "r.stm").write_text("r1 A s 0.0 1.0 (Well) { Mr. / Sir } Lee, it's cold.")
    (score,) = score_systems(tmp_path / "r.stm", [{"r1": "mister lee it is cold"}])
    assert (score.total.errors, score.total.words) == (0, 6)


def test_three_vendors_are_ranked_as_jiwer_ranks_them(shared, library, bbos):
    jiwer = library("jiwer")
    english = library("whisper_normalizer.english").EnglishTextNormalizer()
    folders = [
        shared / "earnings/calls" / n for n in ("reference", "amazon", "google", "microsoft")
    ]
    said, *heard = ([english(f.read_text()) for f in sorted(d.iterdir())] for d in folders)
    rates = [row["wer"] for row in json.loads(bbos("score", *folders, "--json").stdout)]
    # Whisper's normaliser alone leaves the last dot of an ellipsis as a word.
    assert rates == pytest.approx([100 * jiwer.wer(said, each) for each in heard], abs=0.1)
    assert rates == pytest.approx([15.45, 14.52, 12.72], abs=0.1)


def test_rare_words():
    systems = [{"u1": "the yak saw the the ibex", "u2": "a saw"}]
    (score,) = score_systems({"u1": "the yak saw the lynx", "u2": "the saw"}, systems)
    assert rare_word_recall(score) == Recall(said=2, found=1, false_alarms=2)


def test_a_phrase_is_found_only_whole_and_in_place():
    said = {"u1": "Ask Dr. Lee about Zorvex.", "u2": "Dr. Lee left", "u3": "Dr. Kim took Zorvex"}
    heard = {"u1": "ask doctor lee about vortex", "u2": "doctor b lee left", "u3": "doctor lee"}
    phrases = ["DR. LEE", "Doctor Lee", "ZORVEX", "ABSENT", "?"]
    (row,) = compare(said, {"a": heard}, phrases=phrases).table.rows
    keys = "phrase_said", "phrase_found", "phrase_recall", "phrase_false_alarms"
    assert [row[key] for key in keys] == [4, 1, 25, 1]
