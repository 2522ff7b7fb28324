"""Folds along the middle axis of an array seen as `[outer, length, inner]`."""

import functools
from typing import Any, NamedTuple

import numpy as np

from ...jit import LANES, Array, Kernel, Part, Scalar, Vector, inline, kernel, simd
from ..maths.fixed_point import rescale_wide
from .folds import FOLDS, Epilogue, apply_epilogue, lanes_for
from .rows import Layout, open_block

_BYTES_IN_INT16 = 128  # the sum of this many cannot overflow


@functools.cache
def fold_rows(name: str, total_type: np.dtype[Any], columns: int) -> Kernel:
    """For an `inner` of 1. The work range counts blocks of rows."""
    fold = FOLDS[name]

    @inline
    def fold_block(source: Any, target: Any, layout: Layout, index: Scalar, epilogue: Epilogue) -> None:
        block = open_block(source, layout, index, columns, lanes_for(total_type))
        identity = simd.constant(fold.identity(total_type), total_type)
        totals = block.fold(fold.combine, identity, lambda values, at: fold.term(values, at, total_type))
        simd.store_first(target, block.first, apply_epilogue(totals, epilogue, target.dtype), block.height)

    @kernel
    def reduce_rows(part: Part, source: Array, target: Array, layout: Layout, epilogue: Epilogue) -> None:
        for index in range(part.start, part.stop):
            fold_block(source, target, layout, index, epilogue)

    return reduce_rows


@functools.cache
def fold_columns(name: str, total_type: np.dtype[Any], vectors: int) -> Kernel:
    """The work range counts tiles of `vectors` vectors, over `inner` and then over `outer`."""
    fold, lanes = FOLDS[name], lanes_for(total_type)
    width = vectors * lanes

    @inline
    def fold_tile(
        source: Any, target: Any, outer: Scalar, column: Scalar, length: Scalar, inner: Scalar, epilogue: Epilogue
    ) -> None:
        start = outer * length * inner + column

        def step(row: Vector, totals: list[Vector]) -> list[Vector]:
            position = simd.splat(row, np.int32, lanes)
            values = [simd.load(source, start + row * inner + at, lanes) for at in range(0, width, lanes)]
            return [fold.combine(total, fold.term(x, position, total_type)) for total, x in zip(totals, values)]

        def add_bytes(first: Vector, totals: list[Vector]) -> list[Vector]:
            def add_row(row: Vector, subtotal: Vector) -> Vector:
                return subtotal + simd.load(source, start + row * inner, width).astype(np.int16)

            stop = simd.minimum(first + _BYTES_IN_INT16, length)
            subtotal = simd.loop(first, stop, 1, add_row, simd.splat(0, np.int16, width))
            return [total + each.astype(total_type) for total, each in zip(totals, simd.split(subtotal, lanes))]

        totals = [simd.splat(fold.identity(total_type), total_type, lanes)] * vectors
        if name == "sum" and source.dtype.itemsize == 1:  # twice as many fit a register
            totals = simd.loop(0, length, _BYTES_IN_INT16, add_bytes, totals)
        else:
            totals = simd.loop(0, length, 1, step, totals)
        for at, total in zip(range(0, width, lanes), totals):
            result = apply_epilogue(total, epilogue, target.dtype)
            simd.store_first(target, outer * inner + column + at, result, inner - column - at)

    @kernel
    def reduce_columns(part: Part, source: Array, target: Array, length: int, inner: int, epilogue: Epilogue) -> None:
        tiles = (inner + width - 1) // width
        outer, column = part.start // tiles, part.start % tiles * width
        for _ in range(part.start, part.stop):
            fold_tile(source, target, outer, column, length, inner, epilogue)
            column += width
            if column >= inner:
                outer, column = outer + 1, 0

    return reduce_columns


class RealProduct(NamedTuple):
    """A product in float64, for scales that fixed point cannot hold."""

    offset: int
    input_scale: float
    output_scale: float
    zero_point: int


@inline
def _multiply_tile(source: Any, target: Any, at: Scalar, starts: Any, steps: Any, how: Any) -> None:
    origins = simd.load_first(starts, at, starts.size - at)

    def factors(index: Scalar) -> Any:
        return simd.gather(source, origins + steps[index]).astype(np.int64) + how.offset

    def scaled(product: Vector) -> Vector:
        return rescale_wide(product, how.multiplier, how.shift).astype(np.int64)

    def times_real(index: Scalar, product: Vector) -> Vector:
        # The clamp keeps it finite, so that a later zero gives zero.
        return simd.clamp(product * factors(index).astype(np.float64) * how.input_scale, -1e250, 1e250)

    if isinstance(how, RealProduct):
        real = simd.loop(0, steps.size, 1, times_real, simd.splat(1, np.float64, origins.lanes)) / how.output_scale
        result = simd.round_away(simd.clamp(real, -(2.0**30), 2.0**30)).astype(np.int64)
    else:
        result = scaled(simd.loop(1, steps.size, 1, lambda index, total: scaled(total * factors(index)), factors(0)))
    simd.store_first(target, at, simd.saturate(result + how.zero_point, target.dtype), target.size - at)


@kernel
def quantized_product(part: Part, source: Array, target: Array, starts: Array, steps: Array, how: Any) -> None:
    """Output `i` multiplies `source[starts[i] + steps]`. Each product is rounded, so the order of `steps` counts."""
    for tile in range(part.start, part.stop):
        _multiply_tile(source, target, tile * LANES, starts, steps, how)
