"""The native store: a JSON description and raw arrays, mapped into memory. See docs/formats.md."""

from __future__ import annotations

import importlib
import json
import mmap
import struct
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from zlib_ng.zlib_ng import crc32

from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath, split_words, write_bytes
from bbos_asr.lm.fields import check
from bbos_asr.lm.model import LanguageModel
from bbos_asr.lm.vocabulary import Vocabulary

MAGIC = b"\x89BBOSLM\n"
FORMAT_VERSION = 2
_PREFIX = struct.Struct("<8sII")  # magic, format version, bytes of JSON
_CHECKSUM = struct.Struct("<I")
_ALIGNMENT = 64
_DTYPES = {"|b1", "|u1", "|i1", "<i2", "<u2", "<i4", "<u4", "<i8", "<u8", "<f2", "<f4", "<f8"}

# A file can name these classes and no others.
_KINDS = {
    "ngram": "bbos_asr.lm.ngram.model.NgramModel",
    "superarv": "bbos_asr.lm.superarv.model.SuperArvModel",
    "product": "bbos_asr.lm.classes.product.ProductModel",
    "mixture": "bbos_asr.lm.mixture.Mixture",
}


def write_store(model: LanguageModel, path: StrPath) -> None:
    checksum = 0
    with write_bytes(path) as stream:
        for array in _arrays_of(model, model.shares_unknown_word):
            padding = memoryview(bytes(-array.nbytes % _ALIGNMENT))
            for part in (array.reshape(-1).view(np.uint8).data, padding):
                stream.write(part)
                checksum = crc32(part, checksum)
        stream.write(_CHECKSUM.pack(checksum))


def stored_bytes(part: object) -> int:
    """The size of a model's file, or of a file that held only this part of one."""
    sizes = (array.nbytes for array in _arrays_of(part, shares_unknown_word=False))
    return sum(size + -size % _ALIGNMENT for size in sizes) + _CHECKSUM.size


def _arrays_of(model: object, shares_unknown_word: bool) -> list[NDArray[Any]]:
    """The file's header, and then the model's own arrays."""
    encoder = _Encoder()
    parts = {"model": encoder.encode(model), "arrays": encoder.layout}
    description = json.dumps(parts | {"shares_unknown_word": shares_unknown_word}).encode()
    header = _PREFIX.pack(MAGIC, FORMAT_VERSION, len(description)) + description
    return [np.frombuffer(header, np.uint8), *encoder.arrays]


def read_store(stream: BinaryIO, path: StrPath) -> LanguageModel:
    """Open a stored model, after checking the file's checksum and every index in it."""
    data = _map(stream, path)
    try:
        _, version, description_bytes = _PREFIX.unpack_from(data)
        body = memoryview(data)[: -_CHECKSUM.size]
        check((crc32(body),) == _CHECKSUM.unpack_from(data, len(body)), "checksum")
        if version <= FORMAT_VERSION:
            header_bytes = _PREFIX.size + description_bytes
            description = json.loads(bytes(body[_PREFIX.size : header_bytes]))
            arrays = body[header_bytes + -header_bytes % _ALIGNMENT :]
            model = _Decoder(description["arrays"], arrays).decode(description["model"])
            check(isinstance(model, LanguageModel), "model")
            model.shares_unknown_word = bool(description.get("shares_unknown_word"))
            return model
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        RecursionError,
        struct.error,
    ) as error:
        raise InputError(
            f"the model is cut short or damaged ({error}). Copy or train it again.", path
        ) from error
    raise InputError(f"the model has format version {version}. Upgrade bbos-asr to read it.", path)


def _map(stream: BinaryIO, path: StrPath) -> mmap.mmap | bytearray:
    if Path(path).is_file():
        with Path(path).open("rb") as file:
            if file.read(len(MAGIC)) == MAGIC:
                # Private pages count as writable, so kernels need no second, read-only variant.
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    return bytearray(stream.read())  # compressed, or from a pipe


class _Encoder:
    def __init__(self) -> None:
        self.arrays: list[NDArray[Any]] = []
        self.layout: list[dict[str, Any]] = []
        self._vocabularies: list[tuple[Vocabulary, int]] = []
        self._size_bytes = 0

    def encode(self, value: Any) -> Any:
        if isinstance(value, LanguageModel):
            fields = self.encode(value.to_fields())
            kinds = {name: kind for kind, name in _KINDS.items()}
            kind = kinds.get(f"{type(value).__module__}.{type(value).__name__}")
            if kind is None:
                raise InputError(
                    f"the native format knows no {type(value).__name__}, so it could not be opened "
                    "again. Save it as ARPA or as a grammar, or add its kind to the store."
                )
            return {"$model": kind, **fields}
        if isinstance(value, Vocabulary):
            return {"$vocabulary": self._add_vocabulary(value)}
        if isinstance(value, np.ndarray):
            return {"$array": self._add_array(value)}
        if hasattr(value, "to_fields"):
            return self.encode(value.to_fields())
        if hasattr(value, "_asdict"):
            return self.encode(value._asdict())
        if isinstance(value, dict):
            return {key: self.encode(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.encode(item) for item in value]
        return value.item() if isinstance(value, np.generic) else value

    def _add_array(self, array: NDArray[Any]) -> int:
        self.layout.append(
            {"type": array.dtype.str, "shape": array.shape, "offset": self._size_bytes}
        )
        self.arrays.append(np.ascontiguousarray(array))
        self._size_bytes += array.nbytes + -array.nbytes % _ALIGNMENT
        return len(self.arrays) - 1

    def _add_vocabulary(self, vocabulary: Vocabulary) -> int:
        for known, index in self._vocabularies:
            if known == vocabulary:
                return index
        vocabulary.check_writable()
        index = self._add_array(np.frombuffer("\n".join(vocabulary.words).encode(), np.uint8))
        self._vocabularies.append((vocabulary, index))
        return index


class _Decoder:
    def __init__(self, layout: list[dict[str, Any]], data: memoryview) -> None:
        self._layout, self._data = layout, data
        self._vocabularies: dict[int, Vocabulary] = {}

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        if "$array" in value:
            return self._array(value["$array"])
        if "$vocabulary" in value:
            return self._vocabulary(value["$vocabulary"])
        fields = {key: self.decode(item) for key, item in value.items()}
        if "$model" not in fields:
            return fields
        module, _, name = _KINDS[fields["$model"]].rpartition(".")
        return getattr(importlib.import_module(module), name).from_fields(fields)

    def _array(self, index: int) -> NDArray[Any]:
        entry = self._layout[index]
        check(entry["type"] in _DTYPES and entry["offset"] % _ALIGNMENT == 0, "array")
        check(entry["offset"] >= 0 and min(entry["shape"]) >= 0, "array")
        return np.ndarray(entry["shape"], entry["type"], self._data, entry["offset"])

    def _vocabulary(self, index: int) -> Vocabulary:
        if index not in self._vocabularies:
            words = split_words(self._array(index).tobytes().decode())
            self._vocabularies[index] = Vocabulary(words)
            check(self._vocabularies[index].words == words, "vocabulary")
        return self._vocabularies[index]
