"""sclite's trn format: `words (id)`, where a reference may offer `{ this / that / @ }`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath, write_text

# Unicode keeps these three for a program's own use, so they cannot be mistaken for a word.
OPEN, OR, CLOSE = "\ufdd0", "\ufdd1", "\ufdd2"
INVISIBLE = re.compile(f"[\ufeff{OPEN}{OR}{CLOSE}]")

_ID = re.compile(r"\s*([^\x00-\x20()]+)(?:\s+-?[\d.]+)?\s*\)")  # CMU Sphinx adds a score
_NO_WORD = re.compile(r"(?<!\S)@(?!\S)")
_SPECIAL = re.compile(r"[%{}();*\\]|^[@/]$")
_SAMPLE_BYTES = 1 << 16


def looks_like_trn(text: bytes) -> bool:
    """Whether most of the first lines end in parentheses, and not as a recurring `(noise)` does."""
    sample = text[: text.find(b"\n", _SAMPLE_BYTES) + 1 or None].split(b"\n")
    lines = [line for line in map(bytes.strip, sample) if line and not line.startswith(b";;")]
    endings = {line.rpartition(b"(")[2] for line in lines if _ends_in_id(line)}
    return 2 * len(endings) > len(lines)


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
        if alternations and ("{" in words or "}" in words or "@" in words):
            words = _NO_WORD.sub("", _mark_alternations(words, path, number))
        lines.append(f"{found[1]} {words}")
    return "\n".join(lines)


def _mark_alternations(words: str, path: StrPath, number: int) -> str:
    pieces, depth = [], 0
    for piece in re.split("([{}/])", words):
        depth += (piece == "{") - (piece == "}")
        if depth < 0:
            break
        marks = {"{": OPEN, "}": CLOSE, "/": OR if depth else ""}
        pieces.append(f" {marks[piece]} " if marks.get(piece) else piece)
    if depth:
        raise InputError(
            "unbalanced braces. In a trn reference they mean alternation, as in `{ a / b }`; "
            "use Kaldi text to score them as words.",
            path,
            number,
        )
    return "".join(pieces)


def first_alternatives(tokens: Iterable[str]) -> list[str]:
    """The words that remain when each alternation gives its first choice."""
    words, depth, skipping_at = [], 0, 0
    for token in tokens:
        if token == OPEN:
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
