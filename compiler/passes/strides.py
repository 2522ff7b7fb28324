"""Lets an instruction read float32 operands where they lie, and not where a copy puts them."""

import functools
from typing import Any

import numpy as np

from ...ir import Copy, Layout, Split, Strided
from ...jit import Shape

through = functools.lru_cache(256)(Layout.through)  # a network's layers repeat their layouts


def is_gather(work: Any) -> bool:
    return type(work) is Copy and work.is_gather


@functools.lru_cache(256)
def broadcast(shape: Shape, to: Shape) -> Layout:
    shape = (1,) * (len(to) - len(shape)) + shape
    return Layout(to, tuple([step * (size > 1) for size, step in zip(shape, Layout.dense(shape).strides)]))


def uncopied(operand: Strided, writer: Any, whole_axes: int) -> Strided | None:
    """The same elements in the source of the instruction that wrote them, if that only copies."""
    value, layout = operand
    if is_gather(writer):
        source, taken = writer.source, writer.taken
    elif type(writer) is Split:
        part = [each.block for each in writer.outputs].index(value.block)
        source, taken = writer.x, Layout.columns(writer.height, [each.size for each in writer.outputs])[part]
    else:
        return None
    if source.dtype != np.float32 or taken.size * source.dtype.itemsize != value.view.block.nbytes:
        return None
    moved = through(Layout(*layout[:2], layout.start + value.view.offset // source.dtype.itemsize), taken, whole_axes)
    return moved and Strided(source, moved)
