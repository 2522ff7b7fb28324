"""Sigmoid and tanh on int16 vectors, rounded at every step as LiteRT rounds them. Results have 15 fractional bits."""

import math

import numpy as np

from ...jit import LANES, Operand, Vector, cpu, inline, simd, trace

SHORTS = 2 * LANES
ONE = 32767


def _fixed(real: float, integer_bits: int = 0) -> int:
    return round(math.ldexp(real, 15 - integer_bits))


@inline
def multiply(left: Vector, right: Operand) -> Vector:
    """`left * right / 2^15`, halves rounded up. They must not both be the least int16."""
    left, right = trace.unify(left, right)
    if cpu.AVX2:
        name = "x86.avx512.pmul.hr.sw.512" if cpu.AVX512 else "x86.avx2.pmul.hr.sw"
    elif cpu.NEON:
        name = "aarch64.neon.sqrdmulh.v8i16"
    else:
        return ((left.astype(np.int32) * right.astype(np.int32) + (1 << 14)) >> 15).astype(np.int16)
    return left.like(trace.call_function(f"llvm.{name}", left.ir.type, left.ir, right.ir))


@inline
def doubled(x: Vector) -> Vector:
    return simd.saturating_add(x, x)


def _exp_of_negative(x: Vector, integer_bits: int) -> Vector:
    """A Taylor series about -1/8 for the part within a quarter, times a constant for each higher bit."""
    quarter = _fixed(0.25, integer_bits)
    within = (x & (quarter - 1)) - quarter
    near = (within << integer_bits) + _fixed(1 / 8)
    square = multiply(near, near)
    higher = multiply(multiply(square, square), _fixed(1 / 4)) + multiply(square, near)
    series = near + multiply(multiply(higher, _fixed(1 / 3)) + square, _fixed(1 / 2))
    centre = _fixed(math.exp(-1 / 8))
    result = simd.saturating_add(multiply(series, centre), centre)
    for power in range(-2, integer_bits):
        factor = _fixed(math.exp(-(2.0**power)))
        result = simd.where(((within - x) & (quarter << (power + 2))) != 0, multiply(result, factor), result)
    return simd.where(x == 0, ONE, result)


def _two_over_one_plus(x: Vector) -> Vector:
    """By Newton's method, with 2 integer bits."""
    half_divisor = (x >> 1) + _fixed(1 / 2)
    estimate = multiply(half_divisor, _fixed(-32 / 17, 2)) + _fixed(48 / 17, 2)
    for _ in range(3):
        estimate += multiply(estimate, _fixed(1, 2) - multiply(half_divisor, estimate)) << 2
    return estimate


@inline
def sigmoid(x: Vector) -> Vector:
    """`x` has 3 integer bits."""
    upper = doubled(_two_over_one_plus(_exp_of_negative(-simd.abs(x), 3)))
    return simd.where(x > 0, upper, simd.where(x == 0, _fixed(1 / 2), ONE - upper))


@inline
def tanh(x: Vector, integer_bits: int = 3) -> Vector:
    size = _two_over_one_plus(_exp_of_negative(-simd.abs(x), integer_bits + 1)) - _fixed(1, 2)
    size = doubled(doubled(size))
    return simd.where(x > 0, size, simd.where(x == 0, 0, -size))
