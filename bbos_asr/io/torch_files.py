"""The files of `torch.save(fsa.as_dict())`, read and written without torch.

Such a file is a zip archive of one pickle and the tensors' bytes. The reader gives the pickle
stand-ins for the few names that k2 needs and refuses every other, so a file cannot run code.
"""

from __future__ import annotations

import io
import math
import pickle
import pickletools
import struct
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bbos_asr.arrays.ragged import owners
from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath, atomic_path
from bbos_asr.kernel import Floats, Ints

_STORAGES = {
    "BoolStorage": np.dtype("?"),
    "ByteStorage": np.dtype("u1"),
    "DoubleStorage": np.dtype("<f8"),
    "FloatStorage": np.dtype("<f4"),
    "HalfStorage": np.dtype("<f2"),
    "IntStorage": np.dtype("<i4"),
    "LongStorage": np.dtype("<i8"),
}
_REMEDY = "Save it with torch.save(fsa.as_dict(), path)."


class Ragged:
    """A `k2.RaggedTensor` of two axes: row i is `values[splits[i]:splits[i + 1]]`."""

    def __init__(self, splits: np.ndarray, values: np.ndarray) -> None:
        self.splits, self.values = splits, values

    def __setstate__(self, state: tuple[np.ndarray, str, np.ndarray]) -> None:
        self.splits, _, self.values = state
        if not (
            self.splits.dtype == np.int32
            and self.splits.ndim == self.values.ndim == 1
            and self.splits[0] == 0
            and self.splits[-1] == len(self.values)
            and (self.splits[1:] >= self.splits[:-1]).all()
        ):
            raise ValueError("a ragged tensor's rows do not fit its values")


def pack_fsas(first_node: Ints, source: Ints, target: Ints, label: Ints, score: Floats) -> Ints:
    """The one tensor that k2 makes an `FsaVec` from. Arcs are sorted by `source`."""
    first_arc = np.searchsorted(source, first_node)
    start = first_node[owners(first_arc)]
    bits = score.astype(np.float32).view(np.int32)
    rows = np.column_stack((source - start, target - start, label, bits))
    head = [len(first_node) - 1, 0]
    return np.concatenate((head, first_node, first_arc, rows.ravel())).astype(np.int32)


def unpack_fsas(packed: Ints) -> tuple[Ints, Ints]:
    """Where the arcs of each FSA begin, and the arcs: source, target, label, bits of the score."""
    if not isinstance(packed, np.ndarray) or packed.dtype != np.int32:
        raise ValueError("`arcs` is no int32 tensor")
    if packed.ndim == 2 and packed.shape[1] == 4:
        return np.array([0, len(packed)]), packed
    if packed.ndim != 1 or len(packed) < 4 or not 0 <= packed[0] <= len(packed) // 2 - 2:
        raise ValueError("`arcs` has the wrong shape")
    count = int(packed[0])
    first_arc = packed[3 + count : 4 + 2 * count].astype(np.int64)
    rows = packed[4 + 2 * count :].reshape(-1, 4)
    if first_arc[0] != 0 or first_arc[-1] != len(rows) or (np.diff(first_arc) < 0).any():
        raise ValueError("`arcs` is damaged")
    return first_arc, rows


def read_tensors(path: StrPath) -> dict[str, Any]:
    """The saved dictionary: tensors as arrays or `Ragged`, and plain values as they are."""
    with Path(path).open("rb") as stream:
        try:
            saved = _Unpickler(zipfile.ZipFile(stream), Path(path).stat().st_size).load()
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise InputError(f"this is not a k2 FSA ({error}). {_REMEDY}", path) from error
    if not isinstance(saved, dict):
        raise InputError(f"this is not a k2 FSA. {_REMEDY}", path)
    return saved


class _Unpickler(pickle.Unpickler):
    """Loads tensors as NumPy arrays, and knows no name that could run code."""

    def __init__(self, archive: zipfile.ZipFile, size: int) -> None:
        if sum(member.file_size for member in archive.infolist()) > size:
            raise ValueError("its members are larger than the archive")
        self._members = {
            name.partition("/")[2]: archive.read(name) for name in set(archive.namelist())
        }
        program = self._members["data.pkl"]
        # The unpickler allocates by the lengths and memo numbers that it reads.
        for opcode, argument, _ in pickletools.genops(program):
            if opcode.name.endswith(("PUT", "FRAME")) and int(argument or 0) > len(program):
                raise ValueError("the pickle is damaged")
        super().__init__(io.BytesIO(program))

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name in _STORAGES:
            return name
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda *arguments: _tensor(*arguments[:4])
        if (module, name) == ("collections", "OrderedDict"):
            return lambda: {}  # noqa: PIE807 (the class itself would take arguments)
        if module in ("_k2.ragged", "k2.ragged") and name == "RaggedTensor":
            return Ragged
        if (module, name) == ("k2.symbol_table", "SymbolTable"):
            return type("SymbolTable", (), {})
        raise ValueError(f"loading it would run {module}.{name}")

    def persistent_load(self, identity: Any) -> np.ndarray:
        _, storage, key, *_ = identity
        return np.frombuffer(self._members[f"data/{key}"], _STORAGES[storage])


def _tensor(storage: np.ndarray, offset: int, shape: Any, strides: Any) -> np.ndarray:
    """A view of a storage. As in torch, `offset` and `strides` count elements."""
    if min((offset, *shape, *strides)) < 0 or math.prod(shape) > len(storage):
        raise ValueError("a tensor is larger than its storage")
    if 0 in shape:
        return np.empty(shape, storage.dtype)
    byte_strides = [stride * storage.itemsize for stride in strides]
    return np.ndarray(shape, storage.dtype, storage, offset * storage.itemsize, byte_strides)


def write_tensors(tensors: Mapping[str, Any], path: StrPath) -> None:
    """Write arrays, `Ragged` values, strings and lists of them as `torch.save` would.

    For `k2.Fsa.from_dict`, `arcs` is int32 with a row for each arc: source, destination, label,
    and the bits of the float32 score.
    """
    storages: list[np.ndarray] = []
    items = b"".join(_pickled(part, storages) for item in tensors.items() for part in item)
    program = pickle.PROTO + b"\2" + pickle.EMPTY_DICT + pickle.MARK + items + pickle.SETITEMS
    members: dict[str, Any] = {"data.pkl": program + pickle.STOP, "version": b"3\n"}
    for key, array in enumerate(storages):
        members[f"data/{key}"] = array.ravel().view(np.uint8).data
    with atomic_path(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(f"archive/{name}"), content)


def _pickled(value: Any, storages: list[np.ndarray]) -> bytes:
    """Pickle by hand, since `pickle` would import torch to check each name."""

    def several(*values: Any) -> bytes:
        return pickle.MARK + b"".join(_pickled(each, storages) for each in values)

    def named(module: str, name: str) -> bytes:
        return pickle.GLOBAL + f"{module}\n{name}\n".encode()

    if isinstance(value, bytes):  # pickled already
        return value
    if isinstance(value, str):
        return pickle.BINUNICODE + struct.pack("<I", len(value.encode())) + value.encode()
    if isinstance(value, int):
        return pickle.LONG1 + struct.pack("<Bq", 8, value)
    if isinstance(value, tuple):
        return several(*value) + pickle.TUPLE
    if isinstance(value, list):
        return pickle.EMPTY_LIST + several(*value) + pickle.APPENDS
    if isinstance(value, Ragged):
        state = _pickled((value.splits.astype(np.int32), "row_ids1", value.values), storages)
        empty = named("_k2.ragged", "RaggedTensor") + pickle.EMPTY_TUPLE + pickle.NEWOBJ
        return empty + state + pickle.BUILD
    kind = next(name for name, dtype in _STORAGES.items() if dtype == value.dtype)
    identity = ("storage", named("torch", kind), str(len(storages)), "cpu", value.size)
    storages.append(value)
    strides = tuple(math.prod(value.shape[axis + 1 :]) for axis in range(value.ndim))
    hooks = named("collections", "OrderedDict") + pickle.EMPTY_TUPLE + pickle.REDUCE
    storage = _pickled(identity, storages) + pickle.BINPERSID
    arguments = _pickled((storage, 0, value.shape, strides, pickle.NEWFALSE, hooks), storages)
    return named("torch._utils", "_rebuild_tensor_v2") + arguments + pickle.REDUCE
