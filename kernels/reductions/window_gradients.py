"""The backward passes of pools and depthwise convolutions, over volumes whose channels come last.

`axes` holds three `ir.Axis` records. An image is a volume of one slice.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...jit import LANES, Array, Kernel, Operand, Part, Scalar, Vector, inline, kernel, simd

_TIE = 1e-5


class Place(NamedTuple):
    """Where one tap of one window falls, as flat positions."""

    window: Vector  # in the forward pass's output
    element: Vector  # in its input
    weight: Vector  # in its filter
    pixel: Vector  # of the output's own volume


def _between(low: Vector, high: Vector, step: Vector, count: Vector) -> tuple[Vector, Vector]:
    """The part of `range(count)` whose multiples of `step` lie from `low` up to `high`."""
    first = (simd.maximum(low, 0) + step - 1) // step
    return first, simd.minimum((simd.maximum(high, 0) + step - 1) // step, count)


def _each_window_over(axis: Any, position: Vector, body: Callable[[Vector, Vector], None]) -> None:
    """Calls `body(output, tap)`."""
    reach = position + axis.pad

    def visit(output: Vector) -> None:
        offset = reach - output * axis.stride
        with simd.when(offset % axis.dilation == 0):
            body(output, offset // axis.dilation)

    simd.loop(*_between(reach - (axis.window - 1) * axis.dilation, reach + 1, axis.stride, axis.out_size), 1, visit)


def _each_tap(axis: Any, body: Callable[[Vector, Vector, Vector, Vector], None]) -> None:
    """Calls `body(tap, offset, first, stop)`: the outputs from `first` to `stop` read `output * stride + offset`."""

    def visit(tap: Vector) -> None:
        offset = tap * axis.dilation - axis.pad
        body(tap, offset, *_between(-offset, axis.size - offset, axis.stride, axis.out_size))

    lowest = axis.pad - (axis.out_size - 1) * axis.stride
    simd.loop(*_between(lowest, axis.size + axis.pad, axis.dilation, axis.window), 1, visit)


def _zero(out: Any, start: Vector, count: Vector) -> None:
    simd.loop(0, count, LANES, lambda at: simd.store_first(out, start + at, simd.splat(0, out.dtype), count - at))


def _add(out: Any, at: Vector, values: Vector, count: Operand) -> None:
    simd.store_first(out, at, simd.load(out, at, values.lanes) + values, count)


def weighted(slope: Vector, place: Place, weights: Any) -> Vector:
    return slope * simd.load(weights, place.weight)


def shared_equally(slope: Vector, place: Place, shares: Any) -> Vector:
    share: Vector = shares[place.pixel]
    return slope * share


def to_first_maximum(slope: Vector, place: Place, positions: Any) -> Vector:
    own = place.element.astype(positions.dtype) + simd.iota().astype(positions.dtype)
    return simd.where(simd.load(positions, place.window) == own, slope, 0.0)


def to_every_maximum(slope: Vector, place: Place, x: Any, pooled: Any) -> Vector:
    is_tied = simd.abs(simd.load(x, place.element) - simd.load(pooled, place.window)) < _TIE
    return simd.where(is_tied, slope, 0.0)


@functools.cache
def spread(share: Callable[..., Vector]) -> Kernel:
    """Each element of `out` sums `share(slope, place, *operands)` over its windows. The range counts its rows."""

    @inline
    def spread_row(row: Scalar, slopes: Any, operands: Any, out: Any, axes: Any, depth: Scalar) -> None:
        deep, down, along = axes
        plane, start = row // down.size, row * along.size * depth
        before = plane // deep.size * deep.out_size * down.out_size * along.out_size

        def add_line(line: Vector, taps: Vector) -> None:
            def add_tap(tap: Vector, offset: Vector, first: Vector, stop: Vector) -> None:
                def add_pixel(x: Vector) -> None:
                    pixel = line * along.out_size + x
                    starts = (before + pixel) * depth, start + (x * along.stride + offset) * depth

                    def add_channels(at: Vector) -> None:
                        place = Place(starts[0] + at, starts[1] + at, (taps * along.window + tap) * depth + at, pixel)
                        _add(out, place.element, share(simd.load(slopes, place.window), place, *operands), depth - at)

                    simd.loop(0, depth, LANES, add_channels, at_least_once=True)

                simd.loop(first, stop, 1, add_pixel)

            _each_tap(along, add_tap)

        def add_slice(z: Vector, taps: Vector) -> None:
            _each_window_over(
                down, row % down.size, lambda y, tap: add_line(z * down.out_size + y, taps * down.window + tap)
            )

        _zero(out, start, along.size * depth)
        _each_window_over(deep, plane % deep.size, add_slice)

    @kernel
    def spread_rows(part: Part, slopes: Array, operands: Any, out: Array, axes: Any, depth: int) -> None:
        for row in range(part.start, part.stop):
            spread_row(row, slopes, operands, out, axes, depth)

    return spread_rows


@inline
def _correlate(item: Scalar, x: Any, slopes: Any, out: Any, down: Any, along: Any, depth: Scalar) -> None:
    image, top = item // down.window, item % down.window * down.dilation - down.pad
    lanes = 8 * LANES // x.dtype.itemsize  # two registers, so that a sum seldom waits on itself

    def add_line(y: Vector) -> None:
        line = (image * down.size + y * down.stride + top) * along.size
        slope_line = (image * down.out_size + y) * along.out_size

        def add_tap(tap: Vector, offset: Vector, first: Vector, stop: Vector) -> None:
            def add_channels(at: Vector) -> None:
                def include(pixel: Vector, total: Vector) -> Vector:
                    values = simd.load(x, (line + pixel * along.stride + offset) * depth + at, lanes)
                    return simd.fma(values, simd.load(slopes, (slope_line + pixel) * depth + at, lanes), total)

                total = simd.loop(first, stop, 1, include, simd.splat(0, x.dtype, lanes))
                _add(out, (item * along.window + tap) * depth + at, total, depth - at)

            simd.loop(0, depth, lanes, add_channels, at_least_once=True)

        _each_tap(along, add_tap)

    _zero(out, item * along.window * depth, along.window * depth)
    simd.loop(*_between(-top, down.size - top, down.stride, down.out_size), 1, add_line)


@kernel
def correlate(part: Part, x: Array, slopes: Array, out: Array, down: Any, along: Any, depth: int) -> None:
    """A depthwise filter's gradient for each image. The range counts rows of those filters."""
    for item in range(part.start, part.stop):
        _correlate(item, x, slopes, out, down, along, depth)


def _overlap(axis: Any, output: Vector) -> tuple[Vector, Vector]:
    origin = output * axis.stride - axis.pad
    return simd.maximum(origin, 0), simd.minimum(origin + axis.window, axis.size)


@inline
def _find_maxima(row: Scalar, x: Any, out: Any, positions: Any, axes: Any, depth: Scalar, stride: Scalar) -> None:
    deep, down, along = axes
    plane = row // down.out_size
    image, slices, lines = (
        plane // deep.out_size,
        _overlap(deep, plane % deep.out_size),
        _overlap(down, row % down.out_size),
    )
    start = image * deep.size * down.size * along.size * depth

    def pool_pixel(output: Vector) -> None:
        left, right = _overlap(along, output)

        def pool_channels(channel: Vector) -> None:
            def line_at(z: Vector, y: Vector) -> Any:
                return (z * down.size + y) * along.size * depth + channel

            def compare(at: Vector, best: Any) -> Any:
                values = simd.load(x, start + at)
                is_higher = values > best[0]
                return simd.where(is_higher, values, best[0]), simd.where(is_higher, at.astype(best[1].dtype), best[1])

            def search_slice(z: Vector, best: Any) -> Any:
                def search_line(y: Vector, best: Any) -> Any:
                    return simd.loop(line_at(z, y) + left * depth, line_at(z, y) + right * depth, depth, compare, best)

                return simd.loop(*lines, 1, search_line, best)

            corner = line_at(slices[0], lines[0]) + left * depth
            first = simd.load(x, start + corner), simd.splat(corner.astype(positions.dtype))
            highest, found = simd.loop(*slices, 1, search_slice, first)
            found += (image * stride).astype(found.dtype) + simd.iota().astype(found.dtype)
            at = (row * along.out_size + output) * depth + channel
            simd.store_first(positions, at, found, depth - channel)
            if out is not None:
                simd.store_first(out, at, highest, depth - channel)

        simd.loop(0, depth, LANES, pool_channels, at_least_once=True)

    simd.loop(0, along.out_size, 1, pool_pixel)


@kernel
def find_maxima(part: Part, x: Array, out: Any, positions: Array, axes: Any, depth: int, stride: int) -> None:
    """The first maximum of each window, and its flat position, to which each earlier image adds `stride`.

    Every window must meet the input. The range counts rows of the output.
    """
    for row in range(part.start, part.stop):
        _find_maxima(row, x, out, positions, axes, depth, stride)


@kernel
def add_at_positions(part: Part, slopes: Array, positions: Array, out: Array, stride: int) -> None:
    """Undoes `find_maxima` on arrays of [image, element]. The range counts images."""
    for image in range(part.start, part.stop):
        for at in range(out.shape[1]):
            out[image, at] = 0
        for at in range(slopes.shape[1]):
            position = np.int64(positions[image, at]) - image * stride
            if not 0 <= position < out.shape[1]:
                raise ValueError("a position is outside its image")
            out[image, position] += slopes[image, at]


class Taps(NamedTuple):
    """Along one axis, element `sources[i]` adds to element `targets[i]` with the weight `weights[i]`."""

    size: int
    out_size: int
    sources: Any
    targets: Any
    weights: Any


@inline
def _add_taps(block: Scalar, slopes: Any, out: Any, taps: Any, inner: Scalar) -> None:
    def add_tap(tap: Vector) -> None:
        source = (block * taps.size + taps.sources[tap]) * inner
        target, weight = (block * taps.out_size + taps.targets[tap]) * inner, taps.weights[tap]
        simd.loop(
            0, inner, LANES, lambda at: _add(out, target + at, simd.load(slopes, source + at) * weight, inner - at)
        )

    _zero(out, block * taps.out_size * inner, taps.out_size * inner)
    simd.loop(0, taps.weights.size, 1, add_tap)


@kernel
def add_taps(part: Part, slopes: Array, out: Array, taps: Taps, inner: int) -> None:
    """Undoes a resampling along the middle axis of [outer, size, inner]. The range counts the outer axis."""
    for block in range(part.start, part.stop):
        _add_taps(block, slopes, out, taps, inner)
