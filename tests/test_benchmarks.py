"""The benchmark harness, on jobs whose figures are known without a clock."""

import json

import pytest
from click.testing import CliRunner

from bbos_asr.errors import BbosError
from benchmarks import __main__ as runner
from benchmarks.harness import InProcess, Peer, Race, Workspace, python, run, shell


def claiming(seconds):
    return InProcess(shell("echo {}", seconds))


def test_peak_memory_is_the_jobs_own():
    assert run(python("-c", "b'x' * (200 << 20)")).peak_megabytes > 200
    assert run(shell("true")).peak_megabytes < 50


def test_shell_arguments_stay_text_and_a_broken_pipeline_fails():
    assert run(shell("echo {}", "a $(b)")).output == "a $(b)\n"
    with pytest.raises(BbosError, match="failed"):
        run(shell("false | true"))


def test_an_input_is_made_once(tmp_path):
    for text in ("first", "second"):
        path = Workspace(tmp_path).cached("input", lambda path, text=text: path.write_text(text))
    assert path.read_text() == "first"


def test_results_hold_each_ratio_and_survive_a_failed_row(library, monkeypatch, tmp_path):
    library("matplotlib")
    assert "scoring.wer_kaldi" in runner.find_rows()
    peers = [Peer("slow", claiming(6), target=2), Peer("quick", claiming(1), 1 / 4, scale=0.1)]
    rows = {
        "a.broken": lambda work: Race("broken", shell("false"), peers),
        "a.good": lambda work: Race("good", claiming(2), peers),
    }
    monkeypatch.setattr("benchmarks.harness.STAND_IN", None)  # these rows read no data
    monkeypatch.setattr(runner, "find_rows", lambda: rows)
    result = CliRunner().invoke(runner.main, ["a", "--work", str(tmp_path), "-o", str(tmp_path)])
    assert result.exit_code == 1 and "these rows failed: a.broken" in result.stderr
    records = json.loads((tmp_path / "results.json").read_text())
    assert [(r["ratio"], r["met"]) for r in records] == [(3, True), (0.05, False)]
    assert "1/20.0×" in (tmp_path / "results.md").read_text()
    assert (tmp_path / "results.png").read_bytes().startswith(b"\x89PNG")
