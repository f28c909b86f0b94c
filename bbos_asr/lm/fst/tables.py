"""A grammar's symbol table: binding the two, and finding the table again.

A grammar holds labels, not words, and through another table it is another model. Each grammar that
we write therefore carries a digest of the words that its labels stand for.
"""

from __future__ import annotations

import hashlib
import os
import re
from pathlib import Path

import numpy as np

from bbos_asr.io.files import StrPath
from bbos_asr.io.symbols import Symbols
from bbos_asr.kernel import Ints
from bbos_asr.lm.vocabulary import (
    BOS,
    EOS,
    UNK,
    UNKNOWN_SPELLINGS,
    Vocabulary,
    is_graph_symbol,
)

_GRAMMAR_SUFFIX = re.compile(r"\.(fst|pt)(\.(gz|bz2|xz|zst))?$", re.IGNORECASE)
_DIGEST_BYTES = 6


def kaldi_symbols(vocabulary: Vocabulary) -> Symbols:
    """The table that Kaldi's `prepare_lang.sh` would give these words."""
    markers = [vocabulary.words[BOS], vocabulary.words[EOS]]
    words = sorted(w for w in vocabulary.words if w not in markers and not is_graph_symbol(w))
    return {word: label for label, word in enumerate(["<eps>", *words, "#0", *markers])}


def word_labels(vocabulary: Vocabulary, symbols: Symbols) -> Ints:
    """Each word's label, or -1 if it has none or cannot stand on an arc."""
    labels = np.array(
        [-1 if is_graph_symbol(word) else symbols.get(word, -1) for word in vocabulary.words],
        np.int32,
    )
    for spelling in UNKNOWN_SPELLINGS:
        if labels[UNK] < 0 and vocabulary.index[spelling] == UNK:
            labels[UNK] = symbols.get(spelling, -1)
    labels[labels == 0] = labels[BOS] = labels[EOS] = -1
    return labels


def words_digest(vocabulary: Vocabulary, labels: Ints) -> int:
    """A number that changes with any word's label. Words with a label of -1 do not count."""
    words = np.flatnonzero(labels > 0)
    words = words[np.argsort(labels[words])]
    text = "\n".join(np.array(vocabulary.words, object)[words])
    for spelling in UNKNOWN_SPELLINGS:  # which are all one word
        text = text.replace(spelling, "<unk>")
    digest = hashlib.sha256(labels[words].astype("<i4").tobytes() + text.encode()).digest()
    return int.from_bytes(digest[:_DIGEST_BYTES], "little")


def table_beside(path: StrPath) -> Path:
    """`G.words.txt` for `G.fst`, `G.fst.gz` or `G.pt`."""
    return Path(_GRAMMAR_SUFFIX.sub("", os.fspath(path)) + ".words.txt")


def tables_near(path: StrPath) -> list[Path]:
    """The files that may hold a grammar's table: the one beside it, and a Kaldi lang folder's."""
    tables = [table_beside(path)]
    if Path(path).name == "G.fst":
        tables.append(Path(path).with_name("words.txt"))
    return [table for table in tables if table.is_file()]


def grammars_beside(table: Path) -> list[Path]:
    """The files whose `table_beside` this is."""
    files = (path for path in table.parent.iterdir() if _GRAMMAR_SUFFIX.search(path.name))
    return sorted(path for path in files if table_beside(path) == table)
