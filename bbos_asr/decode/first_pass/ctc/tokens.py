"""A CTC model's output tokens: which is the blank, what each spells, and where words begin."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bbos_asr.errors import InputError
from bbos_asr.io.files import NOT_UTF8, StrPath, open_bytes

NEVER, ALWAYS, SOMETIMES = range(3)
"""Whether a word begins with a token."""

MAX_TOKENS_FILE_BYTES = 1 << 26

# The likelier names come first, since a vocabulary with a blank of its own may have a <pad> too.
_BLANKS = ("<blk>", "<blank>", "<ctc_blank>", "[blank]", "<b>", "<pad>", "[pad]", "<eps>", "")
_PUNCTUATION_BLANKS = ("_", "-")  # as the first token, in DeepSpeech's and torchaudio's lists
_SEPARATORS = ("|", " ", "<space>", "<spc>", "[space]")
_WORD_START_MARKS, _CONTINUATION_MARK = "▁Ġ", "##"
_IS_SPECIAL = re.compile(r"<[^<>]+>|\[[^\[\]]+\]").fullmatch
_IS_DISAMBIGUATION = re.compile(r"#\d+").fullmatch
_TOKEN_AND_NUMBER = re.compile(r"(.*?)[ \t]+(-?[\d.]+(?:e-?\d+)?)[ \t]*")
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
    """`Tokens.letters`, `Tokens.starts_word`, and how words are parted, in words."""
    if separator is not None and separator not in names:
        raise InputError(f"the word separator {separator!r} is not among the tokens.")
    marks = [
        mark for mark in _WORD_START_MARKS if sum(n[:1] == mark for n in names) > (mark == "Ġ")
    ]
    has_continuations = any(n.startswith(_CONTINUATION_MARK) and n.strip("#") for n in names)
    if separator is None and not marks and not has_continuations:
        separator = next((name for name in names if name.lower() in _SEPARATORS), None)

    def role(name: str) -> tuple[str, int]:
        if name == separator:
            return "", ALWAYS
        if _IS_SPECIAL(name):
            return "", NEVER
        if marks and name.startswith(marks[0]):
            return name[1:].strip(), ALWAYS
        if has_continuations and not name.startswith(_CONTINUATION_MARK):
            return name.strip(), SOMETIMES if name in "'-" or _IS_UNSPACED(name) else ALWAYS
        letters = name.removeprefix(_CONTINUATION_MARK * has_continuations).strip()
        is_marked = separator is not None or marks or has_continuations
        return letters, NEVER if is_marked and not _IS_UNSPACED(letters) else SOMETIMES

    roles = [("", NEVER) if column == blank else role(name) for column, name in enumerate(names)]
    if separator is not None:
        style = f"{separator!r} parts words"
    elif marks or has_continuations:
        style = f"{marks[0]} begins a word" if marks else f"{_CONTINUATION_MARK} continues a word"
    else:
        style = "nothing parts words"
    letters, starts_word = zip(*roles, strict=True)
    return letters, starts_word, style


def read_token_names(path: StrPath) -> list[str]:
    """Read a `tokens.txt`, with or without ids, or a Hugging Face `vocab.json`."""
    text = _read_text(path)
    if ".json" not in Path(path).suffixes and not re.match(r'\s*[\[{]\s*"', text):
        return _listed_names(text, path)
    vocabulary = _parse_vocabulary(text, path)
    if (added := Path(path).with_name("added_tokens.json")).is_file():
        vocabulary |= _parse_vocabulary(_read_text(added), added)
    return names_by_column(vocabulary, path)


def names_by_column(columns: Mapping[str, int], path: StrPath | None = None) -> list[str]:
    """The tokens of a mapping from each to its column, in the columns' order."""
    are_numbers = all(type(column) is int for column in columns.values())
    if not are_numbers or sorted(columns.values()) != list(range(len(columns))):
        raise InputError(
            f"expected each token once, with the ids 0 to {len(columns) - 1}. "
            "Give the model's own tokens.txt or vocab.json, for one language.",
            path,
        )
    return sorted(columns, key=columns.__getitem__)


def _read_text(path: StrPath) -> str:
    with open_bytes(path) as stream:
        content = stream.read(MAX_TOKENS_FILE_BYTES + 1)
    if len(content) > MAX_TOKENS_FILE_BYTES:
        raise InputError("this is too large to be a list of tokens. Give the model's own.", path)
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{NOT_UTF8} For a SentencePiece model, give its .vocab.", path) from None


def _parse_vocabulary(text: str, path: StrPath) -> dict[str, int]:
    try:
        parsed = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"this is not JSON ({error}). Give the vocab.json.", path) from error
    if isinstance(parsed, list):
        return {name: column for column, name in enumerate(map(str, parsed))}
    if not isinstance(parsed, dict):
        raise InputError("expected tokens and their ids. Give the vocab.json.", path)
    return parsed


def _listed_names(text: str, path: StrPath) -> list[str]:
    """A blank may be a token, so lines are not stripped until it is clear what they hold."""
    lines = [line for line in re.split(r"\r\n?|\n", text) if line]
    rows = [_TOKEN_AND_NUMBER.fullmatch(line) for line in lines if line.strip()]
    if not rows or not all(rows):
        return [line.strip() or " " for line in lines]
    pairs = [(row[1].strip() or " ", row[2]) for row in rows if row]
    if not all(number.isdecimal() for _, number in pairs):  # SentencePiece's .vocab has scores
        return [name for name, _ in pairs]
    return names_by_column({name: int(number) for name, number in pairs}, path)
