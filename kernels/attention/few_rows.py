"""Attention for a few queries, as in decoding. Vectors run along whichever axis of the keys and values is dense."""

import functools
import math
from typing import Any

import numpy as np

from ...jit import LANES, Array, Kernel, Part, Scalar, Vector, cpu, inline, kernel, round_up, simd
from ..reductions.softmax import LOWEST
from .operands import Factor, Job, capped, factors, masked, span_of, weight

MOST_ROWS = 4  # that share one reading of the keys and values
_SPARE = 4 * LANES  # that a last tile may run into
_AHEAD = 1024  # numbers to prefetch. A cache is read once for each token, so it comes from memory.


def line_size(slots: int, depth: int, width: int) -> int:
    """Scratch has two lines for each row."""
    return round_up(max(slots, depth, width), LANES) + _SPARE


def _breadth(rows: int) -> int:
    """Sums for each row that fit the registers."""
    return 4 if 5 * rows < cpu.REGISTERS else 2


def _dot_products(matrix: Factor, scratch: Any, sources: list[Scalar], targets: list[Scalar]) -> None:
    """For dense terms. The sources are zero up to the end of their last vector."""
    breadth, whole = _breadth(len(sources)), matrix.terms & -LANES
    ahead = simd.maximum(_AHEAD // simd.maximum(matrix.terms, 1), breadth) * matrix.result_stride

    def some(first: Vector) -> None:
        starts = matrix.starts(first, breadth)

        def add(at: Vector, sums: Any, vectors: list[Vector]) -> Any:
            lines = [simd.load(scratch, source + at) for source in sources]
            return [[simd.fma(line, *pair) for pair in zip(vectors, row)] for line, row in zip(lines, sums)]

        def step(at: Vector, sums: Any) -> Any:
            for start in starts:
                simd.prefetch(matrix.data, start + ahead + at)
            return add(at, sums, [simd.load(matrix.data, start + at) for start in starts])

        def last_step(at: Vector, sums: Any) -> Any:
            return add(at, sums, [simd.load_first(matrix.data, start + at, matrix.terms - at) for start in starts])

        sums = simd.loop(0, whole, LANES, step, [[simd.splat(0, np.float32)] * breadth] * len(sources))
        for target, row in zip(targets, simd.loop(whole, matrix.terms, LANES, last_step, sums)):
            totals = simd.concatenate(*row)
            while totals.lanes > breadth:
                totals = totals[::2] + totals[1::2]
            simd.store(scratch, target + first, totals)

    simd.loop(0, matrix.results, breadth, some)


def _weighted_sums(matrix: Factor, scratch: Any, sources: list[Scalar], targets: list[Scalar]) -> None:
    """For dense results."""
    lanes = _breadth(len(sources)) * LANES

    def some(first: Vector) -> None:
        def step(at: Vector, sums: list[Vector]) -> list[Vector]:
            vector = simd.load(matrix.data, matrix.start + at * matrix.term_stride + first, lanes)
            return [simd.fma(scratch[source + at], vector, total) for source, total in zip(sources, sums)]

        sums = simd.loop(0, matrix.terms, 1, step, [simd.splat(0, np.float32, lanes)] * len(sources))
        for target, total in zip(targets, sums):
            simd.store(scratch, target + first, total)

    simd.loop(0, matrix.results, lanes, some)


def _multiply(matrix: Factor, scratch: Any, sources: list[Scalar], targets: list[Scalar]) -> None:
    (_dot_products if matrix.term_stride is None else _weighted_sums)(matrix, scratch, sources, targets)


def _softmax(job: Job, scratch: Any, line: Scalar, row: Scalar, slot: Scalar, count: Scalar) -> None:
    """In place, with zeros up to the end of the last vector."""

    def finish_scores(at: Vector, peak: Vector) -> Vector:
        scores = capped(job, simd.load(scratch, line + at))
        if job.mask is not None:
            scores = masked(scores, simd.load(job.mask.data, job.mask.rows[row] * job.slots + slot + at))
        scores = simd.where(simd.first_lanes(count - at), scores, -math.inf)
        simd.store(scratch, line + at, scores)
        return simd.maximum(peak, scores)

    def weigh(at: Vector, total: Vector) -> Vector:
        weights = weight(simd.load(scratch, line + at), peak)
        simd.store(scratch, line + at, weights)
        return total + weights

    peak = simd.reduce_max(simd.loop(0, count, LANES, finish_scores, simd.splat(LOWEST, np.float32)))
    share = 1.0 / simd.reduce_sum(simd.loop(0, count, LANES, weigh, simd.splat(0, np.float32)))
    simd.loop(0, count, LANES, lambda at: simd.store(scratch, line + at, simd.load(scratch, line + at) * share))


@functools.cache
def attend_few(rows: int) -> Kernel:
    """The work range counts groups of `rows` queries of every head."""

    def attend_group(job: Job, scratch: Any, unit: Scalar) -> None:
        query, key, value, output = job[:4]
        groups, size = (job.stop_row - job.first_row + rows - 1) // rows, scratch.size // (2 * rows)
        head, first = unit // groups, job.first_row + unit % groups * rows
        first, height = head * job.rows + first, simd.minimum(job.stop_row - first, rows)
        slot, stop, *_ = span_of(job, first, height)
        # A short group repeats its last query.
        lines = [simd.minimum(height - 1, row) * size for row in range(rows)]
        scores = [line + rows * size for line in lines]

        def load_query(row: Vector) -> None:
            def copy(at: Vector) -> None:
                numbers = simd.load_first(query.data, query.starts[first + row] + at, key.columns - at)
                simd.store(scratch, row * size + at, numbers * job.scale)

            simd.loop(0, key.columns, LANES, copy)

        def store_output(row: Vector) -> None:
            def copy(at: Vector) -> None:
                numbers = simd.load(scratch, row * size + at)
                simd.store_first(output.data, output.starts[first + row] + at, numbers, value.columns - at)

            simd.loop(0, value.columns, LANES, copy)

        simd.loop(0, height, 1, load_query)
        keys, values = factors(job, head, slot, stop - slot)
        _multiply(keys, scratch, lines, scores)
        simd.loop(0, height, 1, lambda row: _softmax(job, scratch, (rows + row) * size, first + row, slot, stop - slot))
        _multiply(values, scratch, scores, lines)
        simd.loop(0, height, 1, store_output)

    @inline
    def emit(job: Job, scratch: Array, part: Part) -> None:
        own = simd.window(scratch, part.worker * scratch.shape[1], scratch.shape[1])
        simd.loop(part.start, part.stop, 1, lambda unit: attend_group(job, own, unit))

    @kernel
    def attend(part: Part, job: Job, scratch: Array) -> None:
        emit(job, scratch, part)

    return attend
