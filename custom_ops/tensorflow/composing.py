"""Describes an op as several instructions, with values in scratch between them."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...builtin_ops.elementwise.common import broadcast_shape
from ...ir import Copy, Elementwise, Layout, Reduce, Term, Value
from ...jit import LANES, Shape
from ...kernels.elementwise.loops import Formula
from ...kernels.reductions.folds import Quotient
from ...opkit import Node, Output, Tensor, describe, value_of

COMPUTED_TYPES = ("f4", "f8", *(f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)))  # as they are stored


def require_floats(*tensors: Tensor) -> None:
    """All float32, or all float64."""
    tensors[0].require_dtype(np.float32, np.float64)
    for tensor in tensors:
        tensor.require_dtype(tensors[0].dtype)


def target(node: Node, shape: Shape, dtype: DTypeLike, into: Output | None = None) -> Value:
    """Scratch, or an output that has its size, in this shape."""
    return value_of(node.scratch(shape, dtype)) if into is None else value_of(into).reshaped(shape)


def computed(
    node: Node, formula: Formula, operands: list[Value], *parameters: Any, cost: float = 2, into: Output | None = None
) -> Value:
    result = target(node, broadcast_shape(operands), operands[0].dtype, into)
    terms = (Term(formula, tuple(range(len(operands))), parameters),)
    describe(node, Elementwise(tuple(operands), terms, result, cost, LANES))
    return result


def folded(node: Node, fold: str, x: Value, axes: Collection[int], into: Output | None = None) -> Value:
    """The "sum", "mean" or "max" of floats that are not empty. The axes stay, with a size of 1."""
    result = target(node, tuple(1 if at in axes else size for at, size in enumerate(x.shape)), x.dtype, into)
    divisor = Quotient(math.prod(x.shape[at] for at in axes)) if fold == "mean" else None
    describe(node, Reduce("sum" if divisor else fold, x, result, tuple(sorted(axes)), x.dtype, divisor))
    return result


def gathered(node: Node, x: Value, taken: Layout, into: Output | None = None) -> Value:
    """Some elements, side by side."""
    if into is None and taken.is_dense and taken.size == x.size:
        return x.reshaped(taken.shape)
    result = target(node, taken.shape, x.dtype, into)
    describe(node, Copy(x, taken, result, Layout.dense(taken.shape)))
    return result
