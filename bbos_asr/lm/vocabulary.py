"""A model's words, and their int32 ids."""

from __future__ import annotations

import hashlib
import itertools
import re
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath, read_lines, split_words
from bbos_asr.kernel import Ints
from bbos_asr.text.spellings import MAX_WORDS

UNK, BOS, EOS = 0, 1, 2
RESERVED = ("<unk>", "<s>", "</s>")
KALDI_UNK = "<UNK>"
UNKNOWN_SPELLINGS = (RESERVED[UNK], KALDI_UNK, "[unk]")
"""The unknown word as most toolkits spell it, as Kaldi's recipes do, and as Vosk does."""
_COMMENT = re.compile(r"(##+|;;;)(\s|$)").match  # as in WSJ's lists and in CMUdict


class Vocabulary:
    """Words by id. Ids 0, 1 and 2 are always the unknown word, `<s>` and `</s>`.

    Each of `UNKNOWN_SPELLINGS` finds the unknown word, unless the vocabulary lists several: then
    all but the first of those are ordinary words.
    """

    def __init__(self, words: Iterable[str]) -> None:
        """Keep the order of `words`, after the three reserved ones, and drop repeats."""
        distinct = dict.fromkeys(words)
        unknown = next(filter(distinct.__contains__, UNKNOWN_SPELLINGS), RESERVED[UNK])
        self.words = list(dict.fromkeys([unknown, *RESERVED[1:], *distinct]))
        if len(self.words) > MAX_WORDS:
            raise InputError(f"a vocabulary may hold {MAX_WORDS:,} words. Cap it with --vocab.")

    def __len__(self) -> int:
        return len(self.words)

    def __contains__(self, word: str) -> bool:
        return word in self.index

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and self.words == other.words

    @cached_property
    def index(self) -> dict[str, int]:
        """The id of each word."""
        listed = dict(zip(self.words, range(len(self.words)), strict=True))
        return dict.fromkeys(UNKNOWN_SPELLINGS, UNK) | listed

    def ids(self, words: Iterable[str], missing: int = UNK) -> Ints:
        """The ids of `words`, with `missing` for those outside the vocabulary."""
        return np.fromiter(map(self.index.get, words, itertools.repeat(missing)), np.int32)

    def check_writable(self) -> None:
        """Files part words at blanks, so a word that holds one would not read back."""
        if split_words(" ".join(self.words)) != self.words:
            word = next(word for word in self.words if split_words(word) != [word])
            raise InputError(f"the word {word!r} is empty or holds a blank. Join its parts with _.")

    @cached_property
    def signature(self) -> str:
        """A short digest that is equal for equal sets of words."""
        ordinary = sorted(set(self.words[len(RESERVED) :]) - set(UNKNOWN_SPELLINGS))
        return hashlib.sha256("\n".join(ordinary).encode()).hexdigest()[:8]


def sorted_vocabulary(words: Iterable[str]) -> Vocabulary:
    """The words in sorted order, with one unknown word: `<unk>` only if no other is given."""
    listed = sorted(words)
    unknown = [spelling for spelling in UNKNOWN_SPELLINGS[1:] if spelling in listed]
    return Vocabulary(unknown[:1] + [word for word in listed if word not in UNKNOWN_SPELLINGS])


def is_graph_symbol(word: str) -> bool:
    """Whether Kaldi keeps this name for its graphs: epsilon, or the back-off symbol."""
    return word in ("<eps>", "#0")


def read_vocabulary(path: StrPath) -> Vocabulary:
    """Read the first word of each line, as of a `words.txt` or a lexicon, or ARPA's unigrams."""
    rows = _rows(path)
    if len(rows) == 1 and len(rows[0]) > 2:
        raise InputError("the words are all on one line. List one word a line.", path, 1)
    if 2 * sum(len(row) == 2 and row[0].isdecimal() > row[1].isdecimal() for row in rows) > len(
        rows
    ):
        raise InputError("a number comes before each word. Put the word first.", path, 1)
    words = {row[0] for row in rows}
    # A Sphinx lexicon lists a second pronunciation as WORD(2).
    words -= {row[0] for row in rows if len(row) > 1 and _variant_of(row[0]) in words}
    vocabulary = sorted_vocabulary(word for word in words if not is_graph_symbol(word))
    if len(vocabulary) == len(RESERVED):
        raise InputError("the vocabulary is empty. List one word a line.", path)
    return vocabulary


def _rows(path: StrPath) -> list[list[str]]:
    """The first fields of each line that names a word."""
    rows = []
    lines = (line for _, line in read_lines(path))
    for line in lines:
        if line == "\\1-grams:":
            unigrams = itertools.takewhile(lambda text: not text.startswith("\\"), lines)
            return [fields[1:2] for fields in map(split_words, unigrams) if len(fields) > 1]
        if (fields := split_words(line)) and not _COMMENT(line):
            rows.append(fields[:3])
            if len(rows) > MAX_WORDS:
                raise InputError(f"a vocabulary may list {MAX_WORDS:,} words. Keep fewer.", path)
    return rows


def _variant_of(word: str) -> str | None:
    found = re.fullmatch(r"(.+)\(\d+\)", word)
    return found[1] if found else None
