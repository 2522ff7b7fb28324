"""Arithmetic on two or more broadcast inputs."""

import math
import operator
from collections.abc import Callable

import numpy as np

from ...ir import Elementwise, Role, Term
from ...ir.values import nonzero_scale, scale_or_zero
from ...jit import LANES
from ...kernels.elementwise import formulas, quantized
from ...kernels.elementwise.loops import Formula
from ...kernels.maths.multipliers import MOST_MULTIPLIER
from ...opkit import Node, Options, Tensor, define, describe, value_of
from ..quantization import activation_range, fused_clamp
from . import levels, tables
from .common import (
    FLOATS,
    INTEGERS,
    NUMBERS,
    REALS,
    Prepare,
    alike_inputs,
    apply,
    computed_number,
    forbid,
    mapping,
)
from .levels import apply_to_reals, is_quantized, ratio_of, scaling, target_of, zero_points

_EXACT_COST = 24
_MOST_FLOAT_WEIGHT = 64  # output steps for one input step; beyond it, rounding errors would show
_MOST_TERMS = 8  # that one kernel adds
_SMALL_POWERS: dict[float, Formula] = {1: formulas.identity, 2: formulas.square, 3: formulas.cube}


def _apply_plain(node: Node, formula: Formula, x: Tensor, y: Tensor, activation: str, cost: float = 2) -> None:
    if activation == "NONE":
        return apply(node, formula, [x, y], cost=cost)
    if x.dtype.kind == "c":
        raise ValueError(f"it cannot fuse the activation {activation} on complex numbers")
    bounds = tuple(computed_number(bound, x) for bound in activation_range(activation))
    apply(node, formula, [x, y], cost=cost, clamp=bounds)


def _forbid_zero_divisors(node: Node, y: Tensor, zero: int = 0) -> None:
    if y.dtype.kind in "iu":
        forbid(node, y, operator.eq, zero, "division by zero")


def _shifts_to_output(x: Tensor, y: Tensor, output: Tensor) -> tuple[np.int32, ...] | None:
    """If all scales are powers of two and a right shift of at most one input aligns them, the shift of each."""
    powers = [math.log2(nonzero_scale(tensor)) for tensor in (x, y, output)]
    shifts = [round(powers[2]) - round(power) for power in powers[:2]]
    whole = all(abs(power - round(power)) < 1e-3 for power in powers)
    if not whole or any(zero_points(x, y, output)) or min(shifts) != 0 or max(shifts) > 30:
        return None
    return tuple(map(np.int32, shifts))


def _unit(x: Tensor, y: Tensor) -> float:
    """The scale on which fixed point aligns two inputs, before it adds headroom."""
    return 2 * max(nonzero_scale(x), nonzero_scale(y))


def _prepare_sum(node: Node, sign: int, activation: str, shifts_int16: bool) -> None:
    x, y = alike_inputs(node, 2, NUMBERS)
    formula = formulas.add if sign > 0 else formulas.subtract
    if not is_quantized(x):
        return _apply_plain(node, formula, x, y, activation)
    output = node.output
    target, weights = target_of(output, activation), (ratio_of(x, output), sign * ratio_of(y, output))
    if not node.reference and max(map(abs, weights)) <= _MOST_FLOAT_WEIGHT:
        offset = output.zero_point - weights[0] * x.zero_point - weights[1] * y.zero_point
        return apply(node, quantized.weighted_sum, [x, y], tuple(map(np.float32, weights)), np.float32(offset), target)
    if shifts_int16 and x.dtype == np.int16 and (shifts := _shifts_to_output(x, y, output)):
        return apply(node, quantized.shifted_sum, [x, y], shifts, np.int32(sign), target)
    headroom, unit = 15 if x.dtype == np.int16 else 20, _unit(x, y)
    if (ratio := unit / 2**headroom / nonzero_scale(output)) >= 1:
        return apply_to_reals(node, formula, x, y, target)
    exact = levels.alignment(x, y, headroom, unit), np.int32(sign), scaling(ratio), target
    apply(node, quantized.exact_sum, [x, y], *exact, cost=_EXACT_COST, lanes=LANES)


def prepare_add(node: Node, activation: str = "NONE") -> None:
    _prepare_sum(node, 1, activation, bool(node.options.get("pot_scale_int16")))


def prepare_subtract(node: Node, activation: str = "NONE") -> None:
    _prepare_sum(node, -1, activation, bool(node.options.get("pot_scale_int16")))


def _product_ratio(x: Tensor, y: Tensor, output: Tensor) -> float:
    return min(scale_or_zero(x) * scale_or_zero(y) / nonzero_scale(output), MOST_MULTIPLIER)


def prepare_multiply(node: Node, activation: str = "NONE") -> None:
    x, y = node.require(2)
    output = node.output
    if x.dtype == y.dtype == np.int16 and output.dtype in (np.int8, np.uint8):
        return apply(node, quantized.fraction_product, [x, y], target_of(output, activation))
    alike_inputs(node, 2, NUMBERS)
    if not is_quantized(x):
        return _apply_plain(node, formulas.multiply, x, y, activation)
    ratio, target = _product_ratio(x, y, output), target_of(output, activation)
    if node.reference:
        exact = zero_points(x, y), scaling(ratio), target
        return apply(node, quantized.exact_product, [x, y], *exact, cost=_EXACT_COST, lanes=LANES)
    apply(node, quantized.product, [x, y], zero_points(x, y), np.float32(ratio), target)


def prepare_divide(node: Node, activation: str = "NONE") -> None:
    """Integers round towards zero."""
    x, y = alike_inputs(node, 2, NUMBERS)
    _forbid_zero_divisors(node, y, y.zero_point if is_quantized(x) else 0)
    if not is_quantized(x):
        return _apply_plain(node, formulas.divide, x, y, activation, cost=6)
    # The divisor takes up to 16 bits off the ratio.
    ratio = min(scale_or_zero(x) / (nonzero_scale(y) * nonzero_scale(node.output)), MOST_MULTIPLIER * 2**16)
    target = target_of(node.output, activation)
    if node.reference and ratio <= MOST_MULTIPLIER:
        reciprocals = node.memo("reciprocals", (), lambda: tables.reciprocals(1 << 8 * y.dtype.itemsize))
        exact = zero_points(x, y), reciprocals, scaling(ratio), target
        return apply(node, quantized.exact_quotient, [x, y], *exact, cost=2 * _EXACT_COST, lanes=LANES)
    apply(node, quantized.quotient, [x, y], zero_points(x, y), np.float32(ratio), target, cost=6)


def prepare_squared_difference(node: Node) -> None:
    x, y = alike_inputs(node, 2, REALS)
    if not is_quantized(x):
        return apply(node, formulas.squared_difference, [x, y])
    output, unit = node.output, _unit(x, y)
    root, ratio = math.sqrt(nonzero_scale(output)), unit * unit / 2**14 / nonzero_scale(output)
    # With a finer output than this, LiteRT's seven extra bits are off by more than a step.
    if unit <= 2 * root and (x.dtype == np.int16 or not node.reference):
        weights = scale_or_zero(x) / root, -scale_or_zero(y) / root
        offset = np.float32(-weights[0] * x.zero_point - weights[1] * y.zero_point)
        return apply(node, quantized.squared_sum, [x, y], tuple(map(np.float32, weights)), offset, target_of(output))
    if x.dtype == np.int16 or ratio >= 1:
        return apply_to_reals(node, formulas.squared_difference, x, y, target_of(output))
    exact = levels.alignment(x, y, 7, unit), scaling(ratio), target_of(output)
    apply(node, quantized.exact_squared_difference, [x, y], *exact, cost=_EXACT_COST, lanes=LANES)


def prepare_prelu(node: Node) -> None:
    x, slope = node.require(2)
    if not is_quantized(x):
        apply(node, formulas.leaky_relu, alike_inputs(node, 2, FLOATS))
    else:
        output = node.output
        output.require_dtype(x.dtype)
        slope.require_dtype(np.int8 if x.dtype == np.int16 else x.dtype)
        ratios = min(ratio_of(x, output), MOST_MULTIPLIER), _product_ratio(x, slope, output)
        if node.reference:
            exact = zero_points(x, slope), tuple(map(scaling, ratios)), target_of(output)
            apply(node, quantized.exact_prelu, [x, slope], *exact, cost=_EXACT_COST, lanes=LANES)
        else:
            rounded = zero_points(x, slope), tuple(map(np.float32, ratios)), target_of(output)
            apply(node, quantized.prelu, [x, slope], *rounded, cost=4)
    if node.output.shape != x.shape:
        raise ValueError(f"{slope!r} must broadcast to the shape of {x!r}")


def prepare_power(node: Node) -> None:
    x, y = alike_inputs(node, 2, REALS)
    if y.dtype.kind == "i":
        forbid(node, y, operator.lt, 0, "an integer cannot be raised to a negative power")
    if y.is_constant and y.size == 1 and y.ndim <= x.ndim and (formula := _SMALL_POWERS.get(y.value.item())):
        return apply(node, formula, [x])
    apply(node, formulas.power, [x, y], cost=40)


def dividing(formula: Formula) -> Prepare:
    """The prepare function of a formula that must not be given an integer divisor of zero."""

    def prepare(node: Node) -> None:
        x, y = alike_inputs(node, 2, REALS)
        _forbid_zero_divisors(node, y)
        apply(node, formula, [x, y], cost=16)

    return prepare


def prepare_add_n(node: Node) -> None:
    first, *others = alike_inputs(node, None, NUMBERS)
    if is_quantized(first):
        raise ValueError(f"{first!r} is quantized, and it adds plain numbers")
    for tensor in others:
        tensor.require_shape(first.shape)
    terms = [value_of(tensor) for tensor in (first, *others)]
    while first.size and len(terms) > _MOST_TERMS:
        subtotal, total = (
            value_of(node.scratch(first.shape, first.dtype)),
            Term(formulas.add_all, tuple(range(_MOST_TERMS))),
        )
        describe(node, Elementwise(tuple(terms[:_MOST_TERMS]), (total,), subtotal, _MOST_TERMS, LANES))
        terms[:_MOST_TERMS] = [subtotal]
    apply(node, formulas.add_all, terms, cost=len(terms))


def _add_role(options: Options) -> Role:
    return "add" if fused_clamp(options) == "NONE" else None


def _with_activation(prepare: Callable[[Node, str], None]) -> Prepare:
    return lambda node: prepare(node, fused_clamp(node.options))


prepare_floor_divide, prepare_floor_modulo = dividing(formulas.floor_divide), dividing(formulas.floor_modulo)
prepare_maximum, prepare_minimum = mapping(formulas.maximum, 2, REALS), mapping(formulas.minimum, 2, REALS)

_QUANTIZED = "quantized int8, uint8, int16"
OPS = [
    define("ADD", _with_activation(prepare_add), 6, f"floats, integers, complex, {_QUANTIZED}", role=_add_role),
    define("SUB", _with_activation(prepare_subtract), 5, f"floats, integers, complex, {_QUANTIZED}"),
    define("MUL", _with_activation(prepare_multiply), 8, f"floats, integers, complex, {_QUANTIZED}"),
    define("DIV", _with_activation(prepare_divide), 2, f"floats, integers, complex, {_QUANTIZED}"),
    define("SQUARED_DIFFERENCE", prepare_squared_difference, 2, f"floats, integers, {_QUANTIZED}"),
    define("PRELU", prepare_prelu, 1, f"floats, {_QUANTIZED}"),
    define("MAXIMUM", prepare_maximum, 4, f"floats, integers, {_QUANTIZED}"),
    define("MINIMUM", prepare_minimum, 4, f"floats, integers, {_QUANTIZED}"),
    define("ADD_N", prepare_add_n, 1, "floats, integers, complex"),
    define("POW", prepare_power, 1, "floats, integers"),
    define("FLOOR_DIV", prepare_floor_divide, 3, "floats, integers"),
    define("FLOOR_MOD", prepare_floor_modulo, 2, "floats, integers"),
    define("ATAN2", mapping(formulas.atan2, 2, FLOATS, cost=16), 1, "floats"),
    define("BITWISE_XOR", mapping(operator.xor, 2, INTEGERS), 1, "integers"),
    define("RIGHT_SHIFT", mapping(formulas.shift_right, 2, INTEGERS), 1, "integers"),
]
