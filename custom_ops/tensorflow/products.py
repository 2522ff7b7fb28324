"""Convolutions and matrix products."""

import math
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...builtin_ops.elementwise.common import NUMBERS, alike_inputs
from ...builtin_ops.products import convolution, matrix_product, product_shape
from ...ir import Value
from ...jit import Array, Shape
from ...opkit import Node, Tensor, define, value_of
from .. import attributes
from .composing import require_floats
from .in_numpy import in_numpy, widened
from .windows import padding_of, spatial

_TERM = r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*"


def _convolution(axes: int, node: Node, stored: Value | None = None) -> None:
    x, weights = node.require(2)
    require_floats(x, weights, node.output)
    options: dict[str, Any] = {
        "strides": spatial(node, "strides", axes),
        "dilations": spatial(node, "dilations", axes, optional=True),
        "padding": padding_of(node, axes),
    }
    convolution(node, x, weights, None, weight_axes=(axes + 1, *range(axes + 1)), stored=stored, **options)


def _depthwise(node: Node) -> None:
    x, weights = node.require(2)
    if weights.ndim != 4 or weights.shape[2:3] != x.shape[3:]:
        raise ValueError(f"the weights {weights!r} do not fit the channels of {x!r}")
    _convolution(2, node, value_of(weights).reshaped((*weights.shape[:2], 1, math.prod(weights.shape[2:]))))


def _matrix_product(node: Node, *options: str, conjugates: bool) -> None:
    x, y = alike_inputs(node, 2, NUMBERS)
    flips = [attributes.flag(node.options, name) for name in options]
    if x.dtype in (np.float32, np.float64):
        return matrix_product(node, x, y, flips[0], flips[1])

    def oriented(values: Array, flip: bool) -> Array:
        return widened((values.conj() if conjugates else values).swapaxes(-1, -2) if flip else values)

    in_numpy(node, product_shape(x, y, *flips), lambda a, b: oriented(a, flips[0]) @ oriented(b, flips[1]), x, y)


def _matmul(node: Node) -> None:
    for tensor in node.require(2):
        tensor.require_rank(2)
    _matrix_product(node, "transpose_a", "transpose_b", conjugates=False)


def _batch_matmul(node: Node) -> None:
    _matrix_product(node, "adj_x", "adj_y", conjugates=True)


def _einsum_shape(equation: str, inputs: list[Tensor]) -> Shape:
    *terms, result = re.split(",|->", equation)
    if len(terms) != len(inputs):
        raise ValueError(f"the equation {equation!r} is not for {len(inputs)} inputs")
    sizes: dict[str, int] = {}
    batches = []
    for term, x in zip(terms, inputs):
        head, dots, tail = term.partition("...")
        stop = x.ndim - len(tail)
        named = zip(head + tail, x.shape[: len(head)] + x.shape[stop:])
        if stop < len(head) or (stop > len(head) and not dots) or any(sizes.setdefault(k, n) != n for k, n in named):
            raise ValueError(f"{x!r} does not fit the equation {equation!r}")
        batches.append(x.shape[len(head) : stop])
    head, dots, tail = result.partition("...")
    try:
        batch = np.broadcast_shapes(*batches)
    except ValueError:
        raise ValueError(
            f"cannot broadcast the axes that '...' stands for in {inputs[0]!r} and {inputs[1]!r}"
        ) from None
    if len(set(head + tail) & sizes.keys()) != len(head + tail) or (batch and not dots):
        raise ValueError(f"the result of the equation {equation!r} does not follow from its inputs")
    return (*(sizes[name] for name in head), *batch, *(sizes[name] for name in tail))


def _einsum(node: Node) -> None:
    inputs, equation = alike_inputs(node, None, NUMBERS), node.options.get("equation")
    if not (
        isinstance(equation, str) and len(equation) < 256 and re.fullmatch(f"{_TERM}(,{_TERM})?->{_TERM}", equation)
    ):
        raise ValueError(f"{equation!r} is not an equation for one or two inputs")
    shape = _einsum_shape(equation, inputs)
    in_numpy(node, shape, lambda *arrays: np.einsum(equation, *map(widened, arrays), optimize=True), *inputs)


_CONVOLUTIONS: dict[str, Callable[[Node], None]] = {
    "Conv2D": partial(_convolution, 2),
    "Conv3D": partial(_convolution, 3),
    "DepthwiseConv2dNative": _depthwise,
}
_NUMBERS = "float32, float64; other floats, integers and complex in NumPy"
OPS = [
    *(define(name, prepare, types="float32, float64") for name, prepare in _CONVOLUTIONS.items()),
    *(define(f"BatchMatMul{version}", _batch_matmul, types=_NUMBERS) for version in ("", "V2", "V3")),
    define("MatMul", _matmul, types=_NUMBERS),
    define("Einsum", _einsum, types="floats, integers, complex", native=False),
]
