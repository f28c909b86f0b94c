"""Telling formatted prose from plain transcripts, and English from other languages."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Literal

Case = Literal["upper", "lower", "mixed"]

SAMPLE_LINES = 500
SAMPLE_LINE_CHARACTERS = 2000
# Prose has about ten marks in a hundred words. A stray mark does not make a transcript prose.
MARKS_PER_WORD = 0.01
# Of the distinct words of such text, a third end in a mark.
MARKS_PER_DISTINCT_WORD = 0.03
SHARE_IN_ONE_CASE = 0.9

# Transcripts in the style of the WSJ corpus keep the full stop of these words, and of initials.
DOTTED_WORDS = frozenset(
    ["mr", "mrs", "ms", "messrs", "dr", "st", "jr", "sr", "inc", "corp", "co", "cos", "ltd", "vs"]
)

IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{IDEOGRAPHS}]|[^\s{IDEOGRAPHS}]+")
_CLOSING = r"""["'”’»)\]]*(?!\S)"""
_PAUSE_MARK = re.compile(rf"[,;?!…]{_CLOSING}|[，。？！、；।؟،۔።]")
_WORD_WITH_STOP = re.compile(rf"(?<!\S)(\S+|(?<=\S ))\.{_CLOSING}")
_INITIAL = re.compile(r"(?:.*[\W_])?[^\W\d_]")

_ENGLISH_WORDS = """
    the and of to that it you for with this have are be we they he she not but from at by what
    i my our your his their there would been were which about has had
"""
# The commonest words of languages that are written in the same letters. None is common in English.
_OTHER_WORDS = """
    el la los las que de y en un una por con para es del se le les des et est une du je il pas nous
    vous der die das und ist nicht ich ein eine zu mit den wir sie di che della sono uma os
    het een van niet ik zijn och att det og ikke jag jeg ja ei se nie jest na je bir ve bu yang
    ini itu tidak saya wa kwa ni ang ng mga sa si
"""
_LETTERS = re.compile(r"[^\W\d_]+")


def sample_lines(lines: Sequence[str]) -> list[str]:
    """The starts of a few hundred lines, spread evenly from the first to the last."""
    step = len(lines) // SAMPLE_LINES + 1
    return [line[:SAMPLE_LINE_CHARACTERS] for line in lines[::step]]


def is_formatted(lines: Sequence[str]) -> bool:
    """Whether the lines are written for readers: punctuated, or with a capital at each start.

    Plain transcripts are not, though they may have `<NOISE>`, `U. S.`, `MR.`, `,COMMA` or digits.
    Give the words alone, without utterance ids.
    """
    sample = [line for line in sample_lines(lines) if line.strip()]
    text = "\n".join(sample)
    if "▁" in text or "@@ " in text:  # the pieces of a tokeniser, whose marks are its tokens
        return False
    marks = _count_marks(text)
    if marks and marks > MARKS_PER_WORD * len(_WORD.findall(text)):
        return True
    return 2 * sum(map(_is_in_sentence_case, sample)) > len(sample)


def is_english(lines: Sequence[str]) -> bool:
    """Whether the lines are in English. They are taken to be, unless their words say otherwise."""
    words = _LETTERS.findall(" ".join(sample_lines(lines)).lower())
    english_words, other_words = set(_ENGLISH_WORDS.split()), set(_OTHER_WORDS.split())
    english = sum(word in english_words for word in words)
    other = sum(word in other_words or not word.isascii() for word in words)
    return english >= other


def is_punctuated(vocabulary: Collection[str]) -> bool:
    """Whether these are the words of a model of written text, with marks on or among them."""
    if "," in vocabulary and "." in vocabulary:
        return True
    return _count_marks("\n".join(vocabulary)) > MARKS_PER_DISTINCT_WORD * len(vocabulary)


def letter_case(vocabulary: Iterable[str]) -> Case | None:
    """The case of nearly all of the words, or None if they have none. Tags do not count."""
    cased = [word for word in vocabulary if word.lower() != word.upper() and word[0] not in "<["]
    if not cased:
        return None
    if sum(map(str.isupper, cased)) >= SHARE_IN_ONE_CASE * len(cased):
        return "upper"
    return "lower" if sum(map(str.islower, cased)) >= SHARE_IN_ONE_CASE * len(cased) else "mixed"


def case_folding(vocabulary: Iterable[str]) -> Callable[[str], str]:
    """What puts a text into the letter case of these words, if they have one case."""
    case = letter_case(vocabulary)
    return str.upper if case == "upper" else str.lower if case == "lower" else str


def _count_marks(text: str) -> int:
    before_stops = _WORD_WITH_STOP.findall(text) if "." in text else []
    return len(_PAUSE_MARK.findall(text)) + sum(map(_ends_sentence, before_stops))


def _ends_sentence(before_stop: str) -> bool:
    return before_stop.lower() not in DOTTED_WORDS and not _INITIAL.fullmatch(before_stop)


def _is_in_sentence_case(line: str) -> bool:
    first, *others = line.split()
    is_capitalised = first[0].isupper() and (first == "I" or first[1:].islower())
    return is_capitalised and any(word.islower() for word in others)
