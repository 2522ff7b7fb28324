"""NumPy's ufuncs as formulas. Where LiteRT and NumPy differ, as on NaN and division by zero, these follow NumPy."""

import functools
import math
import operator
from typing import NamedTuple

import numpy as np

from ...jit import Vector, simd
from . import formulas, special_functions
from .elements import Complex
from .formulas import from_libm
from .loops import Formula


def maximum(x: Vector, y: Vector) -> Vector:
    return simd.where((x > y) | (x != x), x, y)


def minimum(x: Vector, y: Vector) -> Vector:
    return simd.where((x < y) | (x != x), x, y)


def fmax(x: Vector, y: Vector) -> Vector:
    return simd.where((x > y) | (y != y), x, y)


def fmin(x: Vector, y: Vector) -> Vector:
    return simd.where((x < y) | (y != y), x, y)


def fmod(x: Vector, y: Vector) -> Vector:
    rest = formulas.remainder(x, y)
    return rest if x.dtype.kind == "f" else simd.where(y == 0, 0, rest)


def remainder(x: Vector, y: Vector) -> Vector:
    rest = formulas.floor_modulo(x, y)
    return simd.copysign(rest, y) if x.dtype.kind == "f" else simd.where(y == 0, 0, rest)


def floor_divide(x: Vector, y: Vector) -> Vector:
    if x.dtype.kind != "f":
        return simd.where(y == 0, 0, formulas.floor_divide(x, y))
    rest = formulas.remainder(x, y)
    times = (x - rest) / y - ((rest != 0) & ((rest < 0) != (y < 0))).astype(x.dtype)
    whole = simd.floor(times)
    return simd.where(y == 0, x / y, simd.copysign(whole + (times - whole > 0.5).astype(x.dtype), x / y))


def whole_power(x: Vector, y: Vector) -> Vector:
    return formulas.power(x, y)  # under a name of its own, as the GPU's twin of that is for floats


def right_shift(x: Vector, bits: Vector) -> Vector:
    fits = (bits & (8 * x.dtype.itemsize - 1)) == bits
    return simd.where(fits, formulas.shift_right(x, bits), -(x < 0).astype(x.dtype))


def reciprocal(x: Vector) -> Vector:
    return 1.0 / x


def exp2(x: Vector) -> Vector:
    return formulas.power(simd.splat(2, x.dtype, x.lanes), x)


def log2(x: Vector) -> Vector:
    """Exact for a power of two, whose logarithm is often rounded down."""
    if x.dtype != np.float32:
        return simd.libm("log2", x)
    result = formulas.log(x) * (1 / math.log(2))
    return simd.where((x.view(np.uint32) << 9) == 0, simd.rint(result), result)


def log10(x: Vector) -> Vector:
    return formulas.log(x) / math.log(10) if x.dtype == np.float32 else simd.libm("log10", x)


def logaddexp(x: Vector, y: Vector) -> Vector:
    gap = simd.where(x == y, 0, simd.abs(x - y))  # two infinities
    return maximum(x, y) + special_functions.log1p(formulas.exp(-gap))


def hypot(x: Vector, y: Vector) -> Vector:
    return formulas.magnitude(Complex(x, y))


def heaviside(x: Vector, at_zero: Vector) -> Vector:
    return simd.where(x == 0, at_zero, simd.where(x == x, (x > 0).astype(x.dtype), x))


def radians(x: Vector) -> Vector:
    return x * (math.pi / 180)


def degrees(x: Vector) -> Vector:
    return x * (180 / math.pi)


def isnan(x: Vector) -> Vector:
    return x != x


def isinf(x: Vector) -> Vector:
    return (x == x) & ~isfinite(x)


def isfinite(x: Vector) -> Vector:
    return x - x == 0


def signbit(x: Vector) -> Vector:
    return x.view(f"int{8 * x.dtype.itemsize}") < 0


def fill(_: Vector, value: Vector) -> Vector:
    return value


def as_float16(x: Vector) -> Vector:
    return simd.from_float16(simd.to_float16(x))


def as_bfloat16(x: Vector) -> Vector:
    return simd.from_bfloat16(simd.to_bfloat16(x))


@functools.cache
def astype(kind: str) -> Formula:
    """Floats saturate as integers, and NaN gives 0."""

    def convert(x: Vector) -> Vector:
        return simd.saturate(x, kind) if "int" in kind and x.dtype.kind == "f" else x.astype(kind)

    convert.__name__ = kind
    return convert


class Ufunc(NamedTuple):
    formula: Formula
    cost: float  # in cycles, for one vector


def _family(cost: float, **members: Formula) -> dict[str, Ufunc]:
    return {name: Ufunc(formula, cost) for name, formula in members.items()}


_SAME = formulas.identity
_ON_ANY = _family(
    1,
    equal=formulas.equal,
    not_equal=formulas.not_equal,
    less=operator.lt,
    less_equal=operator.le,
    greater=operator.gt,
    greater_equal=operator.ge,
    maximum=maximum,
    minimum=minimum,
    fmax=fmax,
    fmin=fmin,
    isnan=isnan,
    isinf=isinf,
    isfinite=isfinite,
)
_ON_BITS = _ON_ANY | _family(
    1,
    bitwise_and=operator.and_,
    bitwise_or=operator.or_,
    bitwise_xor=operator.xor,
    invert=operator.invert,
    **dict.fromkeys(("floor", "ceil", "trunc"), _SAME),
)
_ON_NUMBERS = {
    **_ON_ANY,
    **_family(1, add=formulas.add, subtract=formulas.subtract, multiply=formulas.multiply, square=formulas.square),
    **_family(1, negative=formulas.negate, positive=_SAME, absolute=simd.abs, sign=formulas.sign),
    **_family(24, fmod=fmod, remainder=remainder, floor_divide=floor_divide),
}
_ON_BOOLS = _ON_BITS | _family(
    1,
    add=operator.or_,
    multiply=operator.and_,
    absolute=_SAME,
    logical_and=operator.and_,
    logical_or=operator.or_,
    logical_xor=operator.xor,
    logical_not=operator.invert,
)
_ON_INTEGERS = {
    **_ON_BITS,
    **_ON_NUMBERS,
    **_family(2, left_shift=formulas.shift_left_or_zero, right_shift=right_shift),
    **_family(16, power=whole_power),
}
_ON_FLOATS = {
    **_ON_NUMBERS,
    **_family(1, fabs=simd.abs, floor=simd.floor, ceil=simd.ceil, trunc=simd.trunc, rint=simd.rint),
    **_family(1, copysign=simd.copysign, signbit=signbit, heaviside=heaviside),
    **_family(1, radians=radians, deg2rad=radians, degrees=degrees, rad2deg=degrees),
    **_family(4, divide=formulas.divide, reciprocal=reciprocal, sqrt=simd.sqrt),
    **_family(8, exp=formulas.exp, log=formulas.log, log2=log2, log10=log10, tanh=formulas.tanh),
    **_family(8, sin=formulas.sin, cos=formulas.cos, erf=formulas.erf, expit=formulas.sigmoid),
    **_family(16, **{name: getattr(special_functions, name) for name in ("log1p", "expm1", "tan", "sinh", "cosh")}),
    **_family(16, **{f"arc{name}": getattr(special_functions, f"a{name}") for name in ("sin", "cos", "tan")}),
    **_family(24, **{f"arc{name}": getattr(special_functions, f"a{name}") for name in ("sinh", "cosh", "tanh")}),
    **_family(24, arctan2=formulas.atan2, hypot=hypot, logaddexp=logaddexp, erfc=special_functions.erfc),
    **_family(48, power=formulas.power, float_power=formulas.power, exp2=exp2),
    **_family(200, cbrt=from_libm("cbrt")),
}
# By NumPy's letter for the kind of the operands, and then by name.
UFUNCS = {"b": _ON_BOOLS, "i": _ON_INTEGERS, "u": _ON_INTEGERS, "f": _ON_FLOATS}
