"""Streams of Kaldi lattices: archives, pipes and scp lists."""

from __future__ import annotations

import io
import re
import subprocess
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import IO, Any

import numpy as np

from bbos_asr.decode.formats import kaldi_binary
from bbos_asr.decode.formats.kaldi_binary import BinaryLattice, parse_binary
from bbos_asr.decode.formats.kaldi_text import TextLattice, parse_text
from bbos_asr.decode.formats.unsorted import BATCH_ARCS, MAX_LATTICE_BYTES, TOO_LARGE, utterance_id
from bbos_asr.decode.lattice.lattices import Lattices
from bbos_asr.decode.lattice.origin import Origin
from bbos_asr.decode.lattice.symbol_table import SymbolTable
from bbos_asr.errors import InputError
from bbos_asr.io.files import NOT_UTF8, open_bytes, read_lines, split_words
from bbos_asr.io.openfst import MAGIC, read_header

Entry = tuple[str, BinaryLattice | TextLattice]

_MAX_KEY_BYTES = 1 << 12
_BLANKS = re.compile(rb"(?:\s|\xef\xbb\xbf)*+")
_BINARY_KEY = re.compile(rb"([^\x00-\x20]+) (?=\0B|" + MAGIC + b")")
# A line that starts with no state number is a key, and so is a lone number after a blank line.
_NEXT_KEY = re.compile(rb"\n(?:[ \t]*+(?!\d+(?:\s|\Z))(?=\S)|[ \t\r]*+\n(?=[ \t]*+\d+[ \t\r]*\n))")
_BLANK_LAST_LINE = re.compile(rb"\n[ \t\r]*\n\s*\Z")


def read_archive(stream: IO[Any], name: str, table: SymbolTable) -> Iterator[Lattices]:
    return _batches(_Reader(stream, name).entries(), name, table)


def read_pipe(command: str, table: SymbolTable) -> Iterator[Lattices]:
    """Read what a shell command prints, as Kaldi does with `ark:command |`."""
    with subprocess.Popen(command, shell=True, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        yield from read_archive(process.stdout, command, table)
    if process.returncode:
        raise InputError(f"the command failed with status {process.returncode}.", command)


def read_scp(path: str, table: SymbolTable) -> Iterator[Lattices]:
    def entries() -> Iterator[Entry]:
        for number, line in read_lines(path):
            match = re.fullmatch(r"(\S+)\s+(.*?[^|])(?::(\d{1,18}))?", line)
            if match is None:
                raise InputError(
                    "expected `id file` or `id file:offset`. Commands in a list are not run: "
                    "write their output to an archive with lattice-copy.",
                    path,
                    number,
                )
            key, file, offset = match.groups()
            if not Path(file).is_file():
                raise InputError(f"there is no file {file}. Mend the path.", path, number)
            with open_bytes(file) if offset is None else Path(file).open("rb") as stream:
                if offset is not None:
                    stream.seek(int(offset), io.SEEK_SET)
                yield key, _Reader(stream, file, 1 << 15).lattice(key)

    return _batches(entries(), path, table)


def _batches(entries: Iterable[Entry], name: str, table: SymbolTable) -> Iterator[Lattices]:
    by_words = by_ids = False
    for _, run in groupby(entries, lambda entry: getattr(entry[1], "arc_type", "text")):
        while batch := _next_batch(run):
            ids, lattices = map(list, zip(*batch, strict=True))
            if isinstance(lattices[0], BinaryLattice):
                unsorted = parse_binary(ids, lattices)
            else:
                unsorted = parse_text(ids, lattices, name, by_words)
                by_words = unsorted.spellings is not None
            if by_words and by_ids:
                raise InputError(
                    f"the lattices from {ids[0]} on have words, and earlier ones only numbers. "
                    "Write the whole archive with word ids.",
                    name,
                )
            by_ids |= not by_words and bool((unsorted.arcs.word > 0).any())
            yield unsorted.checked(table, Origin("kaldi", name))


def _next_batch(entries: Iterator[Entry]) -> list[tuple[str, Any]]:
    batch, arcs = [], 0
    for key, lattice in entries:
        batch.append((key, lattice))
        is_binary = isinstance(lattice, BinaryLattice)
        arcs += 1 + (lattice.num_arcs if is_binary else lattice.text.count(b"\n"))  # type: ignore[union-attr]
        if arcs >= BATCH_ARCS:
            break
    return batch


class _Reader:
    """Cuts a stream into lattices, holding only a little more than one of them."""

    def __init__(self, stream: IO[Any], name: str, step: int = 1 << 20) -> None:
        self._stream, self._name, self._step = stream, name, step
        self._buffer, self._at, self._line = b"", 0, 1

    def _read_more(self) -> bool:
        rest = self._buffer[self._at :]
        if len(rest) >= MAX_LATTICE_BYTES:
            raise InputError(TOO_LARGE, self._name)
        more = self._stream.read(min(max(self._step, len(rest)), MAX_LATTICE_BYTES - len(rest)))
        self._buffer, self._at = rest + more, 0
        return bool(more)

    def _look_ahead(self) -> bytes:
        if len(self._buffer) - self._at < _MAX_KEY_BYTES:
            self._read_more()
        return self._buffer[self._at : self._at + _MAX_KEY_BYTES]

    def _take(self, size: int) -> bytes:
        text = self._buffer[self._at : self._at + size]
        self._at, self._line = self._at + size, self._line + text.count(b"\n")
        return text

    def entries(self) -> Iterator[Entry]:
        closed = True
        while ahead := self._look_ahead():
            if blanks := _BLANKS.match(ahead).end():  # type: ignore[union-attr]
                self._take(blanks)
                continue
            binary = _BINARY_KEY.match(ahead)
            try:
                key = self._take(binary.end() if binary else len(ahead.split(b"\n")[0])).decode()
            except UnicodeDecodeError:
                raise InputError(f"an id is damaged, or {NOT_UTF8}", self._name) from None
            if len(split_words(key)) > (2 if closed else 1) or len(key) == _MAX_KEY_BYTES:
                raise InputError(
                    f"expected an utterance id or an arc, not {key[:40]!r}. "
                    "If the archive is damaged, create it again.",
                    self._name,
                    self._line,
                )
            lattice = self.lattice(utterance_id(key))
            closed = isinstance(lattice, BinaryLattice) or lattice.closed
            yield utterance_id(key), lattice

    def lattice(self, key: str) -> BinaryLattice | TextLattice:
        ahead = self._look_ahead()
        if ahead.startswith(b"\0B"):
            self._at, ahead = self._at + 2, ahead[2:]
            if not ahead.startswith(MAGIC):
                raise InputError(f"{key} is no lattice. Give a lattice archive.", self._name)
        return self._binary(key) if ahead.startswith(MAGIC) else self._text()

    def _text(self) -> TextLattice:
        while not (match := _NEXT_KEY.search(self._buffer, self._at)) and self._read_more():
            pass
        line = self._line
        text = self._take((match.end() if match else len(self._buffer)) - self._at)
        return TextLattice(text, line, bool(_BLANK_LAST_LINE.search(text[-64:])))

    def _binary(self, key: str) -> BinaryLattice:
        cut = f"the archive is cut short or damaged in {key}. Copy or create it again."
        while True:
            try:
                header, body_at = read_header(self._buffer, self._at, self._name)
                break
            except InputError as error:  # a header with symbol tables can be long
                if not self._read_more():
                    raise InputError(cut, self._name) from error
        if header.fst_type != "vector" or header.arc_type not in kaldi_binary.ARC_TYPES:
            raise InputError(
                f"{key} is an FST with {header.arc_type[:40]!r} arcs. Give a lattice archive.",
                self._name,
            )
        if not -1 <= header.start < header.num_states:
            raise InputError(cut, self._name)
        self._at = body_at
        while True:
            cells = np.frombuffer(
                self._buffer, "<i4", (len(self._buffer) - self._at) // 4, self._at
            )
            size, arcs = kaldi_binary.measure(cells, header.arc_type, header.num_states)
            if size >= 0:
                self._at += 4 * size
                return BinaryLattice(
                    cells[:size], header.arc_type, header.start, header.num_states, arcs
                )
            if size == kaldi_binary.DAMAGED or not self._read_more():
                raise InputError(cut, self._name)
