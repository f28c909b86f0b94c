"""A CTC model's output tokens: which is the blank, what each spells, and where words begin."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from bbos_asr.decode.first_pass.ctc.byte_fallback import (
    begins_unspaced_character,
    byte_letter,
    byte_level_letters,
)
from bbos_asr.errors import InputError

NEVER, ALWAYS, SOMETIMES = range(3)
"""Whether a word begins with a token."""

# The likelier names come first, since a vocabulary with a blank of its own may have a <pad> too.
_BLANKS = ("<blk>", "<blank>", "<ctc_blank>", "[blank]", "<b>", "<pad>", "[pad]", "<eps>", "")
_PUNCTUATION_BLANKS = ("_", "-")  # as the first token, in DeepSpeech's and torchaudio's lists
_SEPARATORS = ("|", " ", "<space>", "<spc>", "[space]")
# With the fewest tokens that must begin with it: one Ġ may be a letter, and one space a separator.
_WORD_START_MARKS = {"▁": 1, "Ġ": 2, " ": 2}
_CONTINUATION_MARK = "##"
_MARKS_AT_THE_END = ("▁", "</w>", "@@")
_IS_SPECIAL = re.compile(r"<[^<>]+>|\[[^\[\]]+\]").fullmatch
_SPACE_OR_CONTROL = re.compile(r"[\s\x00-\x1f\x7f]")
_IS_DISAMBIGUATION = re.compile(r"#\d+").fullmatch
# Thai, Lao, Burmese, Khmer, kana and Han are written without blanks between words.
_IS_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
    "\U00020000-\U0003ffff]"
).match


@dataclass(frozen=True)
class Tokens:
    """One entry for each column of the posteriors."""

    names: tuple[str, ...]
    blank: int
    letters: tuple[str, ...]
    """What a token adds to its word. It is empty for the blank, separators and special tokens."""
    starts_word: tuple[int, ...]
    """`NEVER`, `ALWAYS` or `SOMETIMES`."""
    description: str
    has_unlisted_blank: bool = False
    """Whether the list had no blank, so that one was added after it, where NeMo has it."""

    def __len__(self) -> int:
        return len(self.names)

    @classmethod
    def of(
        cls, names: Sequence[str], blank: int | str | None = None, separator: str | None = None
    ) -> Tokens:
        """Read the tokens' roles from their names, unless `blank` or `separator` gives them."""
        names = list(names)
        while names and _IS_DISAMBIGUATION(names[-1]):  # icefall's graphs use these, not its models
            names.pop()
        if not names:
            raise InputError("there are no tokens. List one for each column of the posteriors.")
        column = _blank_column(names, blank)
        is_unlisted = column == len(names)
        names += ["<blank>"] * is_unlisted
        letters, starts_word, style = _spell(names, column, separator)
        description = f"{len(names)} tokens; the blank is {names[column]!r} ({column}); {style}"
        return cls(tuple(names), column, letters, starts_word, description, is_unlisted)


def _blank_column(names: list[str], given: int | str | None) -> int:
    if isinstance(given, str) and given in names:
        return names.index(given)
    if given is not None:
        if not str(given).isdecimal() or int(given) > len(names):
            raise InputError(f"the blank {given!r} is neither a token nor a column's number.")
        return int(given)
    folded = [name.lower() for name in names]
    for name in _BLANKS:
        if name in folded:
            return folded.index(name)
    return 0 if names[0] in _PUNCTUATION_BLANKS else len(names)


def _spell(
    names: list[str], blank: int, separator: str | None
) -> tuple[tuple[str, ...], tuple[int, ...], str]:
    """`Tokens.letters`, `Tokens.starts_word`, and how words are separated, for the log."""
    if separator is not None and separator not in names:
        raise InputError(f"the word separator {separator!r} is not among the tokens.")
    _refuse_marks_at_the_end(names)
    initials = Counter(name[:1] for name in names)
    marks = [mark for mark, fewest in _WORD_START_MARKS.items() if initials[mark] >= fewest]
    has_continuations = any(n.startswith(_CONTINUATION_MARK) and n.strip("#") for n in names)
    if separator is None and not marks and not has_continuations:
        separator = next((name for name in names if name.lower() in _SEPARATORS), None)

    def role(name: str) -> tuple[str, int]:
        if name == separator:
            return "", ALWAYS
        if (byte := byte_letter(name)) is not None:
            return _role_of_bytes(byte)
        if _IS_SPECIAL(name):
            return "", NEVER
        if marks[:1] == ["Ġ"]:
            return _role_of_bytes(byte_level_letters(name))
        if marks and name.startswith(marks[0]):
            return name[1:].strip(), ALWAYS
        if has_continuations and not name.startswith(_CONTINUATION_MARK):
            return name.strip(), SOMETIMES if name in "'-" or _IS_UNSPACED(name) else ALWAYS
        letters = name.removeprefix(_CONTINUATION_MARK * has_continuations).strip()
        is_marked = separator is not None or marks or has_continuations
        return letters, NEVER if is_marked and not _IS_UNSPACED(letters) else SOMETIMES

    roles = [("", NEVER) if column == blank else role(name) for column, name in enumerate(names)]
    if separator is not None:
        style = f"{separator!r} separates words"
    elif marks or has_continuations:
        style = f"{marks[0]!r} begins a word" if marks else f"{_CONTINUATION_MARK} continues a word"
    else:
        style = "nothing separates words"
    letters, starts_word = zip(*roles, strict=True)
    return letters, starts_word, style


def _role_of_bytes(letters: str) -> tuple[str, int]:
    """Bytes can spell white space, which ends a word, and control codes, which spell nothing."""
    spelt = _SPACE_OR_CONTROL.sub("", letters)
    if letters[:1].isspace():
        return spelt, ALWAYS
    return spelt, SOMETIMES if begins_unspaced_character(spelt) or _IS_UNSPACED(spelt) else NEVER


def _refuse_marks_at_the_end(names: list[str]) -> None:
    """The search knows only where a word begins, so it would run such a model's words together."""
    for mark in _MARKS_AT_THE_END:
        marked = [name for name in names if name.endswith(mark) and name.strip(mark)]
        if len(marked) > 1:
            raise InputError(
                f"tokens such as {marked[0]} have their mark at the end, and cannot be decoded. "
                "Use a model with a separator token, or whose pieces begin with ▁ or ##."
            )
