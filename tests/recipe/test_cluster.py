"""A Dask cluster on loopback gives what a local run gives, though a worker is killed midway."""

import os
import signal

import pytest

from bbos_asr.annotate import text


@pytest.fixture(scope="module")
def cluster(library):
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "memory_limit": 0}
    pages = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with library("distributed").LocalCluster(**options, **pages, silence_logs=60) as cluster:
        yield cluster


@pytest.fixture
def both_ways(cluster, library, bbos, tmp_path):
    """Run a command here and on the cluster, and return the two outputs' paths."""
    distributed, grave = library("distributed"), tmp_path / "killed"

    class KillOne(distributed.WorkerPlugin):
        """The first worker to finish a shard dies before it can hand the result over."""

        def transition(self, key, start, finish, **details):
            if (start, finish) == ("executing", "memory"):
                try:
                    grave.touch(exist_ok=False)
                except FileExistsError:
                    return
                os.kill(os.getpid(), signal.SIGKILL)

    def run(*command):
        bbos(*command, "--nj", 1, "-o", tmp_path / "local")
        with distributed.Client(cluster, set_as_default=False) as client:
            client.wait_for_workers(2)
            client.register_plugin(KillOne(), name="kill-one")
        bbos(*command, "--nj", 2, "--scheduler", cluster.scheduler_address, "-o", tmp_path / "far")
        assert grave.exists()
        return tmp_path / "local", tmp_path / "far"

    return run


def test_counting(both_ways, demo_data):
    local, far = both_ways("train", "kn", demo_data / "novels/small.txt.gz")
    assert local.read_bytes() == far.read_bytes()


def test_annotation(both_ways, demo_data, monkeypatch, library, tmp_path):
    library("spacy")
    monkeypatch.setattr(text, "SHARD_WORDS", 500)
    lines = (demo_data / "novels/dev.txt").read_text().splitlines(keepends=True)
    (tmp_path / "text").write_text("".join(lines[:200]))
    local, far = both_ways("annotate", tmp_path / "text")
    assert local.read_text() == far.read_text()


def test_first_pass(both_ways, demo_data, bbos, library, tmp_path):
    library("pocketsphinx")
    audio = sorted((demo_data / "speech/audio").iterdir())[:4]
    (tmp_path / "wav.scp").write_text("".join(f"{path.stem} {path}\n" for path in audio))
    (tmp_path / "segments").write_text("".join(f"{path.stem} {path.stem} 0 2\n" for path in audio))
    bbos("train", "kn", demo_data / "novels/dev.txt", "--order", 2, "-o", tmp_path / "lm")
    local, far = both_ways("decode", tmp_path, "--lm", tmp_path / "lm")
    assert (local / "hyp.txt").read_text() == (far / "hyp.txt").read_text()
    assert len((far / "hyp.txt").read_text().split()) > 2 * len(audio)


def test_rescoring(both_ways, demo_data, bbos, tmp_path):
    lattices = demo_data / "lattices/librispeech"
    bbos("train", "kn", demo_data / "novels/dev.txt", "-o", tmp_path / "lm")
    models = ["--lm", tmp_path / "lm", "--old-lm", lattices / "first-pass.arpa.gz"]
    local, far = both_ways("rescore", lattices / "test", "--words", lattices / "words.txt", *models)
    assert (local / "hyp.txt").read_text() == (far / "hyp.txt").read_text()
