"""Instructions that move elements and compute nothing."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..jit import Array, Shape
from .values import Nodes, Value


class Layout(NamedTuple):
    """Some of a flat tensor's elements, as an array. Strides count elements."""

    shape: Shape
    strides: Shape
    start: int = 0

    @classmethod
    def dense(cls, shape: Iterable[int]) -> "Layout":
        shape = tuple(shape)
        return cls(shape, tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))))

    @classmethod
    def columns(cls, height: int, sizes: Sequence[int]) -> list["Layout"]:
        """Where each of some parts lies in their whole, with every tensor seen as `height` rows."""
        layouts, start, step = [], 0, sum(sizes) // height
        for size in sizes:
            layouts.append(cls((height, size // height), (step, 1), start))
            start += size // height
        return layouts

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_dense(self) -> bool:
        if self.strides == (1,):
            return True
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

    def through(self, other: "Layout", whole_axes: int = 0) -> "Layout | None":
        """The same elements in the source of a dense copy of `other`, if strides can reach them there.

        An axis may become several, unless it is one of the last `whole_axes`.
        """
        runs: list[list[int]] = []  # of `other`, innermost first: the size, the stride, and the last index that is used
        for size, stride in zip(other.shape[::-1], other.strides[::-1]):
            if runs and stride == runs[-1][0] * runs[-1][1]:
                runs[-1][0] *= size
            elif size > 1:
                runs.append([size, stride, 0])
        rest, start = self.start, other.start
        for run in runs:
            rest, run[2] = divmod(rest, run[0])
            start += run[2] * run[1]
        axes: list[tuple[int, int]] = []
        for back, (size, step) in enumerate(zip(self.shape[::-1], self.strides[::-1])):
            parts = [(size, step)] if size == 1 or not step else _through_runs(size, step, runs)
            if not parts or (len(parts) > 1 and back < whole_axes):
                return None
            axes += parts
        if rest or any(last >= size for size, _, last in runs):
            return None
        return Layout(tuple([size for size, _ in axes[::-1]]), tuple([stride for _, stride in axes[::-1]]), start)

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


def _through_runs(size: int, step: int, runs: list[list[int]]) -> list[tuple[int, int]]:
    """The sizes and strides that one axis becomes, innermost first, or none. It adds its reach to the runs."""
    parts = []
    for run in runs if step > 0 else ():
        length, stride, _ = run
        if step % length == 0:
            step //= length
            continue
        taken = size if (size - 1) * step < length else length // step
        if taken < size and (length % step or size % taken):
            break
        parts.append((taken, step * stride))
        run[2] += (taken - 1) * step
        if taken == size:
            return parts
        size, step = size // taken, 1
    return []


class Corner(NamedTuple):
    """How one fed index moves a window. It must lie from `lowest` to `highest`, once `size` is added to one below 0."""

    position: int
    lowest: int
    highest: int
    size: int
    stride: int


class Shift(NamedTuple):
    """Moves one side of a copy by fed indices. The corners' strides count elements."""

    indices: Value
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

    def applied(self, taken: Layout, placed: Layout, offset: int) -> tuple[Layout, Layout]:
        if self.moves_target:
            return taken, placed._replace(start=placed.start + offset)
        return taken._replace(start=taken.start + offset), placed


class Copy(NamedTuple):
    """Copies the elements `taken` to the places `placed`, which has the same shape.

    With a `filler`, it takes the whole source, the places rise in its order, and the rest of the output is that value.
    """

    source: Value
    taken: Layout
    output: Value
    placed: Layout
    shift: Shift | None = None
    filler: Value | None = None
    nodes: Nodes = ()

    @classmethod
    def whole(cls, source: Value, output: Value) -> "Copy":
        """Of every byte, or every object."""
        if source.nbytes != output.nbytes:
            raise ValueError(f"cannot copy {source.nbytes} bytes into {output.nbytes}")
        return cls(source, Layout((source.size,), (1,)), output, Layout((output.size,), (1,)))

    @property
    def is_gather(self) -> bool:
        """Whether its output is just the numbers that it takes, in their order."""
        if self.shift or self.filler or self.source.dtype != self.output.dtype or self.output.dtype.hasobject:
            return False
        return 0 < self.placed.size == self.output.size and self.placed.is_dense

    @property
    def inputs(self) -> tuple[Value, ...]:
        return tuple(filter(None, (self.source, self.shift and self.shift.indices, self.filler)))

    @property
    def outputs(self) -> tuple[Value, ...]:
        return (self.output,)


class Join(NamedTuple):
    """Lays the inputs side by side, with every value seen as `height` rows."""

    inputs: tuple[Value, ...]
    output: Value
    height: int
    nodes: Nodes = ()

    @property
    def outputs(self) -> tuple[Value, ...]:
        return (self.output,)


class Split(NamedTuple):
    """The reverse of `Join`."""

    x: Value
    outputs: tuple[Value, ...]
    height: int
    nodes: Nodes = ()

    @property
    def inputs(self) -> tuple[Value, ...]:
        return (self.x,)


class ReplaceRow(NamedTuple):
    """Copies `rows`, with the rows of `item` in the place of the one at a fed position."""

    rows: Value
    item: Value
    position: Value
    output: Value
    nodes: Nodes = ()

    @property
    def inputs(self) -> tuple[Value, ...]:
        return self.rows, self.item, self.position

    @property
    def outputs(self) -> tuple[Value, ...]:
        return (self.output,)
