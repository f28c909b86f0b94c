"""Reading and writing text a column at a time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bbos_asr.arrays.ragged import offsets
from bbos_asr.errors import InputError
from bbos_asr.io.files import NOT_UTF8, StrPath
from bbos_asr.kernel import Bytes, Floats, Ints, Mask, kernel, tight_kernel
from bbos_asr.text.blocks import PADDING
from bbos_asr.text.scan import MINUS, NEWLINE, POINT, ZERO, leading_number, skip_blanks, word_end
from bbos_asr.text.spellings import SpellingTable, add_word, grown, spelling_table

BOM = b"\xef\xbb\xbf"
_USUAL_WORDS, _PADDING_BYTES = 1 << 12, len(PADDING)


@dataclass(frozen=True)
class TextColumn:
    """Pieces of a text: piece i is `text[begin[i]:end[i]]`."""

    text: Bytes
    begin: Ints
    end: Ints

    def __len__(self) -> int:
        return len(self.begin)

    def __getitem__(self, index: Any) -> TextColumn:
        return TextColumn(self.text, self.begin[index], self.end[index])

    @staticmethod
    def split(text: bytes) -> tuple[TextColumn, Ints]:
        """The runs between ASCII blanks, and the line that each is on, counted from 0."""
        array = np.frombuffer(text + PADDING, np.uint8)
        edges = np.flatnonzero(np.diff(array > 32, prepend=False, append=False))
        begin, end = edges[::2].copy(), edges[1::2].copy()
        return TextColumn(array, begin, end), np.searchsorted(np.flatnonzero(array == 10), begin)

    @staticmethod
    def of(strings: Sequence[str]) -> TextColumn:
        encoded = [string.encode() for string in strings]
        first = offsets([len(each) + 1 for each in encoded])
        text = np.frombuffer(b"\n".join(encoded) + PADDING, np.uint8)
        return TextColumn(text, first[:-1], first[1:] - 1)

    @staticmethod
    def of_numbers(values: Ints | Floats, decimals: int = 0) -> TextColumn:
        """Numbers in fixed point, without trailing zeros."""
        scaled = np.rint(np.clip(values * 10.0**decimals, -9e18, 9e18)).astype(np.int64)
        return _column(*_format(scaled, decimals))

    @staticmethod
    def join(*columns: TextColumn | str) -> TextColumn:
        """Each row's pieces side by side. A string is the same on every row."""
        rows = next(len(column) for column in columns if isinstance(column, TextColumn))
        spread = [
            TextColumn.of([c])[np.zeros(rows, int)] if isinstance(c, str) else c for c in columns
        ]
        first = offsets(sum(column.end - column.begin for column in spread))
        text, cursor = np.empty(first[-1], np.uint8), first[:-1].copy()
        for column in spread:
            _copy(column.text, column.begin, column.end, text, cursor)
        return _column(text, first)

    def runs(self, begin: Ints, end: Ints, separator: str = "") -> TextColumn:
        """For each i, the pieces from `begin[i]` up to `end[i]`, with `separator` between them."""
        joined = TextColumn.join(self, separator)
        first = np.append(joined.begin, len(joined.text))
        return TextColumn(joined.text, first[begin], first[end] - len(separator) * (end > begin))

    def blank_where(self, mask: Mask) -> TextColumn:
        return TextColumn(self.text, self.begin, np.where(mask, self.begin, self.end))

    def cut(self, separator: str) -> tuple[TextColumn, TextColumn, Mask]:
        """What comes before and after the first `separator`, and whether there is one."""
        places = np.append(np.flatnonzero(self.text == ord(separator)), len(self.text))
        place = np.minimum(places[np.searchsorted(places, self.begin)], self.end)
        after = TextColumn(self.text, np.minimum(place + 1, self.end), self.end)
        return TextColumn(self.text, self.begin, place), after, place < self.end

    def piece(self, index: int) -> bytes:
        return self.text[self.begin[index] : self.end[index]].tobytes()

    def numbers(self) -> Floats:
        """The value of each piece from `split` or `of`, or NaN where it is no number."""
        return _parse(self.text, self.begin, self.end)

    def naturals(self) -> Ints:
        """The value of each piece, or -1 where it is not a whole number from 0 to 2^31 - 1."""
        values = self.numbers()
        fits = (values >= 0) & (values < 1 << 31) & (values == np.floor(values))
        return np.where(fits, values, -1).astype(np.int64)

    def distinct(self, path: StrPath | None) -> tuple[Ints, list[str]]:
        """The distinct pieces as strings, and the place of each piece among them."""
        words = TextColumn.join(" ", self)  # the table takes no empty word
        text = np.append(words.text, np.frombuffer(PADDING, np.uint8))
        table = spelling_table([], len(self), len(text) + len(self) + len(PADDING))
        index = np.empty(len(self), np.int64)
        _intern(table, text, words.begin, words.end, index)
        try:
            return index, [word[1:] for word in table.words]
        except UnicodeDecodeError:
            raise InputError(NOT_UTF8, path) from None


def numbered_words(text: bytes, line_end: int) -> tuple[Ints, list[str]]:
    """Each word's place among the distinct ones, with `line_end` after each line; and those.

    `text` is UTF-8, and ends with a line feed.
    """
    array = np.frombuffer(text + PADDING, np.uint8)
    table = spelling_table([], _USUAL_WORDS, len(array))
    index = np.empty(len(text), np.int64)
    while (count := _intern_lines(table, array, line_end, index)) < 0:
        table = grown(table, len(array))
    return index[:count], table.words


def _column(text: Bytes, first: Ints) -> TextColumn:
    text.flags.writeable = False  # as text from a file is, so that each kernel compiles once
    return TextColumn(text, first[:-1], first[1:])


@kernel
def _parse(text: Bytes, begin: Ints, end: Ints) -> Floats:
    """NaN for a piece that is not one number from end to end."""
    values = np.empty(len(begin))
    for i in range(len(begin)):
        value, at = leading_number(text, begin[i])
        values[i] = value if at == end[i] else np.nan
    return values


@tight_kernel
def _intern(table: SpellingTable, text: Bytes, begin: Ints, end: Ints, index: Ints) -> None:
    """Add each piece to `table`, and write its number there to `index`."""
    for i in range(len(begin)):
        index[i] = add_word(table, text, begin[i], end[i])


@tight_kernel
def _intern_lines(table: SpellingTable, text: Bytes, line_end: int, index: Ints) -> int:
    """Add each word to `table`, fill `index` and return its length; -1 if the table is full."""
    at = count = 0
    while at < len(text) - _PADDING_BYTES:
        at = skip_blanks(text, at)
        if text[at] == NEWLINE:
            index[count], end = line_end, at + 1
        else:
            end = word_end(text, at)
            index[count] = add_word(table, text, at, end)
            if index[count] < 0:
                return -1
        at, count = end, count + 1
    return count


@kernel
def _format(scaled: Ints, decimals: int) -> tuple[Bytes, Ints]:
    """The text of each `scaled` / 10^`decimals`, and where each begins. Digits go right to left."""
    text, first = np.empty(22 * len(scaled), np.uint8), np.zeros(len(scaled) + 1, np.int64)
    for i in range(len(scaled)):
        value, places, at = abs(scaled[i]), decimals, first[i]
        while places and value % 10 == 0:
            value, places = value // 10, places - 1
        if scaled[i] < 0:
            text[at] = MINUS
            at += 1
        digits, rest = 0, value
        while rest or digits <= places:
            digits, rest = digits + 1, rest // 10
        at = first[i + 1] = at + digits + (places > 0)
        for digit in range(digits):
            if places and digit == places:
                at -= 1
                text[at] = POINT
            at -= 1
            text[at], value = ZERO + value % 10, value // 10
    return text[: first[-1]], first


@kernel
def _copy(text: Bytes, begin: Ints, end: Ints, output: Bytes, cursor: Ints) -> None:
    """Append piece i to row i of `output`, which ends at `cursor[i]` so far."""
    for i in range(len(begin)):
        for at in range(end[i] - begin[i]):
            output[cursor[i] + at] = text[begin[i] + at]
        cursor[i] += end[i] - begin[i]
