"""Plane transforms of landmarks and images. Each is the first two rows of a 4 by 4 matrix, one for each batch item."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...jit import LANES, Array, Operand, Part, Scalar, Vector, inline, kernel, simd


class Crop(NamedTuple):
    left: int  # the two landmarks whose line is turned to `angle`
    right: int
    angle: float
    scale_x: float  # the margin around the landmarks, as a factor
    scale_y: float
    width: int
    height: int


@inline
def _turned_bounds(landmarks: Array, start: Vector, subset: Array, cos: Scalar, sin: Scalar) -> tuple[Scalar, ...]:
    def widen(at: Vector, bounds: list[tuple[Vector, Vector]]) -> list[tuple[Vector, Vector]]:
        positions = 3 * simd.load_first(subset, at, subset.size - at, subset[0]) + start
        x, y = simd.gather(landmarks, positions), simd.gather(landmarks, positions + 1)
        turned = x * cos - y * sin, x * sin + y * cos
        return [(simd.minimum(new, low), simd.maximum(new, high)) for new, (low, high) in zip(turned, bounds)]

    nothing = simd.splat(math.inf, np.float32), simd.splat(-math.inf, np.float32)
    bounds = simd.loop(0, subset.size, LANES, widen, [nothing, nothing])
    return tuple(end for low, high in bounds for end in (simd.reduce_min(low), simd.reduce_max(high)))


@inline
def _store_matrix(out: Array, item: Scalar, *first_rows: Operand) -> None:
    simd.store(out, 16 * item, simd.from_lanes(first_rows).astype(np.float32))
    simd.store(out, 16 * item + 8, simd.constant(np.eye(4)[2:].ravel(), np.float32))


@kernel
def crop_matrix(landmarks: Array, subset: Array, crop: Crop, out: Array) -> None:
    """The transform from a crop's pixels to the turned box around a subset of the landmarks."""
    for item in range(landmarks.shape[0]):
        run = landmarks[item, crop.right, 0] - landmarks[item, crop.left, 0]
        rise = landmarks[item, crop.right, 1] - landmarks[item, crop.left, 1]
        angle = crop.angle - math.atan2(rise, run)
        cos, sin = math.cos(angle), math.sin(angle)
        left, right, top, bottom = _turned_bounds(landmarks, item * landmarks.shape[1] * 3, subset, cos, sin)
        width, height = crop.scale_x * (right - left), crop.scale_y * (bottom - top)
        x, y = (left + right - width) / 2, (top + bottom - height) / 2
        across, down = width / crop.width, height / crop.height
        _store_matrix(
            out,
            item,
            cos * across,
            sin * down,
            0.0,
            cos * x + sin * y,
            -sin * across,
            cos * down,
            0.0,
            cos * y - sin * x,
        )


def _rows(matrices: Array, item: Vector) -> list[list[Vector]]:
    return [[matrices[16 * item + 4 * row + column] for column in (0, 1, 3)] for row in range(2)]


@inline
def _move_points(points: Array, dimensions: int, matrices: Array, item: Scalar, out: Array) -> None:
    rows, end = _rows(matrices, item), (item + 1) * points.shape[1] * dimensions

    def move(at: Vector) -> None:
        mixed = simd.load(points, at, dimensions * LANES)
        x, y, *depth = (mixed[axis::dimensions] for axis in range(dimensions))
        simd.store_first(out, at, simd.interleave(*(x * a + y * b + shift for a, b, shift in rows), *depth), end - at)

    simd.loop(item * points.shape[1] * dimensions, end, dimensions * LANES, move)


@kernel
def move_points(points: Array, matrices: Array, out: Array) -> None:
    for item in range(points.shape[0]):
        if points.shape[2] == 2:
            _move_points(points, 2, matrices, item, out)
        else:
            _move_points(points, 3, matrices, item, out)


@inline
def _sample_row(images: Array, matrices: Array, row: Scalar, out: Array) -> None:
    _, height, width, depth = images.shape
    item, y = row // out.shape[1], (row % out.shape[1]).astype(np.float32)
    # The matrix maps the centres of pixels, which are half a step from their indices.
    rows = [(a, b * y, shift + (0.5 * (a + b) - 0.5)) for a, b, shift in _rows(matrices, item)]

    def pixel(x: Vector) -> None:
        across, down = (a * x.astype(np.float32) + from_y + shift for a, from_y, shift in rows)
        start = (row * out.shape[2] + x) * depth

        def fill(value: Callable[[Vector], Vector]) -> None:
            simd.loop(0, depth, LANES, lambda at: simd.store_first(out, start + at, value(at), depth - at))

        def interpolate() -> None:
            left, top = across.astype(np.int64), down.astype(np.int64)
            sideways, downwards = across - left.astype(np.float32), down - top.astype(np.float32)
            corner = ((item * height + top) * width + left) * depth
            right, below = simd.where(left + 1 < width, depth, 0), simd.where(top + 1 < height, width * depth, 0)

            def blend(at: Vector) -> Vector:
                upper, lower = (
                    simd.fma(simd.load(images, line + right), sideways, simd.load(images, line) * (1.0 - sideways))
                    for line in (corner + at, corner + at + below)
                )
                return simd.fma(lower, downwards, upper * (1.0 - downwards))

            fill(blend)

        is_inside = (across >= 0.0) & (across <= width - 1) & (down >= 0.0) & (down <= height - 1)
        simd.branch(is_inside, interpolate, lambda: fill(lambda _: simd.splat(0, np.float32)))

    simd.loop(0, out.shape[2], 1, pixel)


@kernel
def sample_bilinear(part: Part, images: Array, matrices: Array, out: Array) -> None:
    """The work range counts rows of the output. What falls outside an image is zero."""
    for row in range(part.start, part.stop):
        _sample_row(images, matrices, row, out)
