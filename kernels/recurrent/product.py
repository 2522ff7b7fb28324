"""Rows times a packed matrix, in float32, on inputs quantized at run time, or in fixed point."""

from typing import Any, NamedTuple

import numpy as np

from ...jit import LANES, Array, Part, Vector, cpu, inline, integer_simd, kernel, simd
from ..maths.fixed_point import rescale
from .packing import PANEL, PANEL_VECTORS

TILE_ROWS = cpu.REGISTERS // 8
# What 8-bit inputs are converted to before they are multiplied.
STAGED_BYTE: np.dtype[Any] = integer_simd.DOT_BYTE if integer_simd.HAS_BYTE_DOT else np.dtype(np.int16)


class Hybrid(NamedTuple):
    """Float rows, each quantized by its own range."""

    asymmetric: bool
    row_scales: Array
    row_zero_points: Array
    scales: Array


class Narrowing(NamedTuple):
    """A round trip through 8 bits: a clamp, and a second rescaling."""

    low: Array
    high: Array
    multipliers: Array
    shifts: Array


class Fixed(NamedTuple):
    """Integer rows. Results are rescaled and then clamped to `-limit - 1` and `limit`."""

    zero_point: int
    multipliers: Array
    shifts: Array
    limit: int
    narrowing: Narrowing | None = None
    nudge: int | None = None  # if given, it is added to the product with the multiplier, and halves then round up


class Matrix(NamedTuple):
    """Weights and all that their product needs. `bias`, `sums` and the tables of `scaling` go by column."""

    weights: Array
    depth: int
    bias: Array
    sums: Array | None
    staged: Array | None  # scratch for the rows, as the integer product takes them
    scaling: Hybrid | Fixed | None


def _staging_offset(staged: Array) -> int:
    return 128 if staged.dtype == np.uint8 else 0


def _range_of(source: Array, start: Vector, count: Vector) -> tuple[Vector, Vector]:
    def widen(at: Vector, bounds: tuple[Vector, Vector]) -> tuple[Vector, Vector]:
        values = simd.load_first(source, start + at, count - at)
        return simd.minimum(bounds[0], values), simd.maximum(bounds[1], values)

    low, high = simd.loop(0, count, LANES, widen, (simd.splat(0, np.float32),) * 2)
    return simd.reduce_min(low), simd.reduce_max(high)


def _symmetric(low: Vector, high: Vector) -> tuple[Vector, Vector, Vector]:
    """The scale, its inverse and the zero point."""
    size = simd.maximum(high, -low)
    return size / 127, simd.where(size == 0, 0, 127 / size), simd.constant(0, np.float32)


def _asymmetric(low: Vector, high: Vector) -> tuple[Vector, Vector, Vector]:
    low, high = low.astype(np.float64), high.astype(np.float64)
    step = simd.where(low == high, 1.0, (high - low) / 255)
    below, above = -low / step, high / step
    zero_point = simd.where(128 + below < 127 + above, below - 128, 127 - above)
    scale = step.astype(np.float32)
    return scale, 1 / scale, simd.round_away(simd.clamp(zero_point, -128, 127)).astype(np.float32)


@inline
def stage_row(matrix: Matrix, source: Array, row: Vector) -> None:
    """Convert a row for an integer product. `source` has rank 2."""
    staged, scaling, start = matrix.staged, matrix.scaling, row * source.shape[1]
    if staged is None:
        return
    if isinstance(scaling, Hybrid):
        bounds = _range_of(source, start, matrix.depth)
        scale, inverse, zero_point = simd.branch(
            scaling.asymmetric, lambda: _asymmetric(*bounds), lambda: _symmetric(*bounds)
        )
        scaling.row_scales[row], scaling.row_zero_points[row] = scale, zero_point

    def convert(at: Vector) -> None:
        if isinstance(scaling, Hybrid):
            steps = simd.round_away(simd.load(source, start + at) * inverse + zero_point)
            values = simd.clamp(steps, -128, 127).astype(np.int32)
        else:
            values = simd.load(source, start + at)
        simd.store(staged, row * staged.shape[1] + at, values.astype(staged.dtype) + _staging_offset(staged))

    simd.loop(0, matrix.depth, LANES, convert)


def _sum_tile(matrix: Matrix, source: Array, row: Vector, count: int, panel: Vector) -> list[list[Vector]]:
    group = 4 // source.dtype.itemsize
    multiply_add = {1: lambda total, a, b: simd.fma(a, b, total), 2: integer_simd.dot_pairs, 4: integer_simd.dot_bytes}

    def add_terms(term: Vector, totals: list[list[Vector]]) -> list[list[Vector]]:
        start = panel * matrix.weights.shape[1] + term * PANEL
        weights = [simd.load(matrix.weights, start + v * group * LANES, group * LANES) for v in range(PANEL_VECTORS)]
        if group == 2:
            weights = [each.astype(np.int16) for each in weights]
        words = [simd.load(source, (row + r) * source.shape[1] + term, group).view(np.int32)[0] for r in range(count)]
        return [
            [
                multiply_add[group](total, simd.splat(word).view(source.dtype), each)
                for total, each in zip(line, weights)
            ]
            for word, line in zip(words, totals)
        ]

    zeros = simd.splat(0, np.float32 if group == 1 else np.int32)
    totals: list[list[Vector]] = simd.loop(0, matrix.depth, group, add_terms, [[zeros] * PANEL_VECTORS] * count)
    return totals


def _rescaled(scaling: Fixed, value: Vector, column: Vector) -> Vector:
    multiplier, shift = simd.load(scaling.multipliers, column), simd.load(scaling.shifts, column)
    if scaling.nudge is None:
        return rescale(value, multiplier, shift)
    halves = (value.astype(np.int64) * multiplier.astype(np.int64) + scaling.nudge) >> (30 - shift).astype(np.int64)
    return ((halves + 1) >> 1).astype(np.int32)


def _finish(matrix: Matrix, total: Vector, row: Vector, column: Vector, earlier: Vector) -> Vector:
    scaling, bias = matrix.scaling, simd.load(matrix.bias, column)
    if scaling is None or matrix.staged is None:
        return (earlier + bias) + total
    zero_point = scaling.row_zero_points[row] if isinstance(scaling, Hybrid) else scaling.zero_point
    total -= simd.load(matrix.sums, column) * (zero_point + _staging_offset(matrix.staged))
    if isinstance(scaling, Hybrid):
        scales = simd.load(scaling.scales, column) * scaling.row_scales[row]
        return (earlier + bias) + total.astype(np.float32) * scales
    total = _rescaled(scaling, total + bias, column)
    if scaling.narrowing is not None:
        low, high, multipliers, shifts = (simd.load(table, column) for table in scaling.narrowing)
        total = rescale(simd.clamp(total, low, high), multipliers, shifts)
    return simd.clamp(earlier + total, -scaling.limit - 1, scaling.limit)


@inline
def multiply_panel(
    matrix: Matrix,
    source: Array,
    rows: tuple[Vector, Vector],
    panel: Vector,
    target: Array,
    start: Vector,
    stride: Vector,
    accumulate: Vector,
) -> None:
    """Write or add one panel's results for a range of staged rows, with row 0 at `start` of the target."""

    def tile(row: Vector, count: int) -> None:
        totals = _sum_tile(matrix, source if matrix.staged is None else matrix.staged, row, count, panel)
        for r, line in enumerate(totals):
            for v, total in enumerate(line):
                column = panel * PANEL + v * LANES
                at = start + (row + r) * stride + column
                earlier = simd.where(accumulate, simd.load(target, at), 0)
                simd.store(target, at, _finish(matrix, total, row + r, column, earlier))

    first, stop = rows
    rest = stop - (stop - first) % TILE_ROWS
    simd.loop(first, rest, TILE_ROWS, lambda row: tile(row, TILE_ROWS))
    simd.loop(rest, stop, 1, lambda row: tile(row, 1))


@kernel
def stage_rows(part: Part, matrix: Matrix, source: Array) -> None:
    for row in range(part.start, part.stop):
        stage_row(matrix, source, row)


@kernel
def multiply_rows(part: Part, matrix: Matrix, source: Array, target: Array, accumulate: bool, block: int) -> None:
    """The work range counts panels, for each `block` rows in turn. The target's rows are whole panels."""
    rows, panels = source.shape[0], matrix.weights.shape[0]
    for job in range(part.start, part.stop):
        first = job // panels * block
        span = first, min(first + block, rows)
        multiply_panel(matrix, source, span, job % panels, target, 0, target.shape[1], accumulate)
