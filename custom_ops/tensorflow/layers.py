"""The layers of a network, apart from its products: biases, pools, normalization and resizing."""

import itertools
from collections.abc import Callable
from functools import partial

import numpy as np

from ...builtin_ops import resize
from ...builtin_ops.elementwise.common import FLOATS, NUMBERS, REALS, alike_inputs, apply
from ...builtin_ops.movement.operands import integers
from ...builtin_ops.reductions import pooling, softmax
from ...ir import Axis
from ...jit import Array, Shape, Vector, simd
from ...kernels.elementwise import formulas
from ...opkit import Node, Tensor, define, value_of
from ..attributes import choice, flag, number
from .in_numpy import in_numpy, widened
from .reductions import reduce
from .resampling import resize_grid
from .windows import image_windows


def _channel_axis(node: Node, x: Tensor) -> int:
    if x.ndim < 2:
        raise ValueError(f"{x!r} must have at least two axes")
    return x.ndim - 1 if choice(node.options, "data_format", "NHWC", "NDHWC", "NCHW", "NCDHW").endswith("C") else 1


def _along(x: Tensor, axis: int) -> Shape:
    """The shape in which a vector broadcasts along an axis of `x`."""
    return (x.shape[axis],) + (1,) * (x.ndim - 1 - axis)


def _bias_add(node: Node) -> None:
    x, bias = alike_inputs(node, 2, NUMBERS)
    shape = _along(x, _channel_axis(node, x))
    bias.require_shape(shape[:1])
    apply(node, formulas.add, [x, value_of(bias).reshaped(shape)])


def _bias_add_grad(node: Node) -> None:
    (x,) = node.require(1)
    reduce(node, "sum", x, set(range(x.ndim)) - {_channel_axis(node, x)}, keep_dims=False)


def _pooled(kind: str, axes: list[Axis], values: Array) -> Array:
    """One axis at a time, which gives the same result for a box."""
    values = widened(values)
    for at, axis in enumerate(axes, 1):
        starts = (number * axis.stride - axis.pad for number in range(axis.out_size))
        windows = (values[(slice(None),) * at + (slice(max(start, 0), start + axis.window),)] for start in starts)
        values = np.stack([window.max(at) if kind == "max" else window.mean(at) for window in windows], at)
    return values


def _pool(kind: str, rank: int, node: Node) -> None:
    (x,) = alike_inputs(node, 1, REALS if kind == "max" else FLOATS)
    padding = choice(node.options, "padding", "VALID", "SAME")
    axes = image_windows(node, x, "ksize", padding, axes=rank)
    if rank == 2 and x.dtype in (np.float32, np.int8, np.uint8, np.int16):
        down, along = axes
        return pooling.pool(
            node, kind, x, node.output, (down.window, along.window), (down.stride, along.stride), padding
        )
    in_numpy(node, (x.shape[0], *(axis.out_size for axis in axes), x.shape[-1]), partial(_pooled, kind, axes), x)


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


def _normalized(x: Vector, scale: Vector, offset: Vector, mean: Vector, variance: Vector, epsilon: Vector) -> Vector:
    return simd.fma(x - mean, scale / simd.sqrt(variance + epsilon), offset)


def _batch_norm(outputs: int, node: Node) -> None:
    x, *vectors = node.require(5, outputs=outputs)
    x.require_dtype(np.float32)
    for tensor in (*vectors, *node.outputs):
        tensor.require_dtype(np.float32)
    axis, epsilon = _channel_axis(node, x), np.float32(number(node.options, "epsilon", 1e-4))
    is_training, rate = flag(node.options, "is_training", True), number(node.options, "exponential_avg_factor", 1.0)
    for vector in vectors[: 2 if is_training and rate == 1 else 4]:
        vector.require_shape([x.shape[axis]])
    for reserved in node.outputs[5:]:
        reserved.set_constant(0)
    if is_training:
        return _batch_norm_in_training(node, x, vectors, axis, epsilon, rate)
    apply(node, _normalized, [x, *(value_of(vector).reshaped(_along(x, axis)) for vector in vectors)], epsilon, cost=12)
    for source, output in zip(itertools.cycle(vectors[2:]), node.outputs[1:5]):
        node.alias(source, output)


def _batch_norm_in_training(
    node: Node, x: Tensor, vectors: list[Tensor], axis: int, epsilon: np.float32, rate: float
) -> None:
    """The outputs are the result, the running mean and variance, and those of this batch."""
    others, count = tuple(set(range(x.ndim)) - {axis}), x.size // max(x.shape[axis], 1)
    node.output.resize(x.shape)
    for output in node.outputs[1:5]:
        output.resize([x.shape[axis]])

    @np.errstate(all="ignore")
    def step() -> None:
        scale, offset = (vector.data.reshape(_along(x, axis)) for vector in vectors[:2])
        mean = x.data.sum(others, np.float64, keepdims=True) / count
        centred = x.data - mean.astype(np.float32)
        variance = np.square(centred).sum(others, np.float64, keepdims=True) / count
        running = [mean.ravel(), variance.ravel() * count / max(count - 1, 1)]
        if rate != 1:
            running = [rate * new + (1 - rate) * old.data for new, old in zip(running, vectors[2:])]
        result = centred * (scale / np.sqrt(variance + epsilon)).astype(np.float32) + offset
        for output, values in zip(node.outputs, (result, *running, mean.ravel(), variance.ravel())):
            output.data[...] = values

    node.run_python(step)


def _resize(bind_resize: Callable[..., None], node: Node) -> None:
    x, size = node.require(2)
    if bind_resize is resize.resize_bilinear:
        x.require_dtype(np.float32)  # on integers the builtin rounds, and TensorFlow gives floats
    bind_resize(node, x, node.output, tuple(integers(size, 2)), resize_grid(node))


_FLOATS = "float32; other floats in NumPy"
_NORMALIZED = "float32; in NumPy with `is_training`"
OPS = [
    define("AvgPool", partial(_pool, "average", 2), types=_FLOATS),
    define("AvgPool3D", partial(_pool, "average", 3), types="floats", native=False),
    define("BiasAdd", _bias_add, types="floats, integers, complex"),
    define("BiasAddGrad", _bias_add_grad, types="floats, integers, complex"),
    define("FusedBatchNorm", partial(_batch_norm, 5), types=_NORMALIZED),
    define("FusedBatchNormV2", partial(_batch_norm, 5), types=_NORMALIZED),
    define("FusedBatchNormV3", partial(_batch_norm, 6), types=_NORMALIZED),
    define("LogSoftmax", partial(_softmax, True), types=_FLOATS),
    define("MaxPool", partial(_pool, "max", 2), types="float32, int8, uint8, int16; other numbers in NumPy"),
    define("MaxPool3D", partial(_pool, "max", 3), types="floats, integers", native=False),
    define("ResizeBilinear", partial(_resize, resize.resize_bilinear), types="float32"),
    define("ResizeNearestNeighbor", partial(_resize, resize.resize_nearest), types="float32, float16, integers"),
    define("Softmax", partial(_softmax, False), types=_FLOATS),
]
