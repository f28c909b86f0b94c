"""Verdicts with equal differences, long recordings and few speakers, and what they say."""

import json

import numpy as np
import pytest
from scipy import stats

from bbos_asr.score.comparison import compare
from bbos_asr.score.headline import headline
from bbos_asr.score.significance import jackknife, mapsswe
from bbos_asr.score.speakers import speakers_in_ids
from bbos_asr.score.system import score_systems
from bbos_asr.text.transcripts import Transcripts
from benchmarks.verdicts import Design, trial
from tests.score.helpers import write_kaldi


def sentence(length, wrong=()):
    wrong = set(wrong)
    return " ".join("x" if place in wrong else f"w{place}" for place in range(length))


def second_row(said, old, new, **options):
    return compare(said, {"old": old, "new": new}, **options).table.rows[1]


def test_equal_differences_are_a_gain_if_there_are_enough():
    def row(count):
        said = {f"cmd_{i}": sentence(10) for i in range(count)}
        return second_row(said, dict.fromkeys(said, sentence(10, [4])), said)

    assert (row(200)["change"], row(200)["verdict"]) == (-10, "better")
    assert row(200)["wer_high"] == pytest.approx(100 * 3 / 2000)
    assert (row(5)["verdict"], row(5)["p_mapsswe"]) == ("within noise", 2 / 2**5)


@pytest.mark.parametrize(("length", "whole"), [(110, "utterance"), (2000, "recording")])
def test_one_long_recording_is_cut_into_blocks(length, whole):
    random = np.random.default_rng(0)
    old, new = (random.choice(length, round(rate * length), False) for rate in (0.291, 0.055))
    row = second_row(*({"call": sentence(length, wrong)} for wrong in ([], old, new)))
    assert (row["verdict"], row["sample_unit"]) == (f"better for this {whole}", "blocks")
    assert row["change_low"] < row["change"] < row["change_high"] < 0
    assert row["wer_low"] < row["wer"] < row["wer_high"]


def test_three_recordings_that_each_gain_one_word_are_within_noise():
    said, old, new = (
        {f"call{i}": sentence(3000, wrong) for i in range(3)}
        for wrong in ([], range(0, 3000, 10), range(10, 3000, 10))
    )
    row = second_row(said, old, new)
    assert row["change"] == pytest.approx(-1 / 30) and row["verdict"] == "within noise"
    assert row["p_bootstrap"] > 0.05 and row["p_mapsswe"] == 0.25


def test_one_short_utterance_is_too_little():
    assert second_row({"u": "a b"}, {"u": "x y"}, {"u": "a b"})["verdict"] == "too little to tell"


@pytest.mark.parametrize("source", ["utt2spk", "option", "segments", "manifest", "none"])
def test_a_gain_for_one_speaker_in_six_is_no_gain(source, tmp_path):
    said = {f"u{i}": sentence(10) for i in range(180)}
    owner = {name: f"p{i // 30}" for i, name in enumerate(said)}
    old = said | {name: sentence(10, [3]) for name in said if owner[name] == "p0"}
    reference, options = write_kaldi(tmp_path / "text", said), {}
    if source == "manifest":
        rows = ({"id": name, "text": said[name], "speaker": owner[name]} for name in said)
        reference.write_text("\n".join(map(json.dumps, rows)))
    elif source == "option":
        options = {"utt2spk": write_kaldi(tmp_path / "who", owner)}
    elif source != "none":
        times = " 0 1" if source == "segments" else ""
        write_kaldi(tmp_path / source, {name: owner[name] + times for name in said})
    row = second_row(reference, old, said, **options)
    expected = ("better", 180) if source == "none" else ("within noise", 6)
    assert (row["verdict"], row["samples"]) == expected


def test_one_speaker_among_small_ones_narrows_the_verdict():
    said = {f"s{max(i - 94, 0)}-{i}": sentence(10) for i in range(100)}
    row = second_row(said, dict.fromkeys(said, sentence(10, [3])), said)
    assert (row["verdict"], row["sample_unit"]) == ("better for these 6 speakers", "utterances")


@pytest.mark.parametrize(
    ("ids", "speakers"),
    [
        ("sample_1 sample_2 sample_3", None),
        ("common_voice_en_17 common_voice_en_23", None),
        ("3fa4-11 9c0e-12 77ab-13", None),
        ("103-1240-0 103-1241-0 84-121-0", ["103", "84"]),
        ("ami_ann_1 ami_ann_2 ami_bob_1", ["ami_ann", "ami_bob"]),
        ("a-1 a-2 ann-1 ann-2 anna-1 anna-2 annabel-1", ["a", "ann", "anna", "annabel"]),
        ("440c0201 440c0202 441c0201", ["440", "441"]),
    ],
)
def test_ids_name_speakers_only_where_they_group(ids, speakers):
    found = speakers_in_ids(Transcripts.of(dict.fromkeys(ids.split(), "a")))
    assert (found and found.names) == speakers


@pytest.mark.parametrize("count", [2, 5, 8, 40, 3000])
def test_the_jackknife_of_equal_samples_is_students_test(count):
    errors = np.random.default_rng(count).integers(-300, 400, count)
    theirs = stats.ttest_1samp(errors / 10, 0)
    expected = [*theirs.confidence_interval(), theirs.pvalue]
    assert jackknife(errors, np.full(count, 1000)) == pytest.approx(expected, rel=1e-3, abs=1e-5)


def test_few_segments_get_the_exact_test():
    old_errors, new_errors = [1, 3, 2, 0, 1, 4, 2, 1], [0, 0, 1, 1, 1, 0, 0, 2]
    said, old, new = (
        {f"u{i}": sentence(4, range(count)) for i, count in enumerate(errors)}
        for errors in ([0] * 8, old_errors, new_errors)
    )
    differences = np.subtract(old_errors, new_errors)
    exact = stats.permutation_test([differences], np.sum, permutation_type="samples").pvalue
    assert mapsswe(*score_systems(said, [old, new])).p == pytest.approx(exact)


@pytest.mark.parametrize(
    "design",
    [Design("speakers", [10] * 8, 20, 0.05), Design("recordings", [1] * 5, 250, 0.05)],
    ids=lambda design: design.name,
)
def test_speakers_that_differ_rarely_give_a_false_verdict(design):
    random = np.random.default_rng(0)
    equal = [trial(design, 0, random) for _ in range(100)]
    assert sum(row["verdict"] != "within noise" for row in equal) <= 7
    assert sum(row["p_mapsswe"] < 0.05 for row in equal) >= 15  # which ignores speakers
    assert sum(trial(design, 0.12, random)["verdict"] == "better" for _ in range(20)) >= 16


@pytest.mark.parametrize(
    ("wrong", "ending"),
    [
        ([30], "s0 has 7.50% WER."),
        ([30, 30], "s0 and s1 tie for best, at 7.50% WER."),
        ([30, 10], "at 2.50% WER, which is 5.00 points (66.7%) below s0, and that gain is real."),
        ([10, 30, 40], "5.00 points (66.7%) below s1, and that gain is real."),
        ([30, 28], "below s0, but that is within noise."),
        ([30, 11, 10], "and that gain is real; its lead over s1 is within noise."),
        ([30, 24, 31, 32], "but the best of 4 systems could gain that much by luck."),
    ],
)
def test_the_headline(wrong, ending):
    said = {f"u{i}": sentence(4) for i in range(100)}
    systems = {
        f"s{number}": said | dict.fromkeys(list(said)[:count], sentence(4, [1]))
        for number, count in enumerate(wrong)
    }
    assert headline(compare(said, systems | {"Oracle": said})).endswith(ending)


def test_a_system_that_was_tuned_on_the_test_set_says_so(bbos, tmp_path):
    said = write_kaldi(tmp_path / "ref", {"u1": "A B"})
    fair = write_kaldi(tmp_path / "fair/hyp.txt", {"u1": "A X"})
    tuned = write_kaldi(tmp_path / "tuned/hyp.txt", {"u1": "A B"})
    for path, flag in ((fair, False), (tuned, True)):
        (path.parent / "report.json").write_text(json.dumps({"tuned_on_input": flag}))
    rows = json.loads(bbos("score", said, fair, tuned.parent, "--json").stdout)
    assert [row["tuned_on_input"] for row in rows] == [False, True]
    lines = bbos("score", said, fair, tuned, "-o", tmp_path / "r.html").stdout.splitlines()
    assert [i for i, line in enumerate(lines) if "tuned on this set" in line] == [1, 6]
    assert "tuned on this very test set" in (tmp_path / "r.html").read_text()
    assert "tuned on this set" in bbos("score", said, tuned, "--format=kaldi").stderr
