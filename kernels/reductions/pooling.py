"""Max, average and root-mean-square pools over images whose channels come last."""

import functools
from typing import Any, NamedTuple

import numpy as np

from ...jit import Array, Kernel, Part, Scalar, Vector, inline, kernel, simd
from .folds import FOLDS, Average, averaged, lanes_for


class Axis(NamedTuple):
    """Every window must meet the input."""

    size: int
    outputs: int
    filter: int
    stride: int
    before: int


def _overlap(axis: Axis, position: Vector) -> tuple[Vector, Vector]:
    """Where a window meets the input, and over how many positions."""
    origin = position * axis.stride - axis.before
    first = simd.maximum(origin, 0)
    return first, simd.minimum(origin + axis.filter, axis.size) - first


@functools.cache
def pool(name: str, total_type: np.dtype[Any], unrolled: int) -> Kernel:
    """The work range counts output rows. `unrolled` is the side of a square filter, or 0 for any filter."""
    fold, lanes = FOLDS[name], lanes_for(total_type)

    @inline
    def pool_row(source: Any, target: Any, row: Scalar, down: Axis, along: Axis, depth: Scalar, how: Average) -> None:
        top, height = _overlap(down, row % down.outputs)
        pitch = along.size * depth
        start, end = (row // down.outputs * down.size + top) * pitch, (row + 1) * along.outputs * depth
        identity = simd.splat(fold.identity(total_type), total_type, lanes)

        def include(at: Vector, total: Vector) -> Vector:
            return fold.combine(total, fold.term(simd.load(source, at, lanes), None, total_type))

        def whole_window(at: Vector, _: Vector) -> Vector:
            taps = [at + y * pitch + x * depth for y in range(unrolled) for x in range(unrolled)]
            return functools.reduce(lambda total, tap: include(tap, total), taps, identity)

        def any_window(at: Vector, width: Vector) -> Vector:
            def include_line(line: Vector, total: Vector) -> Vector:
                return fold.combine(total, simd.loop(line, line + width * depth, depth, include, identity))

            return simd.loop(at, at + height * pitch, pitch, include_line, identity)

        def pool_pixel(x: Vector, left: Vector, width: Scalar, window: Any) -> None:
            reciprocal = 1.0 / simd.cast(height * width, how.reciprocal.dtype)
            average = how._replace(terms=height * width, reciprocal=reciprocal)

            def pool_channels(channel: Vector) -> None:
                result = window(start + left * depth + channel, width)
                result = result if name == "max" else averaged(result, average)
                result = simd.sqrt(result) if name == "sum_of_squares" else result
                # Lanes past the last channel land on the row's next pixel, which is written later.
                at = (row * along.outputs + x) * depth + channel
                simd.store_first(target, at, simd.clamp(result, how.low, how.high).astype(target.dtype), end - at)

            simd.loop(0, depth, lanes, pool_channels, at_least_once=True)

        def pool_any(first: Scalar, stop: Scalar) -> None:
            simd.loop(first, stop, 1, lambda x: pool_pixel(x, *_overlap(along, x), any_window))

        def pool_whole(x: Vector) -> None:
            pool_pixel(x, x * along.stride - along.before, unrolled, whole_window)

        if not unrolled:
            return pool_any(0, along.outputs)
        first = simd.minimum((along.before + along.stride - 1) // along.stride, along.outputs)
        stop = simd.clamp((along.size + along.before - unrolled + along.stride) // along.stride, first, along.outputs)
        stop = simd.where(height == unrolled, stop, first)
        pool_any(0, first)
        simd.loop(first, stop, 1, pool_whole)
        pool_any(stop, along.outputs)

    @kernel
    def pool_rows(part: Part, source: Array, target: Array, down: Axis, along: Axis, depth: int, how: Average) -> None:
        for row in range(part.start, part.stop):
            pool_row(source, target, row, down, along, depth, how)

    return pool_rows
