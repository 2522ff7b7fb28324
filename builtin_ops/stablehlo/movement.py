"""StableHLO's ops that move elements by a fixed rule."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...ir import Join, Layout, Shift, Value
from ...jit import Shape, View, ceil_div
from ...opkit import Node, Output, Tensor, define, describe, value_of
from ..elementwise.common import NUMBERS, require_family
from ..movement.copies import embed, fill, move, take
from ..movement.joining import concatenate
from ..movement.operands import ANY, positive_axis, require_integers, require_scalar
from ..movement.reordering import permute
from ..movement.slicing import box_corners, update_box
from .operands import distinct_axes, per_axis


class Padding(NamedTuple):
    """Along one axis. A negative edge cuts elements off."""

    low: int
    high: int
    interior: int


def padded_shape(x: Tensor, paddings: Sequence[Padding]) -> Shape:
    """Like LiteRT, it gives an empty axis where the edges cut off more than there is."""
    if any(each.interior < 0 for each in paddings):
        raise ValueError(f"the interior padding {[each.interior for each in paddings]} must not be negative")
    return tuple(max(low + n + max(n - 1, 0) * gap + high, 0) for n, (low, high, gap) in zip(x.shape, paddings))


def pad(node: Node, x: Tensor, paddings: Sequence[Padding], value: Tensor, target: Output | View) -> None:
    """The target has the padded shape."""
    kept, places = [], []
    for size, padded, (low, _, gap) in zip(x.shape, target.shape, paddings):
        step = gap + 1
        first, stop = max(ceil_div(-low, step), 0), min(ceil_div(padded - low, step), size)
        if first >= stop:
            return fill(node, target, value)
        kept.append(range(first, stop))
        places.append(range(low + first * step, min(low + stop * step, padded), min(step, padded)))
    taken, placed = Layout.dense(x.shape).sliced(kept), Layout.dense(target.shape).sliced(places)
    if taken.size == x.size < target.size:
        return embed(node, x, target, placed, value)
    if placed.size < target.size:
        fill(node, target, value)
    move(node, x, taken, target, placed)


def _pad(node: Node) -> None:
    (x, value), output = node.require(2), node.output
    require_scalar(value, x.dtype)
    output.require_dtype(x.dtype)
    options = ("edge_padding_low", "edge_padding_high", "interior_padding")
    paddings = [Padding(*each) for each in zip(*(per_axis(node, option, x.ndim) for option in options))]
    output.resize(padded_shape(x, paddings))
    if output.size:
        pad(node, x, paddings, value, output)


def _slice(node: Node) -> None:
    (x,) = node.require(1)
    starts, limits, steps = (per_axis(node, each, x.ndim) for each in ("start_indices", "limit_indices", "strides"))
    if min(steps, default=1) < 1 or not all(0 <= a <= b <= size for a, b, size in zip(starts, limits, x.shape)):
        raise ValueError(f"cannot slice {x!r} from {list(starts)} to {list(limits)} in steps of {list(steps)}")
    ranges = [range(start, limit, min(step, limit + 1)) for start, limit, step in zip(starts, limits, steps)]
    take(node, x, Layout.dense(x.shape).sliced(ranges), node.output)


def _corner(node: Node, starts: Sequence[Tensor]) -> Value:
    """One vector of the scalars that say where a box starts."""
    for start in starts:
        require_integers(start)
        require_scalar(start, starts[0].dtype)
    if all(start.is_constant for start in starts):
        return value_of(np.array([start.value.item() for start in starts], starts[0].dtype if starts else np.int32))
    corner = value_of(node.scratch(len(starts), starts[0].dtype))
    describe(node, Join(tuple(map(value_of, starts)), corner, 1))
    return corner


def _dynamic_slice(node: Node) -> None:
    (x,) = node.require(1, optional=len(node.inputs))
    sizes, whole = per_axis(node, "slice_sizes", x.ndim), Layout.dense(x.shape)
    if not all(0 <= part <= size for part, size in zip(sizes, x.shape)):
        raise ValueError(f"a slice of the sizes {list(sizes)} does not fit inside {x!r}")
    shift = Shift(_corner(node, node.require(1 + x.ndim)[1:]), box_corners(whole, list(sizes)), clamps=True)
    take(node, x, whole._replace(shape=sizes), node.output, shift=shift)


def _dynamic_update_slice(node: Node) -> None:
    x, update = node.require(2, optional=len(node.inputs))
    update_box(node, x, update, _corner(node, node.require(2 + x.ndim)[2:]))


def _reshape(node: Node) -> None:
    (x,) = node.require(1)
    node.output.require_dtype(x.dtype)
    node.alias(x, node.output, node.output.shape)


def _transpose(node: Node) -> None:
    (x,) = node.require(1)
    permute(node, x, per_axis(node, "permutation", x.ndim))


def _broadcast_in_dim(node: Node) -> None:
    (x,), shape = node.require(1), node.output.shape
    axes = distinct_axes(node, "broadcast_dimensions", len(shape))
    if len(axes) != x.ndim or any(size not in (1, shape[axis]) for size, axis in zip(x.shape, axes)):
        raise ValueError(f"cannot broadcast {x!r} to the axes {list(axes)} of {list(shape)}")
    strides = {axis: stride for axis, size, stride in zip(axes, x.shape, Layout.dense(x.shape).strides) if size > 1}
    take(node, x, Layout(shape, tuple(strides.get(axis, 0) for axis in range(len(shape)))), node.output)


def _iota(node: Node) -> None:
    node.require(0)
    output = node.output
    require_family(output, NUMBERS)
    output.resize(output.shape)  # checks it against the limits
    axis = positive_axis(node.options["iota_dimension"], output.ndim)
    counts = np.arange(output.shape[axis] if output.size else 0).astype(output.dtype)
    strides = tuple(int(at == axis) for at in range(output.ndim))
    output.set_constant(Layout(output.shape, strides).of(counts).copy())


def _concatenate(node: Node) -> None:
    concatenate(node, node.require(None), node.options["dimension"])


OPS = [
    define("STABLEHLO_PAD", _pad, 1, "any number"),
    define("STABLEHLO_SLICE", _slice, 1, ANY),
    define("STABLEHLO_DYNAMIC_SLICE", _dynamic_slice, 1, ANY),
    define("STABLEHLO_DYNAMIC_UPDATE_SLICE", _dynamic_update_slice, 1, ANY),
    define("STABLEHLO_RESHAPE", _reshape, 1, ANY),
    define("STABLEHLO_TRANSPOSE", _transpose, 1, ANY),
    define("STABLEHLO_BROADCAST_IN_DIM", _broadcast_in_dim, 1, ANY),
    define("STABLEHLO_CONCATENATE", _concatenate, 1, ANY),
    define("STABLEHLO_IOTA", _iota, 1, "floats, integers, complex"),
]
