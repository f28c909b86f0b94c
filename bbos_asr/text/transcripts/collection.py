"""The words of a set of utterances, whatever file they came from."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bbos_asr.arrays.ragged import Sequences
from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath, split_words
from bbos_asr.text.transcripts import trn
from bbos_asr.text.transcripts.utterance import Utterance
from bbos_asr.text.transcripts.word_keys import split_lines

_ID_AND_REST = re.compile(r"^[\x00-\x09\x0b-\x20]*([^\x00-\x20]+)(.*)", re.MULTILINE)
_ANY_OPENING = re.compile(f"{trn.OPEN}|{trn.OPTIONAL}".encode())
_SAMPLE_ROWS = 200


@dataclass(frozen=True)
class Origin:
    """What a file said besides ids and words.

    Args:
        pieces: its rows, segments or timed words, if it is not Kaldi text or trn.
        is_numbered: it has no ids, so its utterances are numbered from 1.
    """

    path: StrPath | None = None
    format: str = "Kaldi text"
    pieces: Sequence[Utterance] = ()
    is_numbered: bool = False


class Transcripts(Mapping[str, list[str]]):
    """The words of each utterance by id, in the file's order, held as Kaldi text and as keys.

    Where a reference has alternations, looking an utterance up gives the first of each.
    """

    def __init__(self, text: bytes, origin: Origin | None = None) -> None:
        """`text` is UTF-8 Kaldi text with Unix line ends."""
        self.text = text if text.endswith(b"\n") else text + b"\n"
        self.origin = origin or Origin()
        self.path = self.origin.path
        (keys, starts, lengths), self.positions = split_lines(self.text)
        self.id_keys = keys[starts]
        self.word_keys = Sequences(keys, starts + 1, lengths - 1)
        if not np.diff(np.sort(self.id_keys)).all():
            self._refuse_repeated_id()

    @classmethod
    def of(cls, utterances: Mapping[str, str | Sequence[str]]) -> Transcripts:
        """From a sentence or a list of words for each id."""
        if isinstance(utterances, Transcripts):
            return utterances
        lines = []
        for name, words in utterances.items():
            sentence = words if isinstance(words, str) else " ".join(words)
            lines.append(_kaldi_line(name, trn.INVISIBLE.sub("", sentence)))
        return cls(b"".join(lines))

    @classmethod
    def from_utterances(cls, utterances: Iterable[Utterance], origin: Origin) -> Transcripts:
        """Those that have no text are left out."""
        lines = []
        for utterance in utterances:
            if utterance.text is not None:
                lines.append(_kaldi_line(utterance.id, utterance.text, origin.path, utterance.line))
        return cls(b"".join(lines), origin)

    def __len__(self) -> int:
        return len(self.id_keys)

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids)

    def __contains__(self, utterance: object) -> bool:
        return utterance in self._rows

    def __getitem__(self, utterance: str) -> list[str]:
        return trn.first_alternatives(self.tokens(self._rows[utterance]))

    @cached_property
    def ids(self) -> list[str]:
        return [utterance for utterance, _ in _ID_AND_REST.findall(self.text.decode())]

    @property
    def speakers(self) -> dict[str, str]:
        """By id, where the file names them."""
        return {piece.id: piece.speaker for piece in self.origin.pieces if piece.speaker}

    @property
    def recordings(self) -> dict[str, str]:
        """By id, where the file names them."""
        return {piece.id: piece.recording for piece in self.origin.pieces if piece.recording}

    def tokens(self, row: int) -> list[str]:
        """The words of the utterance at `row`, with any marks of alternation."""
        start = self.positions[row]
        return split_words(self.text[start : self.text.index(b"\n", start)].decode())[1:]

    @cached_property
    def sample(self) -> list[str]:
        """The sentences of a few hundred utterances, spread from the first to the last."""
        rows = range(0, len(self), len(self) // _SAMPLE_ROWS + 1)
        return [" ".join(trn.first_alternatives(self.tokens(row))) for row in rows]

    def alternating_rows(self) -> list[int]:
        """The rows with alternations or optional words."""
        marks = _ANY_OPENING.finditer(self.text if self.origin.format in ("trn", "stm") else b"")
        rows = np.searchsorted(self.positions, [mark.start() for mark in marks]) - 1
        return sorted(set(rows.tolist()))

    def rewritten(self, rewrite: Callable[[str], str]) -> Transcripts:
        """Apply `rewrite`, which must keep newlines, to all the words and none of the ids."""
        lines = _ID_AND_REST.findall(self.text.decode())
        bodies = rewrite("\n".join(body for _, body in lines)).split("\n")
        text = "".join(f"{line[0]} {body}\n" for line, body in zip(lines, bodies, strict=False))
        return Transcripts(text.encode(), self.origin)

    def renamed(self, names: Mapping[int, str]) -> Transcripts:
        """Only the rows in `names`, under those ids."""
        lines = (_kaldi_line(name, " ".join(self.tokens(row))) for row, name in names.items())
        return Transcripts(b"".join(lines), replace(self.origin, is_numbered=False))

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {utterance: row for row, utterance in enumerate(self.ids)}

    def _line_number(self, row: int) -> int:
        if self.origin.pieces:
            return self.origin.pieces[row].line
        return self.text.count(b"\n", 0, self.positions[row]) + 1

    def _refuse_repeated_id(self) -> None:
        first_rows: dict[str, int] = {}
        for row, utterance in enumerate(self.ids):
            if (first := first_rows.setdefault(utterance, row)) != row:
                is_plain = self.origin.format == "Kaldi text"
                raise InputError(
                    f"duplicate utterance id {utterance[:80]!r}, first on line "
                    f"{self._line_number(first)}. Give each utterance an id of its own"
                    + (", or give `score` --no-ids if the lines have none." if is_plain else "."),
                    self.path,
                    self._line_number(row),
                )


def _kaldi_line(
    name: str, sentence: str, path: StrPath | None = None, line: int | None = None
) -> bytes:
    if split_words(name) != [name]:
        message = f"the utterance id {name[:80]!r} is empty or has a blank. Rename it."
        raise InputError(message, path, line)
    try:
        return f"{name} {' '.join(split_words(sentence))}\n".encode()
    except UnicodeEncodeError as error:
        raise InputError("this text holds half of a Unicode character.", path, line) from error
