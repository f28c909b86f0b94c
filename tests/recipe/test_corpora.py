"""The recipe from each kind of corpus to its closing table."""

import pytest

from tests.data import miniature_wsj
from tests.recipe.running import redone, run, table


@pytest.fixture(autouse=True)
def _libraries(library):
    for name in ("k2", "lhotse", "pocketsphinx"):
        library(name)


@pytest.mark.parametrize(
    ("merged", "config", "test_set", "words"),
    [(False, "wsj-kaldi", "test_eval92", 2), (True, "wsj-bbos-paper", "test_hub1_spokes", 6)],
)
def test_miniature_wsj(shared, tmp_path, merged, config, test_set, words):
    wsj0, wsj1 = miniature_wsj.build(tmp_path / "the discs", shared, merged=merged, upper=merged)
    options = ["--config", config, "--models", "kn", "--sweep", "false", "--nj", 1]
    options += ["--wsj-check-counts", "false", "--work-dir", tmp_path]
    done = run("--wsj0", wsj0, "--wsj1", wsj1, *options)
    rows = table(tmp_path)
    baseline = [] if merged else ["WSJ's trigram"]
    assert list(rows) == ["First pass", *baseline, "Kneser-Ney", "Oracle"]
    assert rows["Kneser-Ney"]["words"] == words  # <NOISE> is not scored
    assert rows["Oracle"]["wer"] <= rows["Kneser-Ney"]["wer"] < 100
    assert done.stdout.endswith((tmp_path / "exp/results/table.txt").read_text())
    for line in (tmp_path / "data/wsj" / test_set / "text").read_text().splitlines():
        assert line[9:] == miniature_wsj.TRANSCRIPTS[line[:8]][1]


def test_real_speech_from_kaldi_folders(shared, tmp_path):
    for part, rows in (("dev", slice(3)), ("test", slice(3, None))):
        (tmp_path / part).mkdir()
        (tmp_path / part / "audio").symlink_to(shared / "speech/audio")
        for name in ("wav.scp", "text", "utt2spk"):
            lines = (shared / "speech" / name).read_text().splitlines(keepends=True)
            (tmp_path / part / name).write_text("".join(lines[rows]))
    (tmp_path / "my.conf").write_text(
        f'train_text="{shared}/novels/small.txt.gz"\ndev_data=dev\ntest_data=test\nmodels=kn\n'
    )
    done = run("--config", "my.conf", "--work-dir", "work", "--engine", "k2", cwd=tmp_path)
    rows = table(tmp_path / "work")
    assert rows["First pass"]["utterances"] == 22
    assert rows["Oracle"]["wer"] < rows["Kneser-Ney"]["wer"] < 45
    assert rows["Kneser-Ney"]["ppl"] < rows["First pass"]["ppl"]
    assert "synthetic" not in done.stdout


def test_a_tiny_demo_with_every_model(tmp_path, library):
    library("piper")
    options = ["--demo-stories", 150, "--demo-spoken-words", 20, "--max-ngrams", 30_000]
    options += ["--nj", 1, "--engine", "native", "--work-dir", tmp_path]
    done = run(*options)
    rows = table(tmp_path)
    assert list(rows) == [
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
        "Oracle",
    ]
    assert rows["best"]["ppl"] < rows["Kneser-Ney"]["ppl"] < rows["Witten-Bell"]["ppl"]
    assert "the speech is synthetic" in done.stdout
    again = run(*options)
    assert redone(again) == [] and again.stdout == done.stdout
