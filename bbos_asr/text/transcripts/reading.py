"""References and hypotheses, from Kaldi text, sclite's trn or lhotse's supervisions."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bbos_asr.arrays.ragged import Sequences
from bbos_asr.errors import InputError
from bbos_asr.io.files import (
    LINE_TOO_LONG,
    NOT_UTF8,
    StrPath,
    open_bytes,
    rest_of_line,
    split_words,
)
from bbos_asr.text.transcripts import trn
from bbos_asr.text.transcripts.word_keys import split_lines

_ID_AND_REST = re.compile(r"^[\x00-\x09\x0b-\x20]*([^\x00-\x20]+)(.*)", re.MULTILINE)
_JSON_START = re.compile(rb'\s*(\[\s*)?\{\s*"')


class Transcripts(Mapping[str, list[str]]):
    """The words of each utterance by id, in the file's order, held as Kaldi text and as keys.

    Where a trn reference has alternations, looking an utterance up gives the first of each.
    """

    def __init__(
        self,
        text: bytes,
        path: StrPath | None = None,
        speakers: Mapping[str, str] | None = None,
        from_trn: bool = False,
    ) -> None:
        """`text` is UTF-8 Kaldi text with Unix line ends."""
        self.text = text if text.endswith(b"\n") else text + b"\n"
        self.path, self.speakers, self.from_trn = path, speakers or {}, from_trn
        (keys, starts, lengths), self._positions = split_lines(self.text)
        self.id_keys = keys[starts]
        self.word_keys = Sequences(keys, starts + 1, lengths - 1)
        if not np.diff(np.sort(self.id_keys)).all():
            self._refuse_repeated_id()

    @classmethod
    def of(cls, utterances: Mapping[str, str | Sequence[str]]) -> Transcripts:
        """From a sentence or a list of words for each id."""
        if isinstance(utterances, Transcripts):
            return utterances
        return cls("".join(_kaldi_line(*item) for item in utterances.items()).encode())

    def __len__(self) -> int:
        return len(self.id_keys)

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids)

    def __getitem__(self, utterance: str) -> list[str]:
        return trn.first_alternatives(self.tokens(self._rows[utterance]))

    @cached_property
    def ids(self) -> list[str]:
        return [utterance for utterance, _ in _ID_AND_REST.findall(self.text.decode())]

    def tokens(self, row: int) -> list[str]:
        """The words of the utterance at `row`, with any marks of alternation."""
        start = self._positions[row]
        return split_words(self.text[start : self.text.index(b"\n", start)].decode())[1:]

    def alternating_rows(self) -> list[int]:
        marks = re.finditer(trn.OPEN.encode(), self.text if self.from_trn else b"")
        rows = np.searchsorted(self._positions, [mark.start() for mark in marks]) - 1
        return sorted(set(rows.tolist()))

    def line_number(self, row: int) -> int:
        return self.text.count(b"\n", 0, self._positions[row]) + 1

    def rewritten(self, rewrite: Callable[[str], str]) -> Transcripts:
        """Apply `rewrite`, which must keep newlines, to all the words and none of the ids."""
        lines = _ID_AND_REST.findall(self.text.decode())
        bodies = rewrite("\n".join(body for _, body in lines)).split("\n")
        text = "".join(f"{line[0]} {body}\n" for line, body in zip(lines, bodies, strict=False))
        return Transcripts(text.encode(), self.path, self.speakers, self.from_trn)

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {utterance: row for row, utterance in enumerate(self.ids)}

    def _refuse_repeated_id(self) -> None:
        first_rows: dict[str, int] = {}
        for row, utterance in enumerate(self.ids):
            if (first := first_rows.setdefault(utterance, row)) != row:
                raise InputError(
                    f"duplicate utterance id {utterance[:80]!r}, first on line "
                    f"{self.line_number(first)}. Give each line an id of its own: "
                    "`id words` in Kaldi text, `words (id)` in trn.",
                    self.path,
                    self.line_number(row),
                )


def read_transcripts(path: StrPath, *, alternations: bool = True) -> Transcripts:
    """Read Kaldi text, trn, or lhotse supervisions or cuts, plain or compressed.

    Braces mean alternation in a trn file alone, and there only with `alternations`, which is for
    references.
    """
    text = _read_utf8(path)
    if _JSON_START.match(text):
        return _from_lhotse(text.decode(), path)
    if ".trn" in Path(path).suffixes[-2:] or trn.looks_like_trn(text):
        kaldi_text = trn.to_kaldi_text(text.decode(), path, alternations)
        return Transcripts(kaldi_text.encode(), path, from_trn=True)
    return Transcripts(text, path)


def _read_utf8(path: StrPath) -> bytes:
    pieces: list[bytes] = []
    with open_bytes(path) as stream:
        while piece := stream.read(1 << 22):
            pieces.append(piece)
            if (rest := rest_of_line(stream, piece)) is None:
                raise InputError(LINE_TOO_LONG, path, 1 + sum(p.count(b"\n") for p in pieces))
            pieces.append(rest)
    text = b"".join(pieces)
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    fault = text.find(b"\0")
    if fault < 0 and not text.isascii():
        try:
            return trn.INVISIBLE.sub("", text.decode()).encode()
        except UnicodeDecodeError as error:
            fault = error.start
    if fault >= 0:
        raise InputError(NOT_UTF8, path, text.count(b"\n", 0, fault) + 1)
    return text


def _kaldi_line(utterance: str, words: str | Sequence[str]) -> str:
    if split_words(utterance) != [utterance]:
        raise InputError(f"the utterance id {utterance!r} is empty or has a blank. Rename it.")
    sentence = trn.INVISIBLE.sub("", words if isinstance(words, str) else " ".join(words))
    return f"{utterance} {' '.join(split_words(sentence))}\n"


def _from_lhotse(text: str, path: StrPath) -> Transcripts:
    lines, speakers = [], {}
    documents = [text] if text.lstrip().startswith("[") else text.split("\n")
    for number, document in enumerate(documents, 1):
        try:
            for supervision in _supervisions(json.loads(document.strip() or "[]")):
                lines.append(_kaldi_line(supervision["id"], supervision["text"]).encode())
                if supervision.get("speaker"):
                    speakers[supervision["id"]] = str(supervision["speaker"])
        except InputError as error:
            raise InputError(str(error), path, number) from error
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(
                'expected a lhotse supervision with an "id" and a "text", one on each line.',
                path,
                number,
            ) from error
    return Transcripts(b"".join(lines), path, speakers)


def _supervisions(document: Any) -> Iterable[dict[str, Any]]:
    for entry in document if isinstance(document, list) else [document]:
        yield from entry.get("supervisions", [entry])
