"""Formatted lists are scored in spoken form, and come back as they were written."""

import json

import pytest

from bbos_asr.decode import Rescorer, Weights
from bbos_asr.decode.search.paths import list_entries
from bbos_asr.lm import save_model, score_sentences, train_ngram

TEXT = ["sales rose five percent", "mr. lee paid two dollars", "sales fell"] * 3
ENTRIES = [
    ("u1", -1.0, "Sails rose 5%.", "sails rose five percent"),
    ("u1", -1.3, "Sales rose, 5%", "sales rose five percent"),
    ("u1", -1.2, "Sales rose 5%.", "sales rose five percent"),
    ("u2", -2.0, '"Mr. Lee," paid to dollars.', "mr. lee paid to dollars"),
    ("u2", -2.1, '"Mr. Lee," paid $2!', "mr. lee paid two dollars"),
    ("u3", -0.5, "...", ""),
]
WINNERS = 'u1 Sales rose 5%.\nu2 "Mr. Lee," paid $2!\nu3 ...\n'
REFERENCES = [
    "u1 Sales rose 5%.\nu2 Mr. Lee paid $2.\nu3\n",
    "u1 UH SALES ROSE FIVE PERCENT\nu2 MISTER LEE PAID TWO DOLLARS\nu3\n",
]


@pytest.fixture
def rescore(bbos, tmp_path, monkeypatch):
    """Runs `rescore` with these options, and returns a file of its output."""
    monkeypatch.chdir(tmp_path)
    save_model(train_ngram(TEXT), "lm")
    rows = "".join(f"{name}\t{score}\t{text}\n" for name, score, text, _ in ENTRIES)
    (tmp_path / "lists").write_text("utterance\tscore\ttext\n" + rows)

    def run(options, file="hyp.txt", source="lists"):
        bbos("rescore", source, *options.split(), "-o", "out")
        return (tmp_path / "out" / file).read_text()

    return run


@pytest.mark.parametrize("options", ["", "--mbr", "-n 1", "--engine k2"])
def test_the_winner_keeps_its_text(options, rescore, library):
    library("k2")
    assert rescore(f"--lm lm {options}") == WINNERS


def test_the_model_scores_the_spoken_form(rescore):
    rescorer = Rescorer("lm")
    (lists,) = rescorer.read("lists")
    spoken = [entry[3] for entry in ENTRIES]
    assert list(map(" ".join, list_entries(lists).sentences())) == spoken
    rescored, _ = rescorer(lists, rescorer.completed(Weights(1.0)))
    costs = list_entries(rescored).total(rescored.arcs.costs["lm1"])
    assert costs == pytest.approx(-2.302585 * score_sentences(train_ngram(TEXT), spoken), 1e-5)


def test_written_lists_keep_every_entry_and_read_back(rescore, tmp_path):
    table = rescore("--lm lm", "nbest.tsv")
    assert [row.split("\t")[-1] for row in table.splitlines()[1:4]] == [
        ENTRIES[place][2] for place in (2, 1, 0)
    ]
    (tmp_path / "out").rename("first")
    assert rescore("", source="first") == WINNERS


@pytest.mark.parametrize("references", REFERENCES)
def test_tuning_and_the_oracle_count_as_score_does(references, rescore, bbos, tmp_path):
    (tmp_path / "ref").write_text(references)
    tuning = "--tune lists --tune-ref ref --oracle ref"
    assert rescore(f"--lm lm {tuning}") == WINNERS
    assert json.loads((tmp_path / "out/tuning.json").read_text())["wer"] == 0
    assert json.loads(bbos("score", "ref", "out/oracle.txt", "--json").stdout)[0]["wer"] == 0
    tuned = json.loads(rescore(f"{tuning} --word-penalty 0", "tuning.json"))["wer"]
    scored = json.loads(bbos("score", "ref", "out/hyp.txt", "--json").stdout)[0]["wer"]
    assert tuned == pytest.approx(scored, abs=0.01) and tuned > 0


def test_formatted_references_tune_plain_lists(rescore, tmp_path):
    rows = "".join(f"{name}\t{score}\t{spoken}\n" for name, score, _, spoken in ENTRIES)
    (tmp_path / "lists").write_text("utterance\tscore\ttext\n" + rows)
    (tmp_path / "ref").write_text(REFERENCES[0])
    tuning = json.loads(rescore("--lm lm --tune lists --tune-ref ref --oracle ref", "tuning.json"))
    assert tuning["wer"] == 0
    assert (tmp_path / "out/oracle.txt").read_text() == (tmp_path / "out/hyp.txt").read_text()


def test_a_model_of_written_text_scores_the_text(rescore):
    save_model(train_ngram(["Sales rose, 5%", "Mr. Lee paid $2!"] * 3, normalize="none"), "lm")
    assert rescore("--lm lm").startswith("u1 Sales rose, 5%\n")


def test_options_for_formatted_lists(rescore, bbos):
    assert "whole" in bbos("rescore", "lists", "--splice", "-o", "out", fails=True).stderr
    report = json.loads(rescore("--lm lm --normalize none", "report.json"))
    assert "5%." in report["unknown_words"]
