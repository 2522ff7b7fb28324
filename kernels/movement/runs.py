"""Moves and fills runs of bytes. The vector width is picked once, outside the loop over the runs."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...jit import Array, Scalar, Vector, inline, simd
from .copy import CHUNK

PATTERN = 16  # bytes in the widest element


class Rows(NamedTuple):
    """`height` runs of `width` bytes, and the bytes from one run to the next on each side."""

    width: int
    height: int
    source_step: int
    target_step: int


def _cover_runs(
    target: Array, width: Vector, count: Vector, locate: Callable[[Vector], Any], element: Scalar = 1
) -> None:
    """Write `count` runs. `locate(i)` gives a run's place in the target, and its `read(offset, lanes)`.

    Two stores that may overlap cover a short run exactly. Every store starts on a multiple of `element` bytes.
    """

    def short_runs(lanes: int) -> None:
        def run(index: Vector) -> None:
            at, read = locate(index)
            head, tail = read(0, lanes), read(width - lanes, lanes)
            simd.store(target, at, head)
            simd.store(target, at + width - lanes, tail)

        simd.loop(0, count, 1, run)

    def long_run(index: Vector) -> None:
        at, read = locate(index)

        def put(offset: Scalar, vectors: int) -> None:
            values = [read(offset + each * CHUNK, CHUNK) for each in range(vectors)]
            for each, value in enumerate(values):
                simd.store(target, at + offset + each * CHUNK, value)

        put(0, 1)
        aligned = (CHUNK - (simd.address_at(target, at) & (CHUNK - 1))) & -element
        simd.loop(aligned, width - 2 * CHUNK, 2 * CHUNK, lambda offset: put(offset, 2))
        put(width - 2 * CHUNK, 2)

    def narrow(lanes: int) -> None:
        if lanes == 1:
            with simd.when(width > 0):
                short_runs(1)
        else:
            simd.branch(width >= lanes, lambda: short_runs(lanes), lambda: narrow(lanes // 2))

    simd.branch(width > 2 * CHUNK, lambda: simd.loop(0, count, 1, long_run), lambda: narrow(CHUNK))


def move_runs(source: Array, target: Array, width: Scalar, count: Scalar, places: Callable[[Vector], Any]) -> None:
    """For an inline function: `places(i)` gives where run `i` starts in the source and in the target."""

    def locate(index: Vector) -> Any:
        source_at, target_at = places(index)
        return target_at, lambda offset, lanes: simd.load(source, source_at + offset, lanes)

    _cover_runs(target, width, count, locate)


@inline
def move_rows(source: Array, source_at: Scalar, target: Array, target_at: Scalar, rows: Rows) -> None:
    def places(row: Vector) -> Any:
        return source_at + row * rows.source_step, target_at + row * rows.target_step

    move_runs(source, target, rows.width, rows.height, places)


@inline
def repeated(value: Array) -> Vector:
    """A vector full of the one element whose bytes are `value`."""
    pattern = simd.load(value, 0, PATTERN).view(np.uint64)
    low = pattern[0]
    for size in (1, 2, 4):
        spread = (low & ((1 << 8 * size) - 1)) * (((1 << 64) - 1) // ((1 << 8 * size) - 1))
        low = simd.where(value.size == size, spread, low)
    high = simd.where(value.size == PATTERN, pattern[1], low)
    return simd.shuffle(simd.from_lanes([low, high]), [0, 1] * (CHUNK // PATTERN)).view(np.uint8)


@inline
def fill_rows(target: Array, at: Scalar, width: Scalar, height: Scalar, step: Scalar, value: Array) -> None:
    pattern = repeated(value)
    _cover_runs(target, width, height, lambda row: (at + row * step, lambda _, lanes: pattern[:lanes]), value.size)
