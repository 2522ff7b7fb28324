"""Formulas that TensorFlow has and the builtins lack. float32 is vector code; float64 calls the C library."""

import math
from collections.abc import Callable

import numpy as np

from ...jit import Vector, simd
from ..maths import vector_math
from . import formulas
from .formulas import exp, from_libm, log
from .loops import Formula

# erfc(x) * exp(x^2) / t in powers of t - 1/2, where t = 2 / (2 + x): a fit of the relative error.
_ERFC = (0.51079136, 0.68716085, 0.5589391, 0.14574976, -0.1718707, -0.10314885, 0.095474094, 0.049046014, -0.060154162)
# With w = -log(1 - x^2), fits of erfinv(x) / x: below 4 in powers of w - 2, and above it, over sqrt(w), in powers of
# 1 / sqrt(w) - 1/4.
_ERFINV = (
    1.37721522, 0.249768159, -0.00196819115, -0.00169245724, 0.000215989578, 7.86831315e-06, -4.88941332e-06,
    2.16148189e-07, 6.89954778e-08,
)  # fmt: skip
_ERFINV_TAIL = (
    0.959945975, -0.198179702, 0.0805903879, 0.560714223, -0.560400329, 6.74907364, 36.0705047, 4.58290523, -830.144398,
    -902.48276, 9026.89967, 8600.60921, -47765.5263,
)  # fmt: skip
_DIGAMMA = (1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760, 1 / 12)  # the asymptotic series
_DIGAMMA_SHIFT = 10
_SELU_SCALE, _SELU_FLOOR = 1.0507009873554805, 1.7580993408473768
_LARGE = 2.0**14  # its square swallows a 1


def _with_libm(on_float32: Formula) -> Callable[..., Vector]:
    return from_libm(on_float32.__name__, on_float32)


@_with_libm
def log1p(x: Vector) -> Vector:
    rounded = 1.0 + x
    return simd.where((rounded == 1.0) | (x == math.inf), x, log(rounded) * (x / (rounded - 1.0)))


@_with_libm
def expm1(x: Vector) -> Vector:
    below = vector_math.expm1_of_negative(-simd.abs(x))
    return simd.copysign(simd.where(x > 0.0, below * exp(x), below), x)


@_with_libm
def tan(x: Vector) -> Vector:
    return formulas.sin(x) / formulas.cos(x)


@_with_libm
def atan(x: Vector) -> Vector:
    return formulas.atan2(x, simd.splat(1, x.dtype, x.lanes))


@_with_libm
def asin(x: Vector) -> Vector:
    return formulas.atan2(x, simd.sqrt((1.0 - x) * (1.0 + x)))


@_with_libm
def acos(x: Vector) -> Vector:
    return formulas.atan2(simd.sqrt((1.0 - x) * (1.0 + x)), x)


@_with_libm
def sinh(x: Vector) -> Vector:
    root = exp(simd.abs(x) * 0.5)  # exp(x) itself overflows before the result does
    return simd.copysign(vector_math.expm1_of_negative(simd.abs(x) * -2.0) * 0.5 * root * root, x)


@_with_libm
def cosh(x: Vector) -> Vector:
    root = exp(simd.abs(x) * 0.5)
    half = 0.5 * root * root
    return half + 0.25 / half


def _log_near_double(x: Vector, less_one: Vector) -> Vector:
    """`log(1 + less_one)`, which is `log(2 * x)` for an `x` whose square might overflow."""
    return log1p(simd.where(x > _LARGE, x - 1.0, less_one)) + (x > _LARGE).astype(x.dtype) * math.log(2)


@_with_libm
def asinh(x: Vector) -> Vector:
    size, square = simd.abs(x), x * x
    return simd.copysign(_log_near_double(size, size + square / (1.0 + simd.sqrt(1.0 + square))), x)


@_with_libm
def acosh(x: Vector) -> Vector:
    return simd.where(x < 1.0, math.nan, _log_near_double(x, x - 1.0 + simd.sqrt((x - 1.0) * (x + 1.0))))


@_with_libm
def atanh(x: Vector) -> Vector:
    size = simd.abs(x)
    return simd.copysign(0.5 * log1p(2.0 * size / (1.0 - size)), x)


@_with_libm
def erfc(x: Vector) -> Vector:
    size = simd.minimum(simd.abs(x), 10.2)
    short = (size.view(np.int32) & -4096).view(np.float32)  # its square is exact
    t = 2.0 / (2.0 + size)
    tail = t * vector_math.polynomial(t - 0.5, _ERFC) * exp((short - size) * (short + size)) * exp(-short * short)
    return simd.where(x < 0.0, 2.0 - tail, tail)


def _inverse_erf(x: Vector, rest: Vector) -> Vector:
    """`rest` is `1 - abs(x)`, which the caller may know more exactly."""
    size = simd.abs(x)
    w = -log(rest * (1.0 + size))
    middle = vector_math.polynomial(w - 2.0, _ERFINV)

    def with_tails() -> Vector:
        root = simd.sqrt(w)
        return simd.where(w < 4.0, middle, root * vector_math.polynomial(1.0 / root - 0.25, _ERFINV_TAIL))

    result = size * simd.branch(simd.all(w < 4.0), lambda: middle, with_tails)
    if x.dtype == np.float64:  # one step of Halley's method
        excess = simd.where(size < 0.5, formulas.erf(result) - size, rest - erfc(result))
        step = excess / exp(-result * result) * (math.sqrt(math.pi) / 2)
        result = simd.where(rest > 1e-310, result - step / (1.0 + result * step), result)
    return simd.copysign(result, x)


def erfinv(x: Vector) -> Vector:
    return _inverse_erf(x, 1.0 - simd.abs(x))


def ndtri(p: Vector) -> Vector:
    """The quantile of the standard normal distribution."""
    return math.sqrt(2) * _inverse_erf(2.0 * p - 1.0, 2.0 * simd.minimum(p, 1.0 - p))


lgamma = from_libm("lgamma")


def digamma(x: Vector) -> Vector:
    positive = simd.where(x > 0.0, x, 1.0 - x)
    far = positive + _DIGAMMA_SHIFT
    inverse_square = 1.0 / (far * far)
    result = log(far) - 0.5 / far - inverse_square * vector_math.polynomial(inverse_square, _DIGAMMA)
    for step in reversed(range(_DIGAMMA_SHIFT)):
        result -= 1.0 / (positive + step)
    offset = x - simd.rint(x)
    reflected = simd.where((offset == 0.0) & (x < 0.0), math.nan, result - math.pi / tan(math.pi * offset))
    return simd.where(x > 0.0, result, reflected)


def softplus(x: Vector) -> Vector:
    return simd.maximum(x, 0.0) + log1p(exp(-simd.abs(x)))


def softsign(x: Vector) -> Vector:
    return x / (1.0 + simd.abs(x))


def selu(x: Vector) -> Vector:
    return simd.where(x < 0.0, _SELU_FLOOR * formulas.elu(x), _SELU_SCALE * x)


def selu_slope(slope: Vector, y: Vector) -> Vector:
    return slope * simd.where(y < 0.0, y + _SELU_FLOOR, _SELU_SCALE)


def xlogy(x: Vector, y: Vector) -> Vector:
    return simd.where(x == 0.0, 0.0, x * log(y))


def xlog1py(x: Vector, y: Vector) -> Vector:
    return simd.where(x == 0.0, 0.0, x * log1p(y))
