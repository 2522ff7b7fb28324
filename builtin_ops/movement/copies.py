"""Describes the copies that movement ops come down to, or leaves them out where a view or a constant will do."""

from collections.abc import Iterable

import numpy as np

from ...ir import Copy, Layout, Shift, Value
from ...jit import View
from ...opkit import Node, Output, Tensor, describe, value_of
from .operands import require_scalar

_NOTHING = Layout((0,), (1,))


def move(
    node: Node, source: Tensor | View, taken: Layout, target: Output | View, placed: Layout, shift: Shift | None = None
) -> None:
    """Copy the elements `taken` to the places `placed`, which has the same shape."""
    if taken.size:
        describe(node, Copy(value_of(source), taken, value_of(target), placed, shift))


def take(
    node: Node, x: Tensor, taken: Layout, output: Output, shape: Iterable[int] | None = None, shift: Shift | None = None
) -> None:
    """Make an output of the elements `taken`, in their order. If they lie side by side, nothing is copied."""
    output.require_dtype(x.dtype)
    output.resize(taken.shape if shape is None else shape)
    if not taken.size:
        return output.set_constant(np.empty(output.shape, output.dtype))
    if shift is not None and (not shift.corners or shift.indices.is_constant):
        taken, shift = taken._replace(start=taken.start + shift.offset()), None
    if shift is None and taken.is_dense:
        return node.alias(x, output, output.shape, taken.start)
    if shift is None and x.is_constant and taken.size <= x.size and not x.dtype.hasobject:
        return output.set_constant(taken.of(np.ascontiguousarray(x.value)).copy().reshape(output.shape))
    move(node, x, taken, output, Layout.dense(taken.shape), shift)


def _element(output: Output | View, value: Tensor | int) -> Value:
    """For strings, any number stands for the empty string."""
    if not isinstance(value, Tensor):
        return value_of(np.array([b"" if output.dtype.hasobject else value], output.dtype))
    require_scalar(value, output.dtype)
    return value_of(value)


def fill(node: Node, output: Output | View, value: Tensor | int = 0) -> None:
    nothing = value_of(np.empty(0, output.dtype))
    describe(node, Copy(nothing, _NOTHING, value_of(output), _NOTHING, filler=_element(output, value)))


def embed(node: Node, x: Tensor, output: Output | View, placed: Layout, value: Tensor | int = 0) -> None:
    """Put the whole input at the places `placed`, which rise in its order, and `value` everywhere else."""
    describe(
        node, Copy(value_of(x), Layout.dense(placed.shape), value_of(output), placed, filler=_element(output, value))
    )
