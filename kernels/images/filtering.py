"""Resizing with a separable filter of any width."""

from typing import Any, NamedTuple

import numpy as np

from ...jit import LANES, Array, Part, Scalar, Vector, inline, kernel, simd


class Filter(NamedTuple):
    """For each output position along an axis, a row of the input positions that it sums and a row of their weights."""

    positions: Any
    weights: Any


def _weighted_sum(source: Any, start: Vector, stride: Vector, taps: Filter, row: Vector) -> Vector:
    def add(tap: Vector, total: Vector) -> Vector:
        values = simd.load(source, start + taps.positions[tap] * stride).astype(np.float32)
        return simd.fma(values, taps.weights[tap], total)

    span = taps.weights.shape[1]
    return simd.loop(row * span, (row + 1) * span, 1, add, simd.splat(0, np.float32), at_least_once=True)


@inline
def _filter_row(images: Any, down: Filter, along: Filter, line: Any, out: Any, row: Scalar) -> None:
    _, height, width, depth = images.shape
    length, columns = width * depth, out.shape[2]
    start, y = row // out.shape[1] * height * length, row % out.shape[1]
    simd.loop(0, length, LANES, lambda at: simd.store(line, at, _weighted_sum(images, start + at, length, down, y)))

    def filter_pixel(x: Vector) -> None:
        def write(at: Vector) -> None:
            # A store may run on into the row's next pixels, which are written later.
            target = (row * columns + x) * depth + at
            simd.store_first(out, target, _weighted_sum(line, at, depth, along, x), (columns - x) * depth - at)

        simd.loop(0, depth, LANES, write, at_least_once=True)

    simd.loop(0, columns, 1, filter_pixel)


@kernel
def filter_images(part: Part, images: Array, down: Filter, along: Filter, lines: Array, out: Array) -> None:
    """The work range counts output rows. Each worker has a line: an input row, and a vector more."""
    for row in range(part.start, part.stop):
        _filter_row(images, down, along, lines[part.worker], out, row)
