"""Attention with a query in each lane.

Keys and values are read a number at a time, so they may have any strides and are never packed, and the softmax needs
no sum across lanes. Slots come a block at a time, and the sums so far are scaled down whenever a peak rises.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...jit import LANES, Array, Part, Scalar, Vector, cpu, inline, kernel, round_up, simd
from ..reductions.rows import transposed
from .operands import LOWEST, Job, capped, span_of, weight

HEIGHT = (4 if cpu.NEON else 2) * LANES  # queries in a tile
_BLOCK = 96  # slots
_WIDE, _NARROW = (8, 8) if cpu.AVX512 else (6, 4)  # sums for each query that are in registers at once
_CHAINS = 4  # of comparisons
_SPARE = 16  # lines of scratch that a last tile may run into


def scratch_size(depth: int, width: int) -> int:
    return HEIGHT * (_BLOCK + round_up(depth, LANES) + round_up(width, LANES) + 2 * _SPARE)


def _line(lines: Any, at: Scalar) -> Vector:
    """Scratch is in lines, which hold a number for each query."""
    return simd.load(lines, at * HEIGHT, HEIGHT)


def _multiply(data: Any, starts: Sequence[Scalar], stride: Scalar, lines: Any, count: Scalar, sums: Any) -> Any:
    """Add to each sum the product of the lines with the numbers from its start on."""

    def step(at: Vector, totals: list[Vector]) -> list[Vector]:
        line = _line(lines, at)
        return [simd.fma(data[start + at * stride], line, total) for start, total in zip(starts, totals)]

    return simd.loop(0, count, 1, step, sums, at_least_once=True)


class _Tile:
    """Emits the work for `HEIGHT` queries of one head. A short tile repeats its last query."""

    def __init__(self, job: Job, scratch: Any, unit: Scalar) -> None:
        tiles = (job.rows + HEIGHT - 1) // HEIGHT
        self.job, self.head, row = job, unit // tiles, unit % tiles * HEIGHT
        self.first, self.height = self.head * job.rows + row, simd.minimum(job.rows - row, HEIGHT)
        queries = (_BLOCK + _SPARE) * HEIGHT
        mixed = queries + ((job.key.columns + LANES - 1) & -LANES) * HEIGHT
        self.scores = simd.window(scratch, 0, queries)
        self.queries = simd.window(scratch, queries, mixed - queries)
        self.mixed = simd.window(scratch, mixed, scratch.size - mixed)

    def _squares(
        self, table: Any, columns: Scalar, visit: Callable[[list[Vector], Vector, list[Vector]], None]
    ) -> None:
        """Visit each square of `LANES` rows and columns, with its rows' entries, its column and its places in lines."""

        def band(lane: Vector) -> None:
            entries = [table[self.first + simd.minimum(lane + at, self.height - 1)] for at in range(LANES)]

            def square(column: Vector) -> None:
                visit(entries, column, [(column + at) * HEIGHT + lane for at in range(LANES)])

            simd.loop(0, columns, LANES, square)

        simd.loop(0, HEIGHT, LANES, band)

    def _load_queries(self) -> None:
        def turn(starts: list[Vector], column: Vector, places: list[Vector]) -> None:
            rows = [simd.load(self.job.query.data, start + column) for start in starts]
            for place, vector in zip(places, transposed(rows)):
                simd.store(self.queries, place, vector * self.job.scale)

        self._squares(self.job.query.starts, self.job.key.columns, turn)

    def _score(self, slot: Scalar, count: Scalar) -> None:
        key, zero = self.job.key, simd.splat(0, np.float32, HEIGHT)
        start = key.starts[self.head] + slot * key.slot_stride

        def some(first: Vector) -> None:
            starts = [start + simd.minimum(first + at, count - 1) * key.slot_stride for at in range(_WIDE)]
            sums = _multiply(key.data, starts, key.column_stride, self.queries, key.columns, [zero] * _WIDE)
            for at, total in enumerate(sums):
                simd.store(self.scores, (first + at) * HEIGHT, total)

        def cap(at: Vector) -> None:
            simd.store(self.scores, at * HEIGHT, capped(self.job, _line(self.scores, at)))

        simd.loop(0, count, _WIDE, some)
        if self.job.cap is not None:
            simd.loop(0, count, 1, cap)

    def _add_mask(self, slot: Scalar, count: Scalar) -> None:
        def add(rows: list[Vector], column: Vector, places: list[Vector]) -> None:
            vectors = [simd.load(self.job.mask.data, row * self.job.slots + slot + column) for row in rows]
            for place, vector in zip(places, transposed(vectors)):
                simd.store(self.scores, place, simd.load(self.scores, place) + vector)

        self._squares(self.job.mask.rows, count, add)

    def _peak(self, count: Scalar, before: Vector) -> Vector:
        def step(first: Vector, peaks: list[Vector]) -> list[Vector]:
            return [simd.maximum(peak, _line(self.scores, first + at)) for at, peak in enumerate(peaks)]

        for at in range(_CHAINS - 1):
            simd.store(self.scores, (count + at) * HEIGHT, simd.splat(-math.inf, np.float32, HEIGHT))
        return functools.reduce(simd.maximum, simd.loop(0, count, _CHAINS, step, [before] * _CHAINS))

    def _weigh(self, count: Scalar, peak: Vector) -> Vector:
        def step(at: Vector, total: Vector) -> Vector:
            weights = weight(_line(self.scores, at), peak)
            simd.store(self.scores, at * HEIGHT, weights)
            return total + weights

        return simd.loop(0, count, 1, step, simd.splat(0, np.float32, HEIGHT))

    def _mix(self, slot: Scalar, count: Scalar, fading: Vector) -> None:
        value = self.job.value
        start, columns = value.starts[self.head] + slot * value.slot_stride, value.columns

        def some(width: int, first: Vector) -> None:
            starts = [start + simd.minimum(first + at, columns - 1) * value.column_stride for at in range(width)]
            sums = [_line(self.mixed, first + at) * fading for at in range(width)]
            for at, total in enumerate(_multiply(value.data, starts, value.slot_stride, self.scores, count, sums)):
                simd.store(self.mixed, (first + at) * HEIGHT, total)

        split = 0
        if _WIDE > _NARROW:  # an even number of wide tiles, so that narrow ones finish a usual width exactly
            split = columns - columns % (2 * _WIDE)
            simd.loop(0, split, _WIDE, functools.partial(some, _WIDE))
        simd.loop(split, columns, _NARROW, functools.partial(some, _NARROW))

    def _store(self, total: Vector) -> None:
        columns = self.job.value.columns
        simd.store(self.scores, 0, 1.0 / total)

        def turn(starts: list[Vector], column: Vector, places: list[Vector]) -> None:
            shares = simd.load(self.scores, places[0] - column * HEIGHT)
            for start, row in zip(starts, transposed([simd.load(self.mixed, place) * shares for place in places])):
                simd.store_first(self.job.output.data, start + column, row, columns - column)

        self._squares(self.job.output.starts, columns, turn)

    def run(self) -> None:
        span, zero = span_of(self.job, self.first, self.height), simd.splat(0, np.float32, HEIGHT)

        def block(slot: Vector, so_far: tuple[Vector, Vector]) -> tuple[Vector, Vector]:
            (before, total), count = so_far, simd.minimum(span.stop - slot, _BLOCK)
            self._score(slot, count)
            if self.job.mask is not None:
                with simd.when((slot < span.first_plain) | (slot + count > span.stop_plain)):
                    self._add_mask(slot, count)
            peak = self._peak(count, before)
            fading = weight(before, peak)
            total = simd.fma(total, fading, self._weigh(count, peak))
            self._mix(slot, count, fading)
            return peak, total

        self._load_queries()
        simd.loop(0, self.job.value.columns + _NARROW, 1, lambda at: simd.store(self.mixed, at * HEIGHT, zero))
        self._store(simd.loop(span.first, span.stop, _BLOCK, block, (zero + LOWEST, zero))[1])


@inline
def _attend(job: Job, scratch: Array, part: Part) -> None:
    own = simd.window(scratch, part.worker * scratch.shape[1], scratch.shape[1])
    simd.loop(part.start, part.stop, 1, lambda unit: _Tile(job, own, unit).run())


@kernel
def attend_many(part: Part, job: Job, scratch: Array) -> None:
    """The work range counts the tiles of every head."""
    _attend(job, scratch, part)
