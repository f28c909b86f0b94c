"""Lists of names and phrases that matter to the user."""

from __future__ import annotations

from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath, read_lines, split_words

MAX_PHRASES = 1_000_000


def read_phrases(path: StrPath) -> list[str]:
    """One name or phrase a line. Repeats are dropped, and words are parted by one blank."""
    phrases: dict[str, None] = {}
    for _, line in read_lines(path):
        phrases[" ".join(split_words(line))] = None
        if len(phrases) > MAX_PHRASES:
            raise InputError(f"a list may hold {MAX_PHRASES:,} phrases. Train an LM on them.", path)
    phrases.pop("", None)
    if not phrases:
        raise InputError("there are no phrases here. List one name or phrase a line.", path)
    return list(phrases)
