"""Getting operands ready for a product: padding, converting, quantizing on the fly, and packing fed weights."""

import functools
from typing import Any, NamedTuple

import numpy as np

from ...jit import LANES, Array, Kernel, Part, Scalar, Vector, inline, kernel, simd
from .arithmetic import BFLOAT16, BYTE_OFFSET
from .quantizer import choose, quantize


class Lines(NamedTuple):
    """Each target line is `before` fill values, `length` converted values, and fill to `stride`."""

    sources: Any  # where each line starts in the input, or -1 for a line of fill
    before: int
    length: int
    stride: int


class Ranges(NamedTuple):
    """The run-time quantization of a float input: one entry for every `size` values."""

    scales: Any
    inverses: Any
    zero_points: Any
    size: int


@inline
def _fill(out: Any, start: Scalar, stop: Scalar, value: Vector) -> None:
    values = simd.splat(value, out.dtype, 4 * LANES // out.dtype.itemsize)
    simd.loop(start, stop, values.lanes, lambda at: simd.store_first(out, at, values, stop - at))


@inline
def convert(x: Any, source: Vector, out: Any, target: Scalar, length: Scalar, zero_point: Any, scaling: Any) -> None:
    """Copy values in the type of `out`, less any `zero_point`. `scaling` is an (inverse, zero point) to quantize by."""
    lanes = 4 * LANES // max(x.dtype.itemsize, min(out.dtype.itemsize, 4))

    def convert_vector(at: Vector) -> None:
        values = simd.load(x, source + at, lanes)
        if x.dtype == np.float32 and out.dtype == BFLOAT16.operand:
            values = simd.to_bfloat16(values)
        values = values.astype(out.dtype) if scaling is None else quantize(values, scaling[0], scaling[1], out.dtype)
        simd.store_first(out, target + at, values if zero_point is None else values - zero_point, length - at)

    simd.loop(0, length, lanes, convert_vector)


@inline
def _scaling_at(ranges: Any, at: Vector) -> Any:
    return None if ranges is None else (ranges.inverses[at // ranges.size], ranges.zero_points[at // ranges.size])


@inline
def _level_of_zero(out: Any, lines: Any, line: Scalar, level: Any, ranges: Any) -> Any:
    if ranges is None or out.dtype.itemsize > 1:
        return level
    return ranges.zero_points[line // (lines.sources.size // ranges.zero_points.size)].astype(np.int32) + BYTE_OFFSET


@kernel
def stage(part: Part, x: Array, out: Array, lines: Lines, level: Any, zero_point: Any, ranges: Any) -> None:
    for line in range(part.start, part.stop):
        start, source = line * lines.stride, lines.sources[line]
        fill = _level_of_zero(out, lines, line, level, ranges)
        if source < 0:
            _fill(out, start, start + lines.stride, fill)
        else:
            _fill(out, start, start + lines.before, fill)
            convert(x, source, out, start + lines.before, lines.length, zero_point, _scaling_at(ranges, source))
            _fill(out, start + lines.before + lines.length, start + lines.stride, fill)


@kernel
def measure_ranges(part: Part, x: Array, ranges: Ranges, symmetric: bool | None) -> None:
    for entry in range(part.start, part.stop):
        chosen = choose(x, entry * ranges.size, ranges.size, symmetric)
        ranges.scales[entry], ranges.inverses[entry], ranges.zero_points[entry] = chosen


@functools.cache
def repeat_channels(times: int) -> Kernel:
    @inline
    def repeat(x: Any, out: Any, at: Scalar) -> None:
        values = simd.shuffle(simd.load(x, at), [lane // times for lane in range(times * LANES)])
        simd.store_first(out, at * times, values, out.size - at * times)

    @kernel
    def repeat_values(part: Part, x: Array, out: Array) -> None:
        for chunk in range(part.start, part.stop):
            repeat(x, out, chunk * LANES)

    return repeat_values


@inline
def _gather(weights: Any, start: Scalar, order: Any, at: Scalar, zero_point: Any, out: Any) -> Vector:
    picks = simd.load_first(order, at, order.size - at, -1)
    values = simd.gather(simd.window(weights, start, weights.size - start), simd.maximum(picks, 0)).astype(out.dtype)
    return simd.where(picks < 0, 0, values - zero_point)


@kernel
def pack_weights(part: Part, weights: Array, size: int, order: Array, zero_point: Any, out: Array) -> None:
    """Pack matrices of `size` values each. `order` says which value goes to each place; -1 means zero."""
    chunks = (order.size + LANES - 1) // LANES
    matrix, at = part.start // chunks, part.start % chunks * LANES
    for _ in range(part.start, part.stop):
        values = _gather(weights, matrix * size, order, at, zero_point, out)
        simd.store_first(out, matrix * order.size + at, values, order.size - at)
        at += LANES
        if at >= order.size:
            matrix, at = matrix + 1, 0
