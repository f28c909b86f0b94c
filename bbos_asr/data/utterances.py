"""Where each utterance's audio lies, from speech in any of the forms that users hold it in."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bbos_asr.data.audio import base_folders, file_source, wav_command
from bbos_asr.data.folders import find_manifests, first_channel, read_manifests
from bbos_asr.data.kaldi import OVERSHOOT_SECONDS, read_kaldi_spans
from bbos_asr.errors import InputError
from bbos_asr.io.cache import digest, keep, recall
from bbos_asr.io.files import StrPath, cache_dir
from bbos_asr.text.transcripts import id_from_name, read_manifest

_SPHERE_SUFFIXES = {".sph", ".wv1", ".wv2"}
_LIBSNDFILE_SUFFIXES = {".aif", ".aiff", ".au", ".flac", ".mp3", ".ogg", ".opus", ".wav"}
_FFMPEG_SUFFIXES = {".aac", ".amr", ".m4a", ".mkv", ".mov", ".mp4", ".webm", ".wma"}
_AUDIO_SUFFIXES = _SPHERE_SUFFIXES | _LIBSNDFILE_SUFFIXES | _FFMPEG_SUFFIXES


class Clip(NamedTuple):
    """An utterance's audio."""

    id: str
    kind: str
    """`file` or `command`."""
    source: str
    column: int | None = None
    """Which of the source's channels is meant. None means their mean."""
    start: float = 0.0
    seconds: float | None = None
    """None means up to the source's end."""

    def seconds_within(self, source_seconds: float) -> float:
        """The length to read. Manifests round their times, so a little past the end is forgiven."""
        left = source_seconds - self.start
        seconds = left if self.seconds is None else self.seconds
        if left < 0 or seconds > left + OVERSHOOT_SECONDS:
            fault = f"{self.id} runs past the end of this audio, at {source_seconds:.2f} s"
            raise InputError(f"{fault}. Correct its times, which are in seconds.", self.source)
        return min(seconds, left)


def list_utterances(speech: StrPath) -> list[Clip]:
    """The utterances of manifests, a Kaldi data folder, an audio file or a folder of those.

    Those of one source stand together, so that it need be opened only once.
    """
    utterances = _as_listed(Path(speech))
    sources = dict.fromkeys(utterance.source for utterance in utterances)
    ranks = {source: rank for rank, source in enumerate(sources)}
    return sorted(utterances, key=lambda utterance: ranks[utterance.source])


def _as_listed(path: Path) -> list[Clip]:
    if not path.exists():
        raise InputError("there is no such file or folder. Check the name.", path)
    if path.is_dir():
        if find_manifests(path):
            return _of_lhotse(path)
        return _of_kaldi(path) if (path / "wav.scp").is_file() else _of_files(_audio_files(path))
    if path.name == "wav.scp":
        return _of_kaldi(path.parent)
    if path.suffix.lower() in _AUDIO_SUFFIXES:
        return _of_files([path])
    return _of_manifest(path)


def _of_manifest(path: Path) -> list[Clip]:
    """The rows of a NeMo, CSV or TSV manifest. JSON that names no audio in its rows is lhotse's."""
    rows = read_manifest(path)
    if not any(row.audio for row in rows) and {".json", ".jsonl"} & set(path.suffixes):
        return _of_lhotse(path)
    if not rows:
        raise InputError("there are no rows. List an audio file on each line.", path)
    bases = [*base_folders(path.absolute()), path.parent / "clips"]  # the last is Common Voice's
    clips: dict[str, Clip] = {}
    for row in rows:
        file = next(filter(os.path.isfile, (base / row.audio for base in bases)), None)
        seconds = None if row.end is None else row.end - row.start
        if not row.audio:
            fault = "this row names no audio. Give its file as `audio_filepath` or `path`"
        elif file is None:
            fault = f"there is no file {row.audio!r}. Give its full path"
        elif row.id in clips or id_from_name(row.id) != row.id:
            fault = f"the id {row.id!r} is repeated or has a blank. Give each row an `id`"
        elif row.start < 0 or (seconds or 0) < 0:
            fault = "the offset or the duration is negative. Correct it"
        else:
            clips[row.id] = Clip(row.id, *_source(file), start=row.start, seconds=seconds)
            continue
        raise InputError(f"{fault}.", path, row.line)
    return list(clips.values())


def _of_kaldi(folder: Path) -> list[Clip]:
    recordings, spans = read_kaldi_spans(folder)
    utterances = []
    for name, span in spans.items():
        audio = recordings[span.recording]
        times = span.start, span.seconds
        utterances.append(Clip(name, audio.kind, audio.source, span.channel, *times))
    return utterances


def _of_lhotse(path: Path) -> list[Clip]:
    """The list is cached, because importing lhotse to read the manifests again imports torch."""
    contents = [file.read_bytes() for file in find_manifests(path) if file.is_file()]
    key = digest(str(path.resolve()), str(Path.cwd()), sys.prefix, *contents)
    cached = cache_dir() / "utterances" / f"{key}.npz"
    if stored := recall(cached):
        utterances = [Clip(*fields) for fields in json.loads(stored["json"].tobytes())]
        files = {utterance.source for utterance in utterances if utterance.kind == "file"}
        if all(map(os.path.isfile, files)):
            return utterances
    pair = read_manifests(path)
    recordings = {recording.id: recording for recording in pair["recordings"]}
    utterances = []
    for segment in pair["supervisions"]:
        channel = first_channel(segment)
        source = next(s for s in recordings[segment.recording_id].sources if channel in s.channels)
        place = source.type, source.source, source.channels.index(channel)
        utterances.append(Clip(segment.id, *place, segment.start, segment.duration))
    keep(cached, {"json": np.frombuffer(json.dumps(utterances).encode(), np.uint8)})
    return utterances


def _audio_files(folder: Path) -> list[Path]:
    """The audio in and below a folder. Hidden files, such as macOS's `._a.wav`, are not audio."""
    files = [
        path
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in _AUDIO_SUFFIXES
        and not path.is_dir()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]
    if not files:
        wanted = "lhotse manifests, a wav.scp or audio files"
        raise InputError(f"there is no speech. Name a manifest, or a folder with {wanted}.", folder)
    return files


def _of_files(files: Iterable[Path]) -> list[Clip]:
    named: dict[str, Path] = {}
    for path in files:
        name = id_from_name(path.stem)
        if named.setdefault(name, path) != path:
            fault = f"this and {named[name]} would both be the utterance {name}"
            raise InputError(f"{fault}. Rename one, or list them in a wav.scp.", path)
    return [Clip(name, *_source(path)) for name, path in named.items()]


def _source(file: Path) -> tuple[str, str]:
    if file.suffix.lower() in _FFMPEG_SUFFIXES:
        return "command", wav_command(str(file.absolute()))
    return file_source(file.absolute())
