"""A hash table from a word's bytes to its id, for use inside kernels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bbos_asr.errors import InputError
from bbos_asr.kernel import Bytes, Ints, Keys, inline, tight_kernel
from bbos_asr.text.blocks import PADDING
from bbos_asr.text.scan import NEWLINE, copy_bytes, load8, word_end

MAX_WORDS = 1 << 24

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class SpellingTable(NamedTuple):
    """Open addressing. A slot holds a word's first eight bytes, so most probes end there."""

    slots: Keys  # (capacity, 2): the first bytes; length << 32 | id, or 0 while the slot is free
    spellings: Bytes  # each word, then a line feed
    offsets: Ints  # where each word starts in `spellings`
    size: Ints  # one element: the number of words

    @property
    def words(self) -> list[str]:
        return self.spellings[: self.offsets[self.size[0]]].tobytes().decode().split("\n")[:-1]


def spelling_table(
    words: Sequence[str], spare_words: int = 0, spare_bytes: int = 0
) -> SpellingTable:
    """A table of distinct words, with room for that many more."""
    return _table_of(*spell(words), spare_words, spare_bytes)


def grown(table: SpellingTable, spare_bytes: int) -> SpellingTable:
    """A roomier copy, for when `add_word` has found the table full."""
    words = int(table.size[0])
    spare_words = min(words, MAX_WORDS - words)
    return _table_of(table.spellings, table.offsets[: words + 1], spare_words, spare_bytes)


def _table_of(text: Bytes, offsets: Ints, spare_words: int, spare_bytes: int) -> SpellingTable:
    if (words := len(offsets) - 1) > MAX_WORDS:
        raise InputError(f"the input may hold {MAX_WORDS:,} distinct words. Is it text?")
    capacity = 1 << (2 * (words + spare_words) + 2).bit_length()
    table = SpellingTable(
        np.zeros((capacity, 2), np.uint64),
        np.zeros(2 * int(offsets[-1]) + len(PADDING) + spare_bytes, np.uint8),
        np.zeros(min(capacity // 2, max(words + spare_words, MAX_WORDS) + 1) + 1, np.int64),
        np.zeros(1, np.int64),
    )
    _add_all(table, text, offsets)
    return table


def spell(words: Sequence[str]) -> tuple[Bytes, Ints]:
    """The words in UTF-8, a line each, and where each starts and the last ends."""
    text = np.frombuffer(bytearray("\n".join([*words, ""]).encode() + PADDING), np.uint8)
    return text, np.concatenate([[0], np.flatnonzero(text == NEWLINE)[: len(words)] + 1])


@inline
def _piece(data: Bytes, at: int, end: int) -> np.uint64:
    """Up to eight bytes from `at`, but none from `end` on."""
    unwanted_bits = np.uint64(64 - 8 * min(end - at, 8))
    return load8(data, at) << unwanted_bits


@inline
def _slot(table: SpellingTable, data: Bytes, start: int, end: int) -> int:
    """The slot that holds this word, or the free one where it belongs."""
    head = _piece(data, start, end)
    digest = head
    for at in range(start + 8, end, 8):
        digest = digest * _MULTIPLIER + (digest >> np.uint64(29)) + _piece(data, at, end)
    digest = (digest ^ (digest >> np.uint64(32))) * _MULTIPLIER
    mask = len(table.slots) - 1
    slot = int(np.int64(digest >> np.uint64(36))) & mask
    while table.slots[slot, 1] != 0:
        entry = np.int64(table.slots[slot, 1])
        if table.slots[slot, 0] == head and entry >> 32 == end - start:
            same = True
            for at in range(start + 8, end, 8):
                shift = table.offsets[entry & 0xFFFFFFFF] - start
                same &= _piece(data, at, end) == _piece(table.spellings, at + shift, end + shift)
            if same:
                break
        slot = (slot + 1) & mask
    return slot


@inline
def find_word(table: SpellingTable, data: Bytes, start: int, end: int) -> int:
    """The id of `data[start:end]`, or -1."""
    entry = int(np.int64(table.slots[_slot(table, data, start, end), 1]))
    return entry & 0xFFFFFFFF if entry else -1


@inline
def add_word(table: SpellingTable, data: Bytes, start: int, end: int) -> int:
    """The id of `data[start:end]`, which is added if it is new; -1 if the table is full."""
    slot = _slot(table, data, start, end)
    if table.slots[slot, 1] != 0:
        return int(np.int64(table.slots[slot, 1])) & 0xFFFFFFFF
    word = table.size[0]
    at = table.offsets[word]
    if word + 1 == len(table.offsets) or at + end - start + 9 > len(table.spellings):
        return -1
    at = copy_bytes(data, start, end - start, table.spellings, at)
    table.spellings[at] = NEWLINE
    table.offsets[word + 1] = at + 1
    table.slots[slot, 0] = _piece(data, start, end)
    table.slots[slot, 1] = (end - start) << 32 | word
    table.size[0] = word + 1
    return word


@tight_kernel
def _add_all(table: SpellingTable, text: Bytes, offsets: Ints) -> None:
    for word in range(len(offsets) - 1):
        add_word(table, text, offsets[word], word_end(text, offsets[word]))
