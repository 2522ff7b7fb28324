"""The gradients of convolutions.

A filter is [*window, channels of a group, columns], and `slopes` is the output's gradient.
"""

import functools
import math
from collections.abc import Callable
from functools import partial

from ...builtin_ops.movement.copies import fill
from ...builtin_ops.movement.operands import integers
from ...ir import Axis, Layout, Product, Value
from ...jit import LANES, Shape, ceil_div
from ...kernels.elementwise import formulas
from ...kernels.reductions import window_gradients as kernels
from ...opkit import Node, Tensor, define, describe, value_of
from ...opkit.widening import widening
from .composing import computed, folded, gathered, require_floats, target
from .windows import padded_for, sliding, windowed_shape

_LEAST_DEPTH = 512  # of the products that make a filter's gradient
_PATCH_VALUES = 1 << 17  # of one pass, if its images allow
_MOST_PASSES = 16


def _size_output(node: Node, given: Tensor, rank: int) -> Shape:
    node.output.resize(integers(given, rank))
    return node.output.shape


def _windows(node: Node, images: Shape, filter: Shape, slopes: Tensor, columns: int) -> list[Axis]:
    windows = sliding(node, images, filter[:-2], "dilations")
    if slopes.shape != windowed_shape(images, windows, columns):
        raise ValueError(f"a filter of {list(filter)} does not convolve the shape {list(images)} to {slopes!r}")
    return windows


def _groups(images: Shape, filter: Shape) -> int:
    groups = images[-1] // filter[-2] if filter[-2] else 1
    if not groups or groups * filter[-2] != images[-1] or filter[-1] % groups:
        raise ValueError(f"a filter of {list(filter)} does not fit {images[-1]} channels")
    return groups


def _input_gradient(axes: int, node: Node) -> None:
    """A transposed convolution."""
    given, weights, slopes = node.require(3)
    require_floats(slopes, weights, node.output)
    for tensor in (weights, slopes):
        tensor.require_rank(axes + 2)
    *_, width, columns = weights.shape
    if axes == given.size == 2:
        node.output.resize(shape := (slopes.shape[0], *integers(given), width))
    else:
        shape = _size_output(node, given, axes + 2)
    groups, windows = _groups(shape, weights.shape), _windows(node, shape, weights.shape, slopes, columns)
    if not (slopes.size and node.output.size):
        return fill(node, node.output)
    by_group = Layout.dense((weights.size // (width * columns), width, groups, columns // groups)).transposed(
        (0, 2, 1, 3)
    )
    stored = gathered(node, value_of(weights), by_group) if groups > 1 else value_of(weights)
    operands = value_of(slopes), stored.reshaped((*weights.shape[:-2], shape[-1], columns // groups))
    turned = tuple(axis._replace(size=axis.out_size, out_size=axis.size) for axis in windows)
    sizes, order = (shape[0], columns, shape[-1]), (axes, *range(axes), axes + 1)
    describe(node, Product(*operands, None, value_of(node.output), *sizes, order, turned, groups, transposed=True))


def _chunks(pixels: Layout, least: int) -> tuple[Layout, Layout]:
    """Cuts the pixels into equal runs of `least` or more. The results have the axes across runs, and within one."""
    shape, strides, _ = pixels
    for at in reversed(range(len(shape))):
        wanted = ceil_div(least, math.prod(shape[at + 1 :]))
        if shape[at] >= wanted:
            part = next((part for part in range(wanted, 4 * wanted) if shape[at] % part == 0), shape[at])
            across = Layout((*shape[:at], shape[at] // part), (*strides[:at], strides[at] * part))
            return across, Layout((part, *shape[at + 1 :]), strides[at:])
    return Layout((), ()), pixels


def _patch_products(node: Node, images: Value, slopes: Value, windows: list[Axis], groups: int) -> Value:
    """The patches of padded images times their slopes, as [1, groups, rows, columns of a group]."""
    *taps, width, columns = node.output.shape
    rows, columns = node.output.size // columns, columns // groups
    image, *steps, _ = Layout.dense(images.shape).strides
    pixels = Layout(slopes.shape[:-1], (image, *(step * axis.stride for step, axis in zip(steps, windows))))
    across, within = _chunks(pixels, max(_LEAST_DEPTH, 2 * columns))
    tap_steps = (step * axis.dilation for step, axis in zip(steps, windows))
    taken = Layout(
        (*across.shape, groups, *taps, width, *within.shape), (*across.strides, width, *tap_steps, 1, *within.strides)
    )
    stack, depth = (across.size, groups), within.size
    patches = gathered(node, images, taken).reshaped((*stack, rows, depth))
    matrices = gathered(node, slopes, Layout.dense((across.size, depth, groups, columns)).transposed((0, 2, 1, 3)))
    sums = target(node, (*stack, rows, columns), images.dtype)
    describe(node, Product(patches, matrices, None, sums, rows, depth, columns, (0, 1, 3, 2), stacks=(stack, stack)))
    return folded(node, "sum", sums, [0]) if across.size > 1 else sums


def _images(batch: Value, first: int, count: int) -> Value:
    count, size = min(count, batch.shape[0] - first), batch.size // batch.shape[0]
    return batch.over(batch.view.window(first * size, count * size).reshape((count, *batch.shape[1:])))


def _filter_gradient(axes: int, node: Node) -> None:
    """It takes a few images at a time, as their patches are many times their size."""
    x, given, slopes = node.require(3)
    require_floats(x, slopes, node.output)
    x.require_rank(axes + 2)
    columns = (shape := _size_output(node, given, axes + 2))[-1]
    groups, windows = _groups(x.shape, shape), _windows(node, x.shape, shape, slopes, columns)
    if not (x.size and slopes.size):
        return fill(node, node.output)
    padded, rows, batch = value_of(padded_for(node, x, windows)), node.output.size // columns, x.shape[0]
    pixels = max(_LEAST_DEPTH, 2 * columns, _PATCH_VALUES // (rows * groups))
    count = max(ceil_div(pixels, math.prod(slopes.shape[1:-1])), ceil_div(batch, _MOST_PASSES))
    parts = (
        _patch_products(node, _images(padded, first, count), _images(value_of(slopes), first, count), windows, groups)
        for first in range(0, batch, count)
    )
    total = functools.reduce(lambda total, part: computed(node, formulas.add, [total, part]), parts)
    gathered(node, total, Layout.dense((groups, rows, columns // groups)).transposed((1, 0, 2)), node.output)


def _depthwise_windows(node: Node, images: Shape, filter: Shape, slopes: Tensor) -> list[Axis]:
    """A depthwise filter is [height, width, channels, multiplier]."""
    if len(filter) != 4 or filter[2:3] != images[3:]:
        raise ValueError(f"a filter of {list(filter)} does not fit the shape {list(images)}")
    return _windows(node, images, filter, slopes, filter[2] * filter[3])


def _depthwise_input_gradient(node: Node) -> None:
    given, weights, slopes = node.require(3)
    require_floats(slopes, weights, node.output)
    shape = _size_output(node, given, 4)
    windows, multiplier = _depthwise_windows(node, shape, weights.shape, slopes), weights.shape[-1]
    if not (slopes.size and node.output.size):
        return fill(node, node.output)
    sums = target(node, (*shape, multiplier), slopes.dtype, node.output if multiplier == 1 else None)
    arguments = slopes.flat, (weights.flat,), sums.target, (Axis(1, 1), *windows), slopes.shape[-1]
    cycles = 2 * slopes.size * math.prod(weights.shape[:2]) / LANES
    node.run_parallel(kernels.spread(kernels.weighted), shape[0] * shape[1], *arguments, cycles=cycles)
    if multiplier > 1:
        folded(node, "sum", sums, [4], node.output)


def _depthwise_filter_gradient(node: Node) -> None:
    x, given, slopes = node.require(3)
    require_floats(x, slopes, node.output)
    shape = _size_output(node, given, 4)
    windows, batch = _depthwise_windows(node, x.shape, shape, slopes), x.shape[0]
    if not (x.size and slopes.size):
        return fill(node, node.output)
    repeated = gathered(node, value_of(x), Layout((x.size, shape[3]), (1, 0)))
    sums = target(node, (batch, *shape), x.dtype, node.output if batch == 1 else None)
    arguments = repeated.flat, slopes.flat, sums.target, *windows, slopes.shape[-1]
    node.run_parallel(
        kernels.correlate, batch * shape[0], *arguments, cycles=2 * slopes.size * shape[0] * shape[1] / LANES
    )
    if batch > 1:
        folded(node, "sum", sums, [0], node.output)


_PREPARES: dict[str, Callable[[Node], None]] = {
    "Conv2DBackpropFilter": partial(_filter_gradient, 2),
    "Conv2DBackpropInput": partial(_input_gradient, 2),
    "Conv3DBackpropFilterV2": partial(_filter_gradient, 3),
    "Conv3DBackpropInputV2": partial(_input_gradient, 3),
    "DepthwiseConv2dNativeBackpropFilter": _depthwise_filter_gradient,
    "DepthwiseConv2dNativeBackpropInput": _depthwise_input_gradient,
}
OPS = [define(name, widening(prepare), types="float16, float32, float64") for name, prepare in _PREPARES.items()]
