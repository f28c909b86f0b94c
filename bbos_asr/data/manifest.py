"""Importing the user's own speech from a manifest of any kind."""

from __future__ import annotations

from pathlib import Path

from bbos_asr.data.audio import Audio, probe, wav_command
from bbos_asr.data.folders import Manifests, manifests, write_folder
from bbos_asr.data.kaldi import prepare_lhotse, refuse_in_place
from bbos_asr.data.utterances import list_utterances
from bbos_asr.errors import InputError, require
from bbos_asr.io.files import StrPath
from bbos_asr.parallel import thread_map
from bbos_asr.progress import track
from bbos_asr.text.transcripts import read_manifest


def prepare_manifest(path: StrPath, output_dir: StrPath) -> Manifests:
    """Check a NeMo, CSV, TSV or lhotse manifest, and write it as a Kaldi and a lhotse set."""
    rows = {} if Path(path).is_dir() else {row.id: row for row in read_manifest(path)}
    if not any(row.audio for row in rows.values()):
        return prepare_lhotse(path, output_dir)
    refuse_in_place(Path(path).parent, output_dir)
    if any(row.text is not None for row in rows.values()):
        for row in rows.values():
            if row.text is None:
                raise InputError("this row has no transcript. Give it as `text`.", path, row.line)
    clips = list_utterances(path)
    # A file gets one name, though its rows may call it by several.
    names = {(clip.kind, clip.source): rows[clip.id].recording for clip in clips}
    if len(set(names.values())) < len(names):
        names = {source: f"{name}-{number}" for number, (source, name) in enumerate(names.items())}
    probed = thread_map(lambda source: _as_mono(probe(*source)), names)
    audio = dict(zip(names, track(probed, "Reading audio headers", len(names)), strict=True))
    supervisions = []
    for clip in clips:
        row, source = rows[clip.id], (clip.kind, clip.source)
        seconds = clip.seconds_within(audio[source].seconds)
        if seconds == 0:
            raise InputError("this row's audio is empty. Remove the row.", path, row.line)
        said = {"text": row.text, "speaker": row.speaker or row.recording}
        segment = require("lhotse", "audio").SupervisionSegment
        supervisions.append(segment(clip.id, names[source], clip.start, seconds, **said))
    pair = manifests((audio[source].recording(names[source]) for source in names), supervisions)
    write_folder(pair, output_dir, "manifest", "all")
    return pair


def _as_mono(audio: Audio) -> Audio:
    """A row names no channel, so it means all of them."""
    if audio.channels == 1:
        return audio
    if audio.kind == "file":
        command = wav_command(audio.source, range(audio.channels))
    else:
        command = f"{audio.source} | {wav_command(columns=range(audio.channels))}"
    return audio._replace(kind="command", source=command, channels=1)
