"""Reading a matrix for each utterance: NumPy's files, and Kaldi's tables. No pickle is loaded."""

from __future__ import annotations

import io
import os
import re
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bbos_asr.decode.formats.reading import SPECIFIER
from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath, open_bytes, read_lines

Matrix = NDArray[Any]
Reader = Callable[[Path], Iterator[tuple[str, Matrix]]]

_EXPECTED = "Give an .npz file, a folder of .npy files, or a Kaldi table as ark:FILE or scp:FILE."
_MAX_KEY_BYTES = 4096
_MAX_REASON_LENGTH = 80


def read_posteriors(source: StrPath) -> Iterator[tuple[str, Matrix]]:
    """The id and the matrix of each utterance, one at a time."""
    name = os.fspath(source)
    specifier = None if os.path.exists(name) else SPECIFIER.fullmatch(name)  # noqa: PTH110
    if specifier is None:
        return _reader_of(Path(name))(Path(name))
    if specifier[2].rstrip().endswith("|"):
        raise InputError("no command is run for posteriors. Pipe them in, and give ark:-.", name)
    return (_read_scp if "scp" in specifier[1] else _read_ark)(Path(specifier[2]))


def _reader_of(path: Path) -> Reader:
    if path.is_dir():
        return _read_folder
    readers = {".npz": _read_npz, ".npy": _read_npy, ".ark": _read_ark, ".scp": _read_scp}
    for suffix in reversed(path.suffixes[-2:]):
        if suffix.lower() in readers:
            return readers[suffix.lower()]
    path.stat()  # a missing file is reported as such
    raise InputError(f"these are not posteriors. {_EXPECTED} Audio needs --acoustic-model.", path)


@contextmanager
def _reading(path: Path, what: str) -> Iterator[None]:
    try:
        yield
    except (InputError, FileNotFoundError, PermissionError):
        raise
    except (
        ValueError,
        EOFError,
        OSError,
        AssertionError,
        RuntimeError,
        OverflowError,
        SyntaxError,  # NumPy parses a file's header as a Python literal
        TypeError,
        tokenize.TokenError,
        struct.error,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        if re.search("pickle|Python objects", str(error)):
            raise InputError(
                f"{what} holds pickled objects, which could run code when loaded. "
                "Save each utterance as an array of numbers, with numpy.savez(FILE, **by_id).",
                path,
            ) from error
        reason = repr(str(error)[:_MAX_REASON_LENGTH])  # it may quote the file's bytes
        raise InputError(
            f"{what} is cut short or damaged ({reason[1:-1]}). Write it again.", path
        ) from error


def _read_npz(path: Path) -> Iterator[tuple[str, Matrix]]:
    with _reading(path, "the archive"), zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            name = member.filename.removesuffix(".npy")
            with _reading(path, name), archive.open(member) as stream:
                matrix = np.lib.format.read_array(stream, allow_pickle=False)
            yield name, matrix


def _read_npy(path: Path) -> Iterator[tuple[str, Matrix]]:
    with _reading(path, "the file"):
        matrix = np.lib.format.open_memmap(path, mode="r")
    yield path.stem, matrix


def _read_folder(folder: Path) -> Iterator[tuple[str, Matrix]]:
    paths = sorted(path for path in folder.glob("*.npy") if not path.name.startswith("."))
    if not paths:
        raise InputError(f"there are no .npy files here. {_EXPECTED}", folder)
    for path in paths:
        yield from _read_npy(path)


def _read_ark(path: Path) -> Iterator[tuple[str, Matrix]]:
    with open_bytes(path) as stream:
        while key := _read_key(stream, path):
            yield key, _read_matrix(stream, path, key)


def _read_scp(path: Path) -> Iterator[tuple[str, Matrix]]:
    for number, line in read_lines(path):
        entry = re.fullmatch(r"(\S+)\s+(.+?)(?::(\d{1,18}))?", line)
        if entry is None or entry[2].endswith(("|", "]")):
            raise InputError("expected an id and FILE:OFFSET, as copy-feats writes.", path, number)
        with Path(entry[2]).open("rb") as stream:
            stream.seek(int(entry[3] or 0))
            yield entry[1], _read_matrix(stream, Path(entry[2]), entry[1])


def _read_key(stream: io.BufferedReader, path: Path) -> str:
    """The next id, or nothing at the end of the archive."""
    key = bytearray()
    while (byte := stream.read(1)) and not (key and byte.isspace()):
        key += byte.strip()
        if len(key) > _MAX_KEY_BYTES:
            raise InputError(f"this is not a Kaldi archive. {_EXPECTED}", path)
    with _reading(path, "an id"):
        return key.decode("utf-8-sig")


def _read_matrix(stream: io.BufferedReader, path: Path, key: str) -> Matrix:
    from kaldiio import matio  # its own table readers would load pickles, and run commands

    # NaN and infinity are refused later, with their frame.
    with _reading(path, key), np.errstate(over="ignore", invalid="ignore"):
        if stream.peek(1)[:1] == b"\0":
            return matio.read_matrix_or_vector(stream)
        before, bracket, first_row = stream.readline().partition(b"[")
        if before.strip() or not bracket:
            raise InputError(f"{key} is not a matrix in Kaldi's own format. {_EXPECTED}", path)
        return _read_text_matrix(chain([first_row], stream))


def _read_text_matrix(lines: Iterable[bytes]) -> Matrix:
    """The rows up to `]`. kaldiio would read them all as integers if the first number is one."""
    rows = []
    for line in lines:
        numbers, bracket, after = line.partition(b"]")
        if after.strip():
            raise ValueError("there is text after its ]")
        if cells := numbers.split():
            rows.append(np.array(cells, np.float32))
        if bracket:
            return np.stack(rows) if rows else np.zeros((0, 0), np.float32)
    raise ValueError("it has no closing ]")
