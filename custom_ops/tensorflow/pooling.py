"""Pools and their gradients, for which `slopes` is the gradient of the pool's output."""

import functools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...builtin_ops.elementwise.common import FLOATS, REALS, require_family
from ...builtin_ops.movement.copies import fill
from ...builtin_ops.movement.operands import integers
from ...builtin_ops.reductions import pooling
from ...ir import Axis
from ...jit import LANES, Array, Shape, View
from ...kernels.reductions import window_gradients as kernels
from ...opkit import Node, Tensor, define
from ...opkit.widening import widening
from ..attributes import flag
from .composing import COMPUTED_TYPES, require_floats
from .in_numpy import in_numpy, widened
from .windows import padding_of, pool_windows, windowed_shape


def _pooled(kind: str, axes: list[Axis], values: Array) -> Array:
    """One axis at a time, which gives the same result for a box."""
    values = widened(values)
    for at, axis in enumerate(axes, 1):
        starts = (number * axis.stride - axis.pad for number in range(axis.out_size))
        windows = (values[(slice(None),) * at + (slice(max(start, 0), start + axis.window),)] for start in starts)
        values = np.stack([window.max(at) if kind == "max" else window.mean(at) for window in windows], at)
    return values


def _pool(kind: str, rank: int, inputs: int, node: Node) -> None:
    x, *given = node.require(inputs)
    require_family(x, REALS if kind == "max" else FLOATS)
    node.output.require_dtype(x.dtype)
    axes, padding = pool_windows(node, x.shape, rank, given), padding_of(node, rank)
    if rank == 2 and isinstance(padding, str) and x.dtype in (np.float32, np.int8, np.uint8, np.int16):
        down, along = axes
        return pooling.pool(
            node, kind, x, node.output, (down.window, along.window), (down.stride, along.stride), padding
        )
    in_numpy(node, windowed_shape(x.shape, axes), partial(_pooled, kind, axes), x)


def _volume(axes: Sequence[Axis]) -> tuple[Axis, ...]:
    return (Axis(1, 1), *axes)[-3:]


def _cycles(pooled: int, axes: Sequence[Axis]) -> float:
    return 2 * pooled * math.prod(min(axis.window, axis.size) for axis in axes) / LANES


def _find_maxima(node: Node, x: Tensor, axes: list[Axis], out: View | None, positions: View, stride: int) -> None:
    arguments = x.flat, out, positions.flat, _volume(axes), x.shape[-1], stride
    node.run_parallel(
        kernels.find_maxima, math.prod(positions.shape[:-2]), *arguments, cycles=_cycles(positions.size, axes)
    )


def _image_stride(node: Node, x: Tensor) -> int:
    return math.prod(x.shape[1:]) * flag(node.options, "include_batch_in_index")


def _max_pool_with_argmax(node: Node) -> None:
    (x,), (values, positions) = node.require(1, outputs=2), node.outputs
    x.require_dtype(*COMPUTED_TYPES)
    values.require_dtype(x.dtype)
    positions.require_dtype(np.int64, *[np.int32] * (x.size < 2**31))
    axes = pool_windows(node, x.shape, 2)
    for output in node.outputs:
        output.resize(windowed_shape(x.shape, axes))
    if values.size:
        _find_maxima(node, x, axes, values.flat, positions.kernel_view(), _image_stride(node, x))


def _size_gradient(
    node: Node, shape: Sequence[int], slopes: Tensor, rank: int, given: Sequence[Tensor] = ()
) -> list[Axis]:
    require_floats(slopes, node.output)
    node.output.resize(shape)
    axes = pool_windows(node, node.output.shape, rank, given)
    slopes.require_shape(windowed_shape(node.output.shape, axes))
    return axes


def _spread(node: Node, share: Callable[..., Any], slopes: Tensor, axes: list[Axis], *operands: View | Array) -> None:
    shape: Shape = node.output.shape
    arguments = slopes.flat, operands, node.output.flat, _volume(axes), shape[-1]
    node.run_parallel(kernels.spread(share), math.prod(shape[:-2]), *arguments, cycles=_cycles(slopes.size, axes))


def _max_pool_gradient(rank: int, inputs: int, node: Node) -> None:
    """As in TensorFlow, a window's slope goes to its first maximum in an image, and to every one in a volume."""
    x, pooled, slopes, *given = node.require(inputs)
    require_floats(x, pooled, slopes)
    axes = _size_gradient(node, x.shape, slopes, rank, given)
    pooled.require_shape(slopes.shape)
    if not slopes.size:
        return fill(node, node.output)
    if rank == 3:
        return _spread(node, kernels.to_every_maximum, slopes, axes, x.flat, pooled.flat)
    positions = node.scratch(slopes.shape, np.int32 if x.size < 2**31 else np.int64)
    _find_maxima(node, x, axes, None, positions, math.prod(x.shape[1:]))
    _spread(node, kernels.to_first_maximum, slopes, axes, positions.flat.readonly)


def _gradient_with_argmax(node: Node) -> None:
    x, slopes, positions = node.require(3)
    _size_gradient(node, x.shape, slopes, 2)
    positions.require_dtype(np.int32, np.int64)
    positions.require_shape(slopes.shape)
    if not slopes.size:
        return fill(node, node.output)
    batch = x.shape[0]
    arrays = (each.flat.reshape((batch, each.size // batch)) for each in (slopes, positions, node.output))
    node.run_parallel(kernels.add_at_positions, batch, *arrays, _image_stride(node, x), cycles=3 * slopes.size)


def _average_pool_gradient(rank: int, node: Node) -> None:
    shape, slopes = node.require(2)
    axes = _size_gradient(node, integers(shape), slopes, rank)
    if not slopes.size:
        return fill(node, node.output)
    starts = (np.arange(axis.out_size) * axis.stride - axis.pad for axis in axes)
    counts = (np.minimum(start + axis.window, axis.size) - np.maximum(start, 0) for start, axis in zip(starts, axes))
    shares = 1 / functools.reduce(np.multiply.outer, counts).astype(slopes.dtype)
    _spread(node, kernels.shared_equally, slopes, axes, shares.ravel())


_GRADIENTS: dict[str, Callable[[Node], None]] = {
    "AvgPool3DGrad": partial(_average_pool_gradient, 3),
    "AvgPoolGrad": partial(_average_pool_gradient, 2),
    "MaxPool3DGrad": partial(_max_pool_gradient, 3, 3),
    "MaxPoolGrad": partial(_max_pool_gradient, 2, 3),
    "MaxPoolGradV2": partial(_max_pool_gradient, 2, 5),
    "MaxPoolGradWithArgmax": _gradient_with_argmax,
}
_MAXIMA = "float32, int8, uint8, int16; other numbers, and explicit padding, in NumPy"
OPS = [
    define("AvgPool", partial(_pool, "average", 2, 1), types="float32; other floats in NumPy"),
    define("AvgPool3D", partial(_pool, "average", 3, 1), types="floats", native=False),
    define("MaxPool", partial(_pool, "max", 2, 1), types=_MAXIMA),
    define("MaxPool3D", partial(_pool, "max", 3, 1), types="floats, integers", native=False),
    define("MaxPoolV2", partial(_pool, "max", 2, 3), types=_MAXIMA),
    define("MaxPoolWithArgmax", widening(_max_pool_with_argmax), types="float16, float32, float64, integers"),
    *(define(name, widening(prepare), types="float16, float32, float64") for name, prepare in _GRADIENTS.items()),
]
