"""Telling a transcript's format by its own marks, and parsing it."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath, split_words
from bbos_asr.text.transcripts import manifests, recogs, timed, trn
from bbos_asr.text.transcripts.collection import Origin, Transcripts
from bbos_asr.text.transcripts.utterance import Utterance

HEAD_BYTES = 1 << 16

_TELLING_LINES = 50
_MANIFEST_PARSERS: dict[str, Callable[[str, StrPath], list[Utterance]]] = {
    "JSON": manifests.parse_json,
    "table": manifests.parse_table,
    "recogs": recogs.parse_recogs,
}


def marked_format(head: bytes, path: StrPath) -> str | None:
    """The format of a file that starts with `head`, or None for Kaldi text and plain lines."""
    text = head[:HEAD_BYTES].decode(errors="ignore").lstrip("\ufeff")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if text.lstrip().startswith("#!MLF!#"):
        raise InputError(
            "this is an HTK MLF, which bbos-asr does not read. "
            "Write each utterance on one line: its id, and then its words.",
            path,
        )
    lines = [line for line in map(str.strip, text.split("\n")) if line and line[:2] != ";;"]
    lines = lines[:_TELLING_LINES]
    if manifests.JSON_START.match(text) or _most(lines, manifests.JSON_START.match):
        return "JSON"
    suffixes = [suffix.lower() for suffix in Path(path).suffixes[-2:]]
    for format in ("trn", "stm", "ctm"):
        if f".{format}" in suffixes:
            return format
    if ".csv" in suffixes or manifests.find_header(text, path):
        return "table"
    if _most(lines, recogs.LINE.fullmatch):
        return "recogs"
    for format, pattern in (("ctm", timed.CTM_LINE), ("stm", timed.STM_LINE)):
        if _most(lines, lambda line, pattern=pattern: _has_times(line, pattern)):
            return format
    return "trn" if trn.looks_like_trn(head) else None


def _most(lines: Sequence[str], test: Callable[..., object]) -> bool:
    return 2 * sum(bool(test(line)) for line in lines) > len(lines)


def _has_times(line: str, pattern: re.Pattern[str]) -> bool:
    """Whole numbers do not tell, as a string of spoken digits has them too."""
    found = pattern.fullmatch(line)
    return found is not None and "." in found["times"]


def parse(text: bytes, path: StrPath, format: str, hypotheses: bool) -> Transcripts:
    """The references in a file of that format, or a system's `hypotheses`."""
    if format == "Kaldi text":
        return Transcripts(text, Origin(path))
    if format == "trn":
        kaldi_text = trn.to_kaldi_text(text.decode(), path, alternations=not hypotheses)
        return Transcripts(kaldi_text.encode(), Origin(path, format))
    pieces = parse_pieces(text.decode(), path, format, hypotheses)
    if format == "ctm":
        whole = timed.whole_recordings(pieces)
        return Transcripts.from_utterances(whole, Origin(path, format, pieces))
    is_numbered = not any(piece.id for piece in pieces)
    if is_numbered:
        pieces = [piece._replace(id=str(number)) for number, piece in enumerate(pieces, 1)]
    return Transcripts.from_utterances(pieces, Origin(path, format, pieces, is_numbered))


def parse_pieces(text: str, path: StrPath, format: str, hypotheses: bool) -> list[Utterance]:
    """The lines, rows, segments or timed words of a file, with the wanted side as their text."""
    if format == "lines":
        lines = enumerate(with_plain_blanks(text).removesuffix("\n").split("\n"), 1)
        return [Utterance("", number, trn.without_sphinx_marks(line)) for number, line in lines]
    if format == "stm":
        return timed.parse_stm(with_plain_blanks(text), path, alternations=not hypotheses)
    if format == "ctm":
        return timed.parse_ctm(text, path)
    rows = parse_rows(text, path, format)
    takes_predicted = hypotheses and any(row.predicted is not None for row in rows)
    pieces = []
    for row in rows:
        if (words := row.predicted if takes_predicted else row.text) is None:
            raise InputError(_lack(format, takes_predicted), path, row.line)
        if format == "table" or row.audio:  # lhotse, like Kaldi, keeps a no-break space in its word
            words = with_plain_blanks(words)
        pieces.append(row._replace(text=trn.INVISIBLE.sub("", words)))
    return pieces


def parse_rows(text: str, path: StrPath, format: str | None) -> list[Utterance]:
    """The rows of a manifest, with both sides."""
    if format not in _MANIFEST_PARSERS:
        raise InputError("expected a manifest: JSON lines, or CSV or TSV with a header.", path)
    return _MANIFEST_PARSERS[format](text, path)


def with_plain_blanks(text: str) -> str:
    """No-break and other wide spaces as plain ones."""
    return text if text.isascii() else re.sub(r"[^\S\n]", " ", text)


def _lack(format: str, takes_predicted: bool) -> str:
    if takes_predicted:
        return "other utterances here have a hypothesis, and this one has none. Decode it too."
    if format == "table":
        return "no column holds the transcript. Call that column `text` in the header."
    return f"{manifests.EXPECTED_ENTRY}."


def sentences_in(text: str, path: StrPath, format: str) -> list[str]:
    """The references in a file of a marked format, without ids, as text to train on."""
    if format in ("trn", "ctm"):
        transcripts = parse(text.encode(), path, format, hypotheses=False)
        return [" ".join(words) for words in transcripts.values()]
    pieces = parse_pieces(text, path, format, hypotheses=False)
    return [" ".join(trn.first_alternatives(split_words(piece.text or ""))) for piece in pieces]
