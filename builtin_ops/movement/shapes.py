"""Ops that change or report a shape and leave the data where it is."""

import math
from collections.abc import Sequence

import numpy as np

from ...opkit import Node, Tensor, define
from ...opkit.tensor import slot_of
from .operands import ANY, integer, integers, positive_axis, require_integers

_FIXED = ": the model fixes that shape, so this resize cannot work; convert the model again with the size that you need"


def reshape(node: Node, x: Tensor, shape: Sequence[int], advice: str = "") -> None:
    """One size may be -1, for whatever is left."""
    sizes = list(shape)
    if sizes.count(-1) == 1:
        known = [size for size in sizes if size != -1]
        # Beside a size of 0, the rest is shared out as if neither side had its zeros.
        total = math.prod(filter(None, x.shape)) if 0 in known else x.size
        sizes[sizes.index(-1)] = total // math.prod(filter(None, known))
    if min(sizes, default=0) < 0 or math.prod(sizes) != x.size:
        raise ValueError(f"cannot reshape {x!r} to {list(shape)}{advice}")
    node.output.require_dtype(x.dtype)
    node.alias(x, node.output, sizes)


def squeeze(node: Node, x: Tensor, axes: Sequence[int]) -> None:
    """With no axes, every axis of size 1 goes."""
    dropped = {positive_axis(axis, x.ndim) for axis in axes} or {at for at, size in enumerate(x.shape) if size == 1}
    if any(x.shape[axis] != 1 for axis in dropped):
        raise ValueError(f"cannot squeeze the axes {list(axes)} of {x!r}: each must have size 1")
    reshape(node, x, [size for axis, size in enumerate(x.shape) if axis not in dropped])


def expand_dims(node: Node) -> None:
    x, axis = node.require(2)
    at = positive_axis(integer(axis), x.ndim + 1)
    reshape(node, x, (*x.shape[:at], 1, *x.shape[at:]))


def bitcast(node: Node) -> None:
    (x,) = node.require(1)
    if x.dtype.hasobject or node.output.dtype.hasobject:
        raise ValueError(f"cannot view {x.type.lower()} as {node.output.type.lower()}")
    old, new = x.dtype.itemsize, node.output.dtype.itemsize
    if old < new and x.shape[-1:] != (new // old,):
        raise ValueError(f"the last axis of {x!r} must have size {new // old} to make one {node.output.type.lower()}")
    if old < new and not x.is_constant:
        # The input may start at any multiple of its own element size, and kernels take aligned elements.
        node.output.resize(x.shape[:-1])
        return node.copy(x, node.output)
    node.alias(x, node.output, x.shape[:-1] if old < new else (*x.shape, old // new) if old > new else x.shape)


def set_integers(node: Node, values: int | Sequence[int], position: int = 0) -> None:
    output = node.outputs[position]
    output.require_dtype(np.int32, np.int64)
    if np.max(values, initial=0) > np.iinfo(output.dtype).max:
        raise ValueError(f"{values} does not fit {output.dtype}")
    output.set_constant(values)


def shape_of(node: Node) -> None:
    set_integers(node, node.require(1)[0].shape)


def rank_of(node: Node) -> None:
    set_integers(node, node.require(1)[0].ndim)


def broadcast_args(node: Node) -> None:
    shapes = node.require(2)
    for shape in shapes:
        require_integers(shape)
        shape.require_rank(1)
    rank = max(shape.size for shape in shapes)
    left, right = ([1] * (rank - shape.size) + integers(shape) for shape in shapes)
    if any(min(a, b) < 0 or (a != b and 1 not in (a, b)) for a, b in zip(left, right)):
        raise ValueError(f"cannot broadcast {left} with {right}")
    set_integers(node, [b if a == 1 else a for a, b in zip(left, right)])


def identity(node: Node) -> None:
    (x,) = node.require(1)
    reshape(node, x, x.shape)


def _reshape(node: Node) -> None:
    (x,), shape = node.require(1, optional=1), node.optional(1)
    advice = _FIXED if x.shape != slot_of(x).spec.shape else ""
    if shape is not None and shape.ndim == 1 and shape.dtype == np.int32:
        return reshape(node, x, integers(shape), advice if slot_of(shape).spec.data is not None else "")
    sizes = _listed(node.options["new_shape"])
    # A shape of another rank is a placeholder in old files. XNNPACK reads it, where nothing else gives a shape.
    if not sizes and x.size != 1 and shape is not None and shape.is_constant and shape.dtype == np.int32:
        sizes = integers(shape)
    reshape(node, x, [] if sizes == [0] else sizes, advice)  # old converters wrote a scalar's shape as [0]


def _squeeze(node: Node) -> None:
    squeeze(node, node.require(1)[0], _listed(node.options["squeeze_dims"]))


def _listed(option: Sequence[int] | None) -> list[int]:
    return [] if option is None else list(map(int, option))


OPS = [
    define("RESHAPE", _reshape, 1, ANY, role=lambda _: "reshape"),
    define("SQUEEZE", _squeeze, 2, ANY),
    define("EXPAND_DIMS", expand_dims, 1, ANY, role=lambda _: "reshape"),
    define("BITCAST", bitcast, 1, "any number"),
    define("SHAPE", shape_of, 1, ANY),
    define("RANK", rank_of, 1, ANY),
    define("BROADCAST_ARGS", broadcast_args, 1, "int32, int64"),
    define("DENSIFY", identity, 1, "float32, float16, int8"),  # a sparse constant is made dense as it is read
]
