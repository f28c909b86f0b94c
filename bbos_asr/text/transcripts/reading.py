"""Reading transcripts from files and folders: one alone, or a test set's together."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from bbos_asr.errors import InputError
from bbos_asr.io.files import LINE_TOO_LONG, NOT_UTF8, StrPath, open_bytes, rest_of_line
from bbos_asr.text.transcripts import formats, trn
from bbos_asr.text.transcripts.collection import Origin, Transcripts
from bbos_asr.text.transcripts.first_words import PlainFile, have_ids
from bbos_asr.text.transcripts.matching import matched, references_under
from bbos_asr.text.transcripts.utterance import Utterance, id_from_name

log = logging.getLogger(__name__)

Source = StrPath | Mapping[str, str | Sequence[str]]

# A folder with one of these is an output folder or a Kaldi data folder.
_FILES_OF_ALL_UTTERANCES = ("hyp.txt", "text")
# The files that a folder may hold one of for each recording. The first kind that it has is read.
_RECORDING_SUFFIXES = (".txt", ".lab", ".stm", ".ctm", ".json")


class _File(NamedTuple):
    """A file that has been read but not parsed. Its format is None if it has no marks."""

    path: StrPath
    text: bytes
    format: str | None


def read_transcripts(
    path: StrPath, *, hypotheses: bool = False, expected_ids: Sequence[str] = ()
) -> Transcripts:
    """Read the references in a file or folder, or else a system's `hypotheses`.

    Those differ where a file holds both, and in that only a reference has alternations.
    `expected_ids` help to tell whether the lines of a plain file start with ids.
    """
    expected = Transcripts.of(dict.fromkeys(expected_ids, ""))
    return _parsed([_loaded(path), expected], [hypotheses, True], has_ids=None)[0]


def read_test_set(
    reference: Source, hypotheses: Sequence[Source], has_ids: bool | None = None
) -> tuple[Transcripts, list[Transcripts]]:
    """Read a reference and each system's hypotheses, and give the same utterances the same ids.

    `has_ids` says whether the lines of plain files start with ids, if their words do not show it.
    """
    said = _loaded(reference)
    loaded = [said if source is reference else _loaded(source) for source in hypotheses]
    references, *systems = _parsed([said, *loaded], [False] + [True] * len(loaded), has_ids)
    if not references:
        raise InputError("the reference is empty. Give one utterance a line.", references.path)
    return matched(references, systems)


def references_for(path: StrPath, ids: Sequence[str]) -> dict[str, list[str]]:
    """The references of the utterances with these ids. Those that `path` lacks are absent."""
    return references_under(read_transcripts(path, expected_ids=ids), ids)


def read_manifest(path: StrPath) -> list[Utterance]:
    """The rows of a NeMo, lhotse, CSV or TSV manifest, with the ids that its transcripts get."""
    text = _read_utf8(path)
    return formats.parse_rows(text.decode(), path, formats.marked_format(text, path))


def _loaded(source: Source) -> _File | Transcripts:
    if not isinstance(source, str | PathLike):
        return Transcripts.of(source)
    if Path(source).is_dir():
        return _loaded_folder(Path(source))
    text = _read_utf8(source)
    return _File(source, text, formats.marked_format(text, source))


def _parsed(
    sources: Sequence[_File | Transcripts], are_hypotheses: Sequence[bool], has_ids: bool | None
) -> list[Transcripts]:
    """Plain files come last, as the others' ids may show what their first words are."""
    parsed: dict[int, Transcripts] = {}
    plain: dict[int, _File] = {}
    for place, (source, is_hypothesis) in enumerate(zip(sources, are_hypotheses, strict=True)):
        if isinstance(source, Transcripts):
            has_choices = is_hypothesis and source.alternating_rows()
            parsed[place] = Transcripts.of(dict(source)) if has_choices else source
        elif source.format is None:
            plain[place] = source
        else:
            parsed[place] = formats.parse(source.text, source.path, source.format, is_hypothesis)
    if has_ids is None:
        files = [PlainFile.of(file.text, file.path) for file in plain.values()]
        with_ids = have_ids(files, list(parsed.values()))
    else:
        with_ids = [has_ids] * len(plain)
    for (place, file), is_kaldi_text in zip(plain.items(), with_ids, strict=True):
        if not is_kaldi_text and has_ids is None:
            log.info("%s has no utterance ids, so its lines are taken in order.", file.path)
        format = "Kaldi text" if is_kaldi_text else "lines"
        parsed[place] = formats.parse(file.text, file.path, format, are_hypotheses[place])
    return [parsed[place] for place in range(len(sources))]


def _loaded_folder(folder: Path) -> _File | Transcripts:
    for name in _FILES_OF_ALL_UTTERANCES:
        if (folder / name).is_file():
            return _loaded(folder / name)
    suffix, files = _recording_files(folder)
    if suffix in (".stm", ".ctm"):
        texts = [_read_utf8(file) for file in files]
        for file, text in zip(files, texts, strict=True):  # so that an error names its own file
            formats.parse_pieces(text.decode(), file, suffix[1:], hypotheses=True)
        return _File(folder, b"\n".join(texts), suffix[1:])
    recordings = []
    for file in files:
        words, name = _read_utf8(file).decode(), id_from_name(file.stem)
        if suffix == ".json":
            words = " ".join(formats.sentences_in(words, file, "JSON"))
        words = formats.with_plain_blanks(words)
        recordings.append(Utterance(name, 1, words, recording=name))
    return Transcripts.from_utterances(recordings, Origin(folder, "folder", recordings))


def _recording_files(folder: Path) -> tuple[str, list[Path]]:
    """The files of one kind, as Whisper writes several kinds for each recording."""
    visible = sorted(file for file in folder.iterdir() if not file.name.startswith("."))
    kinds = {
        suffix: files
        for suffix in _RECORDING_SUFFIXES
        if (files := [file for file in visible if file.suffix.lower() == suffix and file.is_file()])
    }
    if not kinds:
        raise InputError(
            "this directory holds no transcripts. Give it a file for each recording, whose name "
            f"ends in {', '.join(_RECORDING_SUFFIXES)}.",
            folder,
        )
    suffix, chosen = next(iter(kinds.items()))
    stems = {file.stem for file in chosen}
    kinds.pop(".json", None)  # which may well be no transcript
    for stray in (file for files in kinds.values() for file in files if file.stem not in stems):
        raise InputError(
            f"this directory has both {chosen[0].name} and {stray.name}. "
            "Keep every recording's transcript in one format, and move other files out.",
            folder,
        )
    return suffix, chosen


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
