"""Count files, as SRILM writes them: an n-gram and its count on each line."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath, open_bytes
from bbos_asr.kernel import Bytes, Floats, Ints, Mask, tight_kernel
from bbos_asr.lm.estimation.smoothing import weighted_counts
from bbos_asr.lm.ngram.counting import NgramCounts, count_rows, trie_with_suffixes
from bbos_asr.lm.ngram.trie import ROOT, Trie
from bbos_asr.lm.vocabulary import BOS, EOS, RESERVED, Vocabulary
from bbos_asr.text.blocks import read_blocks
from bbos_asr.text.mistakes import refuse_other_formats
from bbos_asr.text.scan import NEWLINE, parse_number, skip_blanks, word_end
from bbos_asr.text.spellings import SpellingTable, add_word, grown, spelling_table

_TABLE_FULL, _MALFORMED = 1, 2
_ROUNDING = 1e-3


class ListedCounts(NamedTuple):
    """A file's n-grams, by order from 1, on a vocabulary of its own words."""

    vocabulary: Vocabulary
    rows: list[Ints]
    counts: list[Floats]
    lines: list[Ints]
    path: StrPath

    def word_counts(self) -> Floats:
        """How often each word ends an n-gram of the lowest order that is listed."""
        lowest = next(index for index, counts in enumerate(self.counts) if len(counts))
        last_words = self.rows[lowest][:, -1]
        return np.bincount(last_words, self.counts[lowest], len(self.vocabulary)).astype(np.float64)


def read_count_file(path: StrPath, order: int) -> ListedCounts:
    """Read the n-grams up to `order`. Longer ones are passed over."""
    table = spelling_table(RESERVED, 1 << 14, 1 << 20)
    pieces = []
    with open_bytes(path) as stream:
        for block in read_blocks(stream, path):
            refuse_other_formats(block, path)
            words = np.zeros((block.lines, order), np.int32)
            lengths = np.zeros(block.lines, np.int32)
            counts = np.zeros(block.lines)
            while True:
                fault, at = _parse(table, block.array, words, lengths, counts)
                if fault != _TABLE_FULL:
                    break
                table = grown(table, block.stop)
            if fault:
                raise InputError(
                    f"{block.text_at(at)!r}: expected words, with <s> only first and </s> only "
                    "last, and then a count that is not negative. For text, leave out --counts.",
                    path,
                    block.line_at(at),
                )
            pieces.append((words, lengths, counts))
    if not any(counts.any() for _, _, counts in pieces):
        raise InputError("there are no counts. Give an n-gram and its count on each line.", path, 1)
    words, lengths, counts = map(np.concatenate, zip(*pieces, strict=True))
    if lengths.max() < order:
        raise InputError(f"the longest n-grams have {lengths.max()} words. Lower --order.", path)
    if not (lengths == order).any():
        raise InputError(f"there are no {order}-grams. Use --order {lengths.max()}.", path)
    of_order = [np.flatnonzero(lengths == length) for length in range(1, order + 1)]
    return ListedCounts(
        Vocabulary(table.words),
        [words[at, :length] for length, at in enumerate(of_order, 1)],
        [counts[at] for at in of_order],
        [at + 1 for at in of_order],
        path,
    )


def count_listed(listed: ListedCounts, vocabulary: Vocabulary, expected: bool) -> NgramCounts:
    """The counts, ready for the estimator.

    A file lists either all orders or the highest alone. Each line of the highest order is a
    weighted occurrence. A lower order adds what its longer n-grams leave unexplained, such as
    the starts of sentences and whatever a cut-off removed.
    """
    trie, nodes = trie_with_suffixes(len(listed.vocabulary), listed.rows)
    order = len(listed.rows)
    events = np.concatenate(nodes)
    totals = weighted_counts(len(trie.word), events, np.concatenate(listed.counts), expected=False)
    is_listed = np.zeros(len(trie.word), np.bool_)
    is_listed[events] = True
    is_listed[[ROOT, 1 + BOS]] = True
    if any((part[:, 0] != BOS).any() for part in listed.rows[:-1]):
        unexplained = _unexplained_by_longer(listed, trie, nodes, totals.mean, is_listed)
    else:
        unexplained = _with_sentence_starts(trie, totals.mean, is_listed)
    rows, weights = [listed.rows[-1]], [listed.counts[-1]]
    unexplained[1 + BOS] = 0
    for length in range(1, order):
        own = unexplained[slice(*trie.nodes_of(length))]
        rows.append(trie.rows(length)[own > _ROUNDING])
        weights.append(own[own > _ROUNDING])
    if order == 1:
        weights[0] = weights[0] * (rows[0][:, 0] != BOS)
    new_ids = vocabulary.ids(listed.vocabulary.words)
    return count_rows(
        len(vocabulary), [new_ids[part] for part in rows], np.concatenate(weights), None, expected
    )


def _unexplained_by_longer(
    listed: ListedCounts, trie: Trie, nodes: list[Ints], totals: Floats, is_listed: Mask
) -> Floats:
    """For a file of all orders: each count, less those of the n-grams that end in it."""
    parent = trie.parents()
    for own, lines in zip(nodes, listed.lines, strict=True):
        _refuse(
            ~is_listed[parent[own]] | ~is_listed[trie.suffix[own]],
            lines,
            listed.path,
            "this n-gram's prefix or suffix has no line. List all orders, or one alone.",
        )
    unexplained = totals - np.bincount(trie.suffix, totals, len(totals))
    for own, lines in zip(nodes[:-1], listed.lines, strict=False):
        _refuse(
            unexplained[own] < -_ROUNDING * (1 + totals[own]),
            lines,
            listed.path,
            "this count is less than those of the n-grams that end in it. Count again.",
        )
    return unexplained


def _with_sentence_starts(trie: Trie, totals: Floats, is_listed: Mask) -> Floats:
    """For a file of one order: a sentence's start is as common as the n-grams that continue it."""
    parent = trie.parents()
    for length in range(trie.order, 2, -1):
        first, _ = trie.nodes_of(length)
        opening = first + np.flatnonzero(trie.rows(length)[:, 0] == BOS)
        totals += np.bincount(parent[opening], totals[opening], len(totals)) * ~is_listed
    return totals


def _refuse(is_bad: Mask, lines: Ints, path: StrPath, message: str) -> None:
    if is_bad.any():
        raise InputError(message, path, int(lines[is_bad.argmax()]))


@tight_kernel
def _parse(
    table: SpellingTable, data: Bytes, words: Ints, lengths: Ints, counts: Floats
) -> tuple[int, int]:
    """Fill in each line's first words, its number of words, and its count.

    Returns a fault or 0, and the offset at which it stopped.
    """
    at = 0
    for line in range(len(lengths)):
        at = skip_blanks(data, at)
        length = 0
        word = -1
        while data[at] != NEWLINE:
            end = word_end(data, at)
            following = skip_blanks(data, end)
            if data[following] == NEWLINE:
                counts[line] = parse_number(data, at)[0]
                if length == 0 or not 0 <= counts[line] < 1e18:
                    return _MALFORMED, at
            else:
                previous = word
                word = add_word(table, data, at, end)
                if word < 0:
                    return _TABLE_FULL, at
                if previous == EOS or (word == BOS and length):
                    return _MALFORMED, at
                if length < words.shape[1]:
                    words[line, length] = word
                length += 1
            at = following
        lengths[line] = length
        at += 1
    return 0, at
