"""Lines of words as 64-bit keys, made in NumPy without a Python object for any word.

A word of up to eight bytes is its own key. A longer one is hashed, so two distinct words have
one chance in 2**64 of comparing equal.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bbos_asr.arrays.ragged import Integers, Sequences
from bbos_asr.parallel import thread_map

Keys = NDArray[np.uint64]

_PIECE_BYTES = 1 << 19
_LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)


class Lines(NamedTuple):
    """The lines that are not blank: the keys of their words, and where each begins in the text."""

    keys: Sequences
    positions: Integers


def split_lines(text: bytes) -> Lines:
    """Part `text`, which ends in a newline, at newlines and then at ASCII blanks."""

    def split_piece(span: tuple[int, int]) -> tuple[Integers, Integers, Integers]:
        """The keys of a piece's words, and the length and position of each of its lines."""
        start, stop = span
        piece = b"".join([b"\n", memoryview(text)[start:stop], bytes(8)])
        characters = np.frombuffer(piece, np.uint8)
        inside = characters > ord(" ")
        edges = np.flatnonzero(inside[1:] != inside[:-1])
        word_starts = edges[::2] + 1
        word_sizes = edges[1::2] - edges[::2]

        words_before = np.searchsorted(word_starts, np.flatnonzero(characters == ord("\n")))
        lengths = np.diff(words_before)
        first_words = words_before[:-1][lengths > 0]
        positions = word_starts[first_words] + (start - 1)
        return _keys(piece, word_starts, word_sizes), lengths[lengths > 0], positions

    pieces = thread_map(split_piece, _spans(text))
    keys, lengths, positions = map(np.concatenate, zip(*pieces, strict=True))
    return Lines(Sequences(keys, np.cumsum(lengths) - lengths, lengths), positions)


def _spans(text: bytes) -> Iterator[tuple[int, int]]:
    """Whole lines, in pieces that fit the processor's cache."""
    start = 0
    while start < len(text):
        stop = text.find(b"\n", start + _PIECE_BYTES) + 1 or len(text)
        yield start, stop
        start = stop


def _keys(piece: bytes, starts: Integers, sizes: Integers) -> Integers:
    """A long word is cut into parts of eight bytes, each hashed with its place, and summed."""
    eight_bytes_at: Keys = np.ndarray(len(piece) - 7, "<u8", piece, strides=(1,))
    keys = eight_bytes_at[starts] & _LOW_BYTES.take(sizes, mode="clip")
    long = np.flatnonzero(sizes > 8)
    if len(long):
        counts = (sizes[long] + 7) // 8
        firsts = np.cumsum(counts) - counts
        skipped = 8 * (np.arange(counts.sum()) - np.repeat(firsts, counts))
        parts = eight_bytes_at[np.repeat(starts[long], counts) + skipped]
        parts &= _LOW_BYTES.take(np.repeat(sizes[long], counts) - skipped, mode="clip")
        parts += (skipped + 1).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        keys[long] = np.add.reduceat(_scramble(parts), firsts)
    return keys


def _scramble(values: Keys) -> Keys:
    """The last step of SplitMix64: every bit of the input moves every bit of the output."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        values ^= values >> np.uint64(shift)
        values *= np.uint64(factor)
    return values
