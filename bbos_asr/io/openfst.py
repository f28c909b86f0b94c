"""The header of OpenFst's binary files, which Kaldi's lattices share."""

from __future__ import annotations

import struct
from typing import Any, NamedTuple

from bbos_asr.errors import InputError
from bbos_asr.io.files import StrPath

MAGIC = struct.pack("<i", 2125659606)
EXPANDED, MUTABLE, INPUT_SORTED = 1, 2, 1 << 28
_HAS_INPUT_SYMBOLS, _HAS_OUTPUT_SYMBOLS, _IS_ALIGNED = 1, 2, 4
# The body of a standard vector FST, in int32 cells. A state is its final cost and an int64 count of
# arcs. Each of its arcs follows: input label, output label, cost and next state.
CELLS_PER_STATE, CELLS_PER_ARC = 3, 4
_NUMBERS = struct.Struct("<iiQqqq")  # version, flags, properties, start, states, arcs
# OpenFst neither fills in nor reads a vector FST's count of arcs, so that field can hold a digest
# of 48 bits. These bits above it tell it from a count.
_DIGEST_BITS, _DIGEST_TAG = 48, 0x6262


class Header(NamedTuple):
    fst_type: str
    arc_type: str
    start: int
    num_states: int
    num_arcs: int  # of a const FST
    is_aligned: bool
    input_symbols: dict[str, int] | None

    @property
    def digest(self) -> int | None:
        """What `header_bytes` was given. OpenFst's tools drop it when they write a file."""
        tag, digest = divmod(self.num_arcs, 1 << _DIGEST_BITS)
        return digest if tag == _DIGEST_TAG else None


def header_bytes(
    arc_type: str, start: int, num_states: int, properties: int = 0, digest: int | None = None
) -> bytes:
    """The header of a vector FST without symbol tables."""
    names = b"".join(struct.pack("<i", len(name)) + name.encode() for name in ("vector", arc_type))
    version, flags = 2, 0
    num_arcs = 0 if digest is None else _DIGEST_TAG << _DIGEST_BITS | digest
    properties |= EXPANDED | MUTABLE
    return MAGIC + names + _NUMBERS.pack(version, flags, properties, start, num_states, num_arcs)


def read_header(buffer: Any, offset: int, path: StrPath) -> tuple[Header, int]:
    """The header at `offset` in a bytes-like object, and the offset of what follows it."""
    cursor = _Cursor(memoryview(buffer), offset)
    try:
        if cursor.take("4s") != (MAGIC,):
            raise InputError("this is not an OpenFst binary. Convert text with fstcompile.", path)
        fst_type, arc_type = cursor.string(), cursor.string()
        version, flags, _, start, num_states, num_arcs = cursor.take(_NUMBERS.format)
        symbols = cursor.symbol_table() if flags & _HAS_INPUT_SYMBOLS else None
        if flags & _HAS_OUTPUT_SYMBOLS:
            cursor.symbol_table()
    except struct.error as error:
        raise InputError(
            "the FST header is cut short or damaged. Copy the file again.", path
        ) from error
    is_aligned = bool(flags & _IS_ALIGNED) or version == 1
    header = Header(fst_type, arc_type, start, num_states, num_arcs, is_aligned, symbols)
    return header, cursor.offset


class _Cursor:
    """Reads one value after another from a buffer."""

    def __init__(self, buffer: memoryview, offset: int) -> None:
        self._buffer, self.offset = buffer, offset

    def take(self, layout: str) -> tuple[Any, ...]:
        values = struct.unpack_from(layout, self._buffer, self.offset)
        self.offset += struct.calcsize(layout)
        return values

    def string(self) -> str:
        (length,) = self.take("<I")
        return self.take(f"{length}s")[0].decode(errors="replace")

    def symbol_table(self) -> dict[str, int]:
        self.take("<i")  # its magic number
        self.string()  # its name
        _, size = self.take("<qq")
        return {self.string(): self.take("<q")[0] for _ in range(size)}
