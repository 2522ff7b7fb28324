"""The device's twin of each elementwise formula. A twin takes one tuple: the operands, and then the parameters."""

import functools
import math
import operator
from typing import Any

import numpy as np

from ...jit import simd
from ..elementwise import formulas
from ..elementwise.loops import Formula
from .primitives import Function, device, exp, like, power, product, sqrt, unary

_INTEGERS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
FLOATS = ("float16", "bfloat16", "float32", "float64")
KINDS = ("bool", *_INTEGERS, *FLOATS)
_expm1, _erf = unary("expm1"), unary("erf")
_ROOT_OF_HALF, _GELU_SLOPE = math.sqrt(0.5), 2 * math.sqrt(2 / math.pi)


@device
def _clamp(x: Any, low: Any, high: Any) -> Any:
    """NaN stays NaN."""
    x = low if low > x else x
    return high if high < x else x


@device
def _sigmoid(x: Any) -> Any:
    return like(x, 1) / (like(x, 1) + exp(-x))


@device
def _approximate_gelu(values: Any) -> Any:
    x = values[0]
    return x * _sigmoid(x * (x * x * like(x, 0.044715 * _GELU_SLOPE) + like(x, _GELU_SLOPE)))


@device
def _add_all(terms: Any) -> Any:
    total = terms[0]
    for at in range(1, len(terms)):
        total = like(total, total + terms[at])
    return total


@device
def _hard_swish(values: Any) -> Any:
    x = values[0]
    return x * _clamp(x * like(x, 1 / 6) + like(x, 0.5), like(x, 0), like(x, 1))


@functools.cache
def saturating(kind: str, for_nan: int) -> Function:
    """From a float to an integer type."""
    limits, whole = np.iinfo(kind), np.dtype(kind).type
    least, most, nan, low, high = *map(whole, (limits.min, limits.max, for_nan)), float(limits.min), float(limits.max)
    return device(lambda x: nan if x != x else least if x <= like(x, low) else most if x >= like(x, high) else whole(x))


def _cast(source: str, kind: str) -> Function:
    if kind == "bool":
        return device(lambda v: v[0] != 0)
    convert: Any = np.float32 if kind.endswith("float16") else np.dtype(kind).type
    if source in FLOATS and kind in _INTEGERS:
        convert = saturating(kind, np.iinfo(kind).max)
    return device(lambda v: convert(v[0]))


def _of_first(name: str) -> Function:
    function = unary(name)
    return device(lambda v: function(v[0]))


_ON_ANY: dict[Formula, Function] = {
    formulas.add: device(lambda v: like(v[0], v[0] + v[1])),
    formulas.subtract: device(lambda v: like(v[0], v[0] - v[1])),
    formulas.multiply: device(lambda v: product(v[0], v[1])),
    formulas.add_all: _add_all,
    formulas.identity: device(lambda v: v[0]),
    formulas.negate: device(lambda v: like(v[0], -v[0])),
    formulas.square: device(lambda v: product(v[0], v[0])),
    formulas.cube: device(lambda v: product(product(v[0], v[0]), v[0])),
    formulas.squared_difference: device(lambda v: product(like(v[0], v[0] - v[1]), v[0] - v[1])),
    formulas.maximum: device(lambda v: v[0] if v[0] > v[1] else v[1]),
    formulas.minimum: device(lambda v: v[0] if v[0] < v[1] else v[1]),
    formulas.select: device(lambda v: v[1] if v[0] else v[2]),
    formulas.equal: device(lambda v: v[0] == v[1]),
    formulas.not_equal: device(lambda v: v[0] != v[1]),
    operator.lt: device(lambda v: v[0] < v[1]),
    operator.le: device(lambda v: v[0] <= v[1]),
    operator.gt: device(lambda v: v[0] > v[1]),
    operator.ge: device(lambda v: v[0] >= v[1]),
    operator.and_: device(lambda v: like(v[0], v[0] & v[1])),
    operator.or_: device(lambda v: like(v[0], v[0] | v[1])),
    operator.xor: device(lambda v: like(v[0], v[0] ^ v[1])),
    operator.invert: device(lambda v: like(v[0], ~v[0])),
    simd.abs: device(lambda v: like(v[0], abs(v[0]))),
    simd.clamp: device(lambda v: _clamp(v[0], v[1], v[2])),
}
_ON_FLOATS: dict[Formula, Function] = {
    formulas.divide: device(lambda v: v[0] / v[1]),
    **{getattr(formulas, name): _of_first(name) for name in ("exp", "log", "sin", "cos", "tanh", "erf")},
    **{getattr(simd, name): _of_first(name) for name in ("sqrt", "floor", "ceil", "rint")},
    formulas.power: device(lambda v: power(v[0], v[1])),
    formulas.sign: device(lambda v: like(v[0], 1 if v[0] > 0 else -1 if v[0] < 0 else 0) if v[0] == v[0] else v[0]),
    formulas.reciprocal_sqrt: device(lambda v: like(v[0], 1) / sqrt(v[0])),
    formulas.sigmoid: device(lambda v: _sigmoid(v[0])),
    formulas.leaky_relu: device(lambda v: product(v[0], v[1]) if v[0] < 0 else v[0]),
    formulas.elu: device(lambda v: _expm1(v[0]) if v[0] < 0 else v[0]),
    formulas.hard_swish: _hard_swish,
    formulas.gelu: device(lambda v: product(v[0], 0.5) * (_erf(product(v[0], _ROOT_OF_HALF)) + like(v[0], 1))),
    formulas.approximate_gelu: _approximate_gelu,
}


@functools.cache
def twin_of(formula: Formula, source: str, result: str) -> Function | None:
    """`source` is the type of the first operand. None if only the CPU has the formula."""
    if formula is formulas.cast_to(result):
        return _cast(source, result)
    return _ON_ANY.get(formula) or (_ON_FLOATS.get(formula) if source in FLOATS else None)
