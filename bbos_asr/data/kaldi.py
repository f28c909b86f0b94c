"""Importing the user's own speech: a Kaldi data folder, or lhotse manifests."""

from __future__ import annotations

import math
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from bbos_asr.data.audio import Audio, base_folders, probe_command, probe_file, wav_command
from bbos_asr.data.folders import Manifests, find_manifests, manifests, read_manifests, write_folder
from bbos_asr.data.text import write_lines
from bbos_asr.errors import InputError, require
from bbos_asr.io.files import StrPath, read_lines, split_words
from bbos_asr.io.inputs import Inputs
from bbos_asr.parallel import thread_map
from bbos_asr.progress import track

OVERSHOOT_SECONDS = 0.5  # what Kaldi's extract-segments forgives at a recording's end


class _Entry(NamedTuple):
    value: str
    line: int


class Span(NamedTuple):
    """Where an utterance lies, in seconds."""

    recording: str
    start: float
    seconds: float
    channel: int = 0


def _read_table(path: Path) -> dict[str, _Entry]:
    table: dict[str, _Entry] = {}
    for number, line in read_lines(path):
        key = (split_words(line) or [""])[0]
        if key in table or not key:
            raise InputError(f"the id {key!r} is empty or repeated. Remove the line.", path, number)
        if key.split() != [key]:
            raise InputError("the id holds a no-break space. Use a plain one.", path, number)
        table[key] = _Entry(line[len(key) :].strip(" \t"), number)
    return table


def read_kaldi(data_dir: StrPath) -> Manifests:
    """Read `wav.scp`, and `segments`, `text` and `utt2spk` where they exist."""
    lhotse = require("lhotse", "audio")
    audio, spans = read_kaldi_spans(data_dir)
    folder = Path(data_dir).resolve()
    text, speaker = (_by_utterance(folder / name, spans) for name in ("text", "utt2spk"))
    supervisions = [
        lhotse.SupervisionSegment(name, *span, text=text.get(name), speaker=speaker.get(name))
        for name, span in spans.items()
    ]
    return manifests((item.recording(name) for name, item in audio.items()), supervisions)


def read_kaldi_spans(data_dir: StrPath) -> tuple[dict[str, Audio], dict[str, Span]]:
    """The recordings of `wav.scp`, and the utterances of `segments` or one for each recording."""
    folder = Path(data_dir).resolve()
    scp = folder / "wav.scp"
    if not scp.is_file():
        raise InputError("there is no wav.scp. Name a Kaldi data folder.", data_dir)
    if not (entries := _read_table(scp)):
        raise InputError("there are no recordings. List an id and its audio on each line.", scp)
    probed = thread_map(lambda name: _audio(name, entries[name], scp), entries)
    audio = dict(zip(entries, track(probed, "Reading audio headers", len(entries)), strict=True))
    if (folder / "segments").is_file():
        spans = dict(_segments(folder / "segments", audio))
    else:
        spans = {name: Span(name, 0.0, item.seconds) for name, item in audio.items()}
    if not spans:
        raise InputError("there are no segments. List some, or remove it.", folder / "segments")
    return audio, spans


def _audio(name: str, entry: _Entry, scp: Path) -> Audio:
    bases = base_folders(scp)
    try:
        if entry.value.endswith("|"):
            audio = probe_command(_anchored(entry.value[:-1].strip(), bases))
        else:
            audio = _stored_audio(entry.value, bases)
        if audio.samples == 0:
            raise InputError(f"the audio of {name} is empty. Remove the recording.")
    except (ValueError, OSError) as error:  # shlex refuses an unclosed quote
        raise InputError(str(error), scp, entry.line) from error
    return audio


def _anchored(command: str, bases: list[Path]) -> str:
    """Make a command that names files by relative paths work from any folder."""
    # Options hold paths and whole commands, as in wav-reverberate --impulse-response="sox x |".
    words = [*shlex.split(command), *re.split(r"""[\s='"|,]+""", command)]
    relative = [word for word in words if not word.startswith("/")]
    base = next((b for b in bases if any(map(os.path.isfile, map(b.joinpath, relative)))), None)
    return command if base is None else f"cd {shlex.quote(str(base))} && {command}"


def _stored_audio(place: str, bases: list[Path]) -> Audio:
    """A file, or `archive:offset` as Kaldi's wav-copy and ESPnet write it."""
    in_archive = re.fullmatch(r"(.+):(\d{1,18})", place)
    file = in_archive[1] if in_archive else place
    path = next((base / file for base in bases if (base / file).is_file()), None)
    if path is None:
        raise InputError(f"there is no file {file!r}. Give its full path, or end a command with |.")
    if not in_archive:
        return probe_file(path)
    return probe_command(_archive_command(path, int(in_archive[2])))


def _archive_command(path: Path, offset: int) -> str:
    # kaldiio's load_mat is not used: it unpickles an entry that asks for it.
    with require("kaldiio", "audio").open_like_kaldi(str(path), "rb") as stream:
        stream.seek(offset)
        head = stream.read(16)
    if head.startswith(b"RIFF"):
        size, decoder = int.from_bytes(head[4:8], "little") + 8, ""
    elif head.startswith(b"AUDIO") and len(head) == 16:
        # kaldiio writes the width of a length, the length, and a file of any format.
        offset += 6 + head[5]
        size, decoder = int.from_bytes(head[6 : 6 + head[5]], "little"), f" | {wav_command()}"
    else:
        raise InputError(f"{path} has no audio at byte {offset}. Make wav.scp again.")
    return f"tail -c +{offset + 1} {shlex.quote(str(path))} | head -c {size}{decoder}"


def _segments(path: Path, recordings: dict[str, Audio]) -> Iterator[tuple[str, Span]]:
    for name, (value, line) in _read_table(path).items():
        fields = re.fullmatch(r"(\S+)\s+(\S+)\s+(\S+)(?:\s+([0-9]{1,3}))?", value, re.ASCII)
        try:
            start, end = (float(fields[2]), float(fields[3])) if fields else (math.nan, math.nan)
        except ValueError:
            start = end = math.nan
        if not fields or not math.isfinite(start + end):
            raise InputError("expected an utterance, its recording, start and end.", path, line)
        recording, channel = recordings.get(fields[1]), int(fields[4] or 0)
        if recording is None or channel >= recording.channels:
            raise InputError(f"wav.scp lacks {fields[1]}, or that channel of it.", path, line)
        if end == -1 or 0 < end - recording.seconds <= OVERSHOOT_SECONDS:
            end = recording.seconds
        if not 0 <= start < end <= recording.seconds:
            limit = f"{fields[1]} runs from 0 to {recording.seconds:.2f} s"
            raise InputError(f"the segment is empty or outside its audio: {limit}.", path, line)
        yield name, Span(fields[1], start, round(end - start, 8), channel)


def _by_utterance(path: Path, utterances: dict[str, Any]) -> dict[str, str]:
    if not path.is_file():
        return {}
    table = _read_table(path)
    remedy = "Mend the folder, as Kaldi's utils/fix_data_dir.sh does."
    if extra := next((name for name in table if name not in utterances), None):
        raise InputError(f"{extra} has no audio. {remedy}", path, table[extra].line)
    if missing := next((name for name in utterances if name not in table), None):
        raise InputError(f"there is no line for {missing}. {remedy}", path)
    return {name: " ".join(split_words(entry.value)) for name, entry in table.items()}


def read_speech(path: StrPath) -> Manifests:
    """Read lhotse manifests, or a Kaldi data folder that has none."""
    if Path(path, "wav.scp").is_file() and not find_manifests(path):
        return read_kaldi(path)
    return read_manifests(path)


def prepare_kaldi(data_dir: StrPath, output_dir: StrPath) -> Manifests:
    """Check a Kaldi data folder, and write it with full paths and lhotse manifests."""
    refuse_in_place(data_dir, output_dir)
    pair = read_kaldi(data_dir)
    write_folder(pair, output_dir, "kaldi", "all")
    return pair


def prepare_lhotse(path: StrPath, output_dir: StrPath) -> Manifests:
    """Check lhotse manifests or cuts, and write them with a Kaldi data folder."""
    refuse_in_place(path if Path(path).is_dir() else Path(path).parent, output_dir)
    pair = read_manifests(path)
    write_folder(pair, output_dir, "lhotse", "all")
    return pair


def refuse_in_place(source: StrPath, output: StrPath) -> None:
    if Path(source).resolve() == Path(output).resolve():
        raise InputError("the output would overwrite its source. Name another folder.", output)


def prepare_text(transcripts: StrPath, output: StrPath) -> None:
    """Write the sentences of Kaldi's `text`, or of other transcripts, without their ids."""
    from bbos_asr.text.transcripts import read_test_set

    Inputs([transcripts]).protect(output)
    references, _ = read_test_set(transcripts, [], has_ids=True)
    sentences = list(map(" ".join, references.values()))
    if not any(sentences):
        raise InputError("there are no words. Give an id and its words on each line.", transcripts)
    write_lines(filter(None, sentences), output)
