"""Convolutions and matrix products."""

import math
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...builtin_ops.elementwise.binding import NUMBERS, alike_inputs
from ...builtin_ops.movement.operands import integers
from ...builtin_ops.products.layer import Layer
from ...builtin_ops.products.ops import Product, convolution, matrix_product
from ...builtin_ops.windows import window
from ...jit import Array, Shape
from ...opkit import Node, Tensor, define
from .. import attributes
from .in_numpy import in_numpy, widened
from .windows import spatial

_TERM = r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*"


def _windows(node: Node, axes: int, *paddings: str) -> dict[str, Any]:
    return {
        "strides": spatial(node, "strides", axes),
        "dilations": spatial(node, "dilations", axes, optional=True),
        "padding": attributes.choice(node.options, "padding", "VALID", "SAME", *paddings),
    }


def _require_floats(*tensors: Tensor) -> None:
    tensors[0].require_dtype(np.float32, np.float64)
    for tensor in tensors:
        tensor.require_dtype(tensors[0].dtype)


def _convolution(axes: int, arrange: Callable[[Array], Array], node: Node) -> Layer:
    x, weights = node.require(2)
    _require_floats(x, weights, node.output)
    options = _windows(node, axes, "EXPLICIT")
    if options["padding"] != "EXPLICIT":
        return convolution(node, x, weights, None, arrange=arrange, **options)
    options["padding"] = "SAME"  # it fits any input, and its geometry is replaced below
    layer = convolution(node, x, weights, None, arrange=arrange, **options)
    amounts = attributes.integers(node.options, "explicit_paddings", 0, 1 << 16)
    if len(amounts) != 2 * x.ndim or any(amounts[:2] + amounts[-2:]):
        raise ValueError(f"the paddings {list(amounts)} must be a pair for each axis, and 0 for batch and channels")
    padded = []
    for axis, before, after in zip(layer.axes, amounts[2::2], amounts[3::2]):
        count, _ = window(before + axis.size + after, axis.window, axis.stride, axis.dilation, "VALID")
        padded.append(axis._replace(out_size=count, pad=before))
    node.output.resize((layer.batch, *(axis.out_size for axis in padded), layer.columns))
    return layer._replace(axes=tuple(padded))


def _columns_first(weights: Array) -> Array:
    return np.moveaxis(weights, -1, 0)


def _depthwise(node: Node) -> Layer:
    x, weights = node.require(2)
    if weights.shape[2:3] != x.shape[3:]:
        raise ValueError(f"the weights {weights!r} do not fit the channels of {x!r}")
    return _convolution(2, lambda w: _columns_first(w.reshape(*w.shape[:2], 1, math.prod(w.shape[2:]))), node)


def _transposed(axes: int, node: Node) -> Layer:
    sizes, weights, x = node.require(3)
    _require_floats(x, weights, node.output)
    arrange = partial(np.moveaxis, source=-2, destination=0)
    return convolution(
        node, x, weights, None, arrange=arrange, out_shape=integers(sizes, x.ndim), **_windows(node, axes)
    )


def _matrix_product(node: Node, *options: str, conjugates: bool) -> None:
    x, y = alike_inputs(node, 2, NUMBERS)
    flips = [attributes.flag(node.options, name) for name in options]
    layer = matrix_product(node, x, y, flips[0], flips[1])
    if x.dtype in (np.float32, np.float64):
        return Product(lambda _: layer).prepare(node)

    def oriented(values: Array, flip: bool) -> Array:
        return widened((values.conj() if conjugates else values).swapaxes(-1, -2) if flip else values)

    in_numpy(node, node.output.shape, lambda a, b: oriented(a, flips[0]) @ oriented(b, flips[1]), x, y)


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


_DESCRIBERS: dict[str, Callable[[Node], Layer]] = {
    "Conv2D": partial(_convolution, 2, _columns_first),
    "Conv3D": partial(_convolution, 3, _columns_first),
    "Conv2DBackpropInput": partial(_transposed, 2),
    "Conv3DBackpropInputV2": partial(_transposed, 3),
    "DepthwiseConv2dNative": _depthwise,
}
_NUMBERS = "float32, float64; other floats, integers and complex in NumPy"
OPS = [
    *(define(name, partial(Product, describe), types="float32, float64") for name, describe in _DESCRIBERS.items()),
    *(define(f"BatchMatMul{version}", _batch_matmul, types=_NUMBERS) for version in ("", "V2", "V3")),
    define("MatMul", _matmul, types=_NUMBERS),
    define("Einsum", _einsum, types="floats, integers, complex", native=False),
]
