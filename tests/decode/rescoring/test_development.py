"""Tuning on the reported utterances is said, and cross-validation avoids it."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

from bbos_asr.decode import Development, Grid, Rescorer, rescore
from tests.decode.toys import count_errors, read_hypotheses, unigram

GAP = 1.5 * math.log(10)  # by which the LM prefers A


def lists(thresholds, name="u"):
    """In each list, A wins from that LM weight on."""
    rows = (f"{name}{i} 0 B\n{name}{i} {-GAP * at} A\n" for i, at in enumerate(thresholds))
    return "utterance score text\n" + "".join(rows)


def references(words, name="u"):
    return "".join(f"{name}{i} {word}\n" for i, word in enumerate(words))


def report(folder):
    return json.loads((folder / "report.json").read_text())


def test_tuning_on_the_input_is_said_beside_the_result(bbos, here):
    folder = here({"all": lists([1, 2, 3]), "some": lists([1, 2]), "ref": references("ABB")})
    here({"other": lists([1, 2]).replace(" B", " B B")})  # the same ids, and other speech

    def seen(*arguments, output="out"):
        result = bbos("rescore", *arguments, "--lm", "new", "-o", output)
        count = report(folder / output)["tuned_on_input"]
        assert (f"tuned on {count} of these very utterances" in result.stdout) == (count > 0)
        return count

    assert seen("all") == 0
    assert seen("all", "--tune", "other", "--tune-ref", "ref") == 0
    assert seen("all", "--tune", "some", "--tune-ref", "ref") == 2
    assert seen("all", "--tune", "all", "--tune-ref", "ref", output="tuned") == 3
    assert seen("some", "--weights", "tuned/weights.json") == 2
    assert seen("tuned") == 3


def test_cross_validation_never_tunes_on_an_utterances_own_reference(bbos, here):
    """Only the last part calls for a weight above 5, which costs the others nothing."""
    folder = here({"table": lists([1] * 8 + [50] * 2), "ref": references("A" * 10)})
    common = "rescore", "table", "--lm", "new", "--tune-ref", "ref"
    bbos(*common, "--tune", "table", "-o", "flattered")
    result = bbos(*common, "-o", "out")
    assert count_errors(folder / "flattered/hyp.txt", folder / "ref") == 0
    assert list(read_hypotheses(folder / "out/hyp.txt").values()) == [["A"]] * 8 + [["B"]] * 2
    assert "cross-validated WER 20.00" in result.stdout
    found = report(folder / "out")
    assert (found["tuned_on_input"], found["cross_validation_folds"]) == (0, 5)
    weights = [(folder / name / "weights.json").read_text() for name in ("out", "flattered")]
    assert weights[0] == weights[1]


def test_cross_validation_reads_a_pipe_of_lattices_once(bbos, speech, trigram, tmp_path):
    dev = speech / "dev"
    models = Rescorer([trigram], speech / "first-pass.arpa.gz", speech / "words.txt")
    pipe = f"ark:echo >>{tmp_path}/reads; gzip -cd {dev}/lat.1.gz |"
    tune = Development(None, dev / "ref.txt", Grid([6, 10, 14], [0]))
    result = rescore(pipe, tmp_path / "out", models, tune=tune)
    words = sum(map(len, read_hypotheses(dev / "ref.txt").values()))
    errors = count_errors(result.hypotheses, dev / "ref.txt")
    assert result.cross_validated_wer == pytest.approx(100 * errors / words)
    assert result.cross_validated_wer >= result.dev_wer
    assert (tmp_path / "reads").read_text() == "\n"


def test_one_utterance_cannot_be_cross_validated(bbos, here):
    result = bbos("rescore", "table", "--tune-ref", "ref", "-o", "out", fails=True)
    assert "two utterances" in result.stderr


def test_a_weight_stays_near_its_start_where_the_errors_are_flat(here):
    """No unknown word is right, so any `oov` from 3 nats up is as good as any other."""
    random = np.random.default_rng(0)
    rows = (
        f"u{i} 0 B\nu{i} {-GAP * random.uniform(0.5, 1.5)} A\nu{i} {random.uniform(-6, 3)} X\n"
        for i in range(60)
    )
    here({"table": "utterance score text\n" + "".join(rows), "ref": references("AB" * 30)})
    here({"new": unigram(A=-0.5, B=-2, unk=-2)})
    tune = Development("table", "ref")
    result = rescore("table", "out", Rescorer("new"), lm_weight=1, tune=tune)
    closed = rescore("table", "refusing", Rescorer("new", refuse_oov=True), lm_weight=1)
    assert count_errors(result.hypotheses, Path("ref")) <= count_errors(
        closed.hypotheses, Path("ref")
    )
    assert 1 < result.weights.columns["oov"] < 3.5


def test_espnets_own_references_serve_as_the_oracles(bbos, here):
    folder = here({"ref.trn": "A (speaker-u1)\n"})
    bbos("rescore", "table", "--oracle", "ref.trn", "-o", "out")
    assert read_hypotheses(folder / "out/oracle.txt") == {"u1": ["A"]}


def test_an_hours_speech_is_tuned_and_spliced(here):
    """The LM mends an error in every 300 words, but each entry has only some of the repairs."""
    said = ["A", "M", "N"] * 3000

    def entry(repaired):
        wrong = (i % 300 == 0 and i // 300 % 10 != repaired for i in range(len(said)))
        return " ".join("B" if is_wrong else w for w, is_wrong in zip(said, wrong, strict=True))

    rows = (f"u1 {-(k >= 0)} {entry(k)}\n" for k in range(-1, 10))
    here({"table": "utterance score text\n" + "".join(rows), "ref": f"u1 {' '.join(said)}\n"})
    here({"new": unigram(A=-0.5, B=-2, M=-1, N=-1)})
    tune = Development("table", "ref")
    result = rescore("table", "out", Rescorer("new"), tune=tune)
    assert result.weights.splice and result.dev_wer == 0
    assert read_hypotheses(result.hypotheses) == {"u1": said}
