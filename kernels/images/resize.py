"""Resizing of images whose channels come last. Every work range counts output rows."""

import functools
from typing import Any, NamedTuple

import numpy as np

from ...jit import LANES, Array, Kernel, Part, Scalar, Vector, inline, kernel, simd

WEIGHT_BITS = 10  # of integer weights


class Taps(NamedTuple):
    """For each output position along an axis: the input positions either side, and the weight of the second."""

    size: int  # of the input
    first: Any
    second: Any
    weights: Any


def _blend(first: Vector, second: Vector, weight: Vector) -> Vector:
    if first.dtype.kind == "f":
        return simd.fma(second, weight, first * (1.0 - weight))
    return (first << WEIGHT_BITS) + (second - first) * weight


def _rounded(values: Vector, dtype: np.dtype[Any]) -> Vector:
    """Halves go away from zero."""
    if dtype.kind == "f":
        return values
    if values.dtype.kind == "f":
        return (values + (0.5 if dtype.kind == "u" else simd.copysign(0.5, values))).astype(np.int32).astype(dtype)
    return ((values + (values >> 31) + (1 << 2 * WEIGHT_BITS - 1)) >> 2 * WEIGHT_BITS).astype(dtype)


@inline
def _stretch(source: Any, row: Scalar, lines: Any, start: Vector, along: Taps, depth: Scalar) -> None:
    """Resize one input row along its width. A store may run on into the next pixel, or the line's spare room."""

    def stretch_pixel(x: Vector, stop: Scalar, lanes: int) -> None:
        sides = [(row * along.size + taps[x]) * depth for taps in (along.first, along.second)]
        weight = simd.splat(along.weights[x], lanes=lanes)

        def stretch_channels(at: Vector) -> None:
            left, right = (simd.load(source, side + at, lanes).astype(lines.dtype) for side in sides)
            simd.store(lines, start + x * depth + at, _blend(left, right, weight))

        simd.loop(0, stop, lanes, stretch_channels, at_least_once=True)

    simd.branch(
        depth <= 4,
        lambda: simd.loop(0, along.weights.size, 1, lambda x: stretch_pixel(x, 4, 4)),
        lambda: simd.loop(0, along.weights.size, 1, lambda x: stretch_pixel(x, depth, LANES)),
    )


@inline
def _blend_lines(lines: Any, top: Vector, bottom: Vector, weight: Vector, target: Any) -> None:
    def result(at: Scalar) -> Vector:
        return _rounded(_blend(simd.load(lines, top + at), simd.load(lines, bottom + at), weight), target.dtype)

    # Stores that straddle cache lines are slow, so the first one only leads up to a boundary.
    head = simd.minimum(-(simd.address_at(target, 0) // target.dtype.itemsize) & (LANES - 1), target.size)
    tail = head + ((target.size - head) & -LANES)
    simd.store_first(target, 0, result(0), head)
    simd.loop(head, tail, LANES, lambda at: simd.store(target, at, result(at)))
    simd.store_first(target, tail, result(tail), target.size - tail)


@kernel
def bilinear(part: Part, source: Array, target: Array, lines: Array, down: Taps, along: Taps, depth: int) -> None:
    """`lines` is `[workers, 2, room]`: each worker keeps the even and the odd input row that it last stretched."""
    height, length, room = down.weights.size, along.weights.size * depth, lines.shape[2]
    own, even, odd = 2 * part.worker * room, -1, -1
    for row in range(part.start, part.stop):
        image, y = divmod(row, height)
        top, bottom = image * down.size + down.first[y], image * down.size + down.second[y]
        for needed in range(top, bottom + 1):
            if needed != even and needed != odd:
                _stretch(source, needed, lines, own + (needed & 1) * room, along, depth)
                even, odd = (even, needed) if needed & 1 else (needed, odd)
        line = simd.window(target, row * length, length)
        _blend_lines(lines, own + (top & 1) * room, own + (bottom & 1) * room, down.weights[y], line)


@inline
def _weigh_corners(source: Any, target: Any, row: Scalar, x: Scalar, down: Taps, along: Taps, depth: Scalar) -> None:
    def sides(taps: Taps, at: Vector) -> list[tuple[Vector, Vector]]:
        return [(taps.first[at], 1.0 - taps.weights[at]), (taps.second[at], taps.weights[at])]

    image, width = row // down.weights.size, along.weights.size
    corners = [
        (((image * down.size + line) * along.size + column) * depth, line_weight, column_weight)
        for column, column_weight in sides(along, x)
        for line, line_weight in sides(down, row % down.weights.size)
    ]

    def weigh_channels(at: Vector) -> None:
        first, *rest = (simd.load(source, start + at).astype(np.float32) * u * v for start, u, v in corners)
        simd.store_first(target, (row * width + x) * depth + at, _rounded(sum(rest, first), target.dtype), depth - at)

    simd.loop(0, depth, LANES, weigh_channels)


@kernel
def bilinear_by_corners(part: Part, source: Array, target: Array, down: Taps, along: Taps, depth: int) -> None:
    """Sums the four corners in the order of LiteRT's reference, whose float rounding decides ties."""
    for row in range(part.start, part.stop):
        for x in range(along.weights.size):
            _weigh_corners(source, target, row, x, down, along, depth)


@functools.cache
def nearest(chunk: int) -> Kernel:
    """On bytes, `chunk` at a time. `rows` and `columns` are byte offsets into one image of `image` bytes."""

    @inline
    def copy(source: Any, start: Scalar, target: Any, at: Scalar, count: Scalar, end: Scalar, lanes: int) -> None:
        def copy_chunk(done: Vector) -> None:
            simd.store_first(target, at + done, simd.load(source, start + done, lanes), end - at - done)

        simd.loop(0, count, lanes, copy_chunk)

    whole = 4 * LANES

    @kernel
    def pick_pixels(
        part: Part, source: Array, target: Array, rows: Array, columns: Array, image: int, pixel: int
    ) -> None:
        length, previous = columns.size * pixel, -1
        for row in range(part.start, part.stop):
            start, at = row // rows.size * image + rows[row % rows.size], row * length
            if start == previous:
                copy(target, at - length, target, at, length, at + length, whole)
            else:
                for x in range(columns.size):
                    copy(source, start + columns[x], target, at + x * pixel, pixel, at + length, chunk)
            previous = start

    return pick_pixels
