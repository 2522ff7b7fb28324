"""Ops that move data, whose operands or options TensorFlow spells its own way."""

import numpy as np

from ...builtin_ops.elementwise.common import Prepare
from ...builtin_ops.movement import blocks, filling, gathering, joining, padding, reordering, shapes, slicing
from ...builtin_ops.movement.operands import ANY, integer, integers, require_integers
from ...opkit import Node, define
from .. import attributes
from ..tensor_list.writing import zeros_like_list


def _option(node: Node, name: str, default: int | None = None) -> int:
    return attributes.integer(node.options, name, default=default)


def _identity_n(node: Node) -> None:
    for x, output in zip(node.require(None, outputs=len(node.inputs)), node.outputs):
        output.require_dtype(x.dtype)
        node.alias(x, output)


def _reshape(node: Node) -> None:
    x, shape = node.require(2)
    shape.require_rank(0, 1)
    shapes.reshape(node, x, integers(shape))


def _squeeze(node: Node) -> None:
    (x,) = node.require(1)
    shapes.squeeze(node, x, attributes.integers(node.options, "squeeze_dims", -x.ndim, x.ndim - 1, ()))


def _shape_n(node: Node) -> None:
    for position, x in enumerate(node.require(None, outputs=len(node.inputs))):
        shapes.set_integers(node, x.shape, position)


def _broadcast_gradient_args(node: Node) -> None:
    """For each of two shapes, the axes along which its gradient is summed."""
    given = [integers(shape) for shape in node.require(2, outputs=2)]
    left, right = padded = [[1] * (max(map(len, given)) - len(shape)) + shape for shape in given]
    if any(a != b and 1 not in (a, b) for a, b in zip(left, right)):
        raise ValueError(f"cannot broadcast {given[0]} with {given[1]}")
    for position, shape in enumerate(padded):
        summed = [axis for axis, size in enumerate(shape) if size == 1 and given[0] != given[1]]
        shapes.set_integers(node, summed, position)


def _concat(node: Node) -> None:
    axis, *parts = node.require(max(len(node.inputs), 2))
    joining.concatenate(node, parts, integer(axis))


def _concat_v2(node: Node) -> None:
    *parts, axis = node.require(max(len(node.inputs), 2))
    joining.concatenate(node, parts, integer(axis))


def _split(node: Node) -> None:
    axis, x = node.require(2, outputs=None)
    joining.split(node, x, integer(axis))


def _split_v(node: Node) -> None:
    x, sizes, axis = node.require(3, outputs=None)
    joining.split(node, x, integer(axis), integers(sizes, len(node.outputs)))


def slice_masks(node: Node) -> slicing.Masks:
    return slicing.Masks(*(_option(node, f"{name}_mask", 0) for name in slicing.Masks._fields))


def _strided_slice(node: Node) -> None:
    x, begin, end, strides = node.require(4)
    slicing.strided_slice(node, x, begin, end, strides, slice_masks(node))


def _gather(node: Node) -> None:
    x, indices = node.require(2)
    gathering.gather(node, x, indices)


def _gather_v2(node: Node) -> None:
    x, indices, axis = node.require(3)
    gathering.gather(node, x, indices, integer(axis), _option(node, "batch_dims", 0))


def _zeros_like(node: Node) -> None:
    (zeros_like_list if node.require(1)[0].type == "VARIANT" else filling.zeros_like)(node)


def _ones_like(node: Node) -> None:
    (x,) = node.require(1)
    node.output.require_dtype(x.dtype)
    if x.dtype.hasobject:
        raise ValueError(f"{x!r} is {x.type.lower()}, and this op takes numbers")
    filling.full(node, x.shape, 1)


def _block_size(node: Node) -> int:
    attributes.choice(node.options, "data_format", "NHWC")
    return _option(node, "block_size")


def _invert_permutation(node: Node) -> None:
    (order,), output = node.require(1), node.output
    require_integers(order)
    order.require_rank(1)
    output.require_dtype(order.dtype)
    output.resize(order.shape)

    def step() -> None:
        output.data[...] = np.argsort(order.data)
        if not np.array_equal(order.data[output.data], np.arange(order.size)):
            raise ValueError(f"{order!r} is not a permutation")

    node.run_python(step)


_PREPARES: dict[str, Prepare] = {
    **dict.fromkeys(("Identity", "PreventGradient", "Snapshot", "StopGradient"), shapes.identity),
    "BroadcastGradientArgs": _broadcast_gradient_args,
    "Concat": _concat,
    "ConcatV2": _concat_v2,
    "DepthToSpace": lambda node: blocks.depth_to_space(node, _block_size(node)),
    "Gather": _gather,
    "GatherV2": _gather_v2,
    "IdentityN": _identity_n,
    "MirrorPad": lambda node: padding.mirror_pad(node, attributes.choice(node.options, "mode", "REFLECT", "SYMMETRIC")),
    "OneHot": lambda node: filling.one_hot(node, _option(node, "axis", -1)),
    "OnesLike": _ones_like,
    "Pack": lambda node: joining.pack(node, node.require(None), _option(node, "axis", 0)),
    "Range": lambda node: filling.arange(node, accumulates=False),
    "Reshape": _reshape,
    "ReverseSequence": lambda node: reordering.reverse_sequence(
        node, _option(node, "seq_dim"), _option(node, "batch_dim", 0)
    ),
    "ShapeN": _shape_n,
    "Size": lambda node: shapes.set_integers(node, node.require(1)[0].size),
    "SpaceToDepth": lambda node: blocks.space_to_depth(node, _block_size(node)),
    "Split": _split,
    "SplitV": _split_v,
    "Squeeze": _squeeze,
    "StridedSlice": _strided_slice,
    "Unpack": lambda node: joining.unpack(node, node.require(1, outputs=None)[0], _option(node, "axis", 0)),
    "ZerosLike": _zeros_like,
}
OPS = [
    *(define(name, prepare, types=ANY) for name, prepare in _PREPARES.items()),
    define("InvertPermutation", _invert_permutation, types="integers", native=False),
]
