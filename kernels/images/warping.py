"""Sampling images at computed places: in boxes, or through a projective map. Every work range counts output rows."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...jit import LANES, Array, Kernel, Part, Scalar, Vector, inline, kernel, simd

FILL_MODES = "CONSTANT", "NEAREST", "REFLECT", "WRAP"


class _Places(NamedTuple):
    """Where a vector of output pixels comes from."""

    y: Vector
    x: Vector
    is_real: Vector  # the others get the fill value


_Taps: TypeAlias = list[tuple[Vector, Vector]]  # along an axis: whole positions as floats, and their weights


def _nearest(place: Vector) -> _Taps:
    return [(simd.round_away(place), simd.splat(1, np.float32))]


def _linear(place: Vector) -> _Taps:
    first = simd.floor(place)
    return [(first, first + 1.0 - place), (simd.ceil(place), place - first)]


def _converted(values: Vector, dtype: np.dtype[Any]) -> Vector:
    return values.astype(dtype) if dtype.kind == "f" or values.dtype == dtype else simd.saturate(values, dtype)


def _sample_row(
    images: Any,
    image: Vector,
    out: Any,
    row: Scalar,
    fill: Vector,
    is_linear: bool,
    places: Callable[[Vector], _Places],
) -> None:
    """The places are worked out a vector of pixels at a time, and each pixel a vector of channels at a time."""
    (_, height, width, depth), columns = images.shape, out.shape[2]
    end, fills = (row + 1) * columns * depth, simd.splat(_converted(fill, out.dtype))

    def offsets(y: Vector, x: Vector, is_real: Vector) -> Vector:
        """-1 outside the image."""
        is_inside = is_real & (y >= 0.0) & (x >= 0.0)
        line, column = (simd.saturate(each, np.int32) for each in (y, x))
        is_inside = is_inside & (line < height.astype(np.int32)) & (column < width.astype(np.int32))
        pixel = (line.astype(np.int64) + image * height) * width + column.astype(np.int64)
        return simd.where(is_inside, pixel * depth, -1)

    def sample_run(first: Vector) -> None:
        y, x, is_real = places((simd.iota() + first.astype(np.int32)).astype(np.float32))
        down, along = map(_linear if is_linear else _nearest, (y, x))
        corners = [[offsets(line, column, is_real) for column, _ in along] for line, _ in down]
        real_lanes = simd.bitmask(is_real)

        def sample_pixel(lane: Vector) -> None:
            starts = [[corner[lane] for corner in line] for line in corners]
            weights = [[weight[lane] for _, weight in taps] for taps in (down, along)]

            def read(start: Vector, at: Vector) -> Vector:
                values = simd.load(images, simd.maximum(start, 0) + at).astype(out.dtype)
                return simd.where(start >= 0, values, fills)

            def blend(pair: list[Vector], axis: int) -> Vector:
                return pair[0].astype(np.float32) * weights[axis][0] + pair[1].astype(np.float32) * weights[axis][1]

            def write(at: Vector) -> None:
                lines = [[read(start, at) for start in line] for line in starts]
                values = lines[0][0]
                if is_linear:
                    blended = _converted(blend([blend(line, 1) for line in lines], 0), out.dtype)
                    values = simd.where((real_lanes >> lane) & 1 != 0, blended, fills)
                # A store may run on into the row's next pixels, which are written later.
                target = (row * columns + first + lane) * depth + at
                simd.store_first(out, target, values, end - target)

            simd.loop(0, depth, LANES, write)

        simd.loop(0, simd.minimum(columns - first, LANES), 1, sample_pixel)

    simd.loop(0, columns, LANES, sample_run)


def _in_box(low: Vector, high: Vector, size: Vector, count: Vector, at: Vector) -> tuple[Vector, Vector]:
    """The place of one of `count` samples from `low` to `high`, and whether it is inside the image."""
    last, steps = (size - 1).astype(np.float32), (count - 1).astype(np.float32)
    place = simd.where(count > 1, low * last + at * ((high - low) * last / steps), (low + high) * 0.5 * last)
    return place, (place >= 0.0) & (place <= last)


@functools.cache
def crop(is_linear: bool) -> Kernel:
    @inline
    def crop_row(images: Any, boxes: Any, owners: Any, fill: Any, out: Any, row: Scalar) -> None:
        number, line = row // out.shape[1], (row % out.shape[1]).astype(np.float32)
        box, image = simd.load(boxes, 4 * number, 4), owners[number].astype(np.int64)
        simd.require((image >= 0) & (image < images.shape[0]), "a box index is outside the batch")
        simd.require(simd.all(simd.abs(box) < np.inf), "a box is not finite")

        def places(columns: Vector) -> _Places:
            y, has_y = _in_box(box[0], box[2], images.shape[1], out.shape[1], simd.splat(line))
            x, has_x = _in_box(box[1], box[3], images.shape[2], out.shape[2], columns)
            return _Places(y, x, has_y & has_x)

        _sample_row(images, image, out, row, fill, is_linear, places)

    @kernel
    def crop_and_resize(part: Part, images: Array, boxes: Array, owners: Array, fill: np.float32, out: Array) -> None:
        for row in range(part.start, part.stop):
            crop_row(images, boxes, owners, fill, out, row)

    return crop_and_resize


def _brought_inside(place: Vector, size: Vector, mode: Vector) -> Vector:
    length = size.astype(np.float32)
    last, is_before = length - 1.0, place < 0.0

    def reflected() -> Vector:
        rest = simd.abs(place - 2.0 * length * simd.trunc(place / (2.0 * length)))
        before = simd.where(rest > length, 2.0 * length - rest, rest - 1.0)
        return simd.where(is_before, before, simd.where(rest >= length, 2.0 * length - rest - 1.0, rest))

    def wrapped() -> Vector:
        turns = simd.trunc(place / simd.maximum(last, 1.0))  # TensorFlow counts periods that are one pixel short
        return place - length * simd.where(is_before, turns - 1.0, turns)

    def moved() -> Vector:
        outer = simd.branch(mode == FILL_MODES.index("WRAP"), wrapped, reflected)
        is_moved = (is_before | (place > last)) & (mode != FILL_MODES.index("NEAREST"))
        return simd.clamp(simd.where(is_moved, outer, place), 0.0, last)

    return simd.branch(mode == FILL_MODES.index("CONSTANT"), lambda: place, moved)


@functools.cache
def project(is_linear: bool) -> Kernel:
    """A transform is a 3 by 3 matrix from output to input pixels, without its last 1. One may serve every image."""

    @inline
    def project_row(images: Any, transforms: Any, mode: Scalar, fill: Any, out: Any, row: Scalar) -> None:
        image, line = row // out.shape[1], (row % out.shape[1]).astype(np.float32)
        matrix = [transforms[simd.where(transforms.size > 8, 8 * image, 0) + at] for at in range(8)] + [1.0]

        def places(columns: Vector) -> _Places:
            x, y, divisor = (columns * matrix[at] + line * matrix[at + 1] + matrix[at + 2] for at in (0, 3, 6))
            y, x = (_brought_inside(each / divisor, size, mode) for each, size in zip((y, x), images.shape[1:]))
            return _Places(y, x, (divisor != 0.0) & (simd.abs(x) + simd.abs(y) < np.inf))

        _sample_row(images, image, out, row, fill[0], is_linear, places)

    @kernel
    def transform(part: Part, images: Array, transforms: Array, mode: int, fill: Array, out: Array) -> None:
        for row in range(part.start, part.stop):
            project_row(images, transforms, mode, fill, out, row)

    return transform
