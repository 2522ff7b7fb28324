"""Pools over the height and width of images."""

import functools

import numpy as np

from ...ir import Axis, Pool
from ...kernels.reductions.folds import Average, greatest, least
from ...opkit import Node, Output, Tensor, define, describe, value_of
from ...opkit.widening import widening
from ..quantization import activation_range, fused_clamp, quantized_activation_range
from ..windows import window
from .reduction import fold, sum_type

_FOLDS = {"max": "max", "average": "sum", "l2": "sum_of_squares"}


def _axis(size: int, filter: int, stride: int, padding: str) -> Axis:
    outputs, before = window(size, filter, stride, 1, padding)
    return Axis(size, outputs, filter, stride, pad=before)


def _bounds(activation: str, output: Tensor) -> tuple[float, float]:
    if activation == "NONE":
        return least(output.dtype), greatest(output.dtype)
    return activation_range(activation) if output.dtype.kind == "f" else quantized_activation_range(activation, output)


def pool(
    node: Node,
    kind: str,
    x: Tensor,
    output: Output,
    filter: tuple[int, int],
    strides: tuple[int, int],
    padding: str,
    activation: str = "NONE",
) -> None:
    """Size the output and describe a "max", "average" or "l2" pool of stored values. Pairs are height, then width."""
    x.require_rank(4)
    x.require_dtype(np.float32, *([] if kind == "l2" else [np.int8, np.uint8, np.int16]))
    output.require_dtype(x.dtype)
    batch, height, width, depth = x.shape
    down, along = _axis(height, filter[0], strides[0], padding), _axis(width, filter[1], strides[1], padding)
    output.resize((batch, down.out_size, along.out_size, depth))
    low, high = map(x.dtype.type, _bounds(activation, output))
    if not output.size:
        return
    count = min(height, filter[0]) * min(width, filter[1])
    total = x.dtype if kind == "max" else sum_type(x.dtype, count)
    # float32 divides integer sums exactly while they stay below 2^21.
    real = np.float32 if x.dtype.kind == "f" or count << 8 * x.dtype.itemsize < 2**21 else np.float64
    how = Average(count, real(1 / count), low, high)
    if all(axis.out_size == 1 and axis.window - axis.pad >= axis.size for axis in (down, along)):
        if kind == "average":
            return fold(node, "sum", x, output, (1, 2), total, how)
        if kind == "max" and activation == "NONE":
            return fold(node, "max", x, output, (1, 2), total, None)
    describe(node, Pool(_FOLDS[kind], value_of(x), value_of(output), (down, along), total, how))


def _prepare(kind: str, node: Node) -> None:
    (x,), options = node.require(1), node.options
    filter, strides = (options["filter_height"], options["filter_width"]), (options["stride_h"], options["stride_w"])
    pool(node, kind, x, node.output, filter, strides, options["padding"], fused_clamp(options))


_TYPES = "float32, float16, int8, uint8, int16"
OPS = [
    define("AVERAGE_POOL_2D", widening(functools.partial(_prepare, "average")), 3, _TYPES),
    define("MAX_POOL_2D", widening(functools.partial(_prepare, "max")), 3, _TYPES),
    define("L2_POOL_2D", functools.partial(_prepare, "l2"), 1, "float32"),
]
