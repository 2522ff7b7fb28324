"""Formulas on quantized values, here called levels.

Most come twice: in float32, which is fast and within one step of LiteRT, and in LiteRT's own fixed point. Scales
that suit neither go through the real numbers, in float64.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from ...jit import LANES, Operand, Vector, cpu, integer_simd, neon, simd, trace
from ..maths.fixed_point import doubling_high_multiply, rescale, rounding_shift_right
from .loops import Formula


class Target(NamedTuple):
    """The output's zero point as an int32, and its range in its own type."""

    zero_point: Any
    low: Any
    high: Any


class Scaling(NamedTuple):
    multiplier: Any
    shift: Any


def _nearest(levels: Vector, target: Target, offset: Operand = 0) -> Vector:
    """Round floats, and add `offset`. NaN gives the lowest level."""
    low, high = ((end.astype(np.int32) - offset).astype(np.float32) for end in (target.low, target.high))
    if integer_simd.HAS_PACKS and levels.lanes == 4 * LANES and target.low.dtype.itemsize == 1:
        # On x86, NaN and whatever lies beyond an int32 convert to the lowest one. NEON saturates, but takes NaN to 0.
        bounded = neon.maximum_number(levels, low) if cpu.NEON else simd.minimum(levels, high)
        words = [simd.round_to_int32(part) for part in simd.split(bounded)]
        packed = integer_simd.saturated_bytes(words, target.low.dtype, offset)
        return simd.minimum(packed, target.high) if cpu.NEON else simd.maximum(packed, target.low)
    words = [simd.round_to_int32(part) for part in simd.split(simd.minimum(simd.maximum(low, levels), high))]
    return (simd.concatenate(*words) + offset).astype(target.low.dtype)


def _finished(steps: Vector, target: Target) -> Vector:
    """From int32 steps above the zero point."""
    return simd.clamp(simd.saturating_add(steps, target.zero_point), target.low, target.high).astype(target.low.dtype)


def _float(x: Vector) -> Vector:
    return x.astype(np.int32).astype(np.float32)


def _steps(x: Vector, zero_point: Vector) -> Vector:
    return x.astype(np.int32) - zero_point


def _scaled_float(steps: Vector, ratio: Vector, target: Target) -> Vector:
    return _nearest(simd.fma(steps, ratio, target.zero_point), target)


# In float32


def weighted_sum(x: Vector, y: Vector, weights: Any, offset: Vector, target: Target) -> Vector:
    return _nearest(simd.fma(_float(x), weights[0], simd.fma(_float(y), weights[1], offset)), target)


def product(x: Vector, y: Vector, zero_points: Any, ratio: Vector, target: Target) -> Vector:
    return _scaled_float(_float(_steps(x, zero_points[0])) * _float(_steps(y, zero_points[1])), ratio, target)


def quotient(x: Vector, y: Vector, zero_points: Any, ratio: Vector, target: Target) -> Vector:
    return _scaled_float(_float(_steps(x, zero_points[0])) / _float(_steps(y, zero_points[1])), ratio, target)


def squared_sum(x: Vector, y: Vector, weights: Any, offset: Vector, target: Target) -> Vector:
    total = simd.fma(_float(x), weights[0], simd.fma(_float(y), weights[1], offset))
    return _scaled_float(total, total, target)


def prelu(x: Vector, slope: Vector, zero_points: Any, ratios: Any, target: Target) -> Vector:
    steps = _float(_steps(x, zero_points[0]))
    return _scaled_float(
        steps, simd.where(steps < 0, _float(_steps(slope, zero_points[1])) * ratios[1], ratios[0]), target
    )


def requantize(x: Vector, zero_point: Vector, ratio: Vector, target: Target) -> Vector:
    return _scaled_float(_float(_steps(x, zero_point)), ratio, target)


def quantize(x: Vector, inverse_scale: Vector, target: Target) -> Vector:
    return _nearest(x * inverse_scale, target, target.zero_point)


def dequantize(x: Vector, scale: Vector, zero_point: Vector) -> Vector:
    return (_float(x) - zero_point) * scale


def fake_quantize(x: Vector, low: Vector, high: Vector, scale: Vector) -> Vector:
    return simd.round_away((simd.clamp(x, low, high) - low) * (1.0 / scale)) * scale + low


# In float64


def _real(x: Vector, affine: tuple[Vector, Vector]) -> Vector:
    scale, zero_point = affine
    return (x.astype(np.float64) - zero_point) * scale


def real_quantize(real: Vector, scale: Vector, target: Target) -> Vector:
    steps = simd.round_away(real.astype(np.float64) / scale)
    low, high, zero_point = (each.astype(np.float64) for each in (target.low, target.high, target.zero_point))
    return simd.clamp(steps + zero_point, low, high).astype(np.int32).astype(target.low.dtype)


@functools.cache
def on_reals(formula: Formula) -> Formula:
    def real_result(x: Vector, y: Vector, affines: Any, scale: Vector, target: Target) -> Vector:
        return real_quantize(formula(_real(x, affines[0]), _real(y, affines[1])), scale, target)

    return real_result


@functools.cache
def real_comparison(compare: Formula) -> Formula:
    def compare_reals(x: Vector, y: Vector, affines: Any) -> Any:
        return compare(_real(x, affines[0]), _real(y, affines[1]))

    return compare_reals


def real_requantize(x: Vector, affine: Any, scale: Vector, target: Target) -> Vector:
    return real_quantize(_real(x, affine), scale, target)


# As LiteRT's reference kernels


def _aligned(x: Vector, y: Vector, zero_points: Any, headroom: Vector, scalings: Any) -> list[Vector]:
    """Both operands on one finer scale."""
    return [rescale(_steps(v, zero) << headroom, *by) for v, zero, by in zip((x, y), zero_points, scalings)]


def exact_sum(x: Vector, y: Vector, alignment: Any, sign: Vector, scaling: Scaling, target: Target) -> Vector:
    x, y = _aligned(x, y, *alignment)
    return _finished(rescale(x + y * sign, *scaling), target)


def shifted_sum(x: Vector, y: Vector, shifts: Any, sign: Vector, target: Target) -> Vector:
    """For int16 scales that are powers of two."""
    x, y = (rounding_shift_right(v.astype(np.int32), bits) for v, bits in zip((x, y), shifts))
    return _finished(x + y * sign, target)


def exact_squared_difference(x: Vector, y: Vector, alignment: Any, scaling: Scaling, target: Target) -> Vector:
    x, y = _aligned(x, y, *alignment)
    return _finished(rescale((x - y) * (x - y), *scaling), target)


@functools.cache
def exact_comparison(compare: Formula) -> Formula:
    def compare_levels(x: Vector, y: Vector, alignment: Any) -> Any:
        return compare(*_aligned(x, y, *alignment))

    return compare_levels


def exact_product(x: Vector, y: Vector, zero_points: Any, scaling: Scaling, target: Target) -> Vector:
    return _finished(rescale(_steps(x, zero_points[0]) * _steps(y, zero_points[1]), *scaling), target)


def fraction_product(x: Vector, y: Vector, target: Target) -> Vector:
    """Two int16 fractions of one give an 8-bit one, whatever the scales say."""
    fraction = simd.minimum((x.astype(np.int32) * y.astype(np.int32) + (1 << 14)) >> 15, 0x7FFF)
    return _finished(rounding_shift_right(fraction, 8), target)


def exact_quotient(
    x: Vector, y: Vector, zero_points: Any, reciprocals: trace.ArrayRef, scaling: Scaling, target: Target
) -> Vector:
    """`reciprocals[n]` is the leading 31 bits of `1 / n`."""
    x, y = _steps(x, zero_points[0]), _steps(y, zero_points[1])
    x, y = simd.where(y < 0, -x, x), simd.abs(y)
    headroom = simd.leading_zeros(x ^ (x >> 31)) - 1
    fraction = doubling_high_multiply(x << headroom, simd.gather(reciprocals, y))
    shift = scaling.shift - headroom - (31 - simd.leading_zeros(y))
    steps = rescale(fraction, scaling.multiplier, simd.clamp(shift, -31, 0))
    too_large = (x >> 31) ^ 0x7FFFFFFF
    return _finished(simd.where((shift < -31) | (x == 0), 0, simd.where(shift > 0, too_large, steps)), target)


def exact_prelu(x: Vector, slope: Vector, zero_points: Any, scalings: Any, target: Target) -> Vector:
    steps = _steps(x, zero_points[0])
    below = rescale(steps * _steps(slope, zero_points[1]), *scalings[1])
    return _finished(simd.where(steps < 0, below, rescale(steps, *scalings[0])), target)


def exact_requantize(x: Vector, zero_point: Vector, scaling: Scaling, target: Target) -> Vector:
    """`rescale`, but right over the whole range of an int32 output."""
    bits = 31 - simd.maximum(scaling.shift, 0).astype(np.int64)
    high = ((x.astype(np.int64) - zero_point) * scaling.multiplier + (1 << (bits - 1))) >> bits
    return _finished(rounding_shift_right(simd.saturate(high, np.int32), simd.maximum(-scaling.shift, 0)), target)


def exact_quantize(x: Vector, scale: Vector, zero_point: Vector, target: Target) -> Vector:
    return _nearest(simd.round_away(x / scale) + zero_point, target)


# By table. Levels arrive as their unsigned bits.


def look_up(bits: Vector, table: trace.ArrayRef) -> Vector:
    return integer_simd.lookup_bytes(table, bits) if bits.dtype.itemsize == 1 else simd.gather(table, bits)


def flip_top_bit(bits: Vector) -> Vector:
    return bits ^ 0x80
