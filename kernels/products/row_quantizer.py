"""Measures and quantizes each row of a dense product's input while it is in cache."""

import functools
from typing import Any, NamedTuple

import numpy as np

from ...jit import LANES, Array, Kernel, Part, Scalar, Vector, inline, kernel, simd
from .quantizer import choose

CHUNK = 32  # the most products of a byte and a 4-bit field that two int16 lanes can sum


class Form(NamedTuple):
    """How a product wants its rows. Wide operands are centred on zero, and uint8 ones moved by 128.

    For weights of fewer `bits` than 8, the levels come in the order in which the fields of a word of weights are taken:
    the lowest of each byte first. With a `block`, rows are padded with zeros to whole blocks, and each block is summed.
    """

    operand: str
    bits: int = 8
    block: int = 0


class Rows(NamedTuple):
    levels: Any
    scales: Any
    zero_points: Any
    sums: Any  # of each block's levels, times the lowest weight; or None


def _levels(values: Vector, inverse: Vector, zero_point: Vector, is_exact: bool) -> Vector:
    if is_exact:
        return simd.clamp(simd.round_away(values * inverse + zero_point), -128, 127).astype(np.int32)
    rounded = [simd.round_to_int32(simd.fma(each, inverse, zero_point)) for each in simd.split(values)]
    return simd.clamp(simd.concatenate(*rounded), -128, 127)


def _as_operand(levels: Vector, zero_point: Vector, dtype: np.dtype[Any]) -> Vector:
    if dtype.itemsize > 1:
        return levels.astype(dtype) - zero_point.astype(np.int32).astype(dtype)
    return levels.astype(dtype) ^ 0x80 if dtype.kind == "u" else levels.astype(dtype)


@functools.cache
def row_quantizer(bits: int, chunk: int) -> Kernel:
    """Blocks are made of whole chunks."""
    lanes, fields = 4 * LANES, 8 // bits
    order = [
        word + byte * fields + field
        for word in range(0, lanes, 4 * fields)
        for field in range(fields)
        for byte in range(4)
    ]

    @inline
    def quantize_row(x: Any, rows: Any, row: Scalar, depth: Scalar, stride: Scalar, symmetric: Any) -> None:
        rows.scales[row], inverse, zero_point = choose(x, row * depth, depth, symmetric)
        rows.zero_points[row] = zero_point

        def operands(at: Vector) -> Vector:
            levels = _levels(simd.load(x, row * depth + at, lanes), inverse, zero_point, symmetric is not None)
            return _as_operand(levels, zero_point, rows.levels.dtype)

        def store_whole(at: Vector) -> None:
            simd.store(rows.levels, row * stride + at, simd.shuffle(operands(at), order))

        def store_rest(at: Vector) -> None:
            values = simd.where(simd.first_lanes(depth - at, lanes), operands(simd.minimum(at, depth)), 0)
            simd.store_first(rows.levels, row * stride + at, simd.shuffle(values, order), stride - at)

        simd.loop(0, depth & -lanes, lanes, store_whole)
        simd.loop(depth & -lanes, stride, lanes, store_rest)

    @inline
    def sum_blocks(rows: Any, row: Scalar, stride: Scalar, block: Scalar) -> None:
        def add_chunk(at: Vector, total: Vector) -> Vector:
            return total + simd.cast(simd.reduce_sum(simd.load(rows.levels, at, chunk).astype(np.int16)), np.int32)

        def sum_block(index: Vector) -> None:
            total = simd.loop(index * block, (index + 1) * block, chunk, add_chunk, np.int32(0), at_least_once=True)
            rows.sums[index] = total * -(1 << bits - 1)

        if rows.sums is not None:
            simd.loop(row * (stride // block), (row + 1) * (stride // block), 1, sum_block)

    @kernel
    def quantize_rows(
        part: Part, x: Array, rows: Rows, depth: int, stride: int, block: int, symmetric: bool | None
    ) -> None:
        for row in range(part.start, part.stop):
            quantize_row(x, rows, row, depth, stride, symmetric)
            sum_blocks(rows, row, stride, block)

    return quantize_rows
