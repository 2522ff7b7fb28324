"""Comparisons, boolean logic and selection."""

import operator

import numpy as np

from ...ir.values import scale_or_zero
from ...jit import LANES, Shape
from ...kernels.elementwise import formulas, quantized
from ...kernels.elementwise.loops import Formula
from ...opkit import Node, Tensor, define, value_of
from . import levels
from .common import BOOLS, NUMBERS, REALS, Prepare, alike_inputs, apply, broadcast_shape, mapping, require_family

_HEADROOM = 8


def _compare_levels(node: Node, compare: Formula, x: Tensor, y: Tensor) -> None:
    # LiteRT rounds both sides to 256ths. That overflows for a scale of 1, and makes all levels of a tiny one equal.
    if not 2.0 ** -(_HEADROOM + 8 * x.dtype.itemsize) <= max(scale_or_zero(x), scale_or_zero(y)) < 1:
        return apply(node, quantized.real_comparison(compare), [x, y], levels.affines(x, y), cost=8, lanes=LANES)
    alignment = levels.alignment(x, y, _HEADROOM, 1.0)
    apply(node, quantized.exact_comparison(compare), [x, y], alignment, cost=16, lanes=LANES)


def _ordering(compare: Formula) -> Prepare:
    def prepare(node: Node) -> None:
        x, y = alike_inputs(node, 2, REALS, np.bool_)
        if levels.is_quantized(x) and x.dtype != np.int16:  # LiteRT orders int16 by level
            return _compare_levels(node, compare, x, y)
        apply(node, compare, [x, y])

    return prepare


def _equality(compare: Formula, compare_strings: np.ufunc) -> Prepare:
    def prepare(node: Node) -> None:
        x, y = node.require(2)
        if x.type == y.type == "STRING":
            output = node.output
            output.require_dtype(np.bool_)
            output.resize(broadcast_shape([x, y]))
            return node.run_python(lambda: compare_strings(x.data, y.data, out=output.data))
        alike_inputs(node, 2, NUMBERS + BOOLS, np.bool_)
        if levels.is_quantized(x):
            return _compare_levels(node, compare, x, y)
        apply(node, compare, [x, y])

    return prepare


def _select(node: Node, condition_shape: Shape) -> None:
    condition, x, y = node.require(3)
    output = node.output
    condition.require_dtype(np.bool_)
    for tensor in (y, output):
        tensor.require_dtype(x.dtype)
    mask = value_of(condition).reshaped(condition_shape)
    if x.type == "STRING":
        output.resize(broadcast_shape([mask, x, y]))
        return node.run_python(lambda: output.assign(np.where(condition.data.reshape(condition_shape), x.data, y.data)))
    require_family(x, NUMBERS + BOOLS)
    apply(node, formulas.select, [mask, x, y])


def prepare_select(node: Node) -> None:
    """The condition has the shape of the values, or is a scalar, or picks along their first axis."""
    condition, x, y = node.require(3)
    if condition.size == x.size == y.size == 1:
        return _select(node, condition.shape)
    y.require_shape(x.shape)
    if condition.shape not in (x.shape, x.shape[:1], ()):
        raise ValueError(f"{condition!r} must be a scalar, or have the shape of {x!r} or of its first axis")
    _select(node, condition.shape + (1,) * (x.ndim - condition.ndim))


def prepare_select_v2(node: Node) -> None:
    _select(node, node.require(3)[0].shape)


prepare_equal, prepare_not_equal = _equality(formulas.equal, np.equal), _equality(formulas.not_equal, np.not_equal)
prepare_less, prepare_less_equal = _ordering(operator.lt), _ordering(operator.le)
prepare_greater, prepare_greater_equal = _ordering(operator.gt), _ordering(operator.ge)

_ORDERED = "floats, integers, quantized int8, uint8, int16"
_ANY = f"bool, string, complex, {_ORDERED}"
OPS = [
    define("EQUAL", prepare_equal, 5, _ANY),
    define("NOT_EQUAL", prepare_not_equal, 4, _ANY),
    define("LESS", prepare_less, 3, _ORDERED),
    define("LESS_EQUAL", prepare_less_equal, 2, _ORDERED),
    define("GREATER", prepare_greater, 3, _ORDERED),
    define("GREATER_EQUAL", prepare_greater_equal, 3, _ORDERED),
    define("LOGICAL_AND", mapping(operator.and_, 2, BOOLS), 1, "bool"),
    define("LOGICAL_OR", mapping(operator.or_, 2, BOOLS), 1, "bool"),
    define("LOGICAL_NOT", mapping(operator.invert, 1, BOOLS), 1, "bool"),
    define("SELECT", prepare_select, 4, _ANY),
    define("SELECT_V2", prepare_select_v2, 2, _ANY),
]
