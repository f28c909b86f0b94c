"""Reading plain or compressed input, and writing output that is either whole or absent."""

from __future__ import annotations

import io
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import compress
from pathlib import Path
from typing import BinaryIO, TextIO

from xopen import xopen

from bbos_asr.errors import InputError
from bbos_asr.io.scratch import scratch_folder

StrPath = str | os.PathLike[str]

MAX_LINE_BYTES = 1 << 28
_BLOCK_CHARACTERS = 1 << 18
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")
LINE_TOO_LONG = f"a line may hold {MAX_LINE_BYTES >> 20} MiB. Check the file, or split the line."
NOT_UTF8 = "this is not UTF-8 text. Save it as UTF-8, or convert it with iconv."

# Words part at ASCII blanks alone, as in Kaldi: a no-break space belongs to its word.
split_words = re.compile(r"[^\x00-\x20]+").findall


def cache_dir() -> Path:
    """Where downloads and derived data are kept between runs."""
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("BBOS_ASR_CACHE") or base / "bbos-asr")


class _Source(io.RawIOBase):
    """Fills each read, even from a slow pipe, and gives read errors the name of their file."""

    def __init__(self, stream: BinaryIO, path: StrPath) -> None:
        self._stream, self._path = stream, path

    def readable(self) -> bool:
        return True

    def readall(self) -> bytes:
        """In large pieces: the inherited method takes 8 KiB at a time."""
        return b"".join(iter(lambda: self.read(1 << 20), b""))

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        try:
            return self._stream.readinto(buffer)  # type: ignore[attr-defined]
        except (InputError, MemoryError):
            raise
        except Exception as error:  # each decompressor has error classes of its own
            raise InputError(
                f"the file is cut short or damaged ({error}). Copy or create it again.", self._path
            ) from error


@contextmanager
def open_bytes(path: StrPath) -> Iterator[io.BufferedReader]:
    """Open a plain or compressed file, or standard input for `-`. The stream can `peek`."""
    with ExitStack() as stack:
        is_stdin = os.fspath(path) == "-"
        file = sys.stdin.buffer if is_stdin else stack.enter_context(Path(path).open("rb"))
        # The first bytes tell the compression, whatever the name says.
        stream = stack.enter_context(xopen(io.BufferedReader(_Source(file, path)), "rb", threads=0))
        yield io.BufferedReader(_Source(stream, path), 1 << 16)


def read_lines(path: StrPath) -> Iterator[tuple[int, str]]:
    """Yield the number and stripped text of each line that is not blank."""
    for first_number, lines in read_line_blocks(path):
        yield from compress(enumerate(lines, first_number), lines)


def read_line_blocks(path: StrPath) -> Iterator[tuple[int, list[str]]]:
    """Yield many stripped lines at a time, blank ones too, after the number of the first."""
    with open_bytes(path) as stream:
        text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="surrogateescape")
        number = 1
        while block := text.read(min(_BLOCK_CHARACTERS, MAX_LINE_BYTES)):
            room = MAX_LINE_BYTES - (len(block) - block.rfind("\n") - 1)
            rest = text.readline(room)
            if len(rest) == room:
                raise InputError(LINE_TOO_LONG, path, number + block.count("\n"))
            block += rest
            fault = _NOT_TEXT.search(block) if "\0" in block or not block.isascii() else None
            lines = block.removesuffix("\n").split("\n")
            if fault:  # a reader may stop before it
                lines = lines[: block.count("\n", 0, fault.start())]
            # Files that were joined with `cat` keep a byte order mark at each seam.
            yield number, [line.strip(" \t\r\f\v\ufeff") for line in lines]
            number += len(lines)
            if fault:
                raise InputError(NOT_UTF8, path, number)


def rest_of_line(stream: BinaryIO, piece: bytes | bytearray) -> bytes | None:
    """What ends the last line of a `piece` that was just read, or None if that line is too long."""
    room = MAX_LINE_BYTES - (len(piece) - piece.rfind(b"\n") - 1)
    rest = stream.readline(room)
    return None if len(rest) == room else rest


@contextmanager
def atomic_path(path: StrPath) -> Iterator[Path]:
    """Give a scratch name that replaces `path` only if the block succeeds."""
    if Path(path).exists() and not Path(path).is_file():
        if Path(path).is_dir():
            raise InputError("this is a folder. Name a file to write.", path)
        yield Path(path)  # a device or a pipe, which must not be replaced
        return
    target = Path(path).resolve()
    with scratch_folder(target.parent, target.name, path) as folder:
        yield (scratch := folder / Path(path).name)
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)


@contextmanager
def write_bytes(path: StrPath) -> Iterator[BinaryIO]:
    """Write atomically, compressed as the name says; `-` is standard output."""
    if os.fspath(path) == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    with atomic_path(path) as scratch, xopen(scratch, "wb", threads=0) as stream:
        yield stream


@contextmanager
def write_text(path: StrPath) -> Iterator[TextIO]:
    """`write_bytes` for UTF-8 text with Unix line ends."""
    with write_bytes(path) as stream:
        text = io.TextIOWrapper(stream, encoding="utf-8", newline="\n")
        try:
            yield text
        finally:
            text.detach()
