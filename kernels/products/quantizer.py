"""Quantizes floats to int8 at run time, as LiteRT does for the input of a dynamic-range op."""

from typing import Any

import numpy as np

from ...jit import LANES, Scalar, Vector, inline, simd
from .arithmetic import BYTE_OFFSET


def _extremes(x: Any, start: Vector, size: Vector) -> tuple[Vector, Vector, Vector]:
    """The least and the greatest of the values and zero, and a sum that is NaN unless they are all finite."""

    def widen(seen: Any, low: Vector, high: Vector, poison: Vector) -> Any:
        return simd.minimum(seen[0], low), simd.maximum(seen[1], high), simd.fma(poison, 0, seen[2])

    def four_vectors(at: Vector, seen: Any) -> Any:
        """They meet in pairs first, so that no step waits long for the last."""
        a, b, c, d = simd.split(simd.load(x, start + at, 4 * LANES))
        low, high = (pick(pick(a, b), pick(c, d)) for pick in (simd.minimum, simd.maximum))
        return widen(seen, low, high, simd.fma(a, 0, b) * 0 + simd.fma(c, 0, d))

    def one_vector(at: Vector, seen: Any) -> Any:
        return widen(seen, *[simd.load_first(x, start + at, size - at)] * 3)

    whole = size & -(4 * LANES)
    seen = simd.loop(0, whole, 4 * LANES, four_vectors, (simd.splat(0, np.float32),) * 3)
    low, high, poison = simd.loop(whole, size, LANES, one_vector, seen)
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
    inverse, varies = 1 / scale, low < high
    return simd.where(varies, scale, 1) + poison, inverse, simd.where(varies, simd.rint(-128 - low * inverse), 0)


@inline
def choose(x: Any, start: Any, size: Any, symmetric: Any) -> tuple[Vector, Vector, Vector]:
    """With None it is asymmetric, and need not round as the reference does."""
    return choose_asymmetric(x, start, size) if symmetric is None else choose_quantization(x, start, size, symmetric)


def quantize(values: Vector, inverse: Vector, zero_point: Vector, operand: np.dtype[Any]) -> Vector:
    """Wide operands are centred on zero. Bytes have no room for that, so their product must correct for it."""
    steps = simd.clamp(simd.round_away(values * inverse + zero_point), -128, 127)
    steps += BYTE_OFFSET if operand.itemsize == 1 else -zero_point
    return (steps if operand.kind == "f" else steps.astype(np.int32)).astype(operand)
