"""`decode` on posteriors, and the commands that read its folder."""

import gzip
import json

import pytest

from bbos_asr.decode.tuning.tuner import Tuned
from bbos_asr.lm import save_model
from tests.decode.first_pass.ctc.toys import spoken, toy_lm, write_inputs
from tests.decode.pretrained.tiny import save_ctc_model
from tests.decode.toys import count_errors, read_hypotheses

RIGHT = {"u1": ["THE", "CAT", "SAT"], "u2": ["A", "DOG", "SAW", "A", "ZEBRA"], "empty": []}


@pytest.fixture
def decode(tmp_path, monkeypatch, bbos):
    monkeypatch.chdir(tmp_path)
    save_model(toy_lm(), "lm.arpa")
    matrices = {name: spoken(" ".join(words)) for name, words in RIGHT.items()}
    matrices["u1"] = spoken("THE CAT SAT", rivals=[(5, "U", 1.0)])
    command = write_inputs(tmp_path, matrices)
    return lambda *options, **how: bbos(*command, *options, **how)


def test_without_an_lm_the_result_is_greedy(decode, tmp_path):
    decode("-o", "out")
    assert read_hypotheses(tmp_path / "out/hyp.txt") == RIGHT | {"u1": ["THE", "CUT", "SAT"]}


def test_every_command_on_lattices_reads_the_folder(decode, bbos, tmp_path):
    decode("--lm", "lm.arpa", "-o", "out")
    assert read_hypotheses(tmp_path / "out/hyp.txt") == RIGHT
    for options in ([], ["--lm", "lm.arpa"], ["--mbr", "--ctm", "-n", 3]):
        bbos("rescore", "out", *options, "-o", "again")
        assert read_hypotheses(tmp_path / "again/hyp.txt") == RIGHT
    ctm = [line.split() for line in (tmp_path / "again/hyp.ctm").read_text().splitlines()]
    _, _, start, duration, word, confidence = ctm[1]
    assert (float(start), float(duration), word) == (0.16, 0.1, "CAT")
    assert 0.9 < float(confidence) <= 1
    assert "THE CUT SAT" in (tmp_path / "again/nbest.tsv").read_text()
    decode("-o", "greedy")
    bbos("combine", "out", "again", "greedy", "-o", "combined")
    assert read_hypotheses(tmp_path / "combined/hyp.txt") == RIGHT


def test_rescoring_with_the_same_lm_changes_no_cost(decode, bbos, tmp_path):
    decode("--lm", "lm.arpa", "-n", 5, "-o", "out")
    bbos("rescore", "out", "--lm", "lm.arpa", "-n", 5, "-o", "again")

    def read_rows(name):
        return (tmp_path / name / "nbest.tsv").read_text().splitlines()[1:]

    first, second = (
        sorted((row.split("\t") for row in read_rows(name)), key=lambda row: row[0])
        for name in ("out", "again")
    )
    assert [row[-1] for row in first] == [row[-1] for row in second]
    costs = [[float(cell) for row in rows for cell in row[1:-1]] for rows in (first, second)]
    assert costs[0] == pytest.approx(costs[1], abs=1e-3)


def test_one_option_changes_one_weight(decode, tmp_path):
    def weights(*options):
        decode("--lm", "lm.arpa", *options, "-o", "out")
        return json.loads((tmp_path / "out/weights.json").read_text())

    usual = weights()
    assert weights("--lm-weight", 2) == usual | {"lm_weight": 2}
    assert weights("--weight", "oov=3") == usual | {"columns": usual["columns"] | {"oov": 3}}


def test_tuning_on_the_input_itself_is_recorded(decode, tmp_path):
    (tmp_path / "ref").write_text("".join(f"{n} {' '.join(w)}\n" for n, w in RIGHT.items()))
    tuning = ["--tune", "posteriors.npz", "--tune-ref", "ref", "--word-penalty", 0.25]
    decode("--lm", "lm.arpa", *tuning, "-o", "out")
    assert json.loads((tmp_path / "out/report.json").read_text())["tuned_on_input"] == 3
    assert json.loads((tmp_path / "out/weights.json").read_text())["word_penalty"] == 0.25
    assert read_hypotheses(tmp_path / "out/hyp.txt") == RIGHT


def test_tuning_keeps_no_weights_that_break_the_search(decode, tmp_path, monkeypatch):
    def far_off(lattices, references, start, **options):
        return Tuned(start.with_scales(40.0, 15.0), 0.0, [])

    monkeypatch.setattr("bbos_asr.decode.first_pass.ctc.tuning.tune", far_off)
    (tmp_path / "ref").write_text("".join(f"{n} {' '.join(w)}\n" for n, w in RIGHT.items()))
    decode("--lm", "lm.arpa", "--lm-weight", 40, "--word-penalty", 15, "-o", "broken")
    assert read_hypotheses(tmp_path / "broken/hyp.txt") != RIGHT
    decode("--lm", "lm.arpa", "--tune", "posteriors.npz", "--tune-ref", "ref", "-o", "out")
    assert read_hypotheses(tmp_path / "out/hyp.txt") == RIGHT


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--lm-weight 1", "Leave out --lm-weight"),
        ("--beam 5", "Leave out --beam"),
        ("--phrases tokens.txt", "Leave out --phrases"),
        ("--tune posteriors.npz --tune-ref tokens.txt", "Give --lm"),
        ("--lm lm.arpa --tune posteriors.npz", "go together"),
        ("--lm lm.arpa --weight neural=1", "there is a weight for neural"),
        ("--lm lm.arpa --beam 1000000", "the beam may hold"),
        ("--device cuda", "--device is for"),
        ("--acoustic-model x", "has its own --tokens"),
    ],
)
def test_no_option_is_ignored(options, cause, decode, tmp_path):
    assert cause in decode(*options.split(), "-o", "out", fails=True).stderr
    assert not (tmp_path / "out").exists()


def test_pocketsphinx_takes_no_option_of_the_ctc_search(decode, bbos):
    refused = bbos("decode", ".", "--lm", "lm.arpa", "--beam", 5, "-o", "out", fails=True)
    assert "--beam needs --tokens" in refused.stderr
    refused = bbos("decode", "posteriors.npz", "--lm", "lm.arpa", "-o", "out", fails=True)
    assert "posteriors need the --tokens" in refused.stderr


def test_a_dask_cluster_gives_the_same_result(decode, library, tmp_path):
    with library("distributed").LocalCluster(
        n_workers=1, processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        decode("--lm", "lm.arpa", "--scheduler", cluster.scheduler_address, "-o", "out")
    assert read_hypotheses(tmp_path / "out/hyp.txt") == RIGHT


def test_audio_goes_through_an_acoustic_model(decode, bbos, library, tmp_path, own_cache):
    library("transformers")
    save_ctc_model(tmp_path / "model")
    (tmp_path / "audio").mkdir()
    noise = library("numpy").random.default_rng(0).uniform(-0.5, 0.5, 8000)
    library("soundfile").write(tmp_path / "audio/call.wav", noise, 16000)
    bbos("decode", "audio", "--acoustic-model", "model", "-o", "out")
    assert list(read_hypotheses(tmp_path / "out/hyp.txt")) == ["call"]


def test_real_speech_gains_from_the_lm_from_tuning_and_from_phrases(shared, bbos, tmp_path):
    earnings, model = shared / "earnings", tmp_path / "kn.lm"
    (tmp_path / "text").write_bytes(gzip.decompress((earnings / "text/train.txt.gz").read_bytes()))
    bbos("train", "kn", tmp_path / "text", "--order", 4, "-o", model)
    listed = set((earnings / "phrases.txt").read_text().split())

    def run(name, part, *options):
        command = [
            "decode",
            earnings / part / "posteriors.npz",
            "--tokens",
            earnings / "tokens.txt",
        ]
        bbos(*command, *options, "--no-lattices", "-o", tmp_path / name)
        files = tmp_path / name / "hyp.txt", earnings / part / "text"
        heard, said = map(read_hypotheses, files)
        found = sum(min(said[u].count(w), heard[u].count(w)) for u in said for w in listed)
        return count_errors(*files), found

    assert run("greedy", "test")[0] == 1008  # 43.94%, as any greedy decoder gives
    assert run("untuned", "test", "--lm", model)[0] < 800
    tuning = ["--tune", earnings / "dev/posteriors.npz", "--tune-ref", earnings / "dev/text"]
    assert run("tuned", "test", "--lm", model, *tuning)[0] <= 690  # flashlight's, at beam 500
    columns = json.loads((tmp_path / "tuned/weights.json").read_text())["columns"]
    assert columns["oov"] <= 4 and columns["spelling"] <= 1.3
    tuned = ["--lm", model, "--weights", tmp_path / "tuned/weights.json"]
    plain = [run("plain", part, *tuned) for part in ("dev", "test")]
    phrases = ["--phrases", earnings / "phrases.txt"]
    biased = [run("biased", part, *tuned, *phrases) for part in ("dev", "test")]
    assert sum(errors for errors, _ in biased) <= sum(errors for errors, _ in plain)
    assert sum(found for _, found in biased) >= 9
