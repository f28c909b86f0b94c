"""Who spoke each utterance."""

from __future__ import annotations

import re
from pathlib import Path

from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath, read_lines, split_words
from bbos_asr.text.transcripts import Transcripts


def speakers_of(reference: Transcripts, utt2spk: StrPath | None = None) -> list[str]:
    """From `utt2spk`, or else a lhotse manifest, the `utt2spk` beside the file, or the ids."""
    if utt2spk is None and not reference.speakers and reference.path is not None:
        beside = Path(reference.path).parent / "utt2spk"
        utt2spk = beside if beside.is_file() else None
    known = reference.speakers if utt2spk is None else _read_utt2spk(utt2spk)
    return [known.get(utterance) or _speaker_in(utterance) for utterance in reference]


def _read_utt2spk(path: StrPath) -> dict[str, str]:
    speakers = {}
    for number, line in read_lines(path):
        fields = split_words(line)
        if len(fields) != 2 or fields[0] in speakers:
            raise InputError("expected a new utterance id and its speaker.", path, number)
        speakers[fields[0]] = fields[1]
    return speakers


def _speaker_in(utterance: str) -> str:
    """The first three characters of a WSJ id; of any other, what comes before `-` or `_`."""
    if re.fullmatch(r"[0-4]\w\w[a-zA-Z][0-9a-zA-Z]{4}", utterance):
        return utterance[:3]
    prefix = re.match(r".+?(?=[-_])", utterance)
    return prefix[0] if prefix else "all"
