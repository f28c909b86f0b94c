import math

import numpy as np
import pytest

from bbos_asr.decode.first_pass.sphinx import decode
from bbos_asr.decode.formats.reading import read_lattices
from bbos_asr.decode.lattice.lattices import LM
from bbos_asr.decode.search.nbest import nbest_paths
from bbos_asr.parallel import Workers
from tests.demo_data import CHAPTER

ONE = Workers(1)
SEGMENTS = "../a rec 0 1.5\nb$(x) rec 1.5 4.2\nc rec 4.2 7\n"


@pytest.fixture(scope="module")
def setting(tmp_path_factory, demo_data, bbos, library):
    """Three segments of synthetic speech, and a lower-case bigram that has seen their words."""
    library("pocketsphinx")
    folder = tmp_path_factory.mktemp("first pass")
    (folder / "wav.scp").write_text(f"rec {demo_data / 'chapter/chapter.flac'}\n")
    (folder / "segments").write_text(SEGMENTS)
    lines = [*CHAPTER, *(demo_data / "novels/dev.txt").read_text().splitlines()[:30]]
    (folder / "lm.txt").write_text("\n".join(lines).lower())
    bbos("train", "kn", folder / "lm.txt", "--order", 2, "-o", folder / "lm.arpa")
    return folder


@pytest.fixture(scope="module")
def hypotheses(setting):
    return decode(setting, setting / "lm.arpa", setting / "out", workers=ONE)


def test_speech_is_recognised(hypotheses):
    assert hypotheses["../a"] == ["chapter", "one"]
    assert "is surprised" in " ".join(hypotheses["b$(x)"])


def test_the_lattices_best_paths_are_the_hypotheses(setting, hypotheses, bbos, tmp_path):
    bbos("rescore", setting / "out", "-o", tmp_path)
    best = sorted((tmp_path / "hyp.txt").read_text().splitlines())
    assert best == (setting / "out/hyp.txt").read_text().splitlines()
    assert [line.split()[1:] for line in best] == list(hypotheses.values())


def test_lm_costs_equal_kenlms(setting, hypotheses, oracle):
    [lattices] = read_lattices(setting / "out")
    paths = nbest_paths(lattices, lattices.arcs.costs[LM], 20)
    text = "".join(" ".join(words) + "\n" for words in paths.sentences())
    printed = oracle("query", "-v", "sentence", setting / "lm.arpa", input=text.encode()).stdout
    totals = [float(line.split()[1]) for line in printed.splitlines() if line.startswith(b"Total")]
    assert len(totals) > len(hypotheses)
    assert np.allclose(paths.total(lattices.arcs.costs[LM]) / -math.log(10), totals, atol=1e-3)


def test_a_lattice_does_not_depend_on_the_utterances_before(setting, hypotheses, tmp_path):
    (tmp_path / "wav.scp").write_text((setting / "wav.scp").read_text())
    (tmp_path / "segments").write_text(SEGMENTS.splitlines()[-1])
    decode(tmp_path, setting / "lm.arpa", tmp_path / "out", workers=ONE)
    alone, last = (next(read_lattices(folder / "out/c.lat.gz")) for folder in (tmp_path, setting))
    for name, cost in alone.arcs.costs.items():
        assert np.array_equal(np.sort(cost), np.sort(last.arcs.costs[name]))


def test_digital_silence_is_decoded_alike_first_and_later(setting, demo_data, tmp_path, library):
    soundfile = library("soundfile")
    samples, rate = soundfile.read(demo_data / "chapter/chapter.flac", 24_000, dtype="int16")
    samples[-8000:] = 0
    soundfile.write(tmp_path / "rec.wav", samples, rate)
    (tmp_path / "wav.scp").write_text("rec rec.wav\n")
    (tmp_path / "segments").write_text("a rec 0 1.5\nb rec 1 1.5\nc rec 0 1.5\n")
    found = decode(tmp_path, setting / "lm.arpa", tmp_path / "out", workers=ONE)
    assert found == {"a": ["chapter", "one"], "b": [], "c": ["chapter", "one"]}
    first, later = (next(read_lattices(tmp_path / f"out/{name}.lat.gz")) for name in "ac")
    for name, cost in first.arcs.costs.items():
        assert np.array_equal(cost, later.arcs.costs[name])


@pytest.mark.parametrize("order", [1, 6])
def test_any_order_can_drive_the_search(setting, bbos, tmp_path, order):
    (tmp_path / "wav.scp").write_text((setting / "wav.scp").read_text())
    (tmp_path / "segments").write_text("a rec 0 1.5\n")
    bbos("train", "wb", setting / "lm.txt", "--order", order, "-o", tmp_path / "lm")
    assert decode(tmp_path, tmp_path / "lm", tmp_path / "out")["a"][0] == "chapter"


def test_silence_and_scraps_keep_their_utterances(setting, tmp_path, library):
    write = library("soundfile").write
    write(tmp_path / "scrap.wav", np.zeros(40), 16_000)
    write(tmp_path / "hush.wav", np.random.default_rng(0).normal(0, 1e-4, (8000, 2)), 8000)
    (tmp_path / "wav.scp").write_text("scrap scrap.wav\nhush hush.wav\n")
    found = decode(tmp_path, setting / "lm.arpa", tmp_path / "out", workers=ONE)
    assert list(found) == ["hush", "scrap"] and found["scrap"] == []
    assert sorted(next(read_lattices(tmp_path / "out")).ids) == ["hush", "scrap"]


def test_an_lm_of_another_language_is_refused(setting, bbos, tmp_path):
    bbos("train", "wb", "-", "-o", tmp_path / "lm.arpa", input="東京 大阪\n")
    result = bbos("decode", setting, "--lm", tmp_path / "lm.arpa", "-o", tmp_path / "o", fails=True)
    assert "none of the LM's words" in result.stderr
    assert not (tmp_path / "o").exists()


def test_a_long_recording_needs_segments(setting, bbos, tmp_path, library):
    library("soundfile").write(tmp_path / "a.wav", np.zeros(301 * 100), 100)
    (tmp_path / "wav.scp").write_text("a a.wav\n")
    result = bbos("decode", tmp_path, "--lm", setting / "lm.arpa", "-o", tmp_path / "o", fails=True)
    assert "`segments` file" in result.stderr
