"""A prepared set: one folder that is both a Kaldi data folder and a pair of lhotse manifests."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from bbos_asr.data.audio import MISSING, base_folders, file_source, kaldi_entry
from bbos_asr.data.text import write_lines
from bbos_asr.errors import InputError, require
from bbos_asr.io.files import StrPath, split_words
from bbos_asr.io.scratch import write_together

Manifests = dict[str, Any]  # lhotse's `recordings` and `supervisions`

KINDS = ("recordings", "supervisions")
MARKS_OF_A_SET = ("wav.scp", "*_recordings_*", "*_supervisions_*")  # so they appear last
_SUFFIXES = (".jsonl", ".jsonl.gz", ".json", ".json.gz")


def manifests(recordings: Iterable[Any], supervisions: Iterable[Any]) -> Manifests:
    """The pair that lhotse's recipes return, sorted by id as Kaldi needs."""
    lhotse = require("lhotse", "audio")
    return {
        "recordings": lhotse.RecordingSet(sorted(recordings, key=lambda item: item.id)),
        "supervisions": lhotse.SupervisionSet(sorted(supervisions, key=lambda item: item.id)),
    }


def find_manifests(path: StrPath) -> list[Path]:
    """The manifests that `path` means: a folder's one pair, either file of a pair, or cuts."""
    path = Path(path)
    if path.is_dir():
        files = sorted(file for file in path.glob("[!.]*") if file.name.endswith(_SUFFIXES))
        found = [file for file in files if "supervisions" in file.name]
        found = found or [file for file in files if "cuts" in file.name]
        if len(found) > 1:
            raise InputError(f"there are several sets. Name one, such as {found[0]}.", path)
        return find_manifests(found[0]) if found else []
    for kind in KINDS:
        if kind in path.name:
            return [path.with_name(path.name.replace(kind, other)) for other in KINDS]
    return [path]


def read_manifests(path: StrPath) -> Manifests:
    """Read and check what `find_manifests` finds."""
    lhotse = require("lhotse", "audio")
    files = find_manifests(path)
    if not files:
        raise InputError("there are no manifests. Name a folder that `prepare` wrote.", path)
    if missing := [file for file in files if not file.is_file()]:
        raise InputError("this half of the pair of manifests is missing.", missing[0])
    try:
        if len(files) == 1:
            recordings, supervisions = _from_cuts(lhotse.load_manifest(files[0], lhotse.CutSet))
        else:
            recordings = lhotse.load_manifest(files[0], lhotse.RecordingSet)
            supervisions = lhotse.load_manifest(files[1], lhotse.SupervisionSet)
        pair = manifests(recordings, supervisions)
        _check(pair, path)
    except InputError:
        raise
    except Exception as error:  # lhotse reports a bad manifest by assertions and whatever breaks
        raise InputError(f"not lhotse manifests of recorded speech ({error}).", path) from error
    _locate_files(pair, base_folders(files[0].resolve()))
    return pair


def _from_cuts(cuts: Any) -> tuple[Iterable[Any], Iterable[Any]]:
    """A cut holds every supervision that overlaps it, so one may stand in several cuts."""
    recordings = {cut.recording.id: cut.recording for cut in cuts}
    segments = (s.with_offset(cut.start) for cut in cuts for s in cut.supervisions)
    distinct = {(s.id, s.recording_id, round(s.start, 4), s.duration): s for s in segments}
    return recordings.values(), distinct.values()


def _locate_files(pair: Manifests, bases: list[Path]) -> None:
    """Give full paths to the files that are spoken in."""
    used = {segment.recording_id for segment in pair["supervisions"]}
    sources = (s for r in pair["recordings"] if r.id in used for s in r.sources if s.type == "file")
    for source in sources:
        path = next(filter(os.path.isfile, (base / source.source for base in bases)), None)
        if path is None:
            raise InputError(MISSING, source.source)
        source.type, source.source = file_source(path)


def _is_altered(recording: Any) -> bool:
    """Resampling does not count: it moves no word, and we resample anyway."""
    return any(step["name"] != "Resample" for step in recording.to_dict().get("transforms", ()))


def _check(pair: Manifests, path: StrPath) -> None:
    recordings = {recording.id: recording for recording in pair["recordings"]}
    seen = set()
    for segment in pair["supervisions"]:
        recording = recordings.get(segment.recording_id)
        if segment.id in seen or any(
            split_words(i) != [i] for i in (segment.id, segment.recording_id)
        ):
            fault = "needs ids that are distinct and have no blanks"
        elif recording is None or first_channel(segment) not in recording.channel_ids:
            fault = "names a recording or a channel that the manifest lacks"
        elif not 0 <= segment.start < segment.end <= recording.duration + 0.05:
            fault = "lies outside its recording"
        elif _is_altered(recording) or {s.type for s in recording.sources} - {"file", "command"}:
            fault = "needs a plain file or command as its audio. Store it with `save_audios`"
        else:
            seen.add(segment.id)
            continue
        raise InputError(f"utterance {segment.id!r} {fault}.", path)
    if not seen:
        raise InputError("there are no supervisions, so there is nothing to decode.", path)


def first_channel(segment: Any) -> int:
    return segment.channel[0] if isinstance(segment.channel, list) else segment.channel


def write_folder(pair: Manifests, folder: StrPath, corpus: str, part: str) -> None:
    """Write Kaldi's tables, and `<corpus>_<kind>_<part>.jsonl.gz`."""
    tables = _kaldi_tables(pair)
    with write_together(folder, last=MARKS_OF_A_SET, stale=list(tables)) as scratch:
        for name, table in tables.items():
            if table:
                lines = (f"{key} {table[key]}".rstrip() for key in sorted(table))
                write_lines(lines, scratch / name)
        for kind in KINDS:
            lines = (json.dumps(item.to_dict(), ensure_ascii=False) for item in pair[kind])
            write_lines(lines, scratch / f"{corpus}_{kind}_{part}.jsonl.gz")


def _kaldi_tables(pair: Manifests) -> dict[str, dict[str, str]]:
    """lhotse's own exporter needs kaldi_native_io, and leaves paths unquoted in its pipes."""
    recordings = {recording.id: recording for recording in pair["recordings"]}
    tables: dict[str, dict[str, str]] = defaultdict(dict, segments={}, text={})
    utterances = defaultdict(list)
    whole = True
    for segment in pair["supervisions"]:
        recording, channel = recordings[segment.recording_id], first_channel(segment)
        source = next(source for source in recording.sources if channel in source.channels)
        key = recording.id if len(recording.channel_ids) == 1 else f"{recording.id}-{channel}"
        whole &= segment.id == key and abs(segment.duration - recording.duration) < 1e-3
        speaker = "_".join(split_words(segment.speaker or "")) or segment.id
        utterances[speaker].append(segment.id)
        if key not in tables["wav.scp"]:
            tables["wav.scp"][key] = kaldi_entry(source, channel)
        tables["reco2dur"][key] = f"{recording.duration:.4f}"
        tables["segments"][segment.id] = f"{key} {segment.start:.4f} {segment.end:.4f}"
        tables["utt2dur"][segment.id] = f"{segment.duration:.4f}"
        tables["utt2spk"][segment.id] = speaker
        if segment.text is not None:
            tables["text"][segment.id] = " ".join(split_words(segment.text))
    tables["spk2utt"] = {speaker: " ".join(ids) for speaker, ids in utterances.items()}
    if whole:
        tables["segments"] = {}
    return tables
