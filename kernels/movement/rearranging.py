"""Rolls, and scatters that combine each update with what is there."""

import functools
from collections.abc import Callable

from ...jit import LANES, Array, Kernel, Part, Scalar, Vector, inline, kernel, simd
from .gather import flat_index
from .runs import Rows, move_rows


@kernel
def roll(part: Part, source: Array, target: Array, shifts: Array, entries: Array, length: int, unit: int) -> None:
    """Roll rows of `length` runs of `unit` bytes by the sum of some of the shifts. The work range counts rows."""
    shift = 0
    for entry in entries:
        shift = (shift + shifts[entry] % length) % length
    row, wrapped = length * unit, shift * unit
    start, height = part.start * row, part.stop - part.start
    for taken, placed, width in ((row - wrapped, 0, wrapped), (0, wrapped, row - wrapped)):
        move_rows(source, start + taken, target, start + placed, Rows(width, height, row, row))


@functools.cache
def scatter_with(combine: Callable[[Vector, Vector], Vector]) -> Kernel:
    @inline
    def combine_run(updates: Array, start: Scalar, target: Array, at: Vector, width: Scalar) -> None:
        def step(offset: Vector) -> None:
            combined = combine(simd.load(target, at + offset), simd.load(updates, start + offset))
            simd.store_first(target, at + offset, combined, width - offset)

        simd.loop(0, width, LANES, step)

    @kernel
    def scatter(updates: Array, indices: Array, sizes: Array, target: Array, count: int, width: int) -> None:
        for row in range(count):
            combine_run(updates, row * width, target, flat_index(indices, row, sizes) * width, width)

    return scatter
