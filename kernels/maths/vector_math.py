"""Transcendental functions on float32 vectors, within a few units in the last place.

Each lane's result depends on that lane alone. Infinities, NaN, zeros and denormals give what the C library gives.
"""

import math
from collections.abc import Sequence

import numpy as np

from ...jit import Vector, cpu, inline, simd, trace

# Minimax fits of the relative error, lowest power first.
_EXPM1 = (0.49999997, 0.16666543, 0.0416672, 0.008366538, 0.0013882518)
_SHORT_EXP = (0.9999997, 0.49999148, 0.16667637, 0.041898098, 0.008290283)
_LOG1P = (-0.4999999, 0.3333395, -0.25001764, 0.19962025, -0.16570264, 0.14918263, -0.1430962, 0.08736716)
_SIN = (-0.1666666, 0.0083330665, -0.00019809595, 2.605761e-06)
_ERF = (1.1283791, 0.19040674, 0.052748766, 0.0037656303, 0.00028488328, 2.0500886e-06)
_ERF_DIVISOR = (1.0, 0.5020763, 0.11410923, 0.014969244, 0.0011625392, 3.809176e-05)
_TANH = (1.0, 0.1340047, 0.0035187483, 2.0993903e-05, 1.3897726e-08)
_TANH_DIVISOR = (1.0, 0.4673379, 0.02596491, 0.00033236548, 7.996567e-07)
_ATAN = (-0.33333153, 0.19993773, -0.14211056, 0.106660046, -0.07552214, 0.04321186, -0.016367925, 0.0029206916)

_LN2_HIGH = 0.693359375  # short, so its product with an exponent is exact
_LN2_LOW = math.log(2) - _LN2_HIGH
_PI_PIECES = (
    3.141592502593994,
    1.5099578831723193e-07,
    1.078060505991553e-14,
)  # float32; positive, so -0 keeps its sign
_HAS_FMA = cpu.AVX512 or cpu.NEON or (cpu.AVX2 and "fma" in cpu.ENABLED)
_ROUNDER = 1.5 * 2**23  # adding it rounds to an integer, which lands in the low bits
_SQRT_HALF_BITS = 0x3F3504F3


def polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    result = simd.fma(coefficients[-1], x, coefficients[-2])
    for coefficient in reversed(coefficients[:-2]):
        result = simd.fma(result, x, coefficient)
    return result


def _split_by_ln2(x: Vector, roughly: bool = False) -> tuple[Vector, Vector]:
    """`n + _ROUNDER` and `r`, where `x = n * ln(2) + r`. `roughly` costs a last-place unit for each 30 in `n`."""
    shifted = simd.fma(x, 1 / math.log(2), _ROUNDER)
    whole = shifted - _ROUNDER
    if roughly and _HAS_FMA:
        return shifted, simd.fma(whole, -math.log(2), x)
    return shifted, simd.fma(whole, -_LN2_LOW, simd.fma(whole, -_LN2_HIGH, x))


def _power_of_two(exponent: Vector) -> Vector:
    return ((exponent << 23) + (127 << 23)).view(np.float32)


def _fills_avx512(x: Vector) -> bool:
    return cpu.AVX512 and x.lanes > 0 and x.lanes % 16 == 0


def _avx512(name: str, operands: Sequence[Vector], *flags: Vector) -> Vector:
    """An instruction that takes a mask, on all lanes of each register."""

    def apply(*parts: Vector) -> Vector:
        arguments = (value.ir for value in (*parts, parts[0], simd.constant(-1, np.int16), *flags))
        return parts[0].like(trace.call_function(f"llvm.x86.avx512.{name}.ps.512", parts[0].ir.type, *arguments))

    return simd.concatenate(*map(apply, *map(simd.split, operands)))


def _scaled(x: Vector, shifted: Vector) -> Vector:
    """`x * 2^(shifted - _ROUNDER)`, rounded once even if it is denormal."""
    if _fills_avx512(x):
        return _avx512("mask.scalef", [x, shifted - _ROUNDER], simd.constant(4, np.int32))  # 4 rounds as usual
    exponent = simd.maximum(shifted, _ROUNDER - 160).view(np.int32) - int(np.float32(_ROUNDER).view(np.int32))
    half = exponent >> 1
    return x * _power_of_two(half) * _power_of_two(exponent - half)


def _exp_from(x: Vector, shifted: Vector, near_one: Vector) -> Vector:
    # Scaling a zero spares the slow underflow that masked logits would cause.
    return _scaled(simd.where(x < -104.0, 0.0, near_one), shifted)


@inline
def exp(x: Vector) -> Vector:
    shifted, rest = _split_by_ln2(simd.minimum(x, 89.0))
    return _exp_from(x, shifted, polynomial(rest, (1.0, 1.0, *_EXPM1)))


@inline
def expm1_of_negative(x: Vector) -> Vector:
    """`exp(x) - 1` for `x <= 0`, accurate near zero too."""
    shifted, rest = _split_by_ln2(simd.maximum(x, -20.0), roughly=True)
    scale = _power_of_two(shifted.view(np.int32))
    return simd.fma(simd.fma(rest * rest, polynomial(rest, _EXPM1), rest), scale, scale - 1.0)


def _odd_fraction(x: Vector, reach: float, top: Sequence[float], bottom: Sequence[float], level: float = 1.0) -> Vector:
    """A function that levels off by `reach`. Beyond it, the factor `x` grows until the clamp takes over."""
    square = simd.minimum(x * x, reach * reach)
    return simd.clamp(x * polynomial(square, top) / polynomial(square, bottom), -level, level)


@inline
def tanh(x: Vector) -> Vector:
    """Exactly 1 or -1 in the tails."""
    return _odd_fraction(x, 8.7, _TANH, _TANH_DIVISOR)


@inline
def sigmoid(x: Vector) -> Vector:
    # All is scaled by 2^-32, so that `exp(-x)` overflows only where the result is 0, and then spares a slow underflow.
    bounded = simd.clamp(x, -111.0, 20.0)
    shifted = simd.fma(bounded, -1 / math.log(2), _ROUNDER + 127 - 32)
    whole = shifted - (_ROUNDER + 127 - 32)
    rest = bounded
    for piece in [math.log(2)] if _HAS_FMA else [_LN2_HIGH, _LN2_LOW]:
        rest = simd.fma(whole, piece, rest)
    near_one = polynomial(rest, [each * (-1) ** power for power, each in enumerate((1.0, *_SHORT_EXP))])
    return 2.0**-32 / simd.fma(near_one, (shifted.view(np.int32) << 23).view(np.float32), 2.0**-32)


def _log_of_normal(x: Vector, lifted: Vector | None = None) -> Vector:
    """`lifted` is a power of two that `x` was scaled up by."""
    bits = x.view(np.int32)
    exponent = (bits - _SQRT_HALF_BITS) >> 23
    rest = (bits - (exponent << 23)).view(np.float32) - 1.0
    whole = (exponent if lifted is None else exponent - lifted).astype(np.float32)
    near_one = simd.fma(rest * rest, polynomial(rest, _LOG1P), rest)
    if _HAS_FMA:
        return simd.fma(whole, math.log(2), near_one)
    return simd.fma(whole, _LN2_HIGH, simd.fma(whole, _LN2_LOW, near_one))


@inline
def log(x: Vector) -> Vector:
    def with_care() -> Vector:
        denormal = x < 2.0**-126
        result = _log_of_normal(simd.where(denormal, x * 2.0**23, x), denormal.astype(np.int32) * 23)
        return simd.where(x > 0.0, simd.where(x < math.inf, result, x), simd.where(x == 0.0, -math.inf, x + math.nan))

    unusual = x.view(np.uint32) - (1 << 23) >= 254 << 23
    return simd.branch(simd.any(unusual), with_care, lambda: _log_of_normal(x))


@inline
def erf(x: Vector) -> Vector:
    """Exactly 1 or -1 in the tails."""
    return _odd_fraction(x, 3.92, _ERF, _ERF_DIVISOR)


@inline
def normal_cdf(x: Vector) -> Vector:
    """`(1 + erf(x / sqrt(2))) / 2`, with the constants inside the fraction. Exactly 0 or 1 in the tails."""
    top, bottom = ([each / 2**power for power, each in enumerate(fit)] for fit in (_ERF, _ERF_DIVISOR))
    top, bottom = [each / math.sqrt(8) / bottom[-1] for each in top], [each / bottom[-1] for each in bottom]
    return _odd_fraction(x, 3.92 * math.sqrt(2), top, bottom, 0.5) + 0.5


@inline
def reciprocal_sqrt(x: Vector) -> Vector:
    if not _fills_avx512(x):
        return 1.0 / simd.sqrt(x)
    guess = _avx512("rsqrt14", [x])
    error = simd.fma(-(x * guess), guess, 1.0)  # NaN for zero and infinity, where the guess is right
    return simd.where(error == error, simd.fma(guess * 0.5, error, guess), guess)


def _wave(name: str, x: Vector, half_turns: float) -> Vector:
    """`sin(x + half_turns * pi)`, which the C library calls `name`."""
    shifted = simd.fma(x, 1 / math.pi, half_turns) + _ROUNDER if half_turns else simd.fma(x, 1 / math.pi, _ROUNDER)
    turns = shifted - _ROUNDER - half_turns
    rest = x if _HAS_FMA else x.astype(np.float64)  # either way, the products below lose nothing
    for piece in _PI_PIECES:
        rest = simd.fma(turns.astype(rest.dtype), -piece, rest)
    rest = rest.astype(np.float32)
    square = rest * rest
    size = rest * simd.fma(square, polynomial(square, _SIN), 1.0)
    result = (simd.clamp(size, -1.0, 1.0).view(np.int32) ^ (shifted.view(np.int32) << 31)).view(np.float32)
    far = simd.abs(x) > 2.0**16
    return simd.branch(simd.any(far), lambda: simd.where(far, _lane_by_lane(name, x), result), lambda: result)


def _lane_by_lane(name: str, x: Vector) -> Vector:
    """`simd.libm` as a loop, which is less to compile."""
    lane = simd.iota(np.int32, x.lanes)
    return simd.loop(0, x.lanes, 1, lambda at, done: simd.where(lane == at, simd.libm(name, x[at]), done), x)


@inline
def sin(x: Vector) -> Vector:
    return _wave("sin", x, 0.0)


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
    angle = simd.fma(slope * square, polynomial(square, _ATAN), slope)
    angle = simd.where(steep, math.pi / 2 - angle, angle)
    return simd.copysign(simd.where(x.view(np.int32) < 0, math.pi - angle, angle), y)


def _wide_log(x: Vector) -> Vector:
    """The logarithm of a float32 magnitude, in float64. Huge numbers stand for the infinite results."""
    wide = x.astype(np.float64)
    bits = wide.view(np.int64)
    exponent = (bits - int(np.float64(math.sqrt(0.5)).view(np.int64))) >> 52
    near_one = (bits - (exponent << 52)).view(np.float64)
    ratio = (near_one - 1.0) / (near_one + 1.0)
    series = ratio * polynomial(ratio * ratio, [2 / odd for odd in range(1, 13, 2)])
    result = simd.fma(exponent.astype(np.int32).astype(np.float64), math.log(2), series)
    return simd.where(x == 0.0, -1e200, simd.where(x == math.inf, 1e200, result))


@inline
def power(x: Vector, y: Vector) -> Vector:
    exponent = simd.clamp(_wide_log(simd.abs(x)) * simd.clamp(y, -3e38, 3e38).astype(np.float64), -110.0, 90.0)
    whole = simd.rint(exponent * (1 / math.log(2)))
    rest = simd.fma(whole, -math.log(2), exponent).astype(np.float32)
    size = _scaled(polynomial(rest, (1.0, 1.0, *_EXPM1)), whole.astype(np.float32) + _ROUNDER)
    is_whole, half = simd.rint(y) == y, y * 0.5
    result = simd.where(is_whole & (simd.rint(half) != half), simd.copysign(size, x), size)
    undefined = (x != x) | ((x < 0.0) & (x > -math.inf) & ~is_whole)
    return simd.where((x == 1.0) | (y == 0.0), 1.0, simd.where(undefined, math.nan, result))
