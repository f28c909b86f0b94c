"""Lists of names and phrases that matter to the user."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath, read_lines, split_words
from bbos_asr.text.prose import is_english, is_punctuated, letter_case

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


def spoken_phrases(phrases: Sequence[str], words: Collection[str]) -> list[str]:
    """Phrases as a model or a recogniser with these words would spell them.

    `Covid-19` becomes `COVID NINETEEN`. Names seldom have the punctuation that marks a text as
    formatted, so every phrase is normalised, which leaves a plain one as it is but for its case.
    """
    from bbos_asr.text.spoken import SpokenForm

    if is_punctuated(words):
        return list(phrases)
    # A list of names says little about its language, but the model's words do.
    english = "twenty" in words or "TWENTY" in words or is_english(phrases)
    form = SpokenForm(letter_case(words) or "mixed", english, words)
    spoken = {phrase: form(phrase) for phrase in phrases}
    if wordless := [phrase for phrase, said in spoken.items() if not said]:
        raise InputError(f"the phrase {wordless[0][:80]!r} has no words. Write it as it is said.")
    return list(dict.fromkeys(spoken.values()))
