"""Describes where elements lie, as NumPy's strides do, and binds the copy from one such layout to another."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ...jit import Array, Shape, View, ceil_div
from ...kernels.movement import padding, strided_copy
from ...kernels.movement.gather import Corner, find_corner
from ...kernels.movement.runs import Rows
from ...kernels.movement.strided_copy import BLOCK, Axis
from ...opkit import Node, Output, Tensor
from .operands import require_scalar, source_bytes, target_bytes

BYTES_PER_CYCLE = 16


class Layout(NamedTuple):
    """Some of a flat tensor's elements, as an array. Strides count elements."""

    shape: Shape
    strides: Shape
    start: int = 0

    @classmethod
    def dense(cls, shape: Iterable[int]) -> "Layout":
        shape = tuple(shape)
        return cls(shape, tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_dense(self) -> bool:
        dense = Layout.dense(self.shape).strides
        return all(size == 1 or ours == theirs for size, ours, theirs in zip(self.shape, self.strides, dense))

    def transposed(self, order: Sequence[int]) -> "Layout":
        return Layout(tuple(self.shape[at] for at in order), tuple(self.strides[at] for at in order), self.start)

    def sliced(self, ranges: Sequence[range]) -> "Layout":
        """Keep a range of indices along each axis."""
        strides = tuple(kept.step * stride for kept, stride in zip(ranges, self.strides, strict=True))
        start = self.start + sum(kept.start * stride for kept, stride in zip(ranges, self.strides))
        return Layout(tuple(map(len, ranges)), strides, start)

    def along(self, axis: int, kept: range) -> "Layout":
        return self.sliced([kept if at == axis else range(size) for at, size in enumerate(self.shape)])

    def of(self, array: Array) -> Array:
        """A NumPy view of these elements of a C-ordered array."""
        if not self.size:
            return np.empty(self.shape, array.dtype)
        self.require_inside(array.size)
        strides = [stride * array.itemsize * (size > 1) for size, stride in zip(self.shape, self.strides)]
        return np.ndarray(self.shape, array.dtype, array, self.start * array.itemsize, strides)

    def require_inside(self, size: int) -> None:
        reaches = [(count - 1) * stride for count, stride in zip(self.shape, self.strides)]
        lowest, highest = (self.start + sum(pick(reach, 0) for reach in reaches) for pick in (min, max))
        if lowest < 0 or highest >= size:
            raise ValueError(f"it reaches elements {lowest} to {highest} of a tensor that has {size}")


class Shift(NamedTuple):
    """Moves one side of a copy by fed indices. The corners' strides count elements."""

    indices: Tensor
    corners: Sequence[Corner]
    moves_target: bool = False
    clamps: bool = False

    @property
    def extremes(self) -> tuple[int, int]:
        return sum(c.lowest * c.stride for c in self.corners), sum(c.highest * c.stride for c in self.corners)

    def offset(self) -> int:
        total = 0
        for position, lowest, highest, size, stride in self.corners:
            index = int(self.indices.data.flat[position])
            index += size * (index < 0)
            if not (self.clamps or lowest <= index <= highest):
                raise ValueError("the slice reaches outside its input")
            total += min(max(index, lowest), highest) * stride
        return total


def _shifted(taken: Layout, placed: Layout, shift: Shift | None, offset: int) -> tuple[Layout, Layout]:
    if shift is not None and shift.moves_target:
        return taken, placed._replace(start=placed.start + offset)
    return taken._replace(start=taken.start + offset), placed


def _folded(taken: Layout, placed: Layout, unit: int) -> tuple[int, list[Axis]]:
    axes = zip(taken.shape, taken.strides, placed.strides, strict=True)
    return strided_copy.folded((Axis(size, unit * source, unit * target) for size, source, target in axes), unit)


def move(
    node: Node, source: Tensor | View, taken: Layout, target: Output | View, placed: Layout, shift: Shift | None = None
) -> None:
    """Copy the elements `taken` to the places `placed`, which has the same shape."""
    if not taken.size:
        return
    for offset in shift.extremes if shift else (0,):
        for layout, memory in zip(_shifted(taken, placed, shift, offset), (source, target)):
            layout.require_inside(memory.size)
    if isinstance(source, Tensor) and isinstance(target, Output) and source.dtype.hasobject:
        return node.run_python(lambda: _move_objects(source.data, taken, target.data, placed, shift))
    unit = source.dtype.itemsize
    width, axes = _folded(taken, placed, unit)
    raw_source, raw_target = source_bytes(source), target_bytes(target)
    if not axes and shift is None:
        return node.copy(raw_source.window(taken.start * unit, width), raw_target.window(placed.start * unit, width))
    starts = View.of(np.array([taken.start * unit, placed.start * unit], np.int64))
    if shift is not None:
        corners = np.array([(*corner[:-1], corner.stride * unit) for corner in shift.corners], np.int64)
        fixed, starts = starts, node.scratch(2, np.int64)
        side = int(shift.moves_target)
        node.run(find_corner, shift.indices.flat, corners.reshape(-1, 5), shift.clamps, side, fixed, starts)
    plan = strided_copy.plan(width, axes)
    cycles = taken.size * unit * (1 / BYTES_PER_CYCLE + 0.25 / width)
    node.run_parallel(plan.kernel, plan.tiles, raw_source, raw_target, starts.readonly, *plan.args, cycles=cycles)


def _move_objects(source: Array, taken: Layout, target: Array, placed: Layout, shift: Shift | None) -> None:
    taken, placed = _shifted(taken, placed, shift, shift.offset() if shift else 0)
    target.flat[placed.of(np.arange(target.size))] = source.flat[taken.of(np.arange(source.size))]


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


def _element(output: Output | View, value: Tensor | int) -> View:
    if not isinstance(value, Tensor):
        return source_bytes(View.of(np.array([value], output.dtype)))
    require_scalar(value, output.dtype)
    return source_bytes(value)


def fill(node: Node, output: Output | View, value: Tensor | int = 0) -> None:
    """Set every element. For strings, any number stands for the empty string."""
    if isinstance(output, Output) and output.dtype.hasobject:
        if not isinstance(value, Tensor):
            return node.run_python(lambda: output.data.fill(b""))
        require_scalar(value, object)
        return node.run_python(lambda: output.data.fill(value.data.item()))
    raw = target_bytes(output)
    node.run_parallel(padding.fill, ceil_div(raw.size, BLOCK), raw, _element(output, value), cycles=raw.size / 32)


def embed(node: Node, x: Tensor, output: Output | View, placed: Layout, value: Tensor | int = 0) -> None:
    """Put the whole input at the places `placed`, which rise in its order, and `value` everywhere else."""
    if not x.size or x.dtype.hasobject:
        fill(node, output, value)
        return move(node, x, Layout.dense(placed.shape), output, placed)
    placed.require_inside(output.size)
    unit, raw = x.dtype.itemsize, target_bytes(output)
    width, axes = _folded(Layout.dense(placed.shape), placed, unit)
    (height, _, step), *planes = axes or [Axis(1, width, width)]
    block = max(1, BLOCK // step)
    table = np.array([(axis.size, axis.target_stride) for axis in planes], np.int64).reshape(-1, 2)
    count = ceil_div(height, block) * math.prod(axis.size for axis in planes)
    args = _element(output, value), placed.start * unit, Rows(width, height, width, step), block, table
    node.run_parallel(padding.pad, count, source_bytes(x), raw, *args, cycles=raw.size / BYTES_PER_CYCLE)
