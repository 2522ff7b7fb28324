"""Checks of the options that list axes, and a copy that reorders axes."""

from collections.abc import Sequence

from ...ir import Layout
from ...jit import View
from ...opkit import Node
from ..movement.copies import move


def per_axis(node: Node, option: str, count: int, default: int | None = None) -> tuple[int, ...]:
    """An option that holds `count` numbers. With a `default`, the file may leave it out."""
    values = tuple(node.options[option] or (() if default is None else [default] * count))
    if len(values) != count:
        raise ValueError(f"{option} holds {len(values)} values and must hold {count}")
    return values


def distinct_axes(node: Node, option: str, rank: int) -> tuple[int, ...]:
    axes = tuple(node.options[option] or ())
    if len(set(axes)) < len(axes) or not all(0 <= axis < rank for axis in axes):
        raise ValueError(f"{option} is {list(axes[:16])}; it must name different axes of a tensor of rank {rank}")
    return axes


def other_axes(axes: Sequence[int], rank: int) -> list[int]:
    return [axis for axis in range(rank) if axis not in axes]


def reordered(node: Node, x: View, order: Sequence[int]) -> View:
    """The flat elements, with the axes in this order."""
    layout = Layout.dense(x.shape).transposed(order)
    if layout.is_dense:
        return x.flat.readonly
    result = node.scratch(x.size, x.dtype)
    move(node, x, layout, result, Layout.dense(layout.shape))
    return result.readonly
