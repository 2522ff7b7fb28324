"""Rounding to the levels of a quantized type, with the gradients that quantization-aware training takes."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...builtin_ops.elementwise.common import apply
from ...builtin_ops.movement.copies import fill
from ...ir import Value
from ...jit import Vector, simd
from ...opkit import Node, define, value_of
from ..attributes import flag, integer, number
from .composing import computed, folded

Levels = tuple[np.float32, np.float32]


def _nudged(end: Vector, low: Vector, high: Vector, first: Vector, last: Vector) -> Vector:
    """The value of the level `end`, once the range has moved a little to make 0 a level."""
    step = (high - low) / (last - first)
    return (end - simd.round_away(simd.clamp(first - low / step, first, last))) * step


def _is_unset(low: Vector, high: Vector) -> Vector:
    return (low == 0.0) & (high == 0.0)


def _rounded(x: Vector, low: Vector, high: Vector, first: Vector, last: Vector) -> Vector:
    bottom, top = (_nudged(end, low, high, first, last) for end in (first, last))
    step, inverse = (high - low) / (last - first), (last - first) / (high - low)
    level = simd.floor((simd.clamp(x, bottom, top) - bottom) * inverse - simd.floor(0.5 - bottom * inverse) + 0.5)
    return simd.where(_is_unset(low, high), 0.0, level * step)


def _inside(slope: Vector, x: Vector, low: Vector, high: Vector, first: Vector, last: Vector) -> Vector:
    bottom, top = (_nudged(end, low, high, first, last) for end in (first, last))
    return simd.where(((x >= bottom) & (x <= top)) | _is_unset(low, high), slope, 0.0)


def _below(slope: Vector, x: Vector, low: Vector, high: Vector, first: Vector, last: Vector) -> Vector:
    return simd.where((x < _nudged(first, low, high, first, last)) & ~_is_unset(low, high), slope, 0.0)


def _above(slope: Vector, x: Vector, low: Vector, high: Vector, first: Vector, last: Vector) -> Vector:
    return simd.where((x > _nudged(last, low, high, first, last)) & ~_is_unset(low, high), slope, 0.0)


def _operands(node: Node, kind: str, count: int, outputs: int) -> tuple[list[Value], Levels]:
    """The first `count` inputs and the ends of the range, and the first and last level."""
    inputs = node.require(count + 2 * (kind != "Args"), outputs=outputs)
    for tensor in (*inputs, *node.outputs):
        tensor.require_dtype(np.float32)
    inputs[count - 1].require_shape(shape := inputs[0].shape)
    for end in inputs[count:]:
        end.require_shape(() if kind == "Vars" else shape[-1:])
    operands = [value_of(tensor) for tensor in inputs]
    if kind == "Args":
        low, high = number(node.options, "min", -6.0), number(node.options, "max", 6.0)
        if not low < high:
            raise ValueError(f"the range from {low} to {high} must not be empty")
        operands += [value_of(np.array(end, np.float32)) for end in (low, high)]
    bits = integer(node.options, "num_bits", 2, 16, default=8)
    return operands, (np.float32(flag(node.options, "narrow_range")), np.float32(2**bits - 1))


def _round(kind: str, node: Node) -> None:
    operands, levels = _operands(node, kind, 1, 1)
    apply(node, _rounded, operands, *levels, cost=20)


def _gradient(kind: str, node: Node) -> None:
    """A slope goes to the input where that is inside the range, and else to the end that clips it."""
    operands, levels = _operands(node, kind, 2, 1 if kind == "Args" else 3)
    apply(node, _inside, operands, *levels, cost=12)
    slopes, end = operands[0], operands[-1]
    for formula, output in zip((_below, _above), node.outputs[1:]):
        output.resize(end.shape)
        if slopes.size:
            clipped = computed(node, formula, operands, *levels, cost=12)
            folded(node, "sum", clipped.reshaped((slopes.size // end.size, end.size)), [0], output)
        else:
            fill(node, output)


_PREPARES: dict[str, Callable[[str, Node], None]] = {"": _round, "Gradient": _gradient}
OPS = [
    define(f"FakeQuantWithMinMax{kind}{suffix}", partial(prepare, kind), types="float32")
    for kind in ("Args", "Vars", "VarsPerChannel")
    for suffix, prepare in _PREPARES.items()
]
