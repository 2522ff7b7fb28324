"""Ops that join tensors along an axis, or cut one up."""

import math
from collections.abc import Sequence

import numpy as np

from ...ir import Join, Layout, Role, Split
from ...ir.values import nonzero_scale, scale_or_zero
from ...jit import LANES, Shape, View, ceil_div
from ...kernels.movement import joining
from ...opkit import Node, Options, Tensor, define, describe, value_of
from .copies import take
from .operands import ANY, integer, integers, positive_axis, replaced, source_bytes


def _is_rescaled(x: Tensor, output: Tensor) -> bool:
    ours, theirs = x.quantization, output.quantization
    if x.dtype.kind not in "iu" or not (ours and theirs and ours.scales.size == theirs.scales.size == 1):
        return False
    return bool(ours.scales[0] != theirs.scales[0]) or x.zero_point != output.zero_point


def _rescaled_bytes(node: Node, x: Tensor) -> View:
    with np.errstate(all="ignore"):
        scale = np.float32(scale_or_zero(x)) * (1 / np.float32(scale_or_zero(node.output)))  # as LiteRT rounds it
    if not scale < 256:  # at which one step saturates
        scale = np.float32(min(scale_or_zero(x) / nonzero_scale(node.output), 256))
    bias = np.float32(-x.zero_point) * scale
    result = node.scratch(x.size, np.uint8)
    args = source_bytes(x), result, np.float32(scale), np.float32(bias), np.float32(node.output.zero_point)
    node.run_parallel(joining.rescale_bytes, ceil_div(x.size, LANES), *args, cycles=x.size / 2)
    return result.readonly


def _join(node: Node, inputs: Sequence[Tensor], shape: Shape, axis: int, rescaled: Sequence[Tensor] = ()) -> None:
    output, height = node.output, math.prod(shape[:axis])
    for x in inputs:
        x.require_dtype(output.dtype)
    output.resize(shape)
    filled = [x for x in inputs if x.size]
    if not filled:
        output.set_constant(np.empty(shape, output.dtype))
    elif len(filled) == 1 and not rescaled:
        node.alias(filled[0], output, shape)
    elif all(x.is_constant for x in filled) and not rescaled:
        output.set_constant(np.hstack([x.value.reshape(height, -1) for x in filled]).reshape(shape))
    elif output.dtype.hasobject:
        node.run_python(lambda: output.assign(np.hstack([x.data.reshape(height, -1) for x in filled]).reshape(shape)))
    else:
        parts = [value_of(_rescaled_bytes(node, x) if x in rescaled else x) for x in filled]
        describe(node, Join(tuple(parts), value_of(output), height))


def concatenate(node: Node, inputs: Sequence[Tensor], axis: int) -> None:
    if not inputs:
        raise ValueError("it needs an input")
    first = inputs[0]
    if first.ndim == axis == 0:
        return pack(node, inputs, 0)
    axis = positive_axis(axis, first.ndim)
    for x in inputs:
        if x.ndim != first.ndim or replaced(x.shape, axis) != replaced(first.shape, axis):
            raise ValueError(f"cannot join {first!r} and {x!r} along axis {axis}")
    rescaled = [x for x in inputs if x.dtype.itemsize == 1 and _is_rescaled(x, node.output)]
    if rescaled and node.output.dtype != np.uint8:
        raise ValueError(f"{rescaled[0]!r} must have the output's scale and zero point; only uint8 is rescaled")
    _join(node, inputs, replaced(first.shape, axis, sum(x.shape[axis] for x in inputs)), axis, rescaled)


def pack(node: Node, inputs: Sequence[Tensor], axis: int) -> None:
    if not inputs:
        raise ValueError("it needs an input")
    shape = inputs[0].shape
    axis = positive_axis(axis, len(shape) + 1)
    for x in inputs:
        x.require_shape(shape)
        if _is_rescaled(x, node.output):
            raise ValueError(f"{x!r} must have the output's scale and zero point")
    _join(node, inputs, (*shape[:axis], len(inputs), *shape[axis:]), axis)


def _cut(node: Node, x: Tensor, axis: int, shapes: Sequence[Shape]) -> None:
    if len(shapes) != len(node.outputs):
        raise ValueError(f"it cuts {x!r} into {len(shapes)} parts and has {len(node.outputs)} outputs")
    height = math.prod(x.shape[:axis]) if x.size else 1
    if height == 1 or x.is_constant or x.dtype.hasobject or len(shapes) == 1:
        for output, shape, column in zip(node.outputs, shapes, Layout.columns(height, [*map(math.prod, shapes)])):
            take(node, x, column, output, shape)
        return
    for output, shape in zip(node.outputs, shapes):
        output.require_dtype(x.dtype)
        output.resize(shape)
    describe(node, Split(value_of(x), tuple(map(value_of, node.outputs)), height))


def unpack(node: Node, x: Tensor, axis: int) -> None:
    axis = positive_axis(axis, x.ndim)
    if x.shape[axis] != len(node.outputs):
        raise ValueError(f"cannot unpack axis {axis} of {x!r} into {len(node.outputs)} outputs")
    _cut(node, x, axis, [replaced(x.shape, axis)] * len(node.outputs))


def split(node: Node, x: Tensor, axis: int, sizes: Sequence[int] | None = None) -> None:
    """Without sizes, the parts are equal. One size may be -1, for whatever is left."""
    axis, count = positive_axis(axis, x.ndim), len(node.outputs)
    if sizes is None and (not count or x.shape[axis] % count):
        raise ValueError(f"cannot split axis {axis} of {x!r} into {count} equal parts")
    parts = [x.shape[axis] // count] * count if sizes is None else list(sizes)
    if parts.count(-1) == 1:
        parts[parts.index(-1)] = x.shape[axis] - sum(parts) - 1
    if min(parts, default=0) < 0 or sum(parts) != x.shape[axis]:
        raise ValueError(f"cannot split axis {axis} of {x!r} into the sizes {list(sizes or ())}")
    _cut(node, x, axis, [replaced(x.shape, axis, size) for size in parts])


def _concatenation(node: Node) -> None:
    if (activation := node.options["fused_activation_function"]) != "NONE":
        raise ValueError(f"it cannot fuse the activation {activation}")
    concatenate(node, node.require(None), node.options["axis"])


def _concatenation_role(options: Options) -> Role:
    return "join" if (options["axis"], options["fused_activation_function"]) == (0, "NONE") else None


def _pack(node: Node) -> None:
    pack(node, node.require(max(node.options["values_count"], 1)), node.options["axis"])


def _unpack(node: Node) -> None:
    unpack(node, node.require(1, outputs=node.options["num"])[0], node.options["axis"])


def _split(node: Node) -> None:
    axis, x = node.require(2, outputs=node.options["num_splits"])
    split(node, x, integer(axis))


def _split_v(node: Node) -> None:
    x, sizes, axis = node.require(3, outputs=node.options["num_splits"])
    split(node, x, integer(axis), integers(sizes, len(node.outputs)))


OPS = [
    define("CONCATENATION", _concatenation, 7, ANY, role=_concatenation_role),
    define("PACK", _pack, 5, ANY),
    define("UNPACK", _unpack, 6, ANY),
    define("SPLIT", _split, 5, ANY),
    define("SPLIT_V", _split_v, 3, ANY),
]
