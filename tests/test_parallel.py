"""One setting bounds the work that runs at once."""

import subprocess
import sys
import threading
import time

import pytest

from bbos_asr import parallel
from bbos_asr.parallel import Workers, available_cores, limit_cores, thread_map
from tests.lm.references import save_lines, toy_text


@pytest.fixture
def many_cores(monkeypatch):
    monkeypatch.setattr(parallel, "_machine_cores", lambda: 16)


@pytest.mark.parametrize("cores", [1, 2, 5])
@pytest.mark.parametrize("outer_shards", [2, 12])
def test_nested_maps_and_their_reader_share_the_cores(cores, outer_shards, many_cores):
    running, most = set(), []

    def work(value):
        running.add(threading.get_ident())
        time.sleep(0.002)
        most.append(len(running))
        running.remove(threading.get_ident())
        return value

    def nested(value):
        return sum(thread_map(work, [value] * 6))

    with limit_cores(cores):
        for shards in (range(outer_shards), map(work, range(outer_shards))):
            assert list(map(work, thread_map(nested, shards))) == [*range(0, 6 * outer_shards, 6)]
    assert max(most) <= cores


def test_an_abandoned_map_ends(many_cores):
    with limit_cores(2):
        results = thread_map(abs, range(100))
        assert next(results) == 0
        results.close()


def test_a_long_shard_stops_when_its_map_fails():
    started, rounds = threading.Event(), []

    def work(shard):
        if shard == "failing":
            started.wait()
            raise KeyboardInterrupt
        started.set()
        for round_ in range(1000):
            parallel.stop_if_abandoned()
            rounds.append(round_)
            time.sleep(0.01)

    with pytest.raises(KeyboardInterrupt):
        list(Workers(2).map(work, ["failing", "long"], threads=True))
    assert len(rounds) < 1000


def test_a_worker_process_uses_one_core():
    assert list(Workers(2).map(lambda _: available_cores(), range(2))) == [1, 1]


WITHOUT_THREADS = """
import concurrent.futures
from bbos_asr import parallel
from bbos_asr.cli import main
parallel._machine_cores = lambda: 16
concurrent.futures.ThreadPoolExecutor.submit = None
main()
"""


def test_commands_start_no_worker_with_one_job(tmp_path):
    save_lines(tmp_path / "text", toy_text())
    for command in ["train kn text -o lm.arpa", "compile lm.arpa -o G.fst", "ppl G.fst text"]:
        program = [sys.executable, "-c", WITHOUT_THREADS, *command.split(), "--nj", "1"]
        subprocess.run(program, cwd=tmp_path, check=True, capture_output=True)
