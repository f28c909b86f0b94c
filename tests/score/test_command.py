"""`bbos-asr score` as users run it."""

import csv
import io
import json
import subprocess
import sys

import pytest

from tests.score.helpers import write_kaldi


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_kaldi(tmp_path / "ref", {"a-1": "A B", "a-2": "C D E", "b-1": ""})
    write_kaldi(tmp_path / "hyp", {"b-1": "F", "a-1": "B C", "a-2": "C X E"})


def counts(result):
    return [[row[k] for k in ("words", "sub", "del", "ins")] for row in json.loads(result.stdout)]


def write_ppl(path, **changes):
    path.write_text(json.dumps({"ppl": 123.456, "tokens": 9, "vocabulary": "ab12"} | changes))


def test_json_has_one_entry_for_each_hypothesis(bbos):
    result = bbos("score", "ref", "hyp", "ref", "hyp", "--json")
    assert counts(result) == [[5, 1, 1, 2], [5, 0, 0, 0], [5, 1, 1, 2]]
    rows = json.loads(result.stdout)
    assert [(row["name"], row["wer"]) for row in rows] == [("hyp", 80), ("ref", 0), ("hyp (3)", 80)]
    assert (rows[2]["p_bootstrap"], rows[2]["p_mapsswe"], result.stderr) == (1, 1, "")


def test_the_table_has_the_papers_columns(bbos, tmp_path):
    write_ppl(tmp_path / "p.json")
    options = "--name", "KN3", "--name", "oracle", "--ppl", "KN3", "p.json", "--baseline", "oracle"
    lines = bbos("score", "ref", "hyp", "ref", *options).stdout.splitlines()
    assert lines[0] == "%WER 80.00 [ 4 / 5, 2 ins, 1 del, 1 sub ] KN3"
    assert lines[3].split()[:6] == ["Model", "PPL", "SUB", "DEL", "INS", "WER"]
    assert lines[5].split()[:6] == ["KN3", "123.46", "20.00", "20.00", "40.00", "80.00"]
    assert "+80.00" in lines[5] and lines[6].endswith("baseline")


def test_the_note_stands_in_every_format(bbos, tmp_path):
    names = [f"out/t.{suffix}" for suffix in ("txt", "md", "tex", "csv", "json", "html")]
    options = [f"-o{name}" for name in names]
    result = bbos("score", "ref", "hyp", "--note", "Synthetic speech.", "--format=kaldi", *options)
    for text in [result.stdout, *((tmp_path / name).read_text() for name in names)]:
        assert "Synthetic speech." in text
    (row,) = csv.DictReader(io.StringIO((tmp_path / "out/t.csv").read_text()))
    assert (row["sub"], row["wer"]) == ("1", "80.0")


def test_one_alignment_feeds_every_detail_file(bbos, tmp_path):
    """Kaldi's own per_utt would give `A B` against `B C` two substitutions, unlike its totals."""
    (tmp_path / "utt2spk").write_text("a-1 ann\na-2 ann\nb-1 bob\n")
    bbos("score", "ref", "hyp", "--details", "d")

    def fields(name):
        return [" ".join(line.split()) for line in (tmp_path / "d" / name).read_text().splitlines()]

    assert fields("wer")[0] == "%WER 80.00 [ 4 / 5, 2 ins, 1 del, 1 sub ]"
    first = ["a-1 ref A B ***", "a-1 hyp *** B C", "a-1 op D C I", "a-1 #csid 1 0 1 1"]
    assert fields("per_utt")[:4] == first
    assert fields("per_spk")[1:] == [
        "ann raw 2 5 3 1 1 1 3 2",
        "ann sys 2 5 60.00 20.00 20.00 20.00 60.00 100.00",
        "bob raw 1 0 0 0 1 0 1 1",
        "SUM raw 3 5 3 1 2 1 4 3",
        "SUM sys 3 5 60.00 20.00 40.00 20.00 80.00 100.00",
    ]
    errors = ["deletion A *** 1", "insertion *** C 1", "insertion *** F 1", "substitution D X 1"]
    assert fields("ops")[3:] == errors


def test_a_rows_name_cannot_leave_the_details_folder(bbos, tmp_path):
    bbos("score", "ref", "hyp", "hyp", "--name", "../x", "--name", "$(x)", "--details", "d")
    assert sorted(path.name for path in (tmp_path / "d").iterdir()) == ["1-.._x", "2-_x_"]


def test_missing_hypotheses_are_deletions_and_are_named(bbos, tmp_path):
    write_kaldi(tmp_path / "part", {"a-1": "A B", "z-9": "Q"})
    (tmp_path / "none").write_text("")
    result = bbos("score", "ref", "part", "none", "--json")
    assert counts(result) == [[5, 0, 3, 0], [5, 0, 5, 0]]
    assert [(row["missing"], row["extra"]) for row in json.loads(result.stdout)] == [(2, 1), (3, 0)]
    assert "2 of 3 hypotheses are missing" in result.stderr and "a-2, b-1" in result.stderr
    assert "not scored: z-9" in result.stderr
    assert "part lacks 2 hypotheses" in bbos("score", "ref", "part", "--format=latex").stdout


def test_references_without_words_count_insertions(bbos, tmp_path):
    write_kaldi(tmp_path / "silence", {"b-1": ""})
    result = bbos("score", "silence", "-", "--json", "-o", "r.html", input="b-1 F G")
    assert counts(result) == [[0, 0, 0, 2]]
    assert json.loads(result.stdout)[0]["wer"] is None


def test_a_file_in_another_letter_case_is_scored_without_case(bbos, tmp_path):
    write_kaldi(tmp_path / "upper", {"u": "A B C D E F G H I J É L"})
    write_kaldi(tmp_path / "lower", {"u": "a b c d e f g h i j é x"})
    result = bbos("score", "upper", "upper", "-", "--json", input=(tmp_path / "lower").read_text())
    assert counts(result) == [[12, 0, 0, 0], [12, 1, 0, 0]] and "letter case" in result.stderr
    assert all("case:folded" in row["signature"] for row in json.loads(result.stdout))
    for option, wrong in {"--ignore-case": 1, "--keep-case": 12, "--aligner=sclite": 2}.items():
        result = bbos("score", "upper", "lower", "--json", option)
        assert counts(result) == [[12, wrong, 0, 0]] and not result.stderr


def test_the_wsj_filter_changes_words_but_not_ids(bbos, tmp_path):
    write_kaldi(tmp_path / "r", {"a:1": "<NOISE> *THE* COMPAIGN: -HOLDER", "a1": "<UNK>"})
    write_kaldi(tmp_path / "h", {"a:1": "THE <SPOKEN_NOISE> CAMPAIGN HOLDER", "a1": ""})
    assert counts(bbos("score", "r", "h", "--filter", "wsj", "--json")) == [[3, 0, 0, 0]]


def test_characters_are_reported_as_characters(bbos, tmp_path):
    write_kaldi(tmp_path / "r", {"u": "café au"})
    write_kaldi(tmp_path / "h", {"u": "cafe\u0301at"})
    (row,) = json.loads(bbos("score", "r", "h", "--cer", "--json").stdout)
    assert (row["characters"], row["sub"], row["cer"]) == (6, 1, pytest.approx(100 / 6))
    assert bbos("score", "r", "h", "--cer").stdout.startswith("%CER 16.67 [ 1 / 6,")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("ref absent", "does not exist"),
        ("ref bare", "directory"),
        ("empty hyp", "the reference is empty"),
        ("ref other", "no utterance id is in the reference"),
        ("ref pasted", "'a-2' runs on through the blank '\\xa0'"),
        ("- -", "only once"),
        ("ref hyp hyp --name a", "once for each"),
        ("ref hyp --baseline b", "no row is named 'b'"),
        ("ref hyp --ppl b p.json", "no row is named 'b'"),
        ("ref hyp --ppl hyp ref", "ppl --json"),
        ("ref hyp ref --ppl hyp p.json --ppl ref words.json", "another vocabulary"),
        ("ref hyp ref --ppl hyp p.json --ppl ref text.json", "another text"),
        ("ref hyp -o table.xls", "end table.xls in"),
        ("ref hyp --ppl hyp p.json -o p.json", "is an input"),
        ("ref hyp --details ref", "ref"),
        ("ref scored_hyp.trn --details .", "Give --details another"),
        ("ref hyp --details d --utt2spk ref", "ref:1: expected a new utterance id"),
        ("ref hyp -o r.html", "tuning.json: expected"),
    ],
)
def test_bad_input_gets_one_message(arguments, message, bbos, tmp_path):
    (tmp_path / "empty").write_text("\n")
    (tmp_path / "bare").mkdir()
    (tmp_path / "scored_hyp.trn").write_text("A B (a-1)\n")
    (tmp_path / "tuning.json").write_text('{"curve": [{"wer": "x"}]}')
    write_kaldi(tmp_path / "pasted", {"a-1": "A B", "a-2\u00a0C": "D E"})
    write_kaldi(tmp_path / "other", {"z": "A"})
    write_ppl(tmp_path / "p.json")
    write_ppl(tmp_path / "words.json", vocabulary="cd34")
    write_ppl(tmp_path / "text.json", tokens=10)
    assert message in bbos("score", *arguments.split(), fails=True).stderr


def test_scoring_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "bbos_asr", "score", "ref", "hyp", "hyp"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    modules = {line.split()[-1] for line in imports.splitlines()}
    assert "numpy" in modules and not modules & {"numba", "scipy", "torch", "lhotse", "jinja2"}
