"""Input just past each stated limit gets one clear refusal, and so does a lack of memory."""

import errno
import gzip
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from bbos_asr.errors import MissingDependencyError

TABLE = "utterance\tscore\ttext\n"
SLF = "VERSION=1.0\nN=2 L=1\nI=0 t=0\nI=1 t=1\n"
CHAIN = 11_600  # its square is just past the cells that are aligned
FILES = {
    "text": "A B\nB C A\n",
    "list": f"{TABLE}u\t-1\tA B\n",
    "order.arpa": "\\data\\\n" + "".join(f"ngram {k}=1\n" for k in range(1, 18)),
    "words.arpa": "\\data\\\nngram 1=16777217\n\n\\1-grams:\n",
    "ngrams.arpa": "\\data\\\nngram 1=3\nngram 2=2147483644\n\n\\1-grams:\n",
    "labels": "<eps> 0\nA 67108865\n",
    "long.ref": "u" + " A" * 60_001,
    "day.slf": SLF.replace("t=1", "t=86401") + "J=0 S=0 E=1 W=A\n",
    "chain": "u\n" + "".join(f"{i} {i + 1} A 1,1,1\n" for i in range(CHAIN)) + f"{CHAIN}\n",
    "chain.ref": "u" + " A" * CHAIN,
}


@pytest.fixture(autouse=True)
def _inputs(tmp_path, monkeypatch, bbos):
    monkeypatch.chdir(tmp_path)
    for name, content in FILES.items():
        Path(name).write_text(content)
    bbos("train", "wb", "text", "-o", "lm")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train kn text --order 10 -o out", "1 to 9"),
        ("train superarv text --dev text --order 6 -o out", "2 to 5"),
        ("train bbos-plus text --dev text --order 7 -o out", "2 to 6"),
        ("train best text --dev text --order 17 -o out", "2 to 16"),
        ("ppl order.arpa text", "order.arpa:18: the order may be 16"),
        ("ppl words.arpa text", "words.arpa:2: the header declares too many"),
        ("ppl ngrams.arpa text", "ngrams.arpa:3: the header declares too many"),
        ("compile lm --words labels -o out.fst", "labels:2: an id may be 67,108,864"),
        ("score long.ref long.ref", "60,000 words"),
        ("rescore day.slf -o out", "a day at most"),
        ("rescore list -n 100001 -o out", "100,000 hypotheses"),
        ("convert list --to nbest -n 100001 -o out", "100,000 hypotheses"),
        ("rescore chain --oracle chain.ref -o out", "too large to align"),
        ("rescore chain --mbr -o out", "too large to align"),
        ("rescore chain --ctm --frame-shift 0.01 -o out", "too large to align"),
        ("combine chain chain -o out", "too large to align"),
    ],
)
def test_just_past_a_limit(command, message, bbos):
    assert message in bbos(*command.split(), fails=True).stderr
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("limit", "largest", "command", "message"),
    [
        ("lm.vocabulary.MAX_WORDS", 6, "train wb text", "may hold 5 words"),
        ("lm.corpus.MAX_TOKENS", 9, "train wb text", "may hold 8 tokens"),
        ("lm.ngram.trie.MAX_NGRAMS", 14, "train wb text --order 2", "may hold 13 n-grams"),
    ],
)
def test_limits_too_large_to_reach_here(limit, largest, command, message, bbos, monkeypatch):
    monkeypatch.setattr(f"bbos_asr.{limit}", largest)
    bbos(*command.split(), "-o", "out")
    monkeypatch.setattr(f"bbos_asr.{limit}", largest - 1)
    assert message in bbos(*command.split(), "-o", "out", fails=True).stderr


def expanding(head, unit, mebibytes):
    """Write a small gzip file that holds a huge text."""
    piece = gzip.compress(unit.encode() * -(-(1 << 20) // len(unit)))
    Path("huge").write_bytes(gzip.compress(head.encode()) + piece * mebibytes)


def test_a_text_is_refused_at_the_word_that_passes_the_limit(bbos, monkeypatch):
    monkeypatch.setattr("bbos_asr.text.spellings.MAX_WORDS", 70_000)
    Path("many").write_text("".join(f"W{number}X\n" for number in range(69_997)))
    bbos("train", "wb", "many", "-o", "out")
    Path("many").write_text("".join(f"W{number}X\n" for number in range(70_000)))
    assert "70,000 distinct words" in bbos("train", "wb", "many", "-o", "out", fails=True).stderr


def test_an_endless_word_list_is_not_read_to_its_end(bbos, monkeypatch):
    monkeypatch.setattr("bbos_asr.lm.vocabulary.MAX_WORDS", 100)
    Path("huge").write_text("A\n" * 101 + "\0")
    failed = bbos("train", "wb", "text", "--vocab", "huge", "-o", "out", fails=True)
    assert "may list 100 words" in failed.stderr


def under_a_cap(command):
    """What a command that fails says, given 3 GiB of address space."""
    done = subprocess.run(
        [sys.executable, "-m", "bbos_asr", "-q", *command.split()],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (3 << 30, 3 << 30)),
    )
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    assert not Path("out").exists()
    return done.stderr


@pytest.mark.parametrize(
    ("command", "head", "unit", "mebibytes", "message"),
    [
        ("train kn huge -o out", "A\n", "A B ", 256, "huge:2: a line may hold 256 MiB"),
        ("ppl huge text", "\\data\\\n", "A", 8000, "huge:2: a line may hold 256 MiB"),
        ("prepare vocab huge -o out", "", "A B ", 8000, "huge:1: a line may hold 256 MiB"),
        ("score huge text", "u A\nv ", "A ", 8000, "huge:2: a line may hold 256 MiB"),
        ("rescore huge -o out", TABLE, "u\t-1\tA\n", 8000, "huge: an N-best list may hold"),
        ("rescore huge -o out", SLF, "J=0 S=0 E=1 W=A\n", 513, "one lattice may take 512 MiB"),
        ("rescore huge -o out", "u\n", f"0 1 A 1,1,{'1_' * 500}1\n", 8000, "may take 512 MiB"),
        ("score huge text", "", f"u {'A' * 1000}\n", 8000, "Error: out of memory."),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_small_file_that_expands(command, head, unit, mebibytes, message):
    expanding(head, unit, mebibytes)
    assert message in under_a_cap(command)


def caused_by(cause):
    error = MissingDependencyError("cannot import it. Install it.")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        OSError(errno.ENOMEM, "Cannot allocate memory"),
        RuntimeError("can't start new thread"),
        RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 8 bytes"),
        caused_by(ImportError("libtorch.so: failed to map segment from shared object")),
    ],
)
def test_each_way_to_run_out_of_memory_gets_the_same_message(error, bbos, monkeypatch):
    def fail(*arguments):
        raise error

    monkeypatch.setattr("bbos_asr.data.text.prepare_vocabulary", fail)
    assert "out of memory" in bbos("prepare", "vocab", "text", "-o", "out", fails=True).stderr
