"""The recogniser's symbol table, shared by all the batches of one input."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from itertools import count, filterfalse, repeat

import numpy as np

from bbos_asr.arrays.ragged import renumbered
from bbos_asr.decode.lattice.lattices import EPSILON, FINAL
from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath
from bbos_asr.io.symbols import Symbols, read_symbols
from bbos_asr.kernel import Ints

MARKERS = frozenset(
    ["<eps>", "#0", "<s>", "</s>", "<sos/eos>"]
    + [f"!{name}" for name in ("NULL", "ENTER", "EXIT", "SENT_START", "SENT_END")]
)
"""Labels that are no words. They are read as epsilon."""

_UNLISTED = -1

WordsLike = StrPath | Mapping[str, int] | None


class SymbolTable:
    """Spells labels, and gives labels to words that are read as text.

    With `keep_labels` and no table, a label is its own spelling, which is enough to copy lattices.
    """

    def __init__(self, words: WordsLike = None, *, keep_labels: bool = False) -> None:
        self.symbols: Symbols = {"<eps>": 0}
        self.name: str | None = None
        """What to call the table in a message; None if none was given."""
        self.added: list[str] = []
        """The words that were read as text and were not in the table."""
        self._keep_labels = keep_labels
        self._spelling: dict[int, str] = {}
        self._next_label = 1
        if words is not None:
            self.load(words)

    def load(self, words: StrPath | Mapping[str, int]) -> None:
        given = isinstance(words, Mapping)
        self.symbols = dict(words) if isinstance(words, Mapping) else read_symbols(words)
        self.name = "the symbol table" if given else str(words)
        self._spelling = {label: word for word, label in self.symbols.items()}
        self._next_label = max(self._spelling, default=0) + 1

    def copy(self) -> SymbolTable:
        """A table for another input, to which that input's words may be added."""
        table = copy.copy(self)
        table.symbols, table.added = dict(self.symbols), []
        return table

    def from_labels(self, label: Ints, path: StrPath | None) -> tuple[Ints, list[str], Ints]:
        """`Arcs.word`, `Lattices.words` and `Lattices.labels` for arcs with these labels."""
        distinct, index = renumbered(np.maximum(label, 0))
        labels = distinct.tolist()
        if self.name is not None:
            spellings = [self._spelling.get(each, "") if each else "<eps>" for each in labels]
        elif self._keep_labels or not any(labels):
            spellings = [str(each) if each else "<eps>" for each in labels]
        else:
            raise InputError("the words here are ids. Give their table: --words words.txt.", path)
        if "" in spellings:
            raise InputError(
                f"word id {labels[spellings.index('')]} is not in {self.name}. "
                "Give the words.txt of the graph that decoded these lattices.",
                path,
            )
        return _without_markers(np.where(label == FINAL, FINAL, index), spellings, distinct)

    def from_spellings(self, word: Ints, spellings: Sequence[str]) -> tuple[Ints, list[str], Ints]:
        """The same for arcs whose `word` is an index into `spellings`, or `FINAL`."""
        labels = np.fromiter(map(self.symbols.get, spellings, repeat(_UNLISTED)), np.int64)
        unlisted = np.flatnonzero(labels == _UNLISTED)
        missing = list(map(spellings.__getitem__, unlisted.tolist()))
        new = list(filterfalse(MARKERS.__contains__, dict.fromkeys(missing)))
        self.symbols.update(zip(new, count(self._next_label)))
        self._next_label += len(new)
        self.added += new
        labels[unlisted] = list(map(self.symbols.get, missing, repeat(EPSILON)))
        return _without_markers(word, spellings, labels)


def _without_markers(
    word: Ints, spellings: Sequence[str], labels: Ints
) -> tuple[Ints, list[str], Ints]:
    is_marker = np.fromiter(map(MARKERS.__contains__, spellings), np.bool_, len(spellings))
    distinct, index = renumbered(np.append(EPSILON, np.where(is_marker, EPSILON, labels)))
    words = np.empty(len(distinct), object)
    words[index[1:]] = spellings
    words[EPSILON] = "<eps>"
    return np.append(index[1:], FINAL)[word], words.tolist(), distinct
