"""Ops that put a border round a tensor, or gaps inside it."""

from collections.abc import Sequence

from ...ir import Layout
from ...opkit import Node, Tensor, define
from .copies import embed, move
from .operands import ANY, integers, pairs, zero_of


def _inside(node: Node, x: Tensor, amounts: Sequence[tuple[int, int]]) -> list[range]:
    """Size the output, and say where the input lies in it."""
    node.output.require_dtype(x.dtype)
    node.output.resize(before + size + after for size, (before, after) in zip(x.shape, amounts))
    return [range(before, before + size) for size, (before, _) in zip(x.shape, amounts)]


def pad(node: Node, x: Tensor, amounts: Sequence[tuple[int, int]], value: Tensor | None = None) -> None:
    """Without a value, the border is the output's zero point."""
    inside, output = _inside(node, x, amounts), node.output
    if output.shape == x.shape:
        return node.alias(x, output)
    embed(node, x, output, Layout.dense(output.shape).sliced(inside), zero_of(output) if value is None else value)


def constant_pad(node: Node) -> None:
    x, amounts = node.require(2, optional=1)
    pad(node, x, pairs(amounts, x.ndim), node.optional(2))


def mirror_pad(node: Node, mode: str) -> None:
    x, paddings = node.require(2)
    if mode not in ("REFLECT", "SYMMETRIC"):
        raise ValueError(f"the mode must be REFLECT or SYMMETRIC, not {mode!r}")
    amounts, edge = pairs(paddings, x.ndim), int(mode == "REFLECT")
    if any(max(pair) > max(size - edge, 0) for size, pair in zip(x.shape, amounts)):
        raise ValueError(f"{x!r} is too small to mirror by {list(map(list, amounts))}")
    done, output = _inside(node, x, amounts), node.output
    if output.shape == x.shape:
        return node.alias(x, output)
    whole = Layout.dense(output.shape)
    move(node, x, Layout.dense(x.shape), output, whole.sliced(done))
    # From the innermost axis out, so that outer borders are long runs with their corners already in them.
    for axis, (before, after) in reversed(list(enumerate(amounts))):
        stop, done[axis] = done[axis].stop, range(output.shape[axis])
        region = whole.sliced(done)
        for first, count, mirrored in ((0, before, 2 * before + edge - 1), (stop, after, stop - edge - 1)):
            taken = region.along(axis, range(mirrored, mirrored - count, -1))
            move(node, output, taken, output, region.along(axis, range(first, first + count)))


def dilate(node: Node) -> None:
    x, dilations, value = node.require(3)
    steps, output = integers(dilations, x.ndim), node.output
    if min(steps, default=1) < 1:
        raise ValueError(f"the dilations {steps} must be positive")
    output.require_dtype(x.dtype)
    output.resize(max((size - 1) * step + 1, 0) for size, step in zip(x.shape, steps))
    places = [range(0, size, step) for size, step in zip(output.shape, steps)]
    embed(node, x, output, Layout.dense(output.shape).sliced(places), value)


OPS = [
    define("PAD", constant_pad, 6, ANY),
    define("PADV2", constant_pad, 6, ANY),
    define("MIRROR_PAD", lambda node: mirror_pad(node, node.options["mode"]), 3, ANY),
    define("DILATE", dilate, 1, ANY),
]
