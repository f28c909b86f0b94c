"""Reading and writing CoNLL-U."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from bbos_asr.annotate.treebank import (
    COLUMNS,
    ROOT,
    Column,
    Treebank,
    concatenate,
    depths,
    join_pieces,
)
from bbos_asr.errors import InputError
from bbos_asr.io.files import NOT_UTF8, StrPath, open_bytes, write_text
from bbos_asr.kernel import Bytes, Ints, inline, kernel
from bbos_asr.parallel import thread_map

BLOCK_BYTES = 1 << 23
MAX_SENTENCE_BYTES = 1 << 26

_FIELDS, _HEAD_FIELD = 10, 6
_STRING_FIELDS = (1, 2, 3, 4, 5, 7)
_TAB, _NEWLINE, _SPACE, _HASH, _DASH, _DOT, _ZERO, _UNDERSCORE = b"\t\n #-.0_"
# The rows of a scanned block, after one for each of COLUMNS.
_FORM = COLUMNS.index("form")
_HEAD, _LINE, _POSITION, _SURFACE, _ROWS = range(len(COLUMNS), len(COLUMNS) + 5)
_INSIDE_RANGE = -1

_BAD_FIELDS, _BAD_ID, _BAD_HEAD, _BAD_RANGE = range(1, 5)
_FAULTS = {
    _BAD_FIELDS: "a CoNLL-U token has 10 fields, none empty, with a tab between them.",
    _BAD_ID: "token ids must run 1, 2, 3 and so on, with a blank line between sentences.",
    _BAD_HEAD: "HEAD must be 0, _ or the id of a token in the same sentence.",
    _BAD_RANGE: "a range such as 3-4 must be followed by each of its words.",
}
_BLANK_LINE = re.compile(rb"\n[ \t\r]*\n")
_TOKEN_LINE = re.compile(rb"\d+(-\d+|\.\d+)?(\t[^\t]+){5}\t(\d+|_)\t")


def looks_like_conllu(start: bytes) -> bool:
    """Whether the first bytes of a file, after any comments, are a CoNLL-U token."""
    lines = (line.strip() for line in start.removeprefix(codecs.BOM_UTF8).splitlines())
    first = next((line for line in lines if line and not line.startswith(b"#")), b"")
    return _TOKEN_LINE.match(first) is not None


def read_conllu(path: StrPath) -> Treebank:
    """Read a treebank. A multiword range becomes one token, and empty nodes are passed over."""
    with open_bytes(path) as stream:
        parsed = thread_map(lambda block: _parse(*block, path), _blocks(stream, path))
        parts = [part for part in parsed if part is not None]
    if not parts:
        raise InputError("there are no sentences. Give CoNLL-U with at least one.", path)
    return concatenate(parts)


def _blocks(stream: io.BufferedReader, path: StrPath) -> Iterator[tuple[bytes, int]]:
    """Yield runs of whole sentences, each with the number of its first line."""
    rest, line = b"", 1
    while more := stream.read(BLOCK_BYTES):
        cut = _BLANK_LINE.search(more, max(len(more) - (1 << 16), 0)) or _BLANK_LINE.search(more)
        if cut is None:
            rest += more
            if len(rest) > MAX_SENTENCE_BYTES:
                limit = f"a sentence may hold {MAX_SENTENCE_BYTES >> 20} MiB"
                raise InputError(f"{limit}. Put a blank line after each.", path, line)
            continue
        block, rest = rest + more[: cut.end()], more[cut.end() :]
        yield block, line
        line += block.count(b"\n")
    yield rest, line


def _parse(block: bytes, first_line: int, path: StrPath) -> Treebank | None:
    try:
        if not block.isascii():
            block.decode()
    except UnicodeDecodeError as error:
        line = first_line + block.count(b"\n", 0, error.start)
        raise InputError(NOT_UTF8, path, line) from None
    if b"\r" in block:
        block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    block = block.replace(codecs.BOM_UTF8, b"") + b"\n\n"
    most_tokens = min(block.count(b"\n"), len(block) // (2 * _FIELDS) + 1)
    most_strings = len(COLUMNS) * most_tokens
    rows = np.empty((_ROWS, most_tokens), np.int32)
    spans = np.empty((most_strings, 2), np.int32)
    table = np.zeros(2 << most_strings.bit_length(), np.int32)
    count, strings, fault, line = _scan(np.frombuffer(block, np.uint8), rows, spans, table)
    if fault:
        raise InputError(_FAULTS[fault], path, first_line + line)
    if count == 0:
        return None
    rows = rows[:, :count]
    head = rows[_HEAD].copy()
    if (cyclic := np.flatnonzero(depths(head) < 0)).size:
        line = first_line + int(rows[_LINE, cyclic[0]])
        raise InputError("the heads form a cycle. One token must have HEAD 0.", path, line)
    values = [block[start:end].decode() for start, end in spans[:strings].tolist()]
    offsets = np.append(np.flatnonzero(rows[_POSITION] == 1), count)
    columns: dict[str, Any] = {
        name: Column.of(rows[row], values) for row, name in enumerate(COLUMNS)
    }
    words = Treebank(offsets, head=head, **columns)
    firsts = np.flatnonzero(rows[_SURFACE] != _INSIDE_RANGE)
    if len(firsts) == count:
        return words
    return join_pieces(words, firsts, Column.of(rows[_SURFACE, firsts], values))


@inline
def _number(text: Bytes, at: int) -> tuple[int, int]:
    """The number written at `at`, or -1, and the position after it."""
    value, start = 0, at
    while _ZERO <= text[at] <= _ZERO + 9 and at - start < 9:
        value, at = 10 * value + text[at] - _ZERO, at + 1
    return (value if at > start else -1), at


@inline
def _intern(text: Bytes, start: int, end: int, spans: Ints, table: Ints, strings: int) -> int:
    """The id of `text[start:end]`, which is `strings` if it is new."""
    code = 0
    for at in range(start, end):
        code = (code ^ text[at]) * 0x100000001B3
    slot = (code * 0x2545F4914F6CDD1D >> 32) & (len(table) - 1)
    while table[slot]:
        known = table[slot] - 1
        if spans[known, 1] - spans[known, 0] == end - start:
            at, shift = start, spans[known, 0] - start
            while at < end and text[at] == text[at + shift]:
                at += 1
            if at == end:
                return known
        slot = (slot + 1) & (len(table) - 1)
    table[slot] = strings + 1
    spans[strings, 0], spans[strings, 1] = start, end
    return strings


@inline
def _split(text: Bytes, at: int, starts: Ints) -> tuple[bool, int]:
    """Find the fields of the line at `at`. Return whether they are sound, and the line's end."""
    fields, sound = 1, True
    starts[0] = at
    while text[at] != _NEWLINE:
        if text[at] == _TAB and fields < _FIELDS:
            sound &= at > starts[fields - 1]
            starts[fields] = at + 1
            fields += 1
        at += 1
    return sound and fields == _FIELDS, at


@kernel
def _scan(text: Bytes, rows: Ints, spans: Ints, table: Ints) -> tuple[int, int, int, int]:
    """Fill `rows` from text that ends in a blank line. Return tokens, strings, fault and line."""
    starts = np.zeros(_FIELDS, np.int64)
    count = strings = first = range_end = 0
    at = line = surface = -1
    while at + 1 < len(text):
        at, line = at + 1, line + 1
        while text[at] <= _SPACE and text[at] != _NEWLINE:
            at += 1
        lead = text[at]
        sound, at = _split(text, at, starts)
        if lead == _NEWLINE:
            if range_end > count - first:
                return count, strings, _BAD_RANGE, line - 1
            for token in range(first, count):
                if rows[_HEAD, token] >= count:
                    return count, strings, _BAD_HEAD, rows[_LINE, token]
            first, range_end = count, 0
        if lead in (_NEWLINE, _HASH):
            continue
        if not sound or count == rows.shape[1]:
            return count, strings, _BAD_FIELDS, line
        position, after = _number(text, starts[0])
        if text[after] == _DOT:
            continue
        if position != count - first + 1 or text[after] not in (_TAB, _DASH):
            return count, strings, _BAD_ID, line
        if text[after] == _DASH:
            if range_end >= position or _number(text, after + 1)[0] <= position:
                return count, strings, _BAD_RANGE, line
            range_end = _number(text, after + 1)[0]
            surface = _intern(text, starts[1], starts[2] - 1, spans, table, strings)
            strings += surface == strings
            continue
        for row, field in enumerate(_STRING_FIELDS):
            found = _intern(text, starts[field], starts[field + 1] - 1, spans, table, strings)
            rows[row, count] = found
            strings += found == strings
        head, after = _number(text, starts[_HEAD_FIELD])
        if head < 0 and text[after] == _UNDERSCORE:
            head, after = 0, after + 1
        if text[after] != _TAB:
            return count, strings, _BAD_HEAD, line
        rows[_HEAD, count] = first + head - 1 if head else ROOT
        rows[_LINE, count], rows[_POSITION, count] = line, position
        rows[_SURFACE, count] = surface if position <= range_end else rows[_FORM, count]
        count, surface = count + 1, _INSIDE_RANGE
    return count, strings, 0, line


def write_conllu(treebanks: Treebank | Iterable[Treebank], path: StrPath) -> None:
    """Write a treebank, or the parts of one as they arrive."""
    with write_text(path) as stream:
        for treebank in [treebanks] if isinstance(treebanks, Treebank) else treebanks:
            stream.writelines(_format(treebank))


def _format(treebank: Treebank, step: int = 1 << 17) -> Iterator[str]:
    starts = treebank.sentence_starts()
    position = np.arange(treebank.tokens) - starts + 1
    head = np.where(treebank.head == ROOT, 0, treebank.head - starts + 1)
    numbers = list(map(str, range(int(position.max(initial=0)) + 1)))
    last = np.zeros(treebank.tokens, np.int8)
    last[treebank.offsets[1:] - 1] = 1
    fields = [
        Column(position, numbers),
        *(getattr(treebank, name) for name in COLUMNS[:-1]),
        Column(head, numbers),
        treebank.deprel,
        Column(last, ["_\t_\n", "_\t_\n\n"]),
    ]
    for first in range(0, treebank.tokens, step):
        cells = [field.strings(first, first + step) for field in fields]
        yield "".join(map("\t".join, zip(*cells, strict=True)))
