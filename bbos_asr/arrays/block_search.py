"""Searching sorted runs of ids 32 at a time, with vector instructions.

An array is cut into blocks of 32, and the blocks' first values are kept apart. One comparison with
those finds the block, and one more finds the value. A binary search would take up to ten steps.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from bbos_asr.arrays.aligned import aligned_zeros
from bbos_asr.kernel import Ints, inline, tight_kernel

_BLOCK_BITS = 5
_BLOCK = 1 << _BLOCK_BITS
_SEARCHES_AT_ONCE = 128


class Blocks(NamedTuple):
    """Both arrays run on past their ends, so that a whole vector can be read from anywhere."""

    values: Ints
    heads: Ints  # the first value of each block

    @classmethod
    def of(cls, values: Ints) -> Blocks:
        return cls(_padded(values), _padded(values[::_BLOCK]))


def _padded(values: Ints) -> Ints:
    padded = aligned_zeros(len(values) + _BLOCK + 1, values.dtype)
    padded[: len(values)] = values
    return padded


@tight_kernel
def search_blocks(blocks: Blocks, first: Ints, stop: Ints, wanted: Ints) -> None:
    """Make each `first` the index of its `wanted` in the sorted `values[first:stop]`, or -1.

    A batch of searches finds its blocks and asks for their memory before it reads any of them.
    """
    for start in range(0, len(wanted), _SEARCHES_AT_ONCE):
        batch = range(np.uint64(start), np.uint64(min(start + _SEARCHES_AT_ONCE, len(wanted))))
        for at in batch:
            block_start = _find_block(blocks.heads, first[at], stop[at], wanted[at]) << _BLOCK_BITS
            _prefetch(blocks.values, block_start)
            first[at] = max(first[at], block_start)
        for at in batch:
            first[at] = _find_in_block(blocks.values, first[at], stop[at], wanted[at])


@inline
def _find_block(heads: Ints, first: int, stop: int, wanted: int) -> int:
    """The only block that may hold `wanted`. Up to a thousand values, this takes no branch."""
    block = first >> _BLOCK_BITS
    later_blocks = max(((stop - 1) >> _BLOCK_BITS) - block, 0)
    while later_blocks > _BLOCK:
        half = later_blocks >> 1
        block += half * (heads[np.uint64(block + half)] <= wanted)
        later_blocks -= half
    return block + _count_at_most(heads, block + 1, (1 << later_blocks) - 1, wanted)


@inline
def _find_in_block(values: Ints, first: int, stop: int, wanted: int) -> int:
    """The index of `wanted` from `first` to `stop` or the end of its block, or -1."""
    start = first & -_BLOCK
    lanes = (1 << min(stop - start, _BLOCK)) - (1 << (first - start))
    count = _count_at_most(values, start, lanes, wanted)
    index = first + count - (count > 0)
    return index | -int((count == 0) | (values[np.uint64(index)] != wanted))


@intrinsic
def _count_at_most(_: Any, values: Any, start: Any, lanes: Any, limit: Any) -> Any:
    """Among the 32 values from `start` on whose bit is set in `lanes`: how many are ≤ `limit`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, start, lanes, limit = arguments
        item, bits = ir.IntType(values.dtype.bitwidth), ir.IntType(_BLOCK)
        vector = ir.VectorType(item, _BLOCK)
        data = context.make_array(values)(context, builder, array).data
        address = builder.bitcast(builder.gep(data, [start]), vector.as_pointer())
        limits = builder.insert_element(vector(None), builder.trunc(limit, item), bits(0))
        limits = builder.shuffle_vector(limits, limits, ir.VectorType(bits, _BLOCK)(None))
        is_at_most = builder.icmp_unsigned("<=", builder.load(address, align=1), limits)
        counted = builder.and_(builder.bitcast(is_at_most, bits), builder.trunc(lanes, bits))
        return builder.zext(builder.ctpop(counted), ir.IntType(64))

    return types.int64(values, types.int64, types.int64, types.int64), generate


@intrinsic
def _prefetch(_: Any, values: Any, index: Any) -> Any:
    """Start to bring `values[index]` into the processor's cache, without waiting for it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(values)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, flag(0), flag(3), flag(1)])  # to read, to keep, data

    return types.void(values, types.int64), generate
