"""Quantizes floats to int8 at run time, as LiteRT does for the input of a dynamic-range op."""

from typing import Any

import numpy as np

from ...jit import LANES, Scalar, Vector, inline, simd
from .arithmetic import BYTE_OFFSET


def _extremes(x: Any, start: Vector, size: Vector) -> tuple[Vector, Vector, Vector]:
    """The least and the greatest of the values and zero, and a sum that is NaN unless they are all finite."""

    def widen(at: Vector, seen: Any) -> Any:
        values = simd.load_first(x, start + at, size - at)
        return simd.minimum(seen[0], values), simd.maximum(seen[1], values), seen[2] + (values - values)

    low, high, poison = simd.loop(0, size, LANES, widen, (simd.splat(0, np.float32),) * 3)
    return simd.reduce_min(low), simd.reduce_max(high), simd.reduce_sum(poison)


def _symmetric(low: Vector, high: Vector) -> tuple[Vector, Vector, Vector]:
    size = simd.where(low < high, simd.maximum(-low, high), 127)
    return size / 127, 127 / size, simd.constant(0, np.float32)


def _asymmetric(low: Vector, high: Vector) -> tuple[Vector, Vector, Vector]:
    low, high = low.astype(np.float64), high.astype(np.float64)
    step = simd.where(low < high, (high - low) / 255, 1.0)
    below, above = -low / step, high / step
    zero_point = simd.where(128 + below < 127 + above, below - 128, 127 - above)  # the end that loses less to rounding
    scale = step.astype(np.float32)
    return scale, 1 / scale, simd.round_away(simd.clamp(zero_point, -128, 127)).astype(np.float32)


@inline
def choose_quantization(x: Any, start: Scalar, size: Scalar, symmetric: Scalar) -> tuple[Vector, Vector, Vector]:
    """The scale, its inverse and the zero point. The scale is 1 for zeros, and NaN if a value is not finite."""
    low, high, poison = _extremes(x, start, size)
    scale, inverse, zero_point = simd.branch(symmetric, lambda: _symmetric(low, high), lambda: _asymmetric(low, high))
    return scale + poison, inverse, zero_point


@inline
def choose_asymmetric(x: Any, start: Vector, size: Vector) -> tuple[Vector, Vector, Vector]:
    """The same in float32 and with one division, which short rows notice. Its last bits are not the reference's."""
    low, high, poison = _extremes(x, start, size)
    scale = simd.maximum(high * np.float32(1 / 255) - low * np.float32(1 / 255), np.finfo(np.float32).tiny)
    inverse = 1 / scale
    return scale + poison, inverse, simd.rint(-128 - low * inverse)


def quantize(values: Vector, inverse: Vector, zero_point: Vector, operand: np.dtype[Any]) -> Vector:
    """Wide operands are centred on zero. Bytes have no room for that, so their product must correct for it."""
    steps = simd.clamp(simd.round_away(values * inverse + zero_point), -128, 127)
    steps += BYTE_OFFSET if operand.itemsize == 1 else -zero_point
    return (steps if operand.kind == "f" else steps.astype(np.int32)).astype(operand)
