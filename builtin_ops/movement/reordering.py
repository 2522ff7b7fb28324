"""Ops that reorder or repeat elements by a fixed rule."""

from collections.abc import Sequence

from litejit.builtin_ops.movement.layout import Layout, take
from litejit.builtin_ops.movement.operands import ANY, integers, positive_axis
from litejit.opkit import Node, Tensor, define


def permute(node: Node, x: Tensor, order: Sequence[int]) -> None:
    axes = [positive_axis(axis, x.ndim) for axis in order]
    if sorted(axes) != list(range(x.ndim)):
        raise ValueError(f"{list(order)} is not an order of the axes of {x!r}")
    take(node, x, Layout.dense(x.shape).transposed(axes), node.output)


def transpose(node: Node) -> None:
    x, order = node.require(2)
    permute(node, x, integers(order, x.ndim))


OPS = [
    define("TRANSPOSE", transpose, 9, ANY),
]
