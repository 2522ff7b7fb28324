"""Writes to places that come from data."""

from typing import Any

import numpy as np

from ...jit import LANES, Array, Part, Scalar, Vector, inline, kernel, simd
from .gather import flat_index
from .runs import Rows, move_rows, move_runs
from .strided_copy import BLOCK


@inline
def _scatter_runs(source: Array, indices: Array, sizes: Array, target: Array, count: Scalar, width: Scalar) -> None:
    step = simd.where(source.size == width, 0, width)
    move_runs(source, target, width, count, lambda row: (row * step, flat_index(indices, row, sizes) * width))


@kernel
def scatter(source: Array, indices: Array, sizes: Array, target: Array, count: int, width: int) -> None:
    """Write `count` runs of `width` bytes, in order. A source of one run serves them all."""
    _scatter_runs(source, indices, sizes, target, count, width)


@inline
def _add_run(updates: Array, start: Scalar, target: Array, at: Vector, width: Scalar) -> None:
    def combined(old: Vector, new: Vector) -> Any:
        return old | new if old.dtype.kind == "b" else old + new

    def add_vector(offset: Vector) -> None:
        simd.store(target, at + offset, combined(simd.load(target, at + offset), simd.load(updates, start + offset)))

    def add_one(offset: Vector) -> None:
        target[at + offset] = combined(target[at + offset], updates[start + offset])

    whole = width & -LANES
    simd.loop(0, whole, LANES, add_vector)
    simd.loop(whole, width, 1, add_one)


@kernel
def scatter_add(updates: Array, indices: Array, sizes: Array, target: Array, count: int, width: int) -> None:
    """Add `count` runs of `width` elements, in order."""
    for row in range(count):
        _add_run(updates, row * width, target, flat_index(indices, row, sizes) * width, width)


@kernel
def mark(indices: Array, value: Array, target: Array, depth: int, inner: int) -> None:
    """Indices are [outer, inner] and the target [outer, depth, inner]. An index outside the depth marks nothing."""
    start = column = 0
    for at in range(indices.size):
        index = np.int64(indices[at])
        if 0 <= index < depth:
            target[start + index * inner + column] = value[0]
        column += 1
        if column == inner:
            start, column = start + depth * inner, 0


@kernel
def copy_unless_same(part: Part, source: Array, target: Array) -> None:
    """For a target that may have taken its source's place. The work range counts blocks of `BLOCK` bytes."""
    if simd.address_at(source, 0) != simd.address_at(target, 0):
        start = part.start * BLOCK
        move_rows(source, start, target, start, Rows(min(part.stop * BLOCK, target.size) - start, 1, 0, 0))
