"""A text file as large blocks of whole lines, for kernels to scan."""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from bbos_asr.errors import InputError
from bbos_asr.io.files import MAX_LINE_BYTES, NOT_UTF8, StrPath, rest_of_line
from bbos_asr.kernel import Bytes

BLOCK_BYTES = 1 << 21
PADDING = b"\n" * 16  # kernels load eight bytes at a time, and so read past the last word


@dataclass(frozen=True)
class Block:
    """`data[start:stop]` is valid UTF-8 and ends in a line feed. Padding follows it."""

    data: bytearray
    start: int
    stop: int
    first_line: int
    lines: int

    @property
    def array(self) -> Bytes:
        return np.frombuffer(self.data, np.uint8)

    @property
    def text(self) -> str:
        """Its lines, without the last line feed."""
        return self.data[self.start : self.stop - 1].decode()

    def line_at(self, offset: int) -> int:
        """The number, in the file, of the line that holds `data[offset]`."""
        return self.first_line + _count_lines(self.data, self.start, offset)

    def text_at(self, offset: int) -> str:
        """The start of that line, for a message."""
        first = self.data.rfind(b"\n", 0, offset) + 1
        line = self.data[first : self.data.index(b"\n", offset)]
        return line[:80].decode(errors="ignore").strip()

    def part(self, start: int, stop: int) -> Block:
        """The whole lines between two offsets."""
        before = _count_lines(self.data, self.start, start)
        lines = self.lines - before - _count_lines(self.data, stop, self.stop)
        return Block(self.data, start, stop, self.first_line + before, lines)


def _count_lines(data: bytearray, start: int, stop: int) -> int:
    """Several times faster than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8)[start:stop] == ord("\n")))


def read_blocks(stream: BinaryIO, path: StrPath) -> Iterator[Block]:
    """Yield the stream's lines, with Unix line ends and no byte order marks."""
    line = 1
    while data := _whole_lines(stream, path, line):
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        fault = data.find(b"\0")
        if fault < 0 and not data.isascii():
            data = data.replace(codecs.BOM_UTF8, b"")
            try:
                data.decode()
            except UnicodeDecodeError as error:
                fault = error.start
        if fault >= 0:
            raise InputError(NOT_UTF8, path, line + data.count(b"\n", 0, fault))
        stop = len(data) + (not data.endswith(b"\n"))  # the padding ends a last line
        data += PADDING
        block = Block(data, 0, stop, line, _count_lines(data, 0, stop))
        line += block.lines
        yield block


def _whole_lines(stream: BinaryIO, path: StrPath, line: int) -> bytearray:
    """About a block's worth of bytes, up to a line's end. `line` is the first one's number."""
    data = bytearray(BLOCK_BYTES)
    del data[stream.readinto(data) :]  # type: ignore[attr-defined]
    if (rest := rest_of_line(stream, data)) is None:
        raise InputError(
            f"a line may hold {MAX_LINE_BYTES >> 20} MiB. Put one sentence on each line.",
            path,
            line + data.count(b"\n"),
        )
    data += rest
    return data
