"""Ops that join tensors along an axis, or cut one up."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...jit import LANES, Shape, View, ceil_div
from ...kernels.movement import joining
from ...kernels.movement.copy import CHUNK
from ...kernels.movement.joining import PIECES
from ...kernels.movement.strided_copy import BLOCK, MOST_WAYS, UNITS, WORTH_SHUFFLING
from ...opkit import Node, Tensor, define
from .layout import BYTES_PER_CYCLE, Layout, move, take
from .operands import ANY, integer, integers, positive_axis, replaced, source_bytes, target_bytes


def _columns(height: int, sizes: Sequence[int]) -> list[Layout]:
    """Where each of the parts lies in the whole, with every tensor seen as `height` rows."""
    layouts, start, step = [], 0, sum(sizes) // height
    for size in sizes:
        layouts.append(Layout((height, size // height), (step, 1), start))
        start += size // height
    return layouts


def _move_columns(node: Node, parts: Sequence[View], whole: View, height: int) -> None:
    """Copy between the bytes of parts and of their whole, towards whichever side is writable."""
    parts = [part for part in parts if part.size]
    joins, step, unit = whole.writable, whole.size // height, parts[0].size // height
    few_and_even = 1 < len(parts) <= MOST_WAYS and all(part.size == parts[0].size for part in parts)
    cycles = whole.size / BYTES_PER_CYCLE
    if few_and_even and unit in UNITS and height >= WORTH_SHUFFLING:
        words, joined = tuple(part.retyped(f"u{unit}") for part in parts), whole.retyped(f"u{unit}")
        kernel, sides = (joining.interleave, (words, joined)) if joins else (joining.deinterleave, (joined, words))
        return node.run_parallel(kernel, ceil_div(parts[0].size, CHUNK), *sides, cycles=cycles)
    pieces: list[Any] = []
    for part, column in zip(parts, _columns(height, [part.size for part in parts])):
        width, rest = column.shape[1], whole.window(column.start, whole.size - column.start)
        if width > 4 * BLOCK:  # threads can share one row
            dense = Layout.dense(column.shape)
            move(node, *((part, dense, whole, column) if joins else (whole, column, part, dense)))
        else:
            pieces.append((part, rest, width, width, step) if joins else (rest, part, width, step, width))
    block = max(1, BLOCK // step)
    for first in range(0, len(pieces), PIECES):
        used = pieces[first : first + PIECES]
        group = (*used, *used[:1] * (PIECES - len(used)))
        cycles = height * sum(1 + piece[2] / BYTES_PER_CYCLE for piece in used)
        node.run_parallel(joining.move_pieces, ceil_div(height, block), group, len(used), height, block, cycles=cycles)


def _is_rescaled(x: Tensor, output: Tensor) -> bool:
    ours, theirs = x.quantization, output.quantization
    if x.dtype.kind not in "iu" or not (ours and theirs and ours.scales.size == theirs.scales.size == 1):
        return False
    return bool(ours.scales[0] != theirs.scales[0]) or x.zero_point != output.zero_point


def _rescaled_bytes(node: Node, x: Tensor) -> View:
    with np.errstate(over="ignore", invalid="ignore"):
        scale = np.float32(x.scale) * (1 / np.float32(node.output.scale))
        bias = np.float32(-x.zero_point) * scale
    if not np.isfinite(bias):
        raise ValueError(f"the scales of {x!r} and the output are too far apart")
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
        parts = [_rescaled_bytes(node, x) if x in rescaled else source_bytes(x) for x in filled]
        _move_columns(node, parts, target_bytes(output), height)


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
        for output, shape, column in zip(node.outputs, shapes, _columns(height, [*map(math.prod, shapes)])):
            take(node, x, column, output, shape)
        return
    for output, shape in zip(node.outputs, shapes):
        output.require_dtype(x.dtype)
        output.resize(shape)
    _move_columns(node, [target_bytes(output) for output in node.outputs], source_bytes(x), height)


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
    define("CONCATENATION", _concatenation, 7, ANY),
    define("PACK", _pack, 5, ANY),
    define("UNPACK", _unpack, 6, ANY),
    define("SPLIT", _split, 5, ANY),
    define("SPLIT_V", _split_v, 3, ANY),
]
