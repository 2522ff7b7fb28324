"""log, exp, sin and cos on float32 and float64 vectors, for the narrow domains that samplers need."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...jit import Vector, cpu, simd
from ..maths.vector_math import polynomial

_FUSED = "fma" in cpu.ENABLED or cpu.NEON

# Minimax fits for float32, lowest power first. float64 takes Taylor series.
LOG1P = (-0.499999916, 0.333339502, -0.250017552, 0.199620721, -0.165705083, 0.149179739, -0.14307521, 0.087348411)
SIN = (-0.166666546, 0.00833216016, -0.000195152003)
COS = (-0.499998847, 0.0416557714, -0.00135917769)

# Constants in pieces, by the width of the type. All but the last are short, so small multiples of them are exact.
_LN2 = {4: (0.693359375, -2.1219444005469057e-4), 8: (0.6931471803691238, 1.9082149292705877e-10)}
HALF_PI = {
    4: (1.570796012878418, 3.139164164167596e-07, 6.223372171896613e-14),
    8: (1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21),
}


def _layout(x: Vector) -> tuple[np.dtype[Any], int]:
    """The integer type of the same width, and the number of fraction bits."""
    return np.dtype(f"i{x.dtype.itemsize}"), np.finfo(x.dtype).nmant


def _nearest(x: Vector, factor: float) -> tuple[Vector, Vector]:
    """The whole number nearest `x * factor`, as a float and in the low bits of an integer."""
    integer, fraction_bits = _layout(x)
    shifted = simd.fma(x, factor, 1.5 * 2**fraction_bits)
    return shifted - 1.5 * 2**fraction_bits, shifted.view(integer)


def _reduced(x: Vector, multiple: Vector, pieces: Sequence[float]) -> Vector:
    for piece in pieces:
        x = simd.fma(multiple, -piece, x)
    return x


def log(x: Vector) -> Vector:
    """For positive normal numbers."""
    integer, fraction_bits = _layout(x)
    exponent = (x.view(integer) - int(np.array(math.sqrt(0.5), x.dtype).view(integer))) >> fraction_bits
    rest = (x.view(integer) - (exponent << fraction_bits)).view(x.dtype) - 1.0
    whole = exponent.astype(np.int32).astype(x.dtype)
    if x.dtype == np.float32:
        return simd.fma(whole, math.log(2), simd.fma(rest * rest, polynomial(rest, LOG1P), rest))
    ratio = rest / (rest + 2.0)  # log(1 + rest) is 2 atanh(ratio), and 2 ratio is rest - ratio * rest
    square = ratio * ratio
    series = simd.fma(square, polynomial(square, [2 / power for power in range(3, 23, 2)]), -rest)
    return simd.fma(whole, math.log(2), simd.fma(ratio, series, rest))


def exp(x: Vector) -> Vector:
    """For arguments below 80. NaN gives 0, and so does any argument whose result would be near denormal."""
    _, fraction_bits = _layout(x)
    whole, exponent = _nearest(x, 1 / math.log(2))
    terms, lowest = (8, -86.0) if x.dtype == np.float32 else (12, -700.0)
    near_one = polynomial(_reduced(x, whole, _LN2[x.dtype.itemsize]), [1 / math.factorial(n) for n in range(terms)])
    return simd.where(x > lowest, (near_one.view(exponent.dtype) + (exponent << fraction_bits)).view(x.dtype), 0.0)


def angle_of(turns: Vector) -> Vector:
    """`2 pi turns`, multiplied in float64 and then rounded."""
    if turns.dtype == np.float32 and _FUSED:  # equal for every multiple of 2^-23 below 1
        high = float(np.float32(math.tau))
        return simd.fma(turns, high, turns * (math.tau - high))
    return (turns.astype(np.float64) * math.tau).astype(turns.dtype)


def sin_cos(angle: Vector) -> tuple[Vector, Vector]:
    """For 0 to 2 pi, with a small relative error even next to the zeros."""
    whole, quadrant = _nearest(angle, 2 / math.pi)
    rest = _reduced(angle, whole, HALF_PI[angle.dtype.itemsize])
    square = rest * rest
    odd: Sequence[float] = SIN
    even: Sequence[float] = COS
    if angle.dtype == np.float64:
        odd, even = ([(-1) ** (n // 2) / math.factorial(n) for n in range(first, 18, 2)] for first in (3, 2))
    sin, cos = simd.fma(rest * square, polynomial(square, odd), rest), polynomial(square, (1.0, *even))
    swapped, to_sign = (quadrant & 1) != 0, 8 * angle.dtype.itemsize - 2

    def signed(value: Vector, quarters: Vector) -> Vector:
        return (value.view(quadrant.dtype) ^ ((quarters & 2) << to_sign)).view(angle.dtype)

    return signed(simd.where(swapped, cos, sin), quadrant), signed(simd.where(swapped, sin, cos), quadrant + 1)


def running_sum(value: Vector) -> Vector:
    zero, distance = simd.splat(0, value.dtype, value.lanes), 1
    while distance < value.lanes:
        value += simd.shuffle(zero, range(value.lanes - distance, 2 * value.lanes - distance), value)
        distance *= 2
    return value
