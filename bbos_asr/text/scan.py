"""Steps for kernels that read or write text, eight bytes at a time. Little-endian only."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from bbos_asr.kernel import Bytes, inline

NEWLINE, SPACE, TAB, MINUS, PLUS, POINT, ZERO = b"\n \t-+.0"
_ONES = np.uint64(0x0101010101010101)
_HIGH_BITS = _ONES << np.uint64(7)
_POWERS_OF_TEN = 10.0 ** np.arange(309)
_INFINITY = np.uint64(int.from_bytes(b"infinity", "little"))
_FIRST_THREE_BYTES = np.uint64(0xFFFFFF)
_LOWER_CASE_BIT = 32


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The code for a pointer to the eight bytes at an intrinsic's `data[offset]`."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), ir.IntType(64).as_pointer())


@intrinsic
def load8(_: Any, data: Any, offset: Any) -> Any:
    """`data[offset : offset + 8]` as a uint64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=1)

    return types.uint64(data, types.int64), generate


@intrinsic
def store8(_: Any, data: Any, offset: Any, value: Any) -> Any:
    """Write a uint64 to `data[offset : offset + 8]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=1)

    return types.void(data, types.int64, types.uint64), generate


@inline
def copy_bytes(source: Bytes, start: int, length: int, target: Bytes, at: int) -> int:
    """Copy, touching up to seven bytes too many on both sides. Returns the end in `target`."""
    for offset in range(0, length, 8):
        store8(target, at + offset, load8(source, start + offset))
    return at + length


@inline
def skip_blanks(data: Bytes, at: int) -> int:
    """The start of the next word on this line, or the line's end."""
    while data[at] <= SPACE and data[at] != NEWLINE:
        at += 1
    return at


@inline
def _bytes_before_first(marks: np.uint64) -> int:
    """How many bytes come before the first that has a bit set: 8 if none has."""
    return int(np.int64(trailing_zeros(marks))) >> 3


@inline
def word_end(data: Bytes, at: int) -> int:
    """The first blank or control byte from `at` on."""
    while True:
        eight = load8(data, at)
        # The lowest bit set is the high bit of the first byte that is a space or less.
        blanks = (eight - _ONES * np.uint64(SPACE + 1)) & ~eight & _HIGH_BITS
        if blanks:
            return at + _bytes_before_first(blanks)
        at += 8


@inline
def _digits(data: Bytes, at: int, value: float) -> tuple[float, int]:
    """Append the digits at `at` to `value`. Returns it, and where the digits end."""
    while True:
        eight = load8(data, at) ^ _ONES * np.uint64(ZERO)  # a digit's byte is now 0 to 9
        above_nine = (eight + _ONES * np.uint64(0x7F - 9) | eight) & _HIGH_BITS
        count = _bytes_before_first(above_nine)
        if count == 0:
            return value, at
        # Neighbours join into numbers of two digits, then of four, then of eight.
        number = eight << np.uint64(64 - 8 * count)
        number = (number * np.uint64(10) + (number >> np.uint64(8))) & np.uint64(0x00FF00FF00FF00FF)
        number = (number * np.uint64(100) + (number >> np.uint64(16))) & np.uint64(0xFFFF0000FFFF)
        number = (number * np.uint64(10000) + (number >> np.uint64(32))) & np.uint64(0xFFFFFFFF)
        value = value * _POWERS_OF_TEN[count] + np.int64(number)
        at += count
        if count < 8:
            return value, at


@inline
def _skip_sign(data: Bytes, at: int) -> int:
    return at + int(data[at] == MINUS or data[at] == PLUS)


@inline
def leading_number(data: Bytes, start: int) -> tuple[float, int]:
    """The decimal number or infinity that begins at `start`, or NaN; and where it ends."""
    sign = -1.0 if data[start] == MINUS else 1.0
    first = _skip_sign(data, start)
    value, at = _digits(data, first, 0.0)
    digits = at - first
    exponent = 0.0
    if data[at] == POINT:
        value, end = _digits(data, at + 1, value)
        decimals = end - at - 1
        digits += decimals
        exponent -= decimals
        at = end
    if not digits:
        letters = load8(data, first) | _ONES * np.uint64(_LOWER_CASE_BIT)
        if letters & _FIRST_THREE_BYTES != _INFINITY & _FIRST_THREE_BYTES:
            return np.nan, at
        return sign * np.inf, first + (8 if letters == _INFINITY else 3)  # or "inf"
    if data[at] | _LOWER_CASE_BIT == ord("e"):
        power_start = _skip_sign(data, at + 1)
        power, end = _digits(data, power_start, 0.0)
        if end > power_start:
            exponent += -power if data[at + 1] == MINUS else power
            at = end
    scale = _POWERS_OF_TEN[int(min(abs(exponent), 308.0))]
    return sign * (value / scale if exponent < 0 else value * scale), at


@inline
def parse_number(data: Bytes, start: int) -> tuple[float, int]:
    """The word at `start` as a number, or NaN; and its end."""
    value, at = leading_number(data, start)
    return (value, at) if data[at] <= SPACE else (np.nan, word_end(data, at))
