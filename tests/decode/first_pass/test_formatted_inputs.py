"""`decode` takes prose to train on, and references and phrases as people write them."""

import json

import numpy as np
import pytest

TOKENS = ["<blk>", "|", *"abcdefghijklmnopqrstuvwxyz"]


def posteriors(text, doubtful=None):
    """Frames that spell `text`. Where `doubtful` has another letter, it is a little less likely."""
    frames = np.full((2 * len(text), len(TOKENS)), -20.0, np.float32)
    frames[1::2, 0] = 0
    for at, (letter, other) in enumerate(zip(text, doubtful or text, strict=True)):
        frames[2 * at, TOKENS.index(other.replace(" ", "|"))] = -0.9
        frames[2 * at, TOKENS.index(letter.replace(" ", "|"))] = -0.5 * (letter != other)
    return frames


@pytest.fixture
def decode(bbos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tokens.txt").write_text("\n".join(TOKENS))
    (tmp_path / "prose.txt").write_text("It cost $5. We sold 2, in all.\nWe sold it!\n" * 3)
    bbos("train", "wb", "prose.txt", "-o", "lm.arpa")
    np.savez(
        "set.npz",
        u1=posteriors("it cost five dollars"),
        u2=posteriors("we sold zyko two", "we sold zyxo two"),
    )

    def run(*options):
        bbos(
            "decode", "set.npz", "--tokens", "tokens.txt", "--lm", "lm.arpa", *options, "-o", "out"
        )
        return (tmp_path / "out/hyp.txt").read_text().lower()

    return run


def test_formatted_references(decode, tmp_path):
    (tmp_path / "ref").write_text("u1 It cost $5.\nu2 We sold Zyko-2!\n")
    decode("--tune", "set.npz", "--tune-ref", "ref")
    assert json.loads((tmp_path / "out/tuning.json").read_text())["wer"] == 0


def test_formatted_phrases(decode, tmp_path):
    (tmp_path / "phrases").write_text("Zyxo-2\n")
    assert "u2 we sold zyko two\n" in decode()
    assert "u2 we sold zyxo two\n" in decode("--phrases", "phrases")
