"""Commands that write several files meet kills, full disks and rivals."""

import fcntl
import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
import wave
from contextlib import contextmanager
from pathlib import Path

import pytest

from bbos_asr.errors import BbosError
from bbos_asr.io.files import write_text
from bbos_asr.io.result_folder import result_folder
from bbos_asr.parallel import Workers

# Each command with the file that says that its folder is whole. IN is a folder of inputs.
COMMANDS = {
    "rescore IN/lattices -n 2": "hyp.txt",
    "combine IN/lattices IN/lattices --ctm --frame-shift 0.01": "hyp.txt",
    "convert IN/lattices --to slf": None,
    "convert IN/lattices --to espnet": None,
    "prepare kaldi IN": "wav.scp",
    "score IN/text IN/hyp --details": "wer",
}


@pytest.fixture(autouse=True)
def _inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, ids, word in (("old", "abc", "A"), ("new", "bcde", "B")):
        Path(name).mkdir()
        with wave.open(f"{name}/audio.wav", "wb") as audio:
            audio.setparams((1, 2, 16_000, 0, "NONE", ""))
            audio.writeframes(bytes(800 * len(ids)))
        for file, entry in {
            "lattices": f"\n0 1 {word} 1,1,1\n0 1 C 2,2,1\n1\n",
            "wav.scp": " audio.wav",
            "text": f" {word}",
            "hyp": f" {word} C",
        }.items():
            Path(name, file).write_text("".join(f"{each}{entry}\n" for each in ids))


@pytest.fixture(params=COMMANDS)
def command(request, bbos, library):
    """Runs one of the commands on the old or the new inputs."""
    if "prepare" in request.param:
        library("lhotse")

    def run(inputs, output, **options):
        words = request.param.replace("IN", inputs).split()
        return bbos(*words, *["-o"] * ("--details" not in words), output, **options)

    run.mark = COMMANDS[request.param]
    run(inputs="old", output="out")
    run(inputs="new", output="wanted")
    return run


def files(folder, pattern="*"):
    paths = (path for top in Path(folder).glob(pattern) for path in (top, *top.rglob("*")))
    return {str(p.relative_to(folder)): p.read_bytes() for p in paths if p.is_file()}


@contextmanager
def before_each_change(action):
    """Call `action(path)` before any file is moved to `path`, or removed from it."""

    def watched(function):
        return lambda *paths, **options: (action(paths[-1]), function(*paths, **options))[1]

    with pytest.MonkeyPatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(os, name, watched(getattr(os, name)))
        yield


def test_a_kill_at_any_point_leaves_no_mixture_and_a_rerun_mends_it(command, bbos):
    old, new, moments = files("out", "[!.]*"), files("wanted", "[!.]*"), []

    def copy(path):  # SIGKILL would leave just this
        if Path(path).parts[0] == "out":
            moments.append(shutil.copytree("out", f"killed{len(moments)}"))

    with before_each_change(copy):
        command("new", "out")
    assert len(moments) > len(new)
    for folder in moments:
        left = files(folder, "[!.]*")
        assert left.items() <= old.items() or left.items() <= new.items()
        if command.mark == "wav.scp" and "wav.scp" in left:
            assert {"text", "utt2spk", "spk2utt"} <= left.keys()
        elif left not in (old, new):
            assert command.mark not in left
            assert "did not end" in bbos("rescore", folder, "-o", "x", fails=True).stderr
        command("new", folder)
        assert files(folder) == files("wanted")


def test_ctrl_c_while_files_move_in_lets_them_all_arrive(command):
    sent = []

    def interrupt(path):
        if Path(path).parent == Path("out") and not sent:
            sent.append(signal.pthread_kill(threading.main_thread().ident, signal.SIGINT))

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with before_each_change(interrupt), pytest.raises(AssertionError, match="Aborted"):
            command("new", "out")
    finally:
        signal.signal(signal.SIGINT, handler)
    assert files("out") == files("wanted")


@contextmanager
def room_for(size):
    """Writing more than this to a file fails, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_at_any_file_keeps_the_earlier_result(command):
    old = files("out")
    for size in {len(content) for content in files("wanted").values()}:
        with room_for(size - 1):
            failed = command("new", "out", fails=True)
        assert failed.stderr.endswith("Error: out: cannot write: File too large.\n")
        assert files("out") == old


def test_a_full_disk_keeps_a_file_and_its_word_table_in_step(bbos):
    long_word = "W" * 2000
    Path("new/lattices").write_text(f"u\n0 1 {long_word} 1,1,1\n1\n")
    Path("new/text").write_text(long_word)
    for line in ("train wb IN/text -o out/G.fst", "convert IN/lattices --to kaldi -o out/lat"):
        bbos(*line.replace("IN", "old").split())
        bbos(*line.replace("IN", "new").replace("out/", "wanted/").split())
        old = files("out")
        with room_for(1000):
            assert "cannot write" in bbos(*line.replace("IN", "new").split(), fails=True).stderr
        assert files("out") == old


def test_a_rerun_removes_the_scratch_of_the_dead_alone():
    with write_text("out/model") as living:
        living.write("last")
        [scratch] = Path("out").iterdir()
        dead, other = Path("out/.partial-00000000-model"), Path("out/.partial-00000000-other")
        for copy in (dead, other):
            shutil.copytree(scratch, copy)
        with write_text("out/model") as rival:
            rival.write("first")
        assert scratch.exists() and other.exists() and not dead.exists()
    assert Path("out/model").read_text() == "last"


def test_of_two_runs_in_one_folder_the_later_is_left_whole():
    with result_folder("out") as slow:
        with result_folder("out") as quick:
            for name in ("hyp.txt", "extra"):
                quick.append(name, b"quick")
        slow.append("hyp.txt", b"slow")
    assert files("out", "[!.]*") == {"hyp.txt": b"slow"}


def test_a_folder_is_locked_while_files_move_in(command):
    refusals = []

    def try_lock(path):
        if Path(path).parent == Path("out"):
            with pytest.raises(BlockingIOError):
                fcntl.flock(rival, fcntl.LOCK_EX | fcntl.LOCK_NB)
            refusals.append(path)

    rival = os.open("out", os.O_RDONLY)
    with before_each_change(try_lock):
        command("new", "out")
    fcntl.flock(rival, fcntl.LOCK_EX | fcntl.LOCK_NB)
    os.close(rival)
    assert refusals


def test_a_killed_worker_gets_a_message():
    with pytest.raises(BbosError, match="worker process died"):
        list(Workers(2).map(signal.raise_signal, [signal.SIGKILL]))


def test_workers_end_when_their_parent_is_killed():
    program = """
import os
from bbos_asr.parallel import Workers
for _ in Workers(2).map(abs, range(9)):
    os.kill(os.getpid(), 9)
"""
    # The output's pipe closes only once every worker has ended.
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120)
    assert done.returncode == -signal.SIGKILL


def test_a_sweep_overwrites_only_an_earlier_sweep(bbos, library):
    library("matplotlib")
    Path("train").write_text("THE DOG RAN\nTHE CAT SAT\nA DOG SAT\n")
    sweep = ["sweep", "train", "--dev", "train", "--max-distance", 1, "--nj", 1]
    assert "this is a file" in bbos(*sweep, "-o", "old/hyp", fails=True).stderr
    lattices = ["--lattices", "old", "--ref", "old/text", "--tune", "new", "--tune-ref", "new/text"]
    lattices += ["--graph-costs", "keep"]
    assert "input would be overwritten" in bbos(*sweep, *lattices, "-o", "old", fails=True).stderr

    Path("out").mkdir()
    Path("out/table1.csv").write_text("mine")
    assert "no earlier run wrote it" in bbos(*sweep, "-o", "out", fails=True).stderr
    assert files("out") == {"table1.csv": b"mine"}
    Path("out/table1.csv").rename("out/notes")
    for _ in range(2):
        bbos(*sweep, "-o", "out")
    assert {"notes", "table1.csv", "sweep.png"} <= files("out").keys()
