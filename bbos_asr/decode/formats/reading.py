"""Finds what an input holds, and streams it as batches of lattices."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np

from bbos_asr.decode.formats import k2, lists
from bbos_asr.decode.formats.columns import BOM
from bbos_asr.decode.formats.facts import with_frame_shift, with_stored_facts
from bbos_asr.decode.formats.kaldi import with_lists_gathered
from bbos_asr.decode.formats.kaldi_archive import read_archive, read_pipe, read_scp
from bbos_asr.decode.formats.slf import read_slf
from bbos_asr.decode.formats.unsorted import BATCH_ARCS
from bbos_asr.decode.lattice.lattices import Lattices
from bbos_asr.decode.lattice.origin import Origin, System
from bbos_asr.decode.lattice.symbol_table import SymbolTable, WordsLike
from bbos_asr.errors import InputError
from bbos_asr.io.files import NOT_UTF8, StrPath, open_bytes
from bbos_asr.io.openfst import MAGIC
from bbos_asr.io.scratch import check_finished
from bbos_asr.io.torch_files import read_tensors

log = logging.getLogger(__name__)

KALDI_JOB_NAME = re.compile(r"lat\.\d+\.gz")
SPECIFIER = re.compile(r"((?:[a-z]{1,3},)*(?:ark|scp)(?:,[a-z]{1,3})*):(.+)", re.DOTALL)

_LATTICE_KINDS = "kaldi", "slf", "k2"
_SNIFFED_BYTES = 1 << 15
_SLF_LINE = re.compile(r"^[ \t]*(?:(?:I|J|NODE|LINK|N|NODES)=\d+[ \t]+\w+=|VERSION=1\.\d\s)", re.M)
_KALDI_TEXT = re.compile(
    r"\s*(?:\S+[ \t\r]*\n\s*){0,50}?\S+(?:[ \t]+\S+)?[ \t\r]*\n\s*"
    r"\d+[ \t]+(?:\d+[ \t]+\S|[-\d.e+]+,)"
)
_SCP_LINE = re.compile(r"\s*\S+[ \t]+[^\n]+:\d+[ \t\r]*(?:\n|\Z)")
_EXPECTED = (
    "Give a Kaldi lattice archive or decode folder, SLF files, a k2 .pt file, "
    "an ESPnet inference folder, a table with the header `utterance score text`, "
    "or lists as JSON or in the forms of Moses, SRILM or NeMo."
)


def read_lattices(
    source: StrPath,
    words: WordsLike | SymbolTable = None,
    *,
    system: System | str | None = None,
    frame_shift: float | None = None,
) -> Iterator[Lattices]:
    """Stream a file, a folder, or a Kaldi specifier (`ark:...`, `scp:...`), a batch at a time.

    `words` spells integer labels. It defaults to `words.txt` in a folder, and to
    `FILE.words.txt` beside a file. All batches share the facts of one `Origin`: those that the
    format gives, or the run that wrote it, or last of all `system` and `frame_shift`.
    """
    table = words if isinstance(words, SymbolTable) else SymbolTable(words)
    path, batches = _open(os.fspath(source), table)
    origin = None
    seen: set[str] = set()
    for batch in batches:
        for utterance in batch.ids:
            if utterance in seen:
                raise InputError(
                    f"duplicate utterance id {utterance}. Give each utterance one lattice, "
                    "or one run of adjacent rows.",
                    batch.origin.path,
                )
            seen.add(utterance)
        if origin is None:
            origin = batch.origin if path is None else with_stored_facts(batch.origin, path)
            origin = with_frame_shift(_with_system(origin, system), frame_shift)
        # One k2 file without `lm_scores` is reason enough to refuse a new LM.
        may_hide_lm = origin.may_hide_lm or batch.origin.may_hide_lm
        yield batch.with_origin(replace(origin, path=batch.origin.path, may_hide_lm=may_hide_lm))
    if not seen:
        raise InputError(f"there are no lattices here. {_EXPECTED}", source)


def log_input(source: StrPath, first: Lattices) -> None:
    """Say what the input was taken for."""
    kind = "N-best lists" if first.are_lists else "lattices"
    formatted = "" if first.arcs.written is None else " of formatted text"
    log.info("%s: %s%s; %s.", source, kind, formatted, first.origin)


def _with_system(origin: Origin, system: System | str | None) -> Origin:
    if system is None or system == origin.system:
        return origin
    if system not in list(System):
        raise InputError(f"there is no system {system!r}. Choose from {', '.join(System)}.")
    return origin.of_system(System(system))


def _open(name: str, table: SymbolTable) -> tuple[Path | None, Iterator[Lattices]]:
    """The file or folder that `name` means, if it is no command, and its batches."""
    specifier = None if os.path.exists(name) else SPECIFIER.fullmatch(name)  # noqa: PTH110 (any length)
    options, location = specifier.groups() if specifier else ("", name)
    if "ark" in options and location.rstrip().endswith("|"):
        return None, with_lists_gathered(read_pipe(location.rstrip()[:-1], table))
    path = Path(location)
    own_table = path / "words.txt" if path.is_dir() else Path(f"{path}.words.txt")
    if table.name is None and own_table.is_file():
        table.load(own_table)
    if specifier:
        return path, _read_files([path], "scp" if "scp" in options else "kaldi", table)
    if path.is_dir():
        return path, _read_folder(path, table)
    return path, _read_files([path], _kind_or_error(path), table)


def _natural_order(path: Path) -> list[str | int]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", str(path)))]


def _read_folder(folder: Path, table: SymbolTable) -> Iterator[Lattices]:
    check_finished(folder)
    files = [path for path in folder.iterdir() if not path.name.startswith(".")]
    files = sorted((path for path in files if not path.is_dir()), key=_natural_order)
    if archives := [path for path in files if KALDI_JOB_NAME.fullmatch(path.name)]:
        _check_jobs(folder, archives)
        yield from _read_files(archives, "kaldi", table)
        return
    for pattern in ("*best_recog", "output.*/*best_recog", "logdir/output.*/*best_recog"):
        if ranks := sorted(folder.glob(pattern), key=_natural_order):
            for _, folders in groupby(ranks, lambda rank: rank.parent):
                yield from lists.read_espnet(list(folders), table)
            return
    if kaldi_files := lists.kaldi_list_files(folder):
        yield from lists.read_kaldi_lists(kaldi_files, table)
        return
    kinds = {path: _kind_in_folder(path) for path in files}
    kinds = _without_text_copies(kinds)
    found = {kind for kind in kinds.values() if kind in _LATTICE_KINDS}
    found = found or {next((kind for kind in lists.KINDS if kind in kinds.values()), "table")}
    if len(found) > 1:
        raise InputError(
            f"this folder mixes {' and '.join(sorted(found))} lattices. "
            "Name one file, or give each format a folder.",
            folder,
        )
    chosen = [path for path, kind in kinds.items() if kind in found]
    if found == {"srilm"}:  # where an empty file is an utterance without words
        is_empty = {
            path for path in files if path.suffix == chosen[0].suffix and not path.stat().st_size
        }
        chosen = sorted({*chosen, *is_empty}, key=_natural_order)
    yield from _read_files(chosen, min(found), table)


def _without_text_copies(kinds: dict[Path, str | None]) -> dict[Path, str | None]:
    """Kaldi text named `.txt` is a printout if it lies beside lattices of another format."""
    copies = [path for path, kind in kinds.items() if kind == "kaldi" and ".txt" in path.suffixes]
    if not copies or not {"slf", "k2"} & set(kinds.values()):
        return kinds
    names = ", ".join(path.name for path in copies)
    log.warning("Kaldi text beside other lattices is passed over: %s. Name it to read it.", names)
    return {path: kind for path, kind in kinds.items() if path not in copies}


def _check_jobs(folder: Path, archives: list[Path]) -> None:
    """A decode folder says how many jobs wrote it, and a failed job may have left no archive."""
    stated = folder / "num_jobs"
    if stated.is_file() and (jobs := stated.read_bytes().strip()[:6]).isdigit():
        for job in range(1, int(jobs) + 1):
            if folder / f"lat.{job}.gz" not in archives:
                raise InputError(
                    f"lat.{job}.gz is missing, though num_jobs says {int(jobs)}. "
                    "Decode that job again, or name the archives one at a time.",
                    folder,
                )


def _kind(path: Path) -> str | None:
    with open_bytes(path) as stream:
        head = stream.read(_SNIFFED_BYTES).removeprefix(BOM)
    if head.startswith(b"PK\3\4"):
        return "k2" if b"data.pkl" in head[:512] else None
    if re.match(rb"\S+ (\0B)?" + MAGIC, head):
        return "kaldi" if b"lattice" in head[: head.index(MAGIC) + 40] else None
    text = head.decode(errors="replace")
    lines = text.replace("\r", "\n") if "\r" in text and "\n" not in text else ""
    if _KALDI_TEXT.match(lines[:4096]) or _SLF_LINE.search(lines):
        raise InputError("the lines here end in CR alone. Convert it with `tr '\\r' '\\n'`.", path)
    if _SLF_LINE.search(text) and not text.startswith("#!"):
        return "slf"
    kind_of_lists = lists.kind_of_lists(text)
    if kind_of_lists != "table" and _KALDI_TEXT.match(text[:4096]):
        return "kaldi"
    return kind_of_lists or ("scp" if _SCP_LINE.match(text) or ".scp" in path.suffixes else None)


def holds_lattices(path: Path) -> bool:
    return _kind(path) is not None


def _kind_or_error(path: Path) -> str:
    if str(path) == "-" or (path.exists() and not path.is_file()):
        return "kaldi"  # a stream can be read only once
    if kind := _kind(path):
        return kind
    with open_bytes(path) as stream:
        if stream.read(2) in (b"\xff\xfe", b"\xfe\xff"):
            raise InputError(NOT_UTF8, path)
    raise InputError(f"this file holds no lattices or N-best lists. {_EXPECTED}", path)


def _kind_in_folder(path: Path) -> str | None:
    """Logs, scripts and references are passed over, but not a file that is named as a lattice."""
    if {".lat", ".slf", ".htk"} & set(path.suffixes[-2:]) and path.suffix not in (".log", ".txt"):
        return _kind_or_error(path)
    return None if path.suffix in (".log", ".sh", ".py", ".md") else _kind(path)


def _read_files(paths: Sequence[Path], kind: str, table: SymbolTable) -> Iterator[Lattices]:
    """Files of one kind, which are one input."""
    names = list(map(str, paths))
    if kind in ("kaldi", "scp"):
        read = read_scp if kind == "scp" else _read_archive_file
        yield from with_lists_gathered(batch for name in names for batch in read(name, table))
    elif kind == "slf":
        yield from _merged(read_slf(name, table) for name in names)
    elif kind == "k2":
        for name in names:
            yield from in_batches(k2.from_tensors(read_tensors(name), table, name))
    else:
        yield from lists.read_list_files(names, kind, table)


def _read_archive_file(name: str, table: SymbolTable) -> Iterator[Lattices]:
    with open_bytes(name) as stream:
        yield from read_archive(stream, name, table)


def in_batches(lattices: Lattices) -> Iterator[Lattices]:
    starts = np.flatnonzero(np.diff(lattices.arc_offsets[:-1] // BATCH_ARCS)) + 1
    return map(lattices.select, np.split(np.arange(len(lattices)), starts))


def _merged(pieces: Iterable[Lattices]) -> Iterator[Lattices]:
    batch: list[Lattices] = []
    arcs = 0
    for piece in pieces:
        batch.append(piece)
        arcs += len(piece.arcs)
        if arcs >= BATCH_ARCS:
            yield Lattices.concatenate(batch)
            batch, arcs = [], 0
    if batch:
        yield Lattices.concatenate(batch)
