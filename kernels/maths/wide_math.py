"""Transcendental functions on float64 vectors, within 4 units in the last place.

Each lane's result depends on that lane alone. Infinities, NaN, zeros and denormals give what the C library gives.
"""

import math

import numpy as np

from ...jit import Vector, simd
from .vector_math import polynomial

# Taylor series, lowest power first.
_EXPM1 = tuple(1 / math.factorial(n) for n in range(2, 14))
_LOG = tuple(2 / odd for odd in range(3, 23, 2))
_SIN = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(1, 11))
_ERF = tuple((-1) ** n * 2 / math.sqrt(math.pi) / math.factorial(n) / (2 * n + 1) for n in range(17))
# erfc(x) * exp(x^2) from 1 to 6, in powers of 2 / (2 + x) - 1/2: a fit of the absolute error of erf.
_ERFC = (
    0.2553956763105049, 0.8543716948278279, 0.9666327769757957, 0.6318286481035656, 0.059726275842089914,
    -0.22391874223256286, -0.05421703210286983, 0.1256892905099099, 0.011155765509378, -0.08912563332851914,
    0.02771514562112927, 0.054137817823210116, -0.04762126934690128,
)  # fmt: skip

# All pieces but the last are short, so their products with whole numbers are exact.
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_PI_PIECES = 3.1415926534682512, 1.2154201012607932e-10, 4.044532497591901e-21
_ROUNDER = 1.5 * 2**52  # adding it rounds to an integer, which lands in the low bits
_ROUNDER_BITS, _SQRT_HALF_BITS = (int(np.float64(each).view(np.int64)) for each in (_ROUNDER, math.sqrt(0.5)))


def _split_by_ln2(x: Vector) -> tuple[Vector, Vector]:
    """`n` and `expm1(r)`, where `x = n * ln(2) + r`."""
    whole = simd.fma(x, 1 / math.log(2), _ROUNDER) - _ROUNDER
    rest = simd.fma(whole, -_LN2_LOW, simd.fma(whole, -_LN2_HIGH, x))
    return whole, simd.fma(rest * rest, polynomial(rest, _EXPM1), rest)


def _power_of_two(whole: Vector) -> Vector:
    return ((whole + (_ROUNDER + 1023)).view(np.int64) << 52).view(np.float64)


def exp(x: Vector) -> Vector:
    whole, near_zero = _split_by_ln2(simd.clamp(x, -746.0, 710.0))
    half = simd.fma(whole, 0.5, _ROUNDER) - _ROUNDER
    return (near_zero + 1.0) * _power_of_two(half) * _power_of_two(whole - half)


def expm1(x: Vector) -> Vector:
    whole, near_zero = _split_by_ln2(simd.clamp(x, -40.0, 710.0))
    half_scale = _power_of_two(whole - 1.0)  # the whole of it may overflow where the result does not
    result = 2.0 * simd.fma(near_zero, half_scale, half_scale - 0.5)
    return simd.where(simd.abs(x) < 2.0**-60, x, result)


def tanh(x: Vector) -> Vector:
    below = expm1(simd.abs(x) * -2.0)
    return simd.copysign(below / (below + 2.0), x)


def log(x: Vector) -> Vector:
    denormal = x < 2.0**-1022
    bits = simd.where(denormal, x * 2.0**52, x).view(np.int64)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    rest = (bits - (exponent << 52)).view(np.float64) - 1.0
    whole = (exponent + _ROUNDER_BITS).view(np.float64) - _ROUNDER
    whole = simd.where(denormal, whole - 52.0, whole)
    ratio = rest / (rest + 2.0)
    square = ratio * ratio
    near_one = simd.fma(ratio, simd.fma(square, polynomial(square, _LOG), -rest), rest)
    result = simd.fma(whole, _LN2_HIGH, simd.fma(whole, _LN2_LOW, near_one))
    return simd.where(x > 0.0, simd.where(x < math.inf, result, x), simd.where(x == 0.0, -math.inf, x + math.nan))


def log1p(x: Vector) -> Vector:
    rounded = 1.0 + x
    return simd.where((rounded == 1.0) | (x == math.inf), x, log(rounded) * (x / (rounded - 1.0)))


def erf(x: Vector) -> Vector:
    size = simd.minimum(simd.abs(x), 6.0)
    square = size * size
    tail = 1.0 - exp(-square) * polynomial(2.0 / (2.0 + size) - 0.5, _ERFC)
    return simd.copysign(simd.where(size < 1.0, size * polynomial(square, _ERF), tail), x)


def _wave(name: str, x: Vector, half_turns: float) -> Vector:
    """`sin(x + half_turns * pi)`, which the C library calls `name`."""
    shifted = simd.fma(x, 1 / math.pi, half_turns) + _ROUNDER
    turns, rest = shifted - _ROUNDER - half_turns, x
    for piece in _PI_PIECES:
        rest = simd.fma(turns, -piece, rest)
    square = rest * rest
    size = simd.clamp(rest * simd.fma(square, polynomial(square, _SIN), 1.0), -1.0, 1.0)
    result = (size.view(np.int64) ^ (shifted.view(np.int64) << 63)).view(np.float64)
    far = simd.abs(x) > 2.0**16
    return simd.branch(simd.any(far), lambda: simd.where(far, simd.libm(name, x), result), lambda: result)


def sin(x: Vector) -> Vector:
    return _wave("sin", x, 0.0)


def cos(x: Vector) -> Vector:
    return _wave("cos", x, 0.5)
