"""Elementwise expressions. Their operators are formulas: plain functions on vectors."""

from typing import Any, NamedTuple

from ..jit import simd
from ..kernels.elementwise import formulas
from ..kernels.elementwise.loops import Formula
from .values import Nodes, Value

# The operators that passes know.
ADD, MULTIPLY, CLAMP, LEAKY_RELU = formulas.add, formulas.multiply, simd.clamp, formulas.leaky_relu
SIGMOID, TANH, SWISH, HARD_SWISH = formulas.sigmoid, formulas.tanh, formulas.swish, formulas.hard_swish
GELU, APPROXIMATE_GELU, SOFT_CAP, SELECT = formulas.gelu, formulas.approximate_gelu, formulas.soft_cap, formulas.select
SUBTRACT, DIVIDE, NEGATE, MAXIMUM = formulas.subtract, formulas.divide, formulas.negate, formulas.maximum
SQUARE, SQUARED_DIFFERENCE, POWER = formulas.square, formulas.squared_difference, formulas.power
SQRT, RECIPROCAL_SQRT = simd.sqrt, formulas.reciprocal_sqrt


class Term(NamedTuple):
    """`formula(*sources, *parameters)`. Sources count the operands, and then the results of earlier terms."""

    formula: Formula
    sources: tuple[int, ...]
    parameters: tuple[Any, ...] = ()  # NumPy scalars, arrays and tuples of them


class Elementwise(NamedTuple):
    """The output is the last term. Operands broadcast."""

    inputs: tuple[Value, ...]
    terms: tuple[Term, ...]
    output: Value
    cost: float  # in cycles, for one vector
    lanes: int  # that go through the terms side by side
    nodes: Nodes = ()

    @property
    def outputs(self) -> tuple[Value, ...]:
        return (self.output,)
