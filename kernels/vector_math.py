"""Transcendental functions on float32 vectors, within a few units in the last place.

Each lane's result depends on that lane alone. Infinities, NaN, zeros and denormals give what the C library gives.
"""

import math
from collections.abc import Sequence

import numpy as np

from litejit.jit import Vector, cpu, inline, simd, trace

# Minimax fits of the relative error, lowest power first.
_EXPM1 = (0.49999997, 0.16666543, 0.0416672, 0.008366538, 0.0013882518)
_LOG1P = (-0.4999999, 0.3333395, -0.25001764, 0.19962025, -0.16570264, 0.14918263, -0.1430962, 0.08736716)
_SIN = (-0.1666666, 0.0083330665, -0.00019809595, 2.605761e-06)
_ERF = (1.1283791, 0.19040674, 0.052748766, 0.0037656303, 0.00028488328, 2.0500886e-06)
_ERF_DIVISOR = (1.0, 0.5020763, 0.11410923, 0.014969244, 0.0011625392, 3.809176e-05)
_ATAN = (-0.33333153, 0.19993773, -0.14211056, 0.106660046, -0.07552214, 0.04321186, -0.016367925, 0.0029206916)

_LN2_HIGH = 0.693359375  # short, so its product with an exponent is exact
_LN2_LOW = math.log(2) - _LN2_HIGH
_PI_HIGH = 3.1415926534682512  # 33 bits
_PI_LOW = 1.2154201013012384e-10
_ROUNDER = 1.5 * 2**23  # adding it rounds to an integer, which lands in the low bits
_SQRT_HALF_BITS = 0x3F3504F3


def _polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    result: Vector = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        result = simd.fma(result, x, coefficient)
    return result


def _split_by_ln2(x: Vector) -> tuple[Vector, Vector]:
    """`n + _ROUNDER` and `r`, where `x = n * ln(2) + r`."""
    shifted = simd.fma(x, 1 / math.log(2), _ROUNDER)
    whole = shifted - _ROUNDER
    return shifted, simd.fma(whole, -_LN2_LOW, simd.fma(whole, -_LN2_HIGH, x))


def _power_of_two(exponent: Vector) -> Vector:
    return ((exponent << 23) + (127 << 23)).view(np.float32)


def _scaled(x: Vector, shifted: Vector) -> Vector:
    """`x * 2^(shifted - _ROUNDER)`, rounded once even if it is denormal."""
    if cpu.AVX512 and x.lanes == 16:
        every_lane, rounding = simd.constant(-1, np.int16), simd.constant(4, np.int32)
        arguments = (value.ir for value in (x, shifted - _ROUNDER, x, every_lane, rounding))
        return x.like(trace.call_function("llvm.x86.avx512.mask.scalef.ps.512", x.ir.type, *arguments))
    exponent = simd.maximum(shifted, _ROUNDER - 160).view(np.int32) - int(np.float32(_ROUNDER).view(np.int32))
    half = exponent >> 1
    return x * _power_of_two(half) * _power_of_two(exponent - half)


def _bounded_exp(x: Vector) -> Vector:
    """`exp` for arguments up to 89."""
    shifted, rest = _split_by_ln2(x)
    # Scaling a zero spares the slow underflow that masked logits would cause.
    return _scaled(simd.where(x < -104.0, 0.0, _polynomial(rest, (1.0, 1.0, *_EXPM1))), shifted)


@inline
def exp(x: Vector) -> Vector:
    return _bounded_exp(simd.minimum(x, 89.0))


@inline
def expm1_of_negative(x: Vector) -> Vector:
    """`exp(x) - 1` for `x <= 0`, accurate near zero too."""
    shifted, rest = _split_by_ln2(simd.maximum(x, -20.0))
    scale = _power_of_two(shifted.view(np.int32))
    return simd.fma(simd.fma(rest * rest, _polynomial(rest, _EXPM1), rest), scale, scale - 1.0)


@inline
def tanh(x: Vector) -> Vector:
    less_one = expm1_of_negative(simd.abs(x) * -2.0)
    return simd.copysign(less_one / (less_one + 2.0), x)


@inline
def sigmoid(x: Vector) -> Vector:
    small = _bounded_exp(-simd.abs(x))
    return simd.where(x < 0.0, small, 1.0) / (small + 1.0)


@inline
def log(x: Vector) -> Vector:
    denormal = x < 2.0**-126
    bits = simd.where(denormal, x * 2.0**23, x).view(np.int32)
    exponent = (bits - _SQRT_HALF_BITS) >> 23
    rest = (bits - (exponent << 23)).view(np.float32) - 1.0
    whole = simd.where(denormal, exponent - 23, exponent).astype(np.float32)
    small_terms = simd.fma(rest * rest, _polynomial(rest, _LOG1P), whole * _LN2_LOW)
    result = simd.fma(whole, _LN2_HIGH, small_terms + rest)
    return simd.where(x > 0.0, simd.where(x < math.inf, result, x), simd.where(x == 0.0, -math.inf, x + math.nan))


@inline
def erf(x: Vector) -> Vector:
    """Exactly 1 or -1 in the tails."""
    x = simd.clamp(x, -4.0, 4.0)
    square = x * x
    result = simd.clamp(x * _polynomial(square, _ERF) / _polynomial(square, _ERF_DIVISOR), -1.0, 1.0)
    return simd.where(square > 15.3, simd.copysign(1.0, x), result)


def _wave(name: str, x: Vector, half_turns: float) -> Vector:
    """`sin(x + half_turns * pi)`, which the C library calls `name`."""
    wide = x.astype(np.float64)
    turns = simd.rint(simd.fma(wide, 1 / math.pi, half_turns))
    offset = turns - half_turns
    rest = simd.fma(offset, -_PI_LOW, simd.fma(offset, -_PI_HIGH, wide)).astype(np.float32)
    square = rest * rest
    size = simd.clamp(simd.fma(rest * square, _polynomial(square, _SIN), rest), -1.0, 1.0)
    result = (size.view(np.int32) ^ (turns.astype(np.int32) << 31)).view(np.float32)
    far = simd.abs(x) > 2.0**20  # beyond the digits of pi above
    return simd.branch(simd.any(far), lambda: simd.where(far, simd.libm(name, x), result), lambda: result)


@inline
def sin(x: Vector) -> Vector:
    return simd.where(x == 0.0, x, _wave("sin", x, 0.0))


@inline
def cos(x: Vector) -> Vector:
    return _wave("cos", x, 0.5)


@inline
def atan2(y: Vector, x: Vector) -> Vector:
    across, up = simd.abs(x), simd.abs(y)
    steep = up > across
    slope = simd.where(steep, across, up) / simd.where(steep, up, across)
    slope = simd.where(up == across, simd.where(up == 0.0, up, 1.0), slope)  # two zeros, or two infinities
    square = slope * slope
    angle = simd.fma(slope * square, _polynomial(square, _ATAN), slope)
    angle = simd.where(steep, math.pi / 2 - angle, angle)
    return simd.copysign(simd.where(x.view(np.int32) < 0, math.pi - angle, angle), y)


def _wide_log(x: Vector) -> Vector:
    """The logarithm of a float32 magnitude, in float64. Huge numbers stand for the infinite results."""
    wide = x.astype(np.float64)
    bits = wide.view(np.int64)
    exponent = (bits - int(np.float64(math.sqrt(0.5)).view(np.int64))) >> 52
    near_one = (bits - (exponent << 52)).view(np.float64)
    ratio = (near_one - 1.0) / (near_one + 1.0)
    series = ratio * _polynomial(ratio * ratio, [2 / odd for odd in range(1, 13, 2)])
    result = simd.fma(exponent.astype(np.int32).astype(np.float64), math.log(2), series)
    return simd.where(x == 0.0, -1e200, simd.where(x == math.inf, 1e200, result))


@inline
def power(x: Vector, y: Vector) -> Vector:
    exponent = simd.clamp(_wide_log(simd.abs(x)) * simd.clamp(y, -3e38, 3e38).astype(np.float64), -110.0, 90.0)
    whole = simd.rint(exponent * (1 / math.log(2)))
    rest = simd.fma(whole, -math.log(2), exponent).astype(np.float32)
    size = _scaled(_polynomial(rest, (1.0, 1.0, *_EXPM1)), whole.astype(np.float32) + _ROUNDER)
    is_whole, half = simd.rint(y) == y, y * 0.5
    result = simd.where(is_whole & (simd.rint(half) != half), simd.copysign(size, x), size)
    undefined = (x != x) | ((x < 0.0) & (x > -math.inf) & ~is_whole)
    return simd.where((x == 1.0) | (y == 0.0), 1.0, simd.where(undefined, math.nan, result))
