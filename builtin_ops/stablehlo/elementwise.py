"""StableHLO's elementwise ops."""

import dataclasses
import operator

import numpy as np

from ...jit import simd
from ...kernels.elementwise import formulas
from ...kernels.elementwise.loops import Formula
from ...kernels.ranking.sort import in_total_order
from ...opkit import Node, define
from ..elementwise import arithmetic, conversion, logic, unary
from ..elementwise.common import (
    BOOLS,
    FLOATS,
    INTEGERS,
    NUMBERS,
    REALS,
    Prepare,
    alike_inputs,
    apply,
    family_of,
    mapping,
)

# The formula for each fold of numbers, and for that of bools. As in LiteRT, "max" and "min" keep their first operand
# if either is NaN.
FORMULAS: dict[str, tuple[Formula, Formula]] = {
    "sum": (formulas.add, operator.or_),
    "difference": (formulas.subtract, operator.xor),
    "product": (formulas.multiply, operator.and_),
    "max": (simd.maximum, operator.or_),
    "min": (simd.minimum, operator.and_),
    "all": (operator.and_, operator.and_),
    "any": (operator.or_, operator.or_),
}
FAMILIES = {
    "sum": NUMBERS + BOOLS,
    "difference": NUMBERS,
    "product": NUMBERS + BOOLS,
    "max": REALS + BOOLS,
    "min": REALS + BOOLS,
    "all": INTEGERS + BOOLS,
    "any": INTEGERS + BOOLS,
}

_DIRECTIONS: dict[str, Formula] = {
    "EQ": formulas.equal,
    "NE": formulas.not_equal,
    "GE": operator.ge,
    "GT": operator.gt,
    "LE": operator.le,
    "LT": operator.lt,
}

# The builtins that do the same, and have no options.
_BUILTINS = {op.name: op for module in (arithmetic, conversion, logic, unary) for op in module.OPS}
_SAME_AS = {
    "ABS": "ABS",
    "CONVERT": "CAST",
    "COSINE": "COS",
    "EXPONENTIAL": "EXP",
    "FLOOR": "FLOOR",
    "LOG": "LOG",
    "LOGISTIC": "LOGISTIC",
    "NEGATE": "NEG",
    "POWER": "POW",
    "RSQRT": "RSQRT",
    "SELECT": "SELECT_V2",
    "TANH": "TANH",
}


def _combining(fold: str) -> Prepare:
    """As in LiteRT, it works on stored values, whatever their quantization."""

    def prepare(node: Node) -> None:
        x, y = alike_inputs(node, 2, FAMILIES[fold])
        apply(node, FORMULAS[fold][x.dtype == np.bool_], [x, y])

    return prepare


def _compare(node: Node) -> None:
    direction = node.options["comparison_direction"]
    if direction not in _DIRECTIONS:
        raise ValueError(f"the comparison direction is {direction}; it must be one of {', '.join(_DIRECTIONS)}")
    x, y = alike_inputs(node, 2, (NUMBERS if direction in ("EQ", "NE") else REALS) + BOOLS, np.bool_)
    is_total = node.options["compare_type"] == "FLOAT_TOTAL_ORDER" and family_of(x) == FLOATS
    formula = _DIRECTIONS[direction]
    apply(node, in_total_order(formula) if is_total or x.dtype == np.bool_ else formula, [x, y])


def _clamp(node: Node) -> None:
    low, x, high = alike_inputs(node, 3, REALS)
    apply(node, formulas.clamp, [x, low, high])


_ORDERED = "floats, integers, bool"
_NUMBERS = "floats, integers, complex"
OPS = [
    define("STABLEHLO_ADD", _combining("sum"), 1, f"{_NUMBERS}, bool"),
    define("STABLEHLO_SUBTRACT", _combining("difference"), 1, _NUMBERS),
    define("STABLEHLO_MULTIPLY", _combining("product"), 1, f"{_NUMBERS}, bool"),
    define("STABLEHLO_DIVIDE", arithmetic.prepare_divide, 1, _NUMBERS),
    define("STABLEHLO_REMAINDER", arithmetic.dividing(formulas.remainder), 1, "floats, integers"),
    define("STABLEHLO_MAXIMUM", _combining("max"), 1, _ORDERED),
    define("STABLEHLO_MINIMUM", _combining("min"), 1, _ORDERED),
    define("STABLEHLO_AND", _combining("all"), 1, "integers, bool"),
    define("STABLEHLO_OR", _combining("any"), 1, "integers, bool"),
    define("STABLEHLO_SHIFT_LEFT", mapping(formulas.shift_left_or_zero, 2, INTEGERS), 1, "integers"),
    define("STABLEHLO_CBRT", mapping(formulas.from_libm("cbrt"), 1, FLOATS, cost=200), 1, "floats"),
    define("STABLEHLO_CLAMP", _clamp, 1, "floats, integers"),
    define("STABLEHLO_COMPARE", _compare, 1, f"{_NUMBERS}, bool"),
    *(
        dataclasses.replace(_BUILTINS[builtin], name=f"STABLEHLO_{name}", versions=range(1, 2))
        for name, builtin in _SAME_AS.items()
    ),
]
