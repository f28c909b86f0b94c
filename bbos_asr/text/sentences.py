"""Where the sentences of formatted prose begin and end."""

from __future__ import annotations

import re
import statistics
from collections.abc import Iterable, Iterator, Sequence

import regex

from bbos_asr.text.numbers import MONTHS
from bbos_asr.text.prose import DOTTED_WORDS, sample_lines

WRAPPING_WIDTHS = range(40, 133)

# A name or a number follows each of these, so its full stop never ends a sentence.
_TITLES = {
    "mr", "mrs", "ms", "messrs", "dr", "prof", "rev", "gen", "gov", "sen", "rep", "capt", "lt",
    "col", "sgt", "mt", "vs", "e.g", "i.e", "cf", "fig", "approx", "mme", "mlle", "sra",
}  # fmt: skip
# After these, and after initials, a sentence ends only if the next word plainly opens one.
_ABBREVIATIONS = DOTTED_WORDS | {"sept", "ph.d", "ave", "dept", *map(str.lower, MONTHS)} - {"may"}
_OPENS_SENTENCE = re.compile(
    r"\W*(?:The|This|That|These|Those|There|We|I|It|He|She|They|You|Our|In|On|And|But|So|If|As|"
    r"For|When|What|Now|However|An?)\b(?!\.)"
).match
_INITIALS = re.compile(r"(?:[^\W\d_]\.)*[^\W\d_]").fullmatch
_POSSIBLE_END = regex.compile(
    r"""[.?!]["'”’»)\]]*+\s++(?=["'“‘«¿¡(\[]*+(?P<next>.))|[。？！।؟۔።]++["”」』）]*+"""
)
_LAST_WORD = re.compile(r"[\w.]*$")
_ENDS_IN_A_MARK = re.compile(r"""[.?!:。？！।]["'”’»)\]]*$""").search


def split_sentences(line: str, english: bool = True) -> list[str]:
    """The sentences of one line, as they are written."""
    has_capitals = line != line.lower()
    starts = [0]
    for found in _POSSIBLE_END.finditer(line):
        if found["next"] is None:
            starts.append(found.end())
        elif not (has_capitals and found["next"].islower()):
            before = line[max(found.start() - 20, 0) : found.start()]
            after = line[found.end() : found.end() + 20]
            if found[0][0] != "." or _is_full_stop(before, after, english):
                starts.append(found.end())
    return [line[start:stop] for start, stop in zip(starts, [*starts[1:], None], strict=True)]


def _is_full_stop(before: str, after: str, english: bool) -> bool:
    """Whether the dot between two pieces of text ends a sentence."""
    word = _LAST_WORD.findall(before)[0].lower()
    if word in _TITLES or word.endswith(".") or (word == "no" and after[0].isdigit()):
        return False
    if word in _ABBREVIATIONS or _INITIALS(word):
        return bool(_OPENS_SENTENCE(after))
    is_ordinal = not english and word.isdigit() and len(word) <= 2  # as in "am 3. Oktober"
    return not is_ordinal


def wrapping_width(lines: Sequence[str]) -> int | None:
    """The width that paragraphs are wrapped to, as in an e-mail, or None if they are not.

    Wrapped lines mostly come near one length, and stop in the middle of a sentence.
    """
    sample = [line for line in sample_lines(lines) if line]
    unfinished = [len(line) for line in sample if not _ENDS_IN_A_MARK(line)]
    if len(unfinished) < 2 or 2 * len(unfinished) < len(sample):
        return None
    width = round(statistics.quantiles(map(len, sample), n=20, method="inclusive")[-1])
    is_wrapped = width in WRAPPING_WIDTHS and statistics.median(unfinished) > 0.85 * width
    return width if is_wrapped else None


def unwrapped(lines: Iterable[str], width: int) -> Iterator[str]:
    """Join each line to the next if that one's first word would hardly have fitted on it."""
    paragraph: list[str] = []
    for line in lines:
        if paragraph and not (
            line and len(paragraph[-1]) + len(line.partition(" ")[0]) > 0.8 * width
        ):
            yield " ".join(paragraph)
            paragraph = []
        paragraph.append(line)
    yield " ".join(paragraph)
