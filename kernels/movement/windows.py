"""Gathers and scatters windows whose corners come from data, as runs of elements that lie side by side."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ...jit import LANES, Array, Kernel, Part, Scalar, Vector, inline, kernel, simd
from ..elementwise.elements import read, write
from .runs import move_runs


@functools.cache
def locate(depth: int) -> Kernel:
    """Finds where each run starts in the operand, or -1 if it lies outside. The work range counts runs.

    Each window has `depth` indices, and a run for each row of the table. A row is the run's offset from the window's
    corner: flat, and then along each indexed axis. For each of those axes, `axes` holds the two bounds that an index is
    clamped to, the size and the stride.
    """

    @inline
    def locate_runs(part: Part, indices: Any, axes: Any, table: Any, starts: Any) -> None:
        facts, runs = [[axes[4 * axis + at] for at in range(4)] for axis in range(depth)], table.size // (1 + depth)

        def locate_run(run: Vector, position: list[Vector]) -> list[Vector]:
            window, row = position
            start, outside = table[row], simd.constant(False, np.bool_)
            for axis, (low, high, size, stride) in enumerate(facts):
                index = indices[window * depth + axis]
                index = simd.minimum(index, 2**62) if index.dtype == np.uint64 else index
                index = simd.clamp(index.astype(np.int64), low, high)
                outside |= (index + table[row + 1 + axis]).astype(np.uint64) >= size.astype(np.uint64)
                start += index * stride
            starts[run] = simd.where(outside, -1, start)
            is_last = row + 1 + depth == table.size
            return [window + is_last.astype(np.int64), simd.where(is_last, 0, row + 1 + depth)]

        simd.loop(part.start, part.stop, 1, locate_run, [part.start // runs, part.start % runs * (1 + depth)])

    @kernel
    def locate_windows(part: Part, indices: Array, axes: Array, table: Array, starts: Array) -> None:
        locate_runs(part, indices, axes, table, starts)

    return locate_windows


@inline
def _gather_runs(part: Part, source: Array, starts: Array, target: Array, unit: Scalar, width: Scalar) -> None:
    def places(at: Vector) -> Any:
        return starts[part.start + at] * unit, (part.start + at) * width

    move_runs(source, target, width, part.stop - part.start, places)


@kernel
def gather(part: Part, source: Array, starts: Array, target: Array, unit: int, width: int) -> None:
    """An element has `unit` bytes, and a run `width`. The work range counts runs."""
    _gather_runs(part, source, starts, target, unit, width)


def replace(old: Vector, new: Vector) -> Vector:
    return new


@functools.cache
def scatter(formula: Callable[..., Any], kind: str) -> Kernel:
    """Makes each element `formula(old, update)`, for runs of `width` elements in order."""

    @inline
    def update_runs(updates: Array, starts: Array, target: Array, width: Scalar) -> None:
        def update(run: Vector, lanes: int, offset: Scalar) -> None:
            at = starts[run] + offset
            result = formula(read(target, kind, at, lanes), read(updates, kind, run * width + offset, lanes))
            write(target, kind, at, result, simd.constant(lanes, np.int64))

        def update_element(run: Vector) -> None:
            with simd.when(starts[run] >= 0):
                update(run, 1, 0)

        def update_run(run: Vector) -> None:
            with simd.when(starts[run] >= 0):
                simd.loop(0, width & -LANES, LANES, functools.partial(update, run, LANES))
                simd.loop(width & -LANES, width, 1, functools.partial(update, run, 1))

        simd.branch(
            width == 1,
            lambda: simd.loop(0, starts.size, 1, update_element),
            lambda: simd.loop(0, starts.size, 1, update_run),
        )

    @kernel
    def scatter_runs(updates: Array, starts: Array, target: Array, width: int) -> None:
        update_runs(updates, starts, target, width)

    return scatter_runs
