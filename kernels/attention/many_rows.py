"""Attention with a query in each lane.

Keys and values are read a number at a time, so they need no packing, and the softmax needs
no sum across lanes. Slots come a block at a time, and the sums so far are scaled down whenever a peak rises.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...jit import LANES, Array, Part, Scalar, Vector, cpu, inline, kernel, round_up, simd
from ..reductions.rows import transposed
from ..reductions.softmax import LOWEST
from .operands import Factor, Job, Matrices, capped, factors, masked, span_of, weight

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


def _multiply(factor: Factor, first: Scalar, lines: Any, sums: list[Vector], target: Any, after: Factor) -> None:
    """Add to some sums the product of the lines with the factor, and store them from line `first` on.

    As much of the factor that comes `after` is prefetched, since a long head outgrows the second-level cache.
    """
    starts, ahead = factor.starts(first, len(sums)), after.start + first * factor.terms

    def step(at: Vector, totals: list[Vector]) -> list[Vector]:
        simd.prefetch(after.data, ahead + at * len(sums))
        line, offset = _line(lines, at), at if factor.term_stride is None else at * factor.term_stride
        numbers = [simd.load(factor.data, start + offset, 1)[0] for start in starts]
        return [simd.fma(number, line, total) for number, total in zip(numbers, totals)]

    for at, total in enumerate(simd.loop(0, factor.terms, 1, step, sums, at_least_once=True)):
        simd.store(target, (first + at) * HEIGHT, total)


class _Tile:
    """Emits the work for `HEIGHT` queries of one head. A short tile repeats its last query."""

    def __init__(self, job: Job, scratch: Any, head: Scalar, row: Scalar) -> None:
        """The job's keys and values are those of this head alone."""
        self.job, self.first, self.height = job, head * job.rows + row, simd.minimum(job.stop_row - row, HEIGHT)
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

    def _score(self, keys: Factor, values: Factor) -> None:
        def cap(at: Vector) -> None:
            simd.store(self.scores, at * HEIGHT, capped(self.job, _line(self.scores, at)))

        zeros = [simd.splat(0, np.float32, HEIGHT)] * _WIDE
        simd.loop(
            0, keys.results, _WIDE, lambda first: _multiply(keys, first, self.queries, zeros, self.scores, values)
        )
        if self.job.cap is not None:
            simd.loop(0, keys.results, 1, cap)

    def _add_mask(self, slot: Scalar, count: Scalar) -> None:
        def add(rows: list[Vector], column: Vector, places: list[Vector]) -> None:
            vectors = [simd.load(self.job.mask.data, row * self.job.slots + slot + column) for row in rows]
            for place, vector in zip(places, transposed(vectors)):
                simd.store(self.scores, place, masked(simd.load(self.scores, place), vector))

        self._squares(self.job.mask.rows, count, add)

    def _peak(self, count: Scalar, before: Vector) -> Vector:
        def step(first: Vector, peaks: list[Vector]) -> list[Vector]:
            return [simd.maximum(peak, _line(self.scores, first + at)) for at, peak in enumerate(peaks)]

        for at in range(_CHAINS - 1):
            simd.store(self.scores, (count + at) * HEIGHT, simd.splat(-math.inf, np.float32, HEIGHT))
        return functools.reduce(simd.maximum, simd.loop(0, count, _CHAINS, step, [before] * _CHAINS))

    def _weigh(self, count: Scalar, peak: Vector) -> Vector:
        """Two lines go side by side, as one alone would wait on its own results."""

        def step(at: Vector, total: Vector) -> Vector:
            weights = weight(simd.load(self.scores, at * HEIGHT, 2 * HEIGHT), simd.concatenate(peak, peak))
            simd.store(self.scores, at * HEIGHT, weights)
            return total + (weights[:HEIGHT] + weights[HEIGHT:])

        return simd.loop(0, count, 2, step, simd.splat(0, np.float32, HEIGHT))

    def _mix(self, values: Factor, next_keys: Factor, fading: Vector) -> None:
        def some(width: int, first: Vector) -> None:
            sums = [_line(self.mixed, first + at) * fading for at in range(width)]
            _multiply(values, first, self.scores, sums, self.mixed, next_keys)

        split = 0
        if _WIDE > _NARROW:  # an even number of wide tiles, so that narrow ones finish a usual width exactly
            split = values.results - values.results % (2 * _WIDE)
            simd.loop(0, split, _WIDE, functools.partial(some, _WIDE))
        simd.loop(split, values.results, _NARROW, functools.partial(some, _NARROW))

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
            keys, values = factors(self.job, 0, slot, count)
            self._score(keys, values)
            if self.job.mask is not None:
                with simd.when((slot < span.first_plain) | (slot + count > span.stop_plain)):
                    self._add_mask(slot, count)
            peak = self._peak(count, before)
            fading = weight(before, peak)
            total = simd.fma(total, fading, self._weigh(count, peak))
            self._mix(values, factors(self.job, 0, slot + _BLOCK, count)[0], fading)
            return peak, total

        self._load_queries()
        simd.loop(0, self.job.value.columns + _NARROW, 1, lambda at: simd.store(self.mixed, at * HEIGHT, zero))
        self._store(simd.loop(span.first, span.stop, _BLOCK, block, (zero + LOWEST, zero))[1])


def _gathered(matrices: Matrices, head: Scalar, slots: Scalar, room: Any) -> Matrices:
    """One head's matrix, moved to any room that there is for it, with its slots side by side."""
    data, start, stride, columns = matrices.data, matrices.starts[head], matrices.slot_stride, matrices.columns
    if stride is None:
        return matrices._replace(starts=[start])

    def copy(slot: Vector) -> None:
        source, target = start + slot * stride, slot * columns
        simd.loop(0, columns, LANES, lambda at: simd.store(room, target + at, simd.load(data, source + at)))

    fits = room.size > 0
    simd.loop(0, simd.where(fits, slots, 0), 1, copy)
    start, stride = simd.where(fits, 0, start), simd.where(fits, columns, stride)
    return Matrices(simd.either(fits, room, data), [start], stride, None, columns)


@inline
def _attend(part: Part, job: Job, *scratches: Array) -> None:
    own, *rooms = (simd.window(each, part.worker * each.shape[1], each.shape[1]) for each in scratches)
    tiles = (job.stop_row - job.first_row + HEIGHT - 1) // HEIGHT

    def attend_head(head: Vector) -> None:
        key, value = (_gathered(each, head, job.slots, room) for each, room in zip((job.key, job.value), rooms))
        first, stop = simd.maximum(part.start - head * tiles, 0), simd.minimum(part.stop - head * tiles, tiles)
        one_head = job._replace(key=key, value=value)
        simd.loop(first, stop, 1, lambda tile: _Tile(one_head, own, head, job.first_row + tile * HEIGHT).run())

    simd.loop(part.start // tiles, (part.stop + tiles - 1) // tiles, 1, attend_head)


@kernel
def attend_many(part: Part, job: Job, scratch: Array, key_room: Array, value_room: Array) -> None:
    """The work range counts the tiles of every head. A worker's room is empty, or holds one matrix and a vector."""
    _attend(part, job, scratch, key_room, value_room)
