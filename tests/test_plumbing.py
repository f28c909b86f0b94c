"""Files, kernels, workers and the command's frame."""

import gzip
import io
import os
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from bbos_asr.arrays.workspace import Workspace
from bbos_asr.errors import InputError
from bbos_asr.io.files import atomic_path, open_bytes, read_lines, write_bytes, write_text
from bbos_asr.parallel import Workers, for_ranges
from tests.lm.references import save_lines, toy_text

# Under a limit on the size of files, Python would leave its bytecode cut short.
COMMAND = [sys.executable, "-B", "-m", "bbos_asr"]


def run_python(program, **options):
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


class Trickle(io.RawIOBase):
    """A pipe whose writer is slow."""

    def __init__(self, data):
        self._data = io.BytesIO(data)

    def readable(self):
        return True

    def readinto(self, buffer):
        return self._data.readinto(memoryview(buffer)[:1])


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_slow_pipe_is_recognised_and_can_be_peeked(pack, monkeypatch):
    pipe = io.TextIOWrapper(io.BufferedReader(Trickle(pack(b"0123456789"))))
    monkeypatch.setattr(sys, "stdin", pipe)
    with open_bytes("-") as stream:
        assert stream.peek(8)[:8] == b"01234567"
        assert stream.read() == b"0123456789"


@pytest.mark.parametrize("suffix", ["", ".gz", ".bz2", ".xz"])
def test_the_name_compresses_and_the_content_decompresses(suffix, tmp_path):
    path = tmp_path / "new folder" / f"text{suffix}"
    with write_text(path) as stream:
        stream.write("\ufeffÉTÉ \r\n\n\tB")
    assert ("ÉTÉ".encode() in path.read_bytes()[:8]) == (suffix == "")
    assert list(read_lines(path.rename(tmp_path / "misnamed.gz"))) == [(1, "ÉTÉ"), (3, "B")]


def test_lines_must_be_utf8(tmp_path):
    (tmp_path / "text").write_bytes(b"A\n\xe9\n")
    with pytest.raises(InputError, match="text:2: this is not UTF-8"):
        list(read_lines(tmp_path / "text"))


def test_a_failed_write_keeps_the_old_file(tmp_path):
    old = save_lines(tmp_path / "file", ["old"])
    with pytest.raises(KeyboardInterrupt), write_bytes(old) as stream:
        stream.write(b"new")
        raise KeyboardInterrupt
    assert (list(tmp_path.iterdir()), old.read_text()) == ([old], "old\n")


def test_replacing_a_file_keeps_its_link_and_its_permissions(tmp_path):
    (real := save_lines(tmp_path / "real", ["old"])).chmod(0o600)
    (tmp_path / "link").symlink_to(real)
    with atomic_path(tmp_path / "link") as scratch:
        scratch.write_text("new")
    assert (real.read_text(), real.stat().st_mode & 0o777) == ("new", 0o600)
    with pytest.raises(InputError, match="folder"), atomic_path(tmp_path):
        pass


def limit_file_size():
    """Writing then fails as on a full disk."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))


@pytest.mark.parametrize("name", ["lm.arpa", "lm.arpa.gz", "lm.native", "G.fst", "G.pt"])
def test_a_full_disk_gets_one_message_and_loses_nothing(name, bbos, tmp_path):
    model, old = tmp_path / "source", save_lines(tmp_path / name, ["old"])
    bbos("train", "kn", "-", "-o", model, input="\n".join(toy_text()))
    command = [*COMMAND, "-q", "compile", model, "-o", old]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit_file_size)
    assert (done.returncode, done.stderr) == (1, f"Error: {old}: cannot write: File too large.\n")
    assert (set(tmp_path.iterdir()), old.read_text()) == ({model, old}, "old\n")


def test_a_full_scratch_disk_names_the_remedy(tmp_path):
    text = save_lines(tmp_path / "text", toy_text())
    command = [*COMMAND, "-q", "train", "kn", text, "--memory", "1M", "-o", tmp_path / "lm"]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit_file_size)
    assert done.stderr.startswith("Error: ")
    assert "Set TMPDIR" in done.stderr


HALTING_WRITER = """
import sys, time
from bbos_asr.cli import main
from bbos_asr.lm.arpa import writer
writer._ancestry = lambda *_: time.sleep(60)
writer.thread_map = map
main()
"""


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_kill_in_mid_write_keeps_the_old_model(ending, bbos, tmp_path):
    text, old = save_lines(tmp_path / "text", toy_text()), save_lines(tmp_path / "lm.arpa", ["old"])
    command = [sys.executable, "-c", HALTING_WRITER, "-q", "train", "kn", text, "-o", old]
    with subprocess.Popen(
        [*command, "--memory", "1M"],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not list(tmp_path.glob(".partial-*/*/lm.arpa")):
            time.sleep(0.02)
        partial = list(tmp_path.glob(".partial-*"))
        process.send_signal(ending)
    assert process.returncode != 0
    assert old.read_text() == "old\n"
    # No process can tidy up after SIGKILL, so the next one does.
    assert set(tmp_path.iterdir()) == {text, old, *partial[: ending == signal.SIGKILL]}
    bbos("train", "kn", text, "-o", old)
    assert set(tmp_path.iterdir()) == {text, old}


def test_arrays_beyond_the_cap_keep_their_values_when_their_pages_are_released():
    with Workspace(1 << 20) as workspace:
        array = workspace.zeros(1 << 24, np.int32)
        assert not array.flags.owndata
        array[:] = 7
    with Workspace(1 << 20):
        assert (array == 7).all()


def test_a_cached_kernel_notices_an_edit_to_a_step_in_another_file(tmp_path):
    step = "from bbos_asr.kernel import inline\n@inline\ndef step(): return {}\n"
    (tmp_path / "loops.py").write_text(
        "import numpy\nfrom bbos_asr.kernel import kernel\nfrom steps import step\n"
        "@kernel\ndef loop(): return numpy.full(1, step())\n"
    )
    program = "import sys, loops; print(loops.loop()[0], 'numba.np.arrayobj' in sys.modules)"
    for value, compiles in [(1, True), (1, False), (22, True)]:
        (tmp_path / "steps.py").write_text(step.format(value))
        assert run_python(program, cwd=tmp_path) == f"{value} {compiles}"


@pytest.mark.parametrize(
    "change",
    [
        "sys.modules['bbos_asr.kernel_cache'] = None",
        "import bbos_asr.kernel_cache as cache; cache.rtsys = None",
        "import numba.core.cpu; del numba.core.cpu.CPUTargetOptions.__base__._nrt",
    ],
)
def test_kernels_run_and_are_cached_where_numbas_private_parts_differ(change, tmp_path):
    (tmp_path / "loops.py").write_text(
        "from bbos_asr.kernel import tight_kernel\n@tight_kernel\ndef double(x): return 2 * x\n"
    )
    program = f"import sys; {change}\nfrom loops import double\n"
    program += "print(double(21), len(double.stats.cache_hits))"
    assert [run_python(program, cwd=tmp_path) for _ in range(2)] == ["42 0", "42 1"]


def test_help_imports_no_heavy_library():
    program = """
import sys
from bbos_asr.cli import cli
for words in ([], ["train"], ["train", "kn"]):
    cli([*words, "--help"], standalone_mode=False)
print({"numba", "torch", "scipy"} & set(sys.modules))
"""
    assert run_python(program).endswith("set()")


@pytest.mark.parametrize(("jobs", "threads"), [(1, False), (3, True), (2, False)])
def test_workers_keep_the_order_and_pass_errors_on(jobs, threads):
    workers = Workers(jobs)
    assert list(workers.map(abs, range(0, -30, -1), threads=threads)) == list(range(30))
    with pytest.raises(ValueError, match="invalid literal"):
        list(workers.map(int, ["1", "x", "3"], threads=threads))


def test_a_dask_cluster_counts_the_same_model(library, bbos):
    text, options = "\n".join(toy_text(2000)), ["train", "kn", "-", "--memory", "1M", "-o", "-"]
    with library("distributed").LocalCluster(
        n_workers=1, processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        remote = bbos(*options, "--scheduler", cluster.scheduler_address, input=text)
    assert remote.stdout == bbos(*options, input=text).stdout


def test_ranges_cover_everything_once():
    visits = np.zeros(100, int)
    for_ranges(lambda first, stop: np.add.at(visits, np.arange(first, stop), 1), 3, 98, step=7)
    assert visits.tolist() == [0] * 3 + [1] * 95 + [0] * 2
