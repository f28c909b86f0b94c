"""Written text as the words that are said, in one letter case and without punctuation."""

from __future__ import annotations

import functools
import html
import re
import unicodedata
from collections.abc import Container

import regex

from bbos_asr.text import numbers
from bbos_asr.text.prose import DOTTED_WORDS, IDEOGRAPHS, Case
from bbos_asr.text.sentences import split_sentences

ABBREVIATIONS = {
    "mr": "mister", "mrs": "missus", "dr": "doctor", "jr": "junior", "sr": "senior",
    "ltd": "limited", "vs": "versus", "etc": "et cetera", "e.g": "for example", "i.e": "that is",
}  # fmt: skip
# Without the full stop and the capital, these are other words.
_DOTTED_ABBREVIATIONS = {
    "Prof.": "professor", "Gen.": "general", "Gov.": "governor", "Sen.": "senator",
    "Rep.": "representative", "Rev.": "reverend", "Capt.": "captain", "Lt.": "lieutenant",
    "Col.": "colonel", "Sgt.": "sergeant", "Mt.": "mount", "St.": "street", "Ave.": "avenue",
    "Dept.": "department", "approx.": "approximately", "Sept.": "September",
    **{f"{short}.": month for short, month in numbers.MONTHS.items()},
}  # fmt: skip
_SYMBOLS = str.maketrans(
    {"&": " and ", "%": " percent ", "+": " plus ", "=": " equals ", "@": " at ", "×": " times "}
)
_TYPOGRAPHY = str.maketrans("’ʼ‐‑", "''--", "\u00ad\u200b\u2060\ufeff")

_MARKUP = re.compile(r"&#?\w{2,8};|</?[a-z]\w*+ [\w-]++=[^<>]*+>|<br ?/?>")
_TAG = re.compile(r"</?[^\W\d][\w-]*+>|\[[\w-]++\]")  # as <laugh>, [noise] or a footnote's [3]
_SAINT = re.compile(r"\bSt\. (?=[A-Z])")
_HAS_NUMBER = re.compile(r"[\d¼-¾⅐-⅞]").search
_WEB_DOT = re.compile(r"(?<=\bwww)\.|(?<=\w)\.(?=(?:com|org|net|gov|edu|io|co|uk)\b)")
_INITIALS = re.compile(r"(?<![\w.'])(?:[^\W\d_]\.)+(?:[^\W\d_]\b)?(?:'[sS]\b)?")
_WORD = regex.compile(
    r"[\p{L}\p{N}]"
    r"(?:[\p{L}\p{M}\p{N}\u200c\u200d]|(?<=[\p{L}\p{M}])'(?=\p{L})|(?<=\d)[.,:](?=\d))*+"
)
_LATIN_ACCENT = regex.compile(r"(?<=\p{Latin})\p{M}+")
_IDEOGRAPH = re.compile(f"[{IDEOGRAPHS}]")
_AROUND_WORDS = '"“”‘«»()¿¡,;:?!…'
_JOINT = "\0"  # holds the parts of a phrase together while a line is split at its blanks


class SpokenForm:
    """A way to write what is said: call it on a line, or ask for the line's `sentences`.

    Args:
        case: `mixed` keeps the text's own, unless `known` has a word only in another.
        english: Whether to put numbers, symbols and abbreviations into English words.
        known: A model's words. One of them stays as it is spelt there, as `MR.`, `COVID-19`,
            `U. S.` or `<NOISE>`.
        by_character: Whether each Chinese or Japanese character is a word.
        says_and: Whether 105 is "one hundred and five".
    """

    def __init__(
        self,
        case: Case = "upper",
        english: bool = True,
        known: Container[str] = (),
        *,
        by_character: bool = False,
        says_and: bool = True,
    ) -> None:
        self.case, self.english, self.known = case, english, known
        self._by_character = by_character
        self._numbers = numbers.Numbers(says_and)
        # A text repeats its tokens, so nearly all of the work is this look-up.
        self._say = functools.lru_cache(1 << 20)(self._say_token)

    def __call__(self, line: str) -> str:
        """The line's words, with one blank between them."""
        if not line.isascii():
            line = unicodedata.normalize("NFC", line).translate(_TYPOGRAPHY)
        if "&" in line or "<" in line:
            line = _MARKUP.sub(_without_markup, line)
        if self.english and "St." in line:
            line = _SAINT.sub("saint ", line)
        if self.english and _HAS_NUMBER(line):
            line = numbers.PHRASE.sub(_joined, " ".join(line.split()))
        return " ".join(filter(None, map(self._say, line.split())))

    def sentences(self, line: str) -> list[str]:
        """The spoken form of each of the line's sentences that has words."""
        return list(filter(None, map(self, split_sentences(line, self.english))))

    def _say_token(self, token: str) -> str:
        token = token.replace(_JOINT, " ")
        bare = token.strip(_AROUND_WORDS)
        undotted = bare.rstrip(_AROUND_WORDS + ".")
        for written in (bare, undotted) if undotted.lower() in DOTTED_WORDS else (undotted,):
            if not _INITIALS.fullmatch(bare) and (word := self._find(written)):
                return word
        pieces = [self._say_untagged(piece) for piece in _TAG.split(token)]
        for position, tag in enumerate(_TAG.findall(token)):
            pieces[position] += " " + self._say_tag(tag)
        return " ".join(" ".join(pieces).split())

    def _say_tag(self, tag: str) -> str:
        if tag.lower() == "<unk>":  # a word was said there
            return self._find(tag) or self._in_case(tag)
        return "" if tag in ("<s>", "</s>") else self._find(tag) or ""

    def _say_untagged(self, text: str) -> str:
        if self.english:
            text = self._in_english_words(text)
        if self._by_character:
            text = _IDEOGRAPH.sub(r" \g<0> ", text)
        pieces = [self._spell_words(piece) for piece in _INITIALS.split(text)]
        for position, initials in enumerate(_INITIALS.findall(text)):
            pieces[position] += " " + self._spell_initials(initials)
        return " ".join(pieces)

    def _in_english_words(self, text: str) -> str:
        bare = text.strip(_AROUND_WORDS)
        is_acronym = bare.isupper() and not bare.endswith(".")  # as in "an MR scan"
        if not is_acronym and (expansion := ABBREVIATIONS.get(bare.rstrip(".").lower())):
            return expansion
        if bare in _DOTTED_ABBREVIATIONS:
            return _DOTTED_ABBREVIATIONS[bare]
        if _HAS_NUMBER(text):
            text = self._numbers.say(text)
        return _WEB_DOT.sub(" dot ", re.sub(r"https?://", "", text)).translate(_SYMBOLS)

    def _spell_words(self, text: str) -> str:
        return " ".join(map(self._spell, _WORD.findall(text)))

    def _spell(self, word: str) -> str:
        if found := self._find(word):
            return found
        if self.english and not word.isascii():
            plain = _LATIN_ACCENT.sub("", unicodedata.normalize("NFKD", word))
            word = " ".join(_WORD.findall(unicodedata.normalize("NFC", plain)))
        return self._find(word) or self._in_case(word)

    def _spell_initials(self, initials: str) -> str:
        """`U.S.` as a model has it, or `U. S.`, and otherwise `U S`."""
        if whole := self._find(initials):
            return whole
        *others, last = re.findall(r"[^\W\d_](?:\.?'[sS])?", initials)
        return " ".join(
            (self._find(f"{letter[0]}.") or self._spell(letter[0]))
            + self._in_case(letter[1:].lstrip("."))
            for letter in (*others, last)
        )

    def _find(self, word: str) -> str | None:
        """The known word that differs from this one in letter case at most."""
        spellings = (self._in_case(word), word.lower(), word.upper(), word.capitalize())
        return next((each for each in spellings if each and each in self.known), None)

    def _in_case(self, word: str) -> str:
        if self.case == "lower":
            return word.replace("İ", "i").lower()  # which would keep a second dot
        return word.upper() if self.case == "upper" else word


def _without_markup(found: re.Match[str]) -> str:
    return " " if found[0].startswith("<") else html.unescape(found[0]).translate(_TYPOGRAPHY)


def _joined(phrase: regex.Match[str]) -> str:
    return phrase[0].replace(" ", _JOINT)
