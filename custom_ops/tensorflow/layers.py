"""The simple layers of a network: biases, softmax and resizing."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...builtin_ops import resize
from ...builtin_ops.elementwise.common import FLOATS, NUMBERS, alike_inputs, apply
from ...builtin_ops.movement.operands import integers
from ...builtin_ops.reductions import softmax
from ...jit import Array, Shape
from ...kernels.elementwise import formulas
from ...opkit import Node, Tensor, define, value_of
from ..attributes import choice
from .in_numpy import in_numpy, widened
from .reductions import reduce
from .resampling import resize_grid


def channel_axis(node: Node, x: Tensor) -> int:
    if x.ndim < 2:
        raise ValueError(f"{x!r} must have at least two axes")
    return x.ndim - 1 if choice(node.options, "data_format", "NHWC", "NDHWC", "NCHW", "NCDHW").endswith("C") else 1


def along(x: Tensor, axis: int) -> Shape:
    """The shape in which a vector broadcasts along an axis of `x`."""
    return (x.shape[axis],) + (1,) * (x.ndim - 1 - axis)


def _bias_add(node: Node) -> None:
    x, bias = alike_inputs(node, 2, NUMBERS)
    shape = along(x, channel_axis(node, x))
    bias.require_shape(shape[:1])
    apply(node, formulas.add, [x, value_of(bias).reshaped(shape)])


def _bias_add_grad(node: Node) -> None:
    (x,) = node.require(1)
    reduce(node, "sum", x, set(range(x.ndim)) - {channel_axis(node, x)}, keep_dims=False)


def _log_softmax_of(values: Array) -> Array:
    shifted = widened(values) - values.max(-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)))


def _softmax(is_log: bool, node: Node) -> None:
    (x,) = alike_inputs(node, 1, FLOATS)
    if not x.ndim:
        raise ValueError(f"{x!r} must have at least one axis")
    if x.dtype != np.float32:
        in_numpy(node, x.shape, _log_softmax_of if is_log else lambda values: np.exp(_log_softmax_of(values)), x)
    elif is_log:
        softmax.log_softmax(node, x, node.output)
    else:
        softmax.softmax(node, x, node.output)


def _resize(bind_resize: Callable[..., None], node: Node) -> None:
    x, size = node.require(2)
    if bind_resize is resize.resize_bilinear:
        x.require_dtype(np.float32)  # on integers the builtin rounds, and TensorFlow gives floats
    bind_resize(node, x, node.output, tuple(integers(size, 2)), resize_grid(node))


_FLOATS = "float32; other floats in NumPy"
OPS = [
    define("BiasAdd", _bias_add, types="floats, integers, complex"),
    define("BiasAddGrad", _bias_add_grad, types="floats, integers, complex"),
    define("LogSoftmax", partial(_softmax, True), types=_FLOATS),
    define("ResizeBilinear", partial(_resize, resize.resize_bilinear), types="float32"),
    define("ResizeNearestNeighbor", partial(_resize, resize.resize_nearest), types="float32, float16, integers"),
    define("Softmax", partial(_softmax, False), types=_FLOATS),
]
