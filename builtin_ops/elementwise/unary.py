"""Functions of one value, activations among them. On quantized tensors each is a table."""

import functools
import math
import operator
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ...ir.values import level_range, nonzero_scale, scale_or_zero
from ...jit import LANES, Array, simd
from ...kernels.elementwise import formulas
from ...kernels.elementwise.loops import INTERLEAVED, Formula
from ...kernels.maths.multipliers import round_half_away
from ...opkit import Node, Tensor, define
from . import tables
from .common import (
    COMPLEX,
    FLOATS,
    NUMBERS,
    REALS,
    Prepare,
    alike_inputs,
    apply,
    computed_number,
    forbid,
    mapping,
    require_family,
)
from .levels import apply_table, is_quantized, ratio_of, scale_of
from .tables import from_reals, has_extreme_scales, libm, rescaled, sampled

# From the input, the output and steps above the input's zero point, to steps above the output's.
Table: TypeAlias = Callable[[Tensor, Tensor, Array], Array]


def _prepare(node: Node, formula: Formula, table: Table, families: str, cost: float, *numbers: float) -> None:
    (x,) = node.require(1)
    if is_quantized(x):
        node.output.require_dtype(x.dtype)
        return apply_table(node, x, lambda steps: table(x, node.output, steps))
    alike_inputs(node, 1, families)
    lanes = None if cost <= 2 or x.dtype != np.float32 else INTERLEAVED if cost < 12 else 4 * LANES
    apply(node, formula, [x], *(computed_number(number, x) for number in numbers), cost=cost, lanes=lanes)


def _function(formula: Formula, table: Table, families: str = FLOATS, cost: float = 8) -> Prepare:
    return lambda node: _prepare(node, formula, table, families, cost)


def _root(formula: Formula, table: Table) -> Prepare:
    def prepare(node: Node) -> None:
        (x,) = node.require(1)
        if is_quantized(x):
            forbid(node, x, operator.lt, x.zero_point, "a quantized value is negative, so it has no square root")
        _prepare(node, formula, table, FLOATS, 8)

    return prepare


def _of_complex(formula: Formula) -> Prepare:
    def prepare(node: Node) -> None:
        (x,) = node.require(1)
        require_family(x, COMPLEX)
        node.output.require_dtype(np.finfo(x.dtype).dtype)
        apply(node, formula, [x], cost=8)

    return prepare


def _sampling(function: Callable[[Array], Array]) -> Table:
    return functools.partial(sampled, function)


def _abs_table(x: Tensor, output: Tensor, steps: Array) -> Array:
    return rescaled(np.abs(steps), ratio_of(x, output))


def _log_table(x: Tensor, output: Tensor, steps: Array) -> Array:
    if has_extreme_scales(x, output):
        return from_reals(lambda values: np.log(np.maximum(values, 0)), x, output, steps)
    lowest = np.float32(level_range(output)[0] - output.zero_point) * scale_of(output)
    return sampled(lambda values: np.where(values > 0, libm("log", values), lowest), x, output, steps)


def _sqrt_table(x: Tensor, output: Tensor, steps: Array) -> Array:
    if has_extreme_scales(x, output):
        return from_reals(np.sqrt, x, output, steps)
    return np.asarray(np.trunc(np.sqrt(scale_of(x) * steps.astype(np.float32)) / scale_of(output)))


def _rsqrt_table(x: Tensor, output: Tensor, steps: Array) -> Array:
    if has_extreme_scales(x, output):
        return from_reals(lambda values: 1 / np.sqrt(values), x, output, steps)
    if x.dtype != np.int16:
        return tables.reciprocal_sqrt(x, output, steps)
    highest = np.float32(32767) * scale_of(output)
    return sampled(lambda values: np.where(values > 0, 1 / np.sqrt(values), highest), x, output, steps)


def _logistic_table(x: Tensor, output: Tensor, steps: Array) -> Array:
    if x.dtype == np.int16 and not has_extreme_scales(x, output):
        return tables.int16_logistic(x, output, steps)
    return sampled(lambda values: 1 / (1 + libm("exp", -values)), x, output, steps)


def _tanh_table(x: Tensor, output: Tensor, steps: Array) -> Array:
    if x.dtype == np.int16 and not has_extreme_scales(x, output):
        return tables.int16_tanh(x, output, steps)
    return sampled(functools.partial(libm, "tanh"), x, output, steps)


def _hard_swish_table(x: Tensor, output: Tensor, steps: Array) -> Array:
    x.require_dtype(np.float32, np.int8, np.uint8)
    return tables.hard_swish(x, output, steps)


def prepare_clamp(node: Node, low: float, high: float) -> None:
    def table(x: Tensor, output: Tensor, steps: Array) -> Array:
        bounds = round_half_away((np.array([low, high]) / nonzero_scale(output)).astype(np.float32))
        return np.asarray(np.clip(rescaled(steps, ratio_of(x, output)), bounds[0], bounds[1]))

    _prepare(node, simd.clamp, table, REALS, 2, low, high)


def prepare_leaky_relu(node: Node, alpha: float) -> None:
    def table(x: Tensor, output: Tensor, steps: Array) -> Array:
        below = rescaled(steps, scale_or_zero(x) * abs(alpha) / nonzero_scale(output))
        return np.where(steps < 0, -below if alpha < 0 else below, rescaled(steps, ratio_of(x, output)))

    _prepare(node, formulas.leaky_relu, table, FLOATS, 2, alpha)


def prepare_gelu(node: Node, approximate: bool) -> None:
    if approximate:
        return _prepare(node, formulas.approximate_gelu, _sampling(tables.approximate_gelu), FLOATS, 12)
    _prepare(node, formulas.gelu, _sampling(tables.gelu), FLOATS, 12)


_ELU_TABLE = _sampling(lambda values: np.where(values < 0, libm("expm1", values), values))
_BYTES = "floats, quantized int8, uint8"
_LEVELS = f"{_BYTES}, int16"
OPS = [
    define("ABS", _function(simd.abs, _abs_table, REALS, 2), 5, f"integers, {_LEVELS}"),
    define("NEG", mapping(formulas.negate, 1, NUMBERS), 1, "floats, integers, complex"),
    define("SIGN", mapping(formulas.sign, 1, REALS), 2, "floats, integers"),
    define("SQUARE", mapping(formulas.square, 1, NUMBERS), 1, "floats, integers, complex"),
    define("CEIL", mapping(simd.ceil, 1, FLOATS), 1, "floats"),
    define("FLOOR", mapping(simd.floor, 1, FLOATS), 1, "floats"),
    define("ROUND", mapping(simd.rint, 1, FLOATS), 1, "floats"),
    define("SIN", _function(formulas.sin, _sampling(np.sin), cost=12), 2, _LEVELS),
    define("COS", _function(formulas.cos, _sampling(np.cos), cost=12), 2, _LEVELS),
    define("SQRT", _root(simd.sqrt, _sqrt_table), 2, _LEVELS),
    define("RSQRT", _root(formulas.reciprocal_sqrt, _rsqrt_table), 3, _LEVELS),
    define("EXP", _function(formulas.exp, _sampling(functools.partial(libm, "exp"))), 2, _LEVELS),
    define("LOG", _function(formulas.log, _log_table), 2, _LEVELS),
    define("TANH", _function(formulas.tanh, _tanh_table), 3, _LEVELS),
    define("LOGISTIC", _function(formulas.sigmoid, _logistic_table), 3, _LEVELS),
    define("ELU", _function(formulas.elu, _ELU_TABLE), 1, _LEVELS),
    define("HARD_SWISH", _function(formulas.hard_swish, _hard_swish_table, cost=2), 1, _BYTES),
    define("GELU", lambda node: prepare_gelu(node, node.options["approximate"]), 3, _LEVELS),
    define("LEAKY_RELU", lambda node: prepare_leaky_relu(node, node.options["alpha"]), 2, _LEVELS),
    define("RELU", lambda node: prepare_clamp(node, 0, math.inf), 3, f"integers, {_LEVELS}"),
    define("RELU6", lambda node: prepare_clamp(node, 0, 6), 3, f"integers, {_LEVELS}"),
    define("RELU_N1_TO_1", lambda node: prepare_clamp(node, -1, 1), 1, f"integers, {_LEVELS}"),
    define("RELU_0_TO_1", lambda node: prepare_clamp(node, 0, 1), 1, f"integers, {_LEVELS}"),
    define("REAL", _of_complex(formulas.real_part), 1, "complex"),
    define("IMAG", _of_complex(formulas.imaginary_part), 1, "complex"),
    define("COMPLEX_ABS", _of_complex(formulas.magnitude), 1, "complex"),
]
