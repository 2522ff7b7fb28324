"""Elementwise ops that have no builtin, or differ from theirs."""

import math
import operator

import numpy as np

from ...builtin_ops.elementwise import arithmetic, conversion, logic, unary
from ...builtin_ops.elementwise.common import (
    FLOATS,
    INTEGERS,
    NUMBERS,
    REALS,
    Prepare,
    alike_inputs,
    apply,
    broadcast_shape,
    mapping,
)
from ...jit import Vector, simd
from ...kernels.elementwise import formulas
from ...kernels.elementwise import special_functions as special
from ...kernels.elementwise.elements import Complex
from ...kernels.reductions.folds import FOLDS
from ...opkit import Node, define
from ..attributes import flag, number
from ..tensor_list.writing import add_lists

maximum, minimum = FOLDS["max_or_nan"].combine, FOLDS["min_or_nan"].combine


def _floor_divide(x: Vector, y: Vector) -> Vector:
    """A float quotient is rounded to its own type first, so 1 // 0.1 is 10."""
    return simd.floor(x / y) if x.dtype.kind == "f" else formulas.floor_divide(x, y)


def _truncating_divide(x: Vector, y: Vector) -> Vector:
    return simd.trunc(x / y) if x.dtype.kind == "f" else formulas.divide(x, y)


def _round(x: Vector) -> Vector:
    return simd.rint(x) if x.dtype.kind == "f" else x


def _reciprocal(x: Vector) -> Vector:
    return 1.0 / x


def _conjugate(x: Vector) -> Vector:
    return Complex(x.real, -x.imag) if isinstance(x, Complex) else x


def _clip(x: Vector, low: Vector, high: Vector) -> Vector:
    return simd.maximum(simd.minimum(x, high), low)


def _cast(node: Node) -> None:
    (x,) = node.require(1)
    narrows = "FLOAT" in x.type and "FLOAT" in node.output.type and node.output.dtype.itemsize < x.dtype.itemsize
    if narrows and flag(node.options, "Truncate"):
        raise ValueError("the option 'Truncate' is not supported")
    conversion.prepare_cast(node)


def _add_n(node: Node) -> None:
    node.require(None)
    (add_lists if node.output.type == "VARIANT" else arithmetic.prepare_add_n)(node)


def _equality(compare: Prepare, if_unalike: bool) -> Prepare:
    def prepare(node: Node) -> None:
        inputs = node.require(2)
        if not flag(node.options, "incompatible_shape_error", True):
            try:
                broadcast_shape(inputs)
            except ValueError:
                node.output.require_dtype(np.bool_)
                return node.output.set_constant(if_unalike)
        compare(node)

    return prepare


def _complex(node: Node) -> None:
    real, _ = node.require(2)
    real.require_dtype(np.float32, np.float64)
    apply(node, _paired, alike_inputs(node, 2, FLOATS, np.result_type(real.dtype, np.complex64)))


def _paired(real: Vector, imag: Vector) -> Complex:
    return Complex(real, imag)


def _angle(node: Node) -> None:
    (x,) = node.require(1)
    x.require_dtype(np.complex64, np.complex128)
    node.output.require_dtype(np.finfo(x.dtype).dtype)
    apply(node, _angle_of, [x], cost=16)


def _angle_of(x: Complex) -> Vector:
    return formulas.atan2(x.imag, x.real)


_FUNCTIONS = {
    "Acos": special.acos,
    "Acosh": special.acosh,
    "Asin": special.asin,
    "Asinh": special.asinh,
    "Atan": special.atan,
    "Atanh": special.atanh,
    "Cosh": special.cosh,
    "Digamma": special.digamma,
    "Erf": formulas.erf,
    "Erfc": special.erfc,
    "Erfinv": special.erfinv,
    "Expm1": special.expm1,
    "Inv": _reciprocal,
    "Lgamma": special.lgamma,
    "Log1p": special.log1p,
    "Ndtri": special.ndtri,
    "Reciprocal": _reciprocal,
    "Selu": special.selu,
    "Sinh": special.sinh,
    "Softplus": special.softplus,
    "Softsign": special.softsign,
    "Tan": special.tan,
}
_ON_FLOATS = {
    **{name: mapping(formula, 1, FLOATS, cost=24) for name, formula in _FUNCTIONS.items()},
    "IsFinite": mapping(lambda x: simd.abs(x) < math.inf, 1, FLOATS, np.bool_),
    "IsInf": mapping(lambda x: simd.abs(x) == math.inf, 1, FLOATS, np.bool_),
    "IsNan": mapping(lambda x: x != x, 1, FLOATS, np.bool_),
    "DivNoNan": mapping(lambda x, y: simd.where(y == 0.0, 0.0, x / y), 2, FLOATS, cost=6),
    "MulNoNan": mapping(lambda x, y: simd.where(y == 0.0, 0.0, x * y), 2, FLOATS),
    "Xdivy": mapping(lambda x, y: simd.where(x == 0.0, 0.0, x / y), 2, FLOATS, cost=6),
    "Xlogy": mapping(special.xlogy, 2, FLOATS, cost=12),
    "Xlog1py": mapping(special.xlog1py, 2, FLOATS, cost=16),
    "LeakyRelu": lambda node: unary.prepare_leaky_relu(node, number(node.options, "alpha", 0.2)),
    "Complex": _complex,
}
_ON_INTEGERS = {
    "BitwiseAnd": mapping(operator.and_, 2, INTEGERS),
    "BitwiseOr": mapping(operator.or_, 2, INTEGERS),
    "Invert": mapping(operator.invert, 1, INTEGERS),
    "LeftShift": mapping(formulas.shift_left, 2, INTEGERS),
    "PopulationCount": mapping(lambda x: simd.count_ones(x).astype(np.uint8), 1, INTEGERS, np.uint8),
}
_ON_REALS = {
    "ClipByValue": mapping(_clip, 3, REALS),
    "FloorDiv": arithmetic.dividing(_floor_divide),
    "Maximum": mapping(maximum, 2, REALS),
    "Minimum": mapping(minimum, 2, REALS),
    "Mod": arithmetic.dividing(formulas.remainder),
    "Round": mapping(_round, 1, REALS),
    "TruncateDiv": arithmetic.dividing(_truncating_divide),
    "TruncateMod": arithmetic.dividing(formulas.remainder),
}
_ON_NUMBERS: dict[str, Prepare] = {
    "Add": arithmetic.prepare_add,
    "AddV2": arithmetic.prepare_add,
    "AddN": _add_n,
    "Conj": mapping(_conjugate, 1, NUMBERS),
    "Div": arithmetic.prepare_divide,
    "Mul": arithmetic.prepare_multiply,
    "RealDiv": arithmetic.prepare_divide,
    "Sub": arithmetic.prepare_subtract,
}

OPS = [
    *(define(name, prepare, types="floats") for name, prepare in _ON_FLOATS.items()),
    *(define(name, prepare, types="integers") for name, prepare in _ON_INTEGERS.items()),
    *(define(name, prepare, types="floats, integers") for name, prepare in _ON_REALS.items()),
    *(define(name, prepare, types="floats, integers, complex") for name, prepare in _ON_NUMBERS.items()),
    define("Angle", _angle, types="complex"),
    define("Cast", _cast, types="any number"),
    define("Equal", _equality(logic.prepare_equal, False), types="any"),
    define("NotEqual", _equality(logic.prepare_not_equal, True), types="any"),
]
