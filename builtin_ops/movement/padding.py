"""Ops that put a border round a tensor, or gaps inside it."""

from collections.abc import Sequence

from litejit.builtin_ops.movement.layout import Layout, embed
from litejit.builtin_ops.movement.operands import ANY, pairs
from litejit.opkit import Node, Tensor, define


def pad(node: Node, x: Tensor, amounts: Sequence[tuple[int, int]], value: Tensor | None = None) -> None:
    """Without a value, the border is the output's zero point."""
    output = node.output
    output.require_dtype(x.dtype)
    output.resize(before + size + after for size, (before, after) in zip(x.shape, amounts))
    if output.shape == x.shape:
        return node.alias(x, output)
    inside = [range(before, before + size) for size, (before, _) in zip(x.shape, amounts)]
    embed(node, x, output, Layout.dense(output.shape).sliced(inside), zero_of(output) if value is None else value)


def zero_of(tensor: Tensor) -> int:
    return tensor.zero_point if tensor.dtype.kind in "iu" else 0


def constant_pad(node: Node) -> None:
    x, amounts = node.require(2, optional=1)
    pad(node, x, pairs(amounts, x.ndim), node.optional(2))


OPS = [
    define("PAD", constant_pad, 6, ANY),
    define("PADV2", constant_pad, 6, ANY),
]
