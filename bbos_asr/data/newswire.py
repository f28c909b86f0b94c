"""Reuters stories as sentences in spoken form, spelt as the WSJ transcripts are."""

from __future__ import annotations

import re
import string
from collections.abc import Iterator

from bbos_asr.text.numbers import MONTHS
from bbos_asr.text.sentences import split_sentences
from bbos_asr.text.spoken import SpokenForm

MIN_WORDS, MAX_WORDS = 4, 100

# The wire's own shorthand, and words that the first pass's lexicon has in another spelling.
_SHORTHAND = {
    "mln": "million", "bln": "billion", "dlr": "dollar", "dlrs": "dollars", "ct": "cent",
    "cts": "cents", "pct": "percent", "stg": "sterling", "bpd": "barrels per day",
    "bbl": "barrel", "bbls": "barrels", "bu": "bushel", "lb": "pound", "lbs": "pounds",
    "kg": "kilograms", "km": "kilometers", "hrs": "hours", "yr": "year", "qtr": "quarter",
    "shr": "share", "shrs": "shares", "corp": "corporation", "inc": "incorporated",
    "co": "company", "ltd": "limited", "plc": "PLC", "tonne": "ton", "tonnes": "tons",
    "sept": "September",
    **{short.lower(): month for short, month in MONTHS.items() if short != "May"},
}  # fmt: skip
_SHORT_WORD = re.compile(r"\b([A-Za-z][a-z]{1,5})\b(?!-op)\.?")
_ACRONYM = re.compile(r"(?<![\w.])(?:[A-Z]{2,4}|[B-HJ-Z](?!'))(?![^\W\d]|\.[A-Z])\.?")
_SPOKEN_AS_WORDS = {"OPEC", "GATT", "NATO", "MITI", "ECU", "AMEX", "AIDS"}

_PARAGRAPH = re.compile(r"\n {4,}")
_TABLE = re.compile(r"\S {3,}\S.* {3,}\S|\bvs\b|^note\b", re.IGNORECASE)
_ASIDE = re.compile(r"<[^a-z<>]*>|\([A-Z.\-]+\)|[<>]")  # stock tickers and abbreviations

_say = SpokenForm(known={f"{letter}." for letter in string.ascii_uppercase}, says_and=False)


def spoken_form(sentence: str) -> str:
    """Upper case with no punctuation but that of letters, which are spelt out as `U. S.`."""
    return _say(_ACRONYM.sub(_as_initials, _SHORT_WORD.sub(_written_out, sentence)))


def story_sentences(story: str) -> Iterator[str]:
    """The prose of a story in spoken form, without its headline and its tables."""
    body = story.replace("&lt;", "<").partition("\n")[2]
    for paragraph in _PARAGRAPH.split(body):
        text = " ".join(_ASIDE.sub("", paragraph).split())
        if _TABLE.search(paragraph.strip()) or not text.rstrip("\"')").endswith((".", "?", "!")):
            continue
        for sentence in split_sentences(text):
            spoken = "" if sentence.isupper() else spoken_form(sentence)
            if MIN_WORDS <= spoken.count(" ") + 1 <= MAX_WORDS:
                yield spoken


def _written_out(word: re.Match[str]) -> str:
    return _SHORTHAND.get(word[1].lower(), word[0])


def _as_initials(acronym: re.Match[str]) -> str:
    letters = acronym[0].rstrip(".")
    return acronym[0] if letters in _SPOKEN_AS_WORDS else ".".join(letters) + "."
