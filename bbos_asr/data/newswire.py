"""Reuters stories as sentences in spoken form, spelt as the WSJ transcripts are."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

_ONES = [
    "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven",
    "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen",
]  # fmt: skip
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_SCALES = {10**12: "trillion", 10**9: "billion", 10**6: "million", 1000: "thousand", 100: "hundred"}
_ORDINALS = {
    "one": "first", "two": "second", "three": "third", "five": "fifth", "eight": "eighth",
    "nine": "ninth", "twelve": "twelfth",
}  # fmt: skip
_MONTHS = [
    "January", "February", "March", "April", "May", "June", "July", "August", "September",
    "October", "November", "December",
]  # fmt: skip
_EXPANSIONS = {
    "mln": "million", "bln": "billion", "dlr": "dollar", "dlrs": "dollars", "ct": "cent",
    "cts": "cents", "pct": "percent", "stg": "sterling", "bpd": "barrels per day",
    "bbl": "barrel", "bbls": "barrels", "bu": "bushel", "lb": "pound", "lbs": "pounds",
    "kg": "kilograms", "km": "kilometers", "hrs": "hours", "yr": "year", "qtr": "quarter",
    "shr": "share", "shrs": "shares", "corp": "corporation", "inc": "incorporated",
    "co": "company", "ltd": "limited", "plc": "PLC", "mr": "mister", "mrs": "missus",
    "tonne": "ton", "tonnes": "tons", "sept": "September",
    **{month[:3].lower(): month for month in _MONTHS},
}  # fmt: skip
_SPOKEN_AS_WORDS = {"OPEC", "GATT", "NATO", "MITI", "ECU", "AMEX", "AIDS"}

_PARAGRAPH = re.compile(r"\n {4,}")
_TABLE = re.compile(r"\S {3,}\S.* {3,}\S|\bvs\b|^note\b", re.IGNORECASE)
_ASIDE = re.compile(r"<[^a-z<>]*>|\([A-Z.\-]+\)")  # stock tickers and abbreviations
_SENTENCE_END = re.compile(
    r"""(?<!\b[A-Z])(?<!\b(?:Mr|Dr|St|Jr|No))(?<!\b(?:Mrs|Rep|Sen))[.?!]["']? +(?=["']?[A-Z])"""
)
_WORD = re.compile(r"[A-Z]\.(?:'S)?|[A-Z]+(?:'[A-Z]+)*")
MIN_WORDS, MAX_WORDS = 4, 100


def cardinal(number: int) -> str:
    if number < 20:
        return _ONES[number]
    scale = next((scale for scale in _SCALES if number >= scale), 10)
    many, rest = divmod(number, scale)
    words = _TENS[many - 2] if scale == 10 else f"{cardinal(many)} {_SCALES[scale]}"
    return f"{words} {cardinal(rest)}" if rest else words


def ordinal(number: int) -> str:
    *before, last = cardinal(number).split()
    return " ".join([*before, _ORDINALS.get(last) or re.sub("y$", "ie", last) + "th"])


def _number(match: re.Match[str]) -> str:
    whole, _, decimals = match[0].partition(".")
    if re.fullmatch(r"19[1-9]\d", match[0]):
        return f" nineteen {cardinal(int(whole[2:]))} "
    words = cardinal(int(whole.replace(",", ""))) if whole else ""
    return f" {words} {'point' if decimals else ''} {' '.join(_ONES[int(d)] for d in decimals)} "


def _fraction(match: re.Match[str]) -> str:
    top, bottom = int(match[2]), int(match[3])
    if top >= bottom:
        return match[0]
    unit = {2: "half", 4: "quarter"}.get(bottom) or ordinal(bottom)
    return f"{' and' if match[1] else ''} {cardinal(top)} {unit}{'s' if top > 1 else ''} "


def _letters(match: re.Match[str]) -> str:
    if match[1] in _SPOKEN_AS_WORDS:
        return match[0]
    return " " + " ".join(f"{letter}." for letter in match[1].replace(".", "")) + (match[2] or " ")


def _date(match: re.Match[str]) -> str:
    return f"{match[1]} {ordinal(int(match[2]))}"


_RULES: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"\b([A-Za-z]{2,})\.", r"\1 "),
    (r"\b[A-Za-z][a-z]{1,5}\b(?!-op)", lambda m: _EXPANSIONS.get(m[0].lower(), m[0])),
    (r"&", " and "),
    (r"%", " percent "),
    (r"(?<=\d)\.00\b", ""),
    (rf"\b({'|'.join(_MONTHS)}) +(\d\d?)\b(?![,.]?\d)", _date),
    (r"\b(\d+)(?:st|nd|rd|th)\b", lambda m: ordinal(int(m[1]))),
    (r"\b19([2-9])0'?s\b", lambda m: f"nineteen {_TENS[int(m[1]) - 2][:-1]}ies"),
    (r"((?<=\d)-)?\b(\d\d?)/([2348]|16|32|64)\b", _fraction),
    (r"(?<=\d)-(?=\d)", " to "),
    (r"(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?|(?<!\w)\.\d+", _number),
    (r"\b((?:[A-Z]\.)+[A-Z]\b\.?|[A-Z]\.|[A-Z]{2,4}\b|[B-HJ-Z](?!['\w]))('s\b)?", _letters),
]


def spoken_form(sentence: str) -> str:
    """Upper case with no punctuation; numbers, abbreviations and initials are as they are said."""
    for pattern, replacement in _RULES:
        sentence = re.sub(pattern, replacement, sentence)
    return " ".join(_WORD.findall(sentence.upper().replace(" 'S ", "'S ")))


def story_sentences(story: str) -> Iterator[str]:
    """The prose of a story in spoken form, without its headline and its tables."""
    body = story.replace("&lt;", "<").partition("\n")[2]
    for paragraph in _PARAGRAPH.split(body):
        text = " ".join(_ASIDE.sub("", paragraph).split())
        if _TABLE.search(paragraph.strip()) or not text.rstrip("\"')").endswith((".", "?", "!")):
            continue
        for sentence in _SENTENCE_END.split(text):
            spoken = "" if sentence.isupper() else spoken_form(sentence)
            if MIN_WORDS <= spoken.count(" ") + 1 <= MAX_WORDS:
                yield spoken
