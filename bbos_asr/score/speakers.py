"""Who spoke each utterance, and in which recording."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bbos_asr.arrays.ragged import Integers
from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath, read_lines, split_words
from bbos_asr.text.transcripts import Transcripts

UNKNOWN = "unknown"

_WSJ_SPEAKER = re.compile(rb"([0-4]\w\w)[a-zA-Z][0-9a-zA-Z]{4}\s")
_LEAST_UTTERANCES_A_SPEAKER = 1.5  # on average, for the start of an id to be taken for a speaker


class _Layout(NamedTuple):
    file_name: str
    meaning: str
    widths: tuple[int, ...]


_UTT2SPK = _Layout("utt2spk", "its speaker", (2,))
_SEGMENTS = _Layout("segments", "its recording, start and end", (4, 5))


class Groups(NamedTuple):
    """The distinct names in order, and the place among them of each utterance's."""

    names: list[str]
    of_row: Integers

    @classmethod
    def of(cls, labels: Sequence[str]) -> Groups:
        names = sorted(set(labels))
        places = {name: place for place, name in enumerate(names)}
        return cls(names, np.fromiter(map(places.__getitem__, labels), np.int64, len(labels)))


def speakers_of(reference: Transcripts, utt2spk: StrPath | None = None) -> Groups | None:
    """From `utt2spk`, or else the reference itself, the `utt2spk` beside it, or its ids."""
    if utt2spk is not None:
        known = _read_table(utt2spk, _UTT2SPK)
        if known.keys().isdisjoint(reference.ids):
            raise InputError("it names no utterance of the reference. Give that set's.", utt2spk)
        return _groups(reference, known)
    known = reference.speakers or _table_beside(reference, _UTT2SPK)
    return _groups(reference, known) or speakers_in_ids(reference)


def recordings_of(reference: Transcripts) -> Groups | None:
    """From the reference itself, or else Kaldi's `segments` beside it."""
    return _groups(reference, reference.recordings or _table_beside(reference, _SEGMENTS))


def speakers_in_ids(reference: Transcripts) -> Groups | None:
    """The first three characters of WSJ's ids. Of others, the part up to a `-` or `_`.

    That part is the first in which the ids differ, so `sample_1` and `sample_2` name no speaker.
    """
    text, positions = reference.text, reference.positions
    pattern = _speaker_pattern(text, positions)
    # Ids come in runs that start alike, so only the first of each run is parsed.
    width, longest = 0, 1
    while width < longest:
        width = longest
        starts_run = _starts_differently(text, positions, width)
        found = [pattern.match(text, position) for position in positions[starts_run].tolist()]
        labels = [each[1].decode() for each in found if each]
        if len(labels) < len(found):
            return None
        longest = max(len(label.encode()) for label in labels) + 1  # with what ends it
    names, of_run = Groups.of(labels)
    if len(positions) < _LEAST_UTTERANCES_A_SPEAKER * len(names):
        return None
    return Groups(names, of_run[np.cumsum(starts_run) - 1])


def _speaker_pattern(text: bytes, positions: Integers) -> re.Pattern[bytes]:
    spread = [*positions[:: len(positions) // 1000 + 1], positions[-1]]
    if all(_WSJ_SPEAKER.match(text, position) for position in spread):
        return _WSJ_SPEAKER
    ids_in_parts = [re.split(rb"[-_]", text[at : at + 200].split()[0]) for at in spread]
    parts_in_place = zip(*ids_in_parts, strict=False)
    shared_parts = len(list(takewhile(lambda parts: len(set(parts)) == 1, parts_in_place)))
    return re.compile(rb"(%s[^-_\0- ]{1,200})[-_]" % (rb"[^-_\0- ]{0,200}[-_]" * shared_parts))


def _starts_differently(text: bytes, positions: Integers, width: int) -> NDArray[np.bool_]:
    """Whether each line's first `width` bytes differ from those of the line before."""
    characters = np.frombuffer(text, np.uint8)
    differs = np.arange(len(positions)) == 0
    for offset in range(width):
        column = characters.take(positions + offset, mode="clip")
        differs[1:] |= column[1:] != column[:-1]
    return differs


def _groups(reference: Transcripts, known: dict[str, str]) -> Groups | None:
    if not known or known.keys().isdisjoint(reference.ids):
        return None
    return Groups.of([known.get(utterance, UNKNOWN) for utterance in reference.ids])


def _table_beside(reference: Transcripts, layout: _Layout) -> dict[str, str]:
    """A table of the Kaldi data folder that the reference lies in."""
    if reference.path is None or os.fspath(reference.path) == "-":
        return {}
    path = Path(reference.path).parent / layout.file_name
    return _read_table(path, layout) if path.is_file() else {}


def _read_table(path: StrPath, layout: _Layout) -> dict[str, str]:
    """The second field of each line, by the first."""
    table = {}
    for number, line in read_lines(path):
        fields = split_words(line)
        if len(fields) not in layout.widths or fields[0] in table:
            raise InputError(f"expected a new utterance id and {layout.meaning}.", path, number)
        table[fields[0]] = fields[1]
    return table
