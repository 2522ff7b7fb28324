"""Max pooling that notes where in its window each maximum was, and the unpooling that puts it back."""

from typing import NamedTuple

import numpy as np

from ...jit import LANES, Array, Part, Scalar, Vector, inline, kernel, simd

_LOWEST = float(np.finfo(np.float32).min)


class Axis(NamedTuple):
    filter: int
    stride: int
    before: int  # padding


@inline
def _pool_pixel(
    images: Array, image: Vector, corner: tuple[Scalar, Scalar], axes: tuple[Axis, Axis], channel: Scalar
) -> tuple[Vector, Vector]:
    _, height, width, depth = images.shape
    (top, left), (rows, columns) = corner, axes

    def along_row(y: Vector, found: tuple[Vector, Vector]) -> tuple[Vector, Vector]:
        def compare(x: Vector, found: tuple[Vector, Vector]) -> tuple[Vector, Vector]:
            values = simd.load(images, ((image * height + y) * width + x) * depth + channel)
            tap, is_higher = (y - top) * columns.filter + x - left, values > found[0]
            return simd.where(is_higher, values, found[0]), simd.where(is_higher, tap.astype(np.int32), found[1])

        return simd.loop(simd.maximum(left, 0), simd.minimum(left + columns.filter, width), 1, compare, found)

    nothing = simd.splat(_LOWEST, np.float32), simd.splat(0, np.int32)
    highest, taps = simd.loop(simd.maximum(top, 0), simd.minimum(top + rows.filter, height), 1, along_row, nothing)
    return highest, taps.astype(np.float32) + 0.1  # MediaPipe's margin against rounding down


@kernel
def pool_with_argmax(
    part: Part, images: Array, rows: Axis, columns: Axis, limits: tuple[float, float], out: Array, taps: Array
) -> None:
    """The work range counts rows of the output."""
    _, height, width, depth = out.shape
    for row in range(part.start, part.stop):
        image, y = divmod(row, height)
        for x in range(width):
            corner = y * rows.stride - rows.before, x * columns.stride - columns.before
            for channel in range(0, depth, LANES):
                highest, tap = _pool_pixel(images, image, corner, (rows, columns), channel)
                at = (row * width + x) * depth + channel
                simd.store_first(out, at, simd.clamp(highest, limits[0], limits[1]), depth - channel)
                simd.store_first(taps, at, tap, depth - channel)


@inline
def _unpool_row(values: Array, taps: Array, row: Scalar, axes: tuple[Axis, Axis], out: Array, top: Scalar) -> None:
    rows, columns = axes
    width, depth, out_width = *values.shape[2:], out.shape[2]

    def pixel(x: Vector) -> None:
        def channels(channel: Vector) -> None:
            at, count = (row * width + x) * depth + channel, depth - channel
            value, tap = simd.load(values, at), simd.load_first(taps, at, count)
            is_inside = (tap > -1.0) & (tap < rows.filter * columns.filter)
            simd.require(simd.all(is_inside), "an index is outside the pooling window")
            tap = tap.astype(np.int32)

            def place(down: Vector, right: Vector) -> None:
                to = ((top + down) * out_width + x * columns.stride + right) * depth + channel
                placed = simd.where(tap == down * columns.filter + right, value, simd.load(out, to))
                simd.store_first(out, to, placed, count)

            simd.loop(0, rows.filter, 1, lambda down: simd.loop(0, columns.filter, 1, lambda right: place(down, right)))

        simd.loop(0, depth, LANES, channels)

    simd.loop(0, width, 1, pixel)


@kernel
def unpool(part: Part, values: Array, taps: Array, rows: Axis, columns: Axis, group: int, out: Array) -> None:
    """The work range counts groups of input rows, whose windows do not overlap those of another group."""
    size = group * rows.filter * out.shape[2] * out.shape[3]
    for number in range(part.start, part.stop):
        for at in range(0, size, LANES):
            simd.store_first(out, number * size + at, simd.splat(0, np.float32), size - at)
        for y in range(group):
            top = number * group * rows.filter + y * rows.stride
            _unpool_row(values, taps, number * group + y, (rows, columns), out, top)
