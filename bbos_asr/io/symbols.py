"""Kaldi's `words.txt`: the integer labels of a recogniser's words."""

from __future__ import annotations

from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath, read_lines, split_words, write_text

Symbols = dict[str, int]

MAX_LABEL = 1 << 26


def read_symbols(path: StrPath) -> Symbols:
    """Read lines of `word label`."""
    symbols: Symbols = {}
    labels: set[int] = set()
    for number, line in read_lines(path):
        fields = split_words(line)
        if len(fields) != 2 or not fields[1].isdecimal() or len(fields[1]) > 10:
            raise InputError("expected a word and its id, as in Kaldi's words.txt.", path, number)
        word, label = fields[0], int(fields[1])
        if label > MAX_LABEL:
            raise InputError(f"an id may be {MAX_LABEL:,} at most. Renumber them.", path, number)
        if word in symbols or label in labels:
            raise InputError(f"{line!r} repeats a word or an id. Remove one.", path, number)
        symbols[word] = label
        labels.add(label)
    if not symbols:
        raise InputError("the symbol table is empty. Give the recogniser's words.txt.", path)
    return symbols


def write_symbols(symbols: Symbols, path: StrPath) -> None:
    """Write lines of `word label`, in the order of the labels."""
    words = sorted(symbols, key=symbols.__getitem__)
    with write_text(path) as stream:
        stream.writelines(f"{word} {symbols[word]}\n" for word in words)
