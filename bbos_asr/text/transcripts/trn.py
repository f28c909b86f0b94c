"""sclite's trn format: `words (id)`, where a reference may offer `{ this / that / @ }`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath, write_text

# Unicode keeps these for a program's own use, so they cannot be mistaken for a word.
# CLOSE ends both an alternation and a run of optional words.
OPEN, OR, CLOSE, OPTIONAL = "\ufdd0", "\ufdd1", "\ufdd2", "\ufdd3"
MARKS = OPEN + OR + CLOSE + OPTIONAL
INVISIBLE = re.compile(f"[\ufeff{MARKS}]")

_ID = re.compile(r"\s*([^\x00-\x20()]+)(\s+-?[\d.]+)?\s*\)")  # CMU Sphinx adds a score
_SPHINX_MARK = re.compile(r"(?<!\S)(?:</?s>|<sil>)(?!\S)|(?<=\S)\(\d\)(?!\S)")
_NO_WORD = re.compile(r"(?<!\S)@(?!\S)")
_SPECIAL = re.compile(r"[%{}();*\\]|^[@/]$")
_HAS_DIGIT = re.compile(rb"[A-Za-z_-]\d").search
_SAMPLE_BYTES = 1 << 16


def looks_like_trn(text: bytes) -> bool:
    """Whether most of the first lines end in parentheses, and not as a recurring `(noise)` does."""
    sample = text[: text.find(b"\n", _SAMPLE_BYTES) + 1 or None].split(b"\n")
    lines = [line for line in map(bytes.strip, sample) if line and not line.startswith(b";;")]
    endings = [line.rpartition(b"(")[2] for line in lines if _ends_in_id(line)]
    numbered = list(filter(_HAS_DIGIT, endings))
    return 2 * max(len(set(endings)), len(numbered)) > len(lines)


def _ends_in_id(line: bytes) -> bool:
    """An id stands apart, as the 2 of a pronunciation variant such as `READ(2)` does not."""
    before, parenthesis, _ = line.rpartition(b"(")
    return bool(parenthesis) and line.endswith(b")") and not before[-1:].strip()


def to_kaldi_text(text: str, path: StrPath, alternations: bool) -> str:
    """Move each id to the front, line for line, and turn alternations into marks."""
    lines = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line or line.startswith(";;"):
            lines.append("")
            continue
        words, parenthesis, ending = line.rpartition("(")
        if not (parenthesis and (found := _ID.fullmatch(ending))):
            raise InputError("a trn line must end in its id: `words (id)`.", path, number)
        words = without_sphinx_marks(words, is_sphinx=bool(found[2]))
        if alternations:
            words = mark_alternations(words, path, number)
        lines.append(f"{found[1]} {words}")
    return "\n".join(lines)


def without_sphinx_marks(words: str, is_sphinx: bool = False) -> str:
    """Drop `<s>`, `</s>`, `<sil>` and the `(2)` of a pronunciation, from a line of CMU Sphinx's."""
    if is_sphinx or "<s>" in words or "</s>" in words:
        return _SPHINX_MARK.sub("", words)
    return words


def mark_alternations(words: str, path: StrPath, number: int) -> str:
    """Turn braces, and the slashes within them, into OPEN, CLOSE and OR."""
    if not ("{" in words or "}" in words or "@" in words):
        return words
    pieces, depth = [], 0
    for piece in re.split("([{}/])", words):
        depth += (piece == "{") - (piece == "}")
        if depth < 0:
            break
        marks = {"{": OPEN, "}": CLOSE, "/": OR if depth else ""}
        pieces.append(f" {marks[piece]} " if marks.get(piece) else piece)
    if depth:
        raise InputError(
            "unbalanced braces. In trn and stm they mean alternation, as in `{ a / b }`; "
            "use Kaldi text to score them as words.",
            path,
            number,
        )
    return _NO_WORD.sub("", "".join(pieces))


def first_alternatives(tokens: Iterable[str]) -> list[str]:
    """The words that remain when each alternation gives its first choice."""
    words, depth, skipping_at = [], 0, 0
    for token in tokens:
        if token in (OPEN, OPTIONAL):
            depth += 1
        elif token == OR:
            skipping_at = skipping_at or depth
        elif token == CLOSE:
            skipping_at = 0 if skipping_at == depth else skipping_at
            depth -= 1
        elif not skipping_at:
            words.append(token)
    return words


def write_trn(utterances: Mapping[str, Sequence[str]], path: StrPath) -> None:
    """Write for sclite, with `%7B` and the like for the characters that it would interpret."""

    def escape(word: str) -> str:
        return _SPECIAL.sub(lambda found: f"%{ord(found[0]):02X}", word)

    with write_text(path) as stream:
        for utterance, words in utterances.items():
            stream.write(" ".join([*map(escape, words), f"({escape(utterance)})\n"]))
