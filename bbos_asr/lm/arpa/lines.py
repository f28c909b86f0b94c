"""Parsing the n-gram lines of an ARPA file."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath
from bbos_asr.kernel import Bytes, Floats, Ints, tight_kernel
from bbos_asr.lm.model import IMPOSSIBLE_LOG10_PROB
from bbos_asr.lm.vocabulary import BOS, EOS
from bbos_asr.text.blocks import Block
from bbos_asr.text.scan import NEWLINE, parse_number, skip_blanks, word_end
from bbos_asr.text.spellings import SpellingTable, add_word, find_word

_ROUNDING = 1e-3  # IRSTLM rounds some log probabilities to just above zero
_BAD_NUMBER, _POSITIVE, _BAD_LENGTH, _UNLISTED, _STRAY_BACKOFF = range(1, 6)
_FAULTS = {
    _BAD_NUMBER: "a log probability or back-off weight is not a number, or the n-gram has more "
    "than {order} word(s). Mend or remove the line.",
    _POSITIVE: "a log probability is above zero. Mend the line, or write the model again.",
    _BAD_LENGTH: "expected a log probability, {order} word(s) and at most a back-off weight. "
    "If the file was cut short, copy it again.",
    _UNLISTED: "a word is not among the unigrams. List it there, or remove the line.",
    _STRAY_BACKOFF: "the highest order has a back-off weight, as when higher orders are cut from "
    "a file. The lower orders of a Kneser-Ney model do not work alone: retrain with "
    "--order {order}.",
}


class Lines(NamedTuple):
    """N-grams of one order, as the file lists them."""

    words: Ints  # a row for each n-gram
    log10_prob: Floats
    log10_backoff: Floats  # empty for the highest order
    line: Ints  # counted from the block's first; empty if each row has the next line

    def without(self, row: int) -> Lines:
        line = self.line if len(self.line) else np.arange(len(self.words), dtype=np.int32)
        kept = np.arange(len(self.words)) != row
        log10_backoff = self.log10_backoff[kept[: len(self.log10_backoff)]]
        return Lines(self.words[kept], self.log10_prob[kept], log10_backoff, line[kept])


def parse_lines(
    block: Block, order: int, is_highest: bool, table: SpellingTable, path: StrPath
) -> tuple[Lines, int]:
    """The block's n-grams, and how many more had `<s>` or `</s>` where no sentence can.

    Unigrams are added to the table, which must have room for them.
    """
    lines = Lines(
        np.empty((block.lines, order), np.int32),
        np.empty(block.lines, np.float32),
        np.empty(block.lines, np.float32),
        np.empty(block.lines, np.int32),
    )
    size, misplaced, fault, at = _parse(
        block.array, block.start, block.stop, table, is_highest, lines
    )
    if fault:
        message = _FAULTS[fault].format(order=order)
        raise InputError(f"{block.text_at(at)!r}: {message}", path, block.line_at(at))
    # Columns that say nothing are let go, since fresh memory is a large part of the time.
    is_dense = size == 0 or lines.line[size - 1] == size - 1
    parsed = Lines(
        lines.words[:size],
        lines.log10_prob[:size],
        np.zeros(0, np.float32) if is_highest else lines.log10_backoff[:size],
        np.zeros(0, np.int32) if is_dense else lines.line[:size],
    )
    return parsed, misplaced


@tight_kernel
def _parse(
    data: Bytes, at: int, stop: int, table: SpellingTable, is_highest: bool, out: Lines
) -> tuple[int, int, int, int]:
    """Fill `out` from the lines between `at` and `stop`, up to the first fault.

    Returns the rows filled, the misplaced n-grams passed over, the fault or 0, and its offset.
    """
    order = out.words.shape[1]
    size = misplaced = line = 0
    while at < stop:
        at = skip_blanks(data, at)
        if data[at] != NEWLINE:
            log10_prob, at = parse_number(data, at)
            is_possible = True
            for column in range(order):
                start = skip_blanks(data, at)
                at = word_end(data, start)
                if at == start:
                    return size, misplaced, _BAD_LENGTH, at
                if order > 1:
                    word = find_word(table, data, start, at)
                else:
                    word = add_word(table, data, start, at)
                if word < 0:
                    return size, misplaced, _UNLISTED, at
                out.words[size, column] = word
                is_possible &= word != BOS or column == 0
                is_possible &= word != EOS or column == order - 1
            log10_backoff = 0.0
            at = skip_blanks(data, at)
            if data[at] != NEWLINE:
                log10_backoff, at = parse_number(data, at)
                at = skip_blanks(data, at)
            if data[at] != NEWLINE:
                return size, misplaced, _BAD_LENGTH, at
            if np.isnan(log10_prob) or not log10_backoff <= -IMPOSSIBLE_LOG10_PROB:
                return size, misplaced, _BAD_NUMBER, at
            if log10_prob > _ROUNDING:
                return size, misplaced, _POSITIVE, at
            if is_highest and log10_backoff != 0:
                return size, misplaced, _STRAY_BACKOFF, at
            out.log10_prob[size] = min(max(log10_prob, IMPOSSIBLE_LOG10_PROB), 0.0)
            out.log10_backoff[size] = max(log10_backoff, IMPOSSIBLE_LOG10_PROB)
            out.line[size] = line
            size += is_possible  # or the next n-gram overwrites this one
            misplaced += not is_possible
        at += 1
        line += 1
    return size, misplaced, 0, at
