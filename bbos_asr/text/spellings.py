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
_HEAD, _ENTRY = 0, 1  # a slot's columns
_ID_BITS = 32
_ID_MASK = (1 << _ID_BITS) - 1


class SpellingTable(NamedTuple):
    """Open addressing. A slot holds a word's first eight bytes, its head: most probes end there."""

    slots: Keys  # (capacity, 2): the head, and an entry of length and id that is 0 while free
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


def merged(table: SpellingTable, other: SpellingTable) -> tuple[SpellingTable, Ints]:
    """`table`, or a roomier copy, with the words of `other` added; and their ids in it."""
    offsets = other.offsets[: other.size[0] + 1]
    ids = np.empty(other.size[0], np.int32)
    while not _add_all(table, other.spellings, offsets, ids):
        table = grown(table, int(offsets[-1]))
    return table, ids


def _table_of(text: Bytes, offsets: Ints, spare_words: int, spare_bytes: int) -> SpellingTable:
    if (words := len(offsets) - 1) > MAX_WORDS:
        raise InputError(f"the input may hold {MAX_WORDS:,} distinct words. Is it text?")
    capacity = 1 << (2 * (words + spare_words) + 2).bit_length()
    most_words = min(capacity // 2, max(words + spare_words, MAX_WORDS) + 1)
    table = SpellingTable(
        slots=np.zeros((capacity, 2), np.uint64),
        spellings=np.zeros(2 * int(offsets[-1]) + len(PADDING) + spare_bytes, np.uint8),
        offsets=np.zeros(most_words + 1, np.int64),
        size=np.zeros(1, np.int64),
    )
    _add_all(table, text, offsets, np.empty(words, np.int32))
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
def _hash(head: np.uint64, data: Bytes, start: int, end: int) -> int:
    digest = head
    for at in range(start + 8, end, 8):
        digest = digest * _MULTIPLIER + (digest >> np.uint64(29)) + _piece(data, at, end)
    digest = (digest ^ (digest >> np.uint64(32))) * _MULTIPLIER
    return int(np.int64(digest >> np.uint64(36)))


@inline
def _slot(table: SpellingTable, data: Bytes, start: int, end: int) -> int:
    """The slot that holds this word, or the free one where it belongs."""
    head = _piece(data, start, end)
    mask = len(table.slots) - 1
    slot = _hash(head, data, start, end) & mask
    while table.slots[slot, _ENTRY] != 0:
        entry = np.int64(table.slots[slot, _ENTRY])
        if table.slots[slot, _HEAD] == head and entry >> _ID_BITS == end - start:
            same = True
            for at in range(start + 8, end, 8):
                shift = table.offsets[entry & _ID_MASK] - start
                same &= _piece(data, at, end) == _piece(table.spellings, at + shift, end + shift)
            if same:
                break
        slot = (slot + 1) & mask
    return slot


@inline
def _word_in(table: SpellingTable, slot: int) -> int:
    """The id that a slot holds, or -1 if it is free."""
    entry = int(np.int64(table.slots[slot, _ENTRY]))
    return entry & _ID_MASK if entry else -1


@inline
def find_word(table: SpellingTable, data: Bytes, start: int, end: int) -> int:
    """The id of `data[start:end]`, or -1."""
    return _word_in(table, _slot(table, data, start, end))


@inline
def add_word(table: SpellingTable, data: Bytes, start: int, end: int) -> int:
    """The id of `data[start:end]`, which is added if it is new; -1 if the table is full."""
    slot = _slot(table, data, start, end)
    if table.slots[slot, _ENTRY] != 0:
        return _word_in(table, slot)
    word = table.size[0]
    length = end - start
    at = table.offsets[word]
    room_bytes = len(table.spellings) - at - 9  # less a line feed, and what `copy_bytes` overruns
    if word + 1 == len(table.offsets) or length > room_bytes:
        return -1
    at = copy_bytes(data, start, length, table.spellings, at)
    table.spellings[at] = NEWLINE
    table.offsets[word + 1] = at + 1
    table.slots[slot, _HEAD] = _piece(data, start, end)
    table.slots[slot, _ENTRY] = length << _ID_BITS | word
    table.size[0] = word + 1
    return word


@tight_kernel
def _add_all(table: SpellingTable, text: Bytes, offsets: Ints, ids: Ints) -> bool:
    """Add words as `spell` gives them, and note their ids. Returns whether all had room."""
    for word in range(len(ids)):
        ids[word] = add_word(table, text, offsets[word], word_end(text, offsets[word]))
        if ids[word] < 0:
            return False
    return True
