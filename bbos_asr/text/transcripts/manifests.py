"""Manifests: lhotse's supervisions and cuts, NeMo's JSON lines, and CSV or TSV with a header."""

from __future__ import annotations

import csv
import io
import json
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from bbos_asr.errors import InputError
from bbos_asr.io.files import MAX_LINE_BYTES, StrPath
from bbos_asr.text.transcripts.utterance import Utterance, id_from_name

# The names that each field goes by. Where a manifest has several, the first counts.
FIELD_NAMES = {
    "text": "text sentence transcript transcription reference ref ground_truth normalized_text "
    "tgt_text words wrd",
    "predicted": "pred_text prediction hypothesis hyp",
    "id": "id utt_id utterance_id uttid key",
    "audio": "audio_filepath audio_path wav_filename path file_name filename file audio wav",
    "speaker": "speaker speaker_id client_id spk_id",
    "recording": "recording_id",
    "channel": "channel",
    "start": "offset start start_time",
    "end": "end end_time",
    "duration": "duration",
}
JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
EXPECTED_ENTRY = 'expected a lhotse supervision or cut, or an entry with a "text" as NeMo writes it'

_NAMES = {field: names.split() for field, names in FIELD_NAMES.items()}
_FIELD_OF = {name: field for field, names in _NAMES.items() for name in names}
_DELIMITERS = "\t,;|"
_PREAMBLE_LINES = 10
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


class Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]


def find_header(text: str, path: StrPath) -> Header | None:
    """The first line that names two of a manifest's fields, or one in a file named .csv or .tsv."""
    needed = 1 if {".csv", ".tsv"} & set(Path(path).suffixes[-2:]) else 2
    for number, line in enumerate(text.split("\n", _PREAMBLE_LINES)[:_PREAMBLE_LINES], 1):
        delimiter = max(_DELIMITERS, key=line.count)
        names = [_plain_name(cell) for cell in line.split(delimiter)]
        fields = {_FIELD_OF[name] for name in names if name in _FIELD_OF}
        if len(fields) >= needed and fields & {"text", "predicted", "audio"}:
            return Header(number, delimiter, names)
    return None


def parse_table(text: str, path: StrPath) -> list[Utterance]:
    """The rows of a CSV or TSV manifest."""
    header = find_header(text, path)
    if header is None:
        raise InputError(
            "no header names this table's columns. Add a first line that calls the transcript "
            "`text`, and the utterance `id` or its audio `path`.",
            path,
        )
    utterances = []
    for number, cells in _table_rows(text, header, path):
        if len(cells) < len(header.names) or any(cells[len(header.names) :]):
            raise InputError(
                f"this row has {len(cells)} cells, and the header {len(header.names)}. "
                f"Put a cell that holds {header.delimiter!r} in double quotes.",
                *(path, number),
            )
        if list(map(_plain_name, cells)) != header.names:  # which `cat` repeats
            entry = dict(zip(header.names, cells, strict=False))
            utterances.append(_utterance(entry, path, number))
    return _named(utterances)


def _plain_name(name: str) -> str:
    return "_".join(name.strip().strip("\"'").lower().split())


def _table_rows(text: str, header: Header, path: StrPath) -> Iterator[tuple[int, list[str]]]:
    """The number and cells of each row after the header that is not blank."""
    body = "".join(text.split("\n", header.line)[header.line :])
    # Common Voice leaves its quotes unescaped, and one of them must not swallow the next rows.
    has_quoting = header.delimiter in ",;"
    csv.field_size_limit(MAX_LINE_BYTES)
    reader = csv.reader(
        io.StringIO(body),
        delimiter=header.delimiter,
        quoting=csv.QUOTE_MINIMAL if has_quoting else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    number = header.line + 1
    try:
        for cells in reader:
            cells = [(cell if has_quoting else _unquoted(cell)).strip() for cell in cells]
            if any(cells):
                yield number, cells
            number = header.line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f'a quotation mark is out of place ({error}). Within a quoted cell, write " as "".',
            *(path, number),
        ) from error


def _unquoted(cell: str) -> str:
    quoted = _QUOTED.fullmatch(cell)
    return quoted[1].replace('""', '"') if quoted else cell


def parse_json(text: str, path: StrPath) -> list[Utterance]:
    """The entries of JSON lines, or of one JSON document."""
    first_line = text.lstrip().partition("\n")[0].rstrip()
    is_one_document = first_line.startswith("[") or not first_line.endswith("}")
    utterances = []
    for number, document in enumerate([text] if is_one_document else text.split("\n"), 1):
        try:
            entries = list(_entries(json.loads(document.strip() or "[]")))
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            line = number + getattr(error, "lineno", 1) - 1
            raise InputError(f"{EXPECTED_ENTRY}, one on each line.", path, line) from error
        utterances += [_utterance(entry, path, number) for entry in entries]
    return _named(utterances)


def _entries(document: Any) -> Iterator[dict[str, Any]]:
    """The supervisions in any kind of cut, and any other entry as it stands."""
    if isinstance(document, list):
        for entry in document:
            yield from _entries(entry)
    elif "tracks" in document:
        audible = [track for track in document["tracks"] if not track.get("mute")]
        yield from _entries([track["cut"] for track in audible or document["tracks"]])
    elif "supervisions" in document or str(document.get("type")).endswith("Cut"):
        for supervision in document.get("supervisions", []):  # timed from the start of its cut
            yield supervision | {"start": document.get("start", 0) + supervision.get("start", 0)}
    elif document and all(isinstance(value, dict) for value in document.values()):
        yield from ({"id": key} | entry for key, entry in document.items())  # as in SpeechBrain
    else:
        yield document


def _utterance(entry: Mapping[str, Any], path: StrPath, line: int) -> Utterance:
    def text_of(field: str) -> str | None:
        values = (entry.get(name) for name in _NAMES[field])
        return next((str(value) for value in values if isinstance(value, str | int | float)), None)

    def seconds_of(field: str) -> float | None:
        if not (written := text_of(field)):
            return None
        try:
            seconds = float(written.replace(",", "."))
        except ValueError:
            seconds = math.nan
        if not math.isfinite(seconds):
            raise InputError(f"give the {field} in seconds, not as {written[:40]!r}.", path, line)
        return seconds

    start, duration = seconds_of("start") or 0.0, seconds_of("duration")
    return Utterance(
        id=text_of("id") or "",
        line=line,
        text=text_of("text"),
        predicted=text_of("predicted"),
        speaker=text_of("speaker") or "",
        recording=id_from_name(text_of("recording") or ""),
        channel=text_of("channel") or "",
        audio=text_of("audio") or "",
        start=start,
        end=seconds_of("end") if duration is None else start + duration,
    )


def _named(utterances: list[Utterance]) -> list[Utterance]:
    """Name each recording after its audio file, and each row that has no id after its recording.

    The name is the file's stem, or its whole path if stems repeat. A row that is only a part of its
    recording has the offset added, in milliseconds.
    """
    files = {each.audio: PurePosixPath(each.audio.replace("\\", "/")) for each in utterances}
    stems_differ = len({file.stem for file in files.values()}) == len(files)
    are_cut = {each.audio for each in utterances if each.start}
    named = []
    for utterance in utterances:
        if utterance.audio:
            file = files[utterance.audio]
            name = id_from_name(file.stem if stems_differ else str(file.parent / file.stem))
            offset = f"-{1000 * utterance.start:08.0f}" if utterance.audio in are_cut else ""
            utterance = utterance._replace(
                id=utterance.id or name + offset, recording=utterance.recording or name
            )
        named.append(utterance)
    return named
