"""Ops that take or replace a box of a tensor. Fed positions stay native as long as the box keeps its size."""

import functools
from typing import NamedTuple

from ...ir import Corner, Layout, Shift, Value
from ...jit import ceil_div
from ...kernels.movement.scatter import copy_unless_same
from ...kernels.movement.strided_copy import BLOCK
from ...opkit import Node, Output, Tensor, define, value_of
from .copies import move, take
from .operands import ANY, integers, require_integers, source_bytes, target_bytes


class Masks(NamedTuple):
    """A strided slice's masks: bit `i` is about entry `i` of its begin, end and strides."""

    begin: int = 0
    end: int = 0
    ellipsis: int = 0
    new_axis: int = 0
    shrink_axis: int = 0


def _require_vector(tensor: Tensor, count: int) -> None:
    require_integers(tensor)
    tensor.require_shape((count,))


def _entries(x: Tensor, count: int, masks: Masks) -> list[tuple[int | None, int | None]]:
    """Pairs of an input axis (None for a new one) and the entry that slices it (None to keep it whole)."""
    ellipses = [entry for entry in range(count) if masks.ellipsis >> entry & 1]
    if len(ellipses) > 1:
        raise ValueError("it has more than one ellipsis")
    named = [entry for entry in range(count) if not (masks.ellipsis | masks.new_axis) >> entry & 1]
    if len(named) > x.ndim:
        raise ValueError(f"it slices {len(named)} axes of {x!r}")
    axes = iter(range(x.ndim))
    entries: list[tuple[int | None, int | None]] = []
    for entry in range(count):
        if entry in ellipses:
            entries += [(next(axes), None) for _ in range(x.ndim - len(named))]
        else:
            entries.append((next(axes), entry) if entry in named else (None, None))
    return entries + [(axis, None) for axis in axes]


def strided_slice(
    node: Node, x: Tensor, begin: Tensor, end: Tensor, strides: Tensor, masks: Masks, end_is_offset: bool = False
) -> None:
    """Slice as Python does."""
    taken, shape, shift = strided_box(x, begin, end, strides, masks, end_is_offset)
    take(node, x, taken, node.output, shape, shift)


def strided_box(
    x: Tensor, begin: Tensor, end: Tensor, strides: Tensor, masks: Masks, end_is_offset: bool = False
) -> tuple[Layout, list[int], Shift]:
    """The elements that a strided slice takes, its shape, and how its begin moves them."""
    for operand in (begin, end, strides):
        _require_vector(operand, begin.size)
    if begin.size > 32:
        raise ValueError(f"{begin!r} has more entries than a mask has bits")
    steps, whole, values = integers(strides), Layout.dense(x.shape), functools.cache(integers)
    ranges, shape, corners = [], [], []
    for axis, entry in _entries(x, begin.size, masks):
        if axis is None:
            shape.append(1)
            continue
        size = x.shape[axis]
        kept = range(size)
        if entry is not None:
            step, from_edge, to_edge = steps[entry], masks.begin >> entry & 1, masks.end >> entry & 1
            if step == 0:
                raise ValueError("a stride is 0")
            if masks.shrink_axis >> entry & 1:
                if not size:
                    raise ValueError(f"cannot take one index of the empty axis {axis} of {x!r}")
                if not from_edge:
                    corners.append(Corner(entry, 0, size - 1, size, whole.strides[axis]))
                ranges.append(kept[::step][:1] if from_edge else range(1))
                continue
            if end_is_offset and not (from_edge or to_edge or begin.is_constant):
                kept = range(0, values(end)[entry], step)
                corners += _offset_corner(entry, kept, size, whole.strides[axis])
            else:
                kept = kept[None if from_edge else values(begin)[entry] :: step]
                stop = None if to_edge else values(end)[entry] + kept.start * end_is_offset
                kept = range(kept.start, range(size)[:stop:step].stop, step)
        ranges.append(kept)
        shape.append(len(kept))
    return whole.sliced(ranges), shape, Shift(value_of(begin), corners)


def _offset_corner(entry: int, kept: range, size: int, stride: int) -> list[Corner]:
    """The fed starts from which `kept` stays inside the axis."""
    if not kept:
        return []
    if abs(kept[-1]) >= size:
        raise ValueError(f"a slice of {len(kept)} steps of {kept.step} does not fit an axis of size {size}")
    return [Corner(entry, max(0, -kept[-1]), size - 1 - max(0, kept[-1]), size, stride)]


def slice_box(node: Node, clips: bool = False) -> None:
    """With `clips`, a constant box may reach past the end of an axis, and is cut short there."""
    x, begin, size = node.require(3)
    for operand in (begin, size):
        _require_vector(operand, x.ndim)
    sizes, whole = integers(size), Layout.dense(x.shape)
    is_fixed = begin.is_constant or -1 in sizes
    starts = integers(begin) if is_fixed else [0] * x.ndim
    stops = [full if count == -1 else start + count for start, count, full in zip(starts, sizes, x.shape)]
    if clips and begin.is_constant and size.is_constant and min(sizes, default=0) >= -1:
        starts, stops = list(map(min, starts, x.shape)), list(map(min, stops, x.shape))
    if not all(0 <= start <= stop <= full for start, stop, full in zip(starts, stops, x.shape)):
        raise ValueError(f"cannot take the sizes {sizes} from {starts} of {x!r}")
    shift = None if is_fixed else Shift(value_of(begin), box_corners(whole, sizes))
    take(node, x, whole.sliced([*map(range, starts, stops)]), node.output, shift=shift)


def box_corners(whole: Layout, sizes: list[int]) -> list[Corner]:
    axes = enumerate(zip(whole.shape, sizes, whole.strides))
    return [Corner(axis, 0, full - size, 0, stride) for axis, (full, size, stride) in axes]


def copy_for_update(node: Node, x: Tensor, output: Output) -> None:
    """Start the output as `x`. It takes the place of `x` if nothing else needs that, not even another input."""
    if sum(each is not None and each.flat.block is x.flat.block for each in node.inputs) == 1:
        output.may_overwrite(x)
    raw = target_bytes(output)
    node.run_parallel(copy_unless_same, ceil_div(raw.size, BLOCK), source_bytes(x), raw, cycles=raw.size / 16)


def dynamic_update_slice(node: Node) -> None:
    x, update, starts = node.require(3)
    _require_vector(starts, x.ndim)
    update_box(node, x, update, value_of(starts))


def update_box(node: Node, x: Tensor, update: Tensor, starts: Value) -> None:
    """Starts are clamped, so that the update always fits."""
    output, whole = node.output, Layout.dense(x.shape)
    for tensor in (update, output):
        tensor.require_dtype(x.dtype)
    if update.ndim != x.ndim or any(part > full for part, full in zip(update.shape, x.shape)):
        raise ValueError(f"the update {update!r} does not fit inside {x!r}")
    if update.shape == x.shape:
        return node.alias(update, output)
    output.resize(x.shape)
    if x.dtype.hasobject:
        node.copy(x, output)
    else:
        copy_for_update(node, x, output)
    shift = Shift(starts, box_corners(whole, list(update.shape)), moves_target=True, clamps=True)
    move(node, update, Layout.dense(update.shape), output, whole._replace(shape=update.shape), shift)


def _slice(node: Node) -> None:
    slice_box(node, clips=not node.reference)  # as XNNPACK does, and LiteRT's own kernels do not


def _strided_slice(node: Node) -> None:
    x, begin, end, strides = node.require(4)
    masks = Masks(*(node.options[f"{name}_mask"] for name in Masks._fields))
    strided_slice(node, x, begin, end, strides, masks, node.options["offset"])


OPS = [
    define("STRIDED_SLICE", _strided_slice, 8, ANY),
    define("SLICE", _slice, 8, ANY, role=lambda _: "slice"),
    define("DYNAMIC_UPDATE_SLICE", dynamic_update_slice, 6, ANY),
]
