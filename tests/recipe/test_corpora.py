"""The recipe from each kind of corpus to its closing table."""

import json
import shlex

import pytest

from bbos_asr.data.demo import prepare_demo
from bbos_asr.score.comparison import TUNED_ON_INPUT
from tests.data import miniature_wsj
from tests.decode.pretrained.tiny import save_causal_lm
from tests.recipe.running import redone, run, table


@pytest.fixture(autouse=True)
def _libraries(library):
    for name in ("lhotse", "pocketsphinx", "transformers"):
        library(name)


@pytest.mark.parametrize(
    ("merged", "config", "test_set", "words"),
    [(False, "wsj-kaldi", "test_eval92", 2), (True, "wsj-bbos-paper", "test_hub1_spokes", 6)],
)
def test_miniature_wsj(demo_data, tmp_path, merged, config, test_set, words):
    wsj0, wsj1 = miniature_wsj.build(tmp_path / "the discs", demo_data, merged=merged, upper=merged)
    options = ["--config", config, "--models", "kn", "--sweep", "false", "--nj", 1]
    options += ["--wsj-check-counts", "false", "--work-dir", tmp_path]
    options += ["--acoustic-model", "pocketsphinx"] * merged
    done = run("--wsj0", wsj0, "--wsj1", wsj1, *options)
    rows = table(tmp_path)
    baseline = [] if merged else ["WSJ's trigram"]
    deployed = [] if merged else ["Kneser-Ney, as deployed"]
    assert list(rows) == ["First pass", *baseline, "Kneser-Ney", *deployed, "Oracle"]
    assert rows["Kneser-Ney"]["words"] == words  # <NOISE> is not scored
    assert rows["Oracle"]["wer"] <= rows["Kneser-Ney"]["wer"] < 100
    assert done.stdout.endswith((tmp_path / "exp/results/table.txt").read_text())
    for line in (tmp_path / "data/wsj" / test_set / "text").read_text().splitlines():
        assert line[9:] == miniature_wsj.TRANSCRIPTS[line[:8]][1]


def test_real_speech_from_kaldi_folders(shared, tmp_path, library):
    library("k2")
    for part, rows in (("dev", slice(3)), ("test", slice(3, None))):
        (tmp_path / part).mkdir()
        (tmp_path / part / "audio").symlink_to(shared / "speech/audio")
        for name in ("wav.scp", "text", "utt2spk"):
            lines = (shared / "speech" / name).read_text().splitlines(keepends=True)
            (tmp_path / part / name).write_text("".join(lines[rows]))
    (tmp_path / "my.conf").write_text(
        f'train_text="{shared}/novels/small.txt.gz"\ndev_data=dev\ntest_data=test\nmodels=kn\n'
        "acoustic_model=pocketsphinx\nfirst_pass_grammar=kn\n"
    )
    done = run("--config", "my.conf", "--work-dir", "work", "--engine", "k2", cwd=tmp_path)
    rows = table(tmp_path / "work")
    assert rows["First pass"]["utterances"] == 22
    assert rows["Oracle"]["wer"] < rows["Kneser-Ney"]["wer"] < 45
    assert rows["Kneser-Ney"]["ppl"] < rows["First pass"]["ppl"]
    assert rows["Kneser-Ney, in the first pass"]["wer"] < 45
    assert "synthetic" not in done.stdout


def test_raw_text_and_one_manifest_give_a_model_to_deploy(tmp_path, library, bbos, monkeypatch):
    library("piper")
    spoken = prepare_demo(tmp_path / "made", stories=150, spoken_words=100, dev_words=1)["test"]
    said = {each.id: each.text for each in spoken["supervisions"]}
    rows = (
        {"audio_filepath": f"made/test/audio/{name}.wav", "text": f"{text.capitalize()}."}
        for name, text in said.items()
    )
    (tmp_path / "calls.jsonl").write_text("\n".join(map(json.dumps, rows)))
    # With the spoken sentences in the text, the LM surely gains.
    text = [*(tmp_path / "made/lm/train.txt").read_text().splitlines(), *said.values()]
    (tmp_path / "raw.txt").write_text("".join(f"{line.capitalize()}.\n" for line in text))
    (tmp_path / "names.txt").write_text(max(" ".join(said.values()).split(), key=len).title())
    settings = ["--train-text", "raw.txt", "--test-data", "calls.jsonl", "--phrases", "names.txt"]
    done = run("--config", "own-speech", *settings, "--work-dir", "work", cwd=tmp_path)

    rows = table(tmp_path / "work")
    assert list(rows) == ["No LM", "First pass", "Kneser-Ney", "best", "best, G.fst", "Oracle"]
    assert rows["Kneser-Ney"]["wer"] < rows["No LM"]["wer"] < 25
    assert "Holding out" in done.stderr and "cross-validated" in done.stdout
    assert TUNED_ON_INPUT not in done.stdout
    assert "</html>" in (tmp_path / "work/exp/results/report.html").read_text()

    monkeypatch.chdir(tmp_path / "work/exp/deploy")
    places = {"SPEECH": tmp_path / "calls.jsonl", "OUT": tmp_path / "deployed"}
    command = shlex.split((tmp_path / "work/exp/deploy/command.txt").read_text())
    bbos(*(places.get(word, word) for word in command[1:]))
    scored = bbos("score", tmp_path / "calls.jsonl", tmp_path / "deployed/hyp.txt", "--json")
    assert json.loads(scored.stdout)[0]["wer"] < rows["No LM"]["wer"]


def test_a_tiny_demo_with_every_model(tmp_path, library):
    library("piper")
    options = ["--demo-stories", 150, "--demo-spoken-words", 20, "--max-ngrams", 30_000]
    options += ["--nj", 1, "--engine", "native", "--work-dir", tmp_path]
    options += ["--models", "wb kn bbos superarv bbos-plus best", "--controls", "true"]
    options += ["--compiled-models", "superarv best", "--first-pass-grammar", "best"]
    save_causal_lm(tmp_path / "tiny")
    options += ["--neural-lm", tmp_path / "tiny"]
    done = run(*options)
    rows = table(tmp_path)
    assert list(rows) == [
        "No LM",
        "First pass",
        "Witten-Bell",
        "Kneser-Ney",
        "BBOS",
        "BBOS, shuffled ontology",
        "SuperARV, 100-best",
        "SuperARV, G.fst",
        "bbos-plus",
        "bbos-plus, shuffled ontology",
        "best",
        "best, G.fst",
        "best, in the first pass",
        "best, as deployed",
        "best and tiny",
        "Oracle",
    ]
    assert rows["best"]["ppl"] < rows["Kneser-Ney"]["ppl"] < rows["Witten-Bell"]["ppl"]
    assert max(row["wer"] for row in rows.values()) < 50
    assert "the speech is synthetic" in done.stdout
    again = run(*options)
    assert redone(again) == [] and again.stdout == done.stdout
