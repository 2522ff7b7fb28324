"""Formulas on plain numbers. Each serves every type that makes sense for it."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...jit import Vector, simd, trace
from ..maths import vector_math
from .elements import Complex
from .loops import Formula


def _is_float(x: Vector) -> bool:
    return bool(x.dtype.kind == "f")


@functools.cache
def from_libm(name: str, on_float32: Formula | None = None) -> Callable[..., Vector]:
    """A function of the C library, such as "asinh", with a vector form for float32 if there is one."""

    def formula(*values: Vector) -> Vector:
        return on_float32(*values) if on_float32 and values[0].dtype == np.float32 else simd.libm(name, *values)

    formula.__name__ = name
    return formula


# Arithmetic


def add(x: Vector, y: Vector) -> Vector:
    return Complex(x.real + y.real, x.imag + y.imag) if isinstance(x, Complex) else x + y


def add_all(*terms: Vector) -> Vector:
    return functools.reduce(add, terms)


def subtract(x: Vector, y: Vector) -> Vector:
    return Complex(x.real - y.real, x.imag - y.imag) if isinstance(x, Complex) else x - y


def multiply(x: Vector, y: Vector) -> Vector:
    if isinstance(x, Complex):
        return Complex(x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real)
    return x * y


def divide(x: Vector, y: Vector) -> Vector:
    """Integers round towards zero. The caller rules out an integer divisor of zero."""
    if isinstance(x, Complex):
        size = simd.maximum(simd.abs(y.real), simd.abs(y.imag))  # keeps the squares in range
        unit = Complex(y.real / size, -y.imag / size)
        top, bottom = multiply(x, unit), multiply(y, unit).real
        return Complex(top.real / bottom, top.imag / bottom)
    if _is_float(x):
        return x / y
    if x.dtype.itemsize <= 4:
        exact, whole = (np.float32, np.int32) if x.dtype.itemsize <= 2 else (np.float64, x.dtype)
        quotient = (x.astype(exact) / y.astype(exact)).astype(whole).astype(x.dtype)
    else:
        quotient = x // simd.where((y == 0) | (y == -1) if x.dtype.kind == "i" else y == 0, 1, y)  # these may trap
    return simd.where(y == -1, -x, quotient) if x.dtype.kind == "i" else quotient


def remainder(x: Vector, y: Vector) -> Vector:
    """With the sign of `x`."""
    if not _is_float(x):
        return x - divide(x, y) * y
    if x.dtype == np.float64:
        return x % y
    wide_x, wide_y = x.astype(np.float64), y.astype(np.float64)
    times = simd.trunc(wide_x / wide_y)
    rest = simd.copysign((wide_x - times * wide_y).astype(np.float32), x)
    inexact = (simd.abs(times) > 2.0**28) | (simd.abs(y) == math.inf)
    return simd.branch(simd.any(inexact), lambda: x % y, lambda: rest)


def _rounded_up(rest: Vector, y: Vector) -> Vector:
    return (rest != 0) & ((rest < 0) != (y < 0))


def floor_divide(x: Vector, y: Vector) -> Vector:
    if _is_float(x):
        return simd.floor(x.astype(np.float64) / y.astype(np.float64)).astype(x.dtype)
    quotient = divide(x, y)
    return quotient - _rounded_up(x - quotient * y, y).astype(x.dtype)


def floor_modulo(x: Vector, y: Vector) -> Vector:
    rest = remainder(x, y)
    return simd.where(_rounded_up(rest, y), rest + y, rest)


def power(x: Vector, y: Vector) -> Vector:
    """Integers wrap, and the caller rules out negative integer exponents."""
    if _is_float(x):
        return vector_math.power(x, y) if x.dtype == np.float32 else simd.libm("pow", x, y)

    def next_bit(_: Vector, carry: Any) -> Any:
        result, base, bits = carry
        return simd.where((bits & 1) != 0, result * base, result), base * base, bits >> 1

    longest = 8 * y.dtype.itemsize - simd.leading_zeros(simd.reduce_max(y)).astype(np.int64)
    return simd.loop(0, longest, 1, next_bit, (simd.splat(1, x.dtype, x.lanes), x, y))[0]


def squared_difference(x: Vector, y: Vector) -> Vector:
    return square(x - y)


def maximum(x: Vector, y: Vector) -> Vector:
    """`y` if either is NaN, as in LiteRT."""
    return simd.maximum(y, x)


def minimum(x: Vector, y: Vector) -> Vector:
    return simd.minimum(y, x)


def clamp(x: Vector, low: Vector, high: Vector) -> Vector:
    """A NaN bound is none, on every CPU."""
    return simd.minimum(simd.maximum(x, low), high)


def shift_left(x: Vector, bits: Vector) -> Vector:
    return x << simd.clamp(bits, 0, 8 * x.dtype.itemsize - 1)


def shift_left_or_zero(x: Vector, bits: Vector) -> Vector:
    """0 for a count that is negative, or at least the width."""
    return simd.where((bits & (8 * x.dtype.itemsize - 1)) == bits, shift_left(x, bits), 0)


def shift_right(x: Vector, bits: Vector) -> Vector:
    return x >> simd.clamp(bits, 0, 8 * x.dtype.itemsize - 1)


# Functions of one value

exp, log = from_libm("exp", vector_math.exp), from_libm("log", vector_math.log)
sin, cos = from_libm("sin", vector_math.sin), from_libm("cos", vector_math.cos)
tanh, erf = from_libm("tanh", vector_math.tanh), from_libm("erf", vector_math.erf)
atan2 = from_libm("atan2", vector_math.atan2)
_expm1_of_negative = from_libm("expm1", vector_math.expm1_of_negative)


def identity(x: Vector) -> Vector:
    return x


def negate(x: Vector) -> Vector:
    return Complex(-x.real, -x.imag) if isinstance(x, Complex) else -x


def sign(x: Vector) -> Vector:
    return simd.where(x > 0, 1, simd.where(x < 0, -1, simd.where(x == 0, 0, x)))


def sign_bit(x: Vector) -> Vector:
    """1 or 0, of a float32."""
    return (x.view(np.uint32) >> 31).astype(np.float32)


def square(x: Vector) -> Vector:
    return multiply(x, x)


def cube(x: Vector) -> Vector:
    return x * x * x


def reciprocal_sqrt(x: Vector) -> Vector:
    return vector_math.reciprocal_sqrt(x) if x.dtype == np.float32 else 1.0 / simd.sqrt(x)


def real_part(x: Complex) -> Vector:
    return x.real


def imaginary_part(x: Complex) -> Vector:
    return x.imag


def magnitude(x: Complex) -> Vector:
    if x.real.dtype == np.float64:
        return simd.libm("hypot", *x)
    size = simd.sqrt(square(x.real.astype(np.float64)) + square(x.imag.astype(np.float64))).astype(np.float32)
    return simd.where((simd.abs(x.real) == math.inf) | (simd.abs(x.imag) == math.inf), math.inf, size)


# Activations


def sigmoid(x: Vector) -> Vector:
    return vector_math.sigmoid(x) if x.dtype == np.float32 else 1.0 / (1.0 + exp(-x))


def swish(x: Vector) -> Vector:
    return x * sigmoid(x)


def soft_cap(x: Vector, cap: Vector) -> Vector:
    return tanh(x / cap) * cap


def leaky_relu(x: Vector, slope: Vector) -> Vector:
    return simd.where(x < 0, x * slope, x)


def elu(x: Vector) -> Vector:
    return simd.where(x < 0, _expm1_of_negative(x), x)


def hard_swish(x: Vector) -> Vector:
    return x * simd.clamp(simd.fma(x, 1 / 6, 0.5), 0.0, 1.0)


def gelu(x: Vector) -> Vector:
    return x * (vector_math.normal_cdf(x) if x.dtype == np.float32 else simd.fma(erf(x * math.sqrt(0.5)), 0.5, 0.5))


def approximate_gelu(x: Vector) -> Vector:
    slope = 2 * math.sqrt(2 / math.pi)
    return x * sigmoid(x * simd.fma(x * x, 0.044715 * slope, slope))


# Choices and conversions


def equal(x: Vector, y: Vector) -> Vector:
    return (x.real == y.real) & (x.imag == y.imag) if isinstance(x, Complex) else x == y


def not_equal(x: Vector, y: Vector) -> Vector:
    return ~equal(x, y)


def select(condition: Vector, x: Vector, y: Vector) -> Vector:
    if isinstance(x, Complex):
        return Complex(*(simd.where(condition, *parts) for parts in zip(x, y)))
    return simd.where(condition, x, y)


def bucket(x: Vector, boundaries: trace.ArrayRef) -> Vector:
    """How many of the sorted boundaries are not above `x`."""
    x = x.astype(boundaries.dtype)
    total = simd.splat(boundaries.size, np.int32, x.lanes)
    return simd.loop(0, boundaries.size, 1, lambda at, left: left - (x < boundaries[at]).astype(np.int32), total)


def searched_bucket(x: Vector, boundaries: trace.ArrayRef) -> Vector:
    """`bucket` by bisection, for many boundaries."""
    x, count = x.astype(boundaries.dtype), boundaries.size.astype(np.int32)
    rounds = 32 - simd.leading_zeros(count)

    def halve(done: Vector, passed: Vector) -> Vector:
        tried = simd.minimum(passed + (1 << (rounds - 1 - done)), count)
        return simd.where(x < simd.gather(boundaries, tried - 1), passed, tried)

    return simd.loop(0, rounds, 1, halve, simd.splat(0, np.int32, x.lanes))


@functools.cache
def cast_to(kind: str) -> Formula:
    """Floats saturate as integers, with NaN as the largest. Complex numbers give their real part."""

    def cast(x: Vector) -> Vector | Complex:
        if kind.startswith("complex"):
            parts = x if isinstance(x, Complex) else (x, simd.splat(0, np.float32, x.lanes))
            return Complex(*(part.astype(np.float32 if kind == "complex64" else np.float64) for part in parts))
        x = x.real if isinstance(x, Complex) else x
        if "int" in kind and _is_float(x):
            return simd.where(x == x, simd.saturate(x, kind), np.iinfo(kind).max)
        return x.astype(np.float32 if kind.endswith("float16") else kind)

    return cast
