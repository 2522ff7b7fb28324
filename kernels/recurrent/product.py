"""The tiled product with the recurrent ops' epilogues: float32, inputs quantized at run time, and fixed point."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...jit import LANES, Array, Part, Scalar, Vector, inline, kernel, simd
from ..maths.fixed_point import rescale
from ..products import tiles
from ..products.arithmetic import BYTE_OFFSET, BYTES, FLOAT32, INT16
from ..products.matrix import Tile, sum_tile
from ..products.quantizer import choose_quantization
from ..products.staging import convert

# One tile serves all shapes, as each other one would compile the whole cell again. It is wide enough to keep the
# multipliers busy on one row. It is low because leftover rows go singly: a tile that adds to its target cannot overlap.
TILE = tiles.slab(INT16, tiles.Panels(4, 1, 0, 4 * LANES), rows=4, taps=1, run=1, in_order=True).tile


class Hybrid(NamedTuple):
    """Float rows, each quantized by its own range."""

    symmetric: bool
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

    weights: Array  # a row for each panel
    depth: int
    bias: Array
    sums: Array | None  # of the weights, if the rows are staged as bytes, which keep their zero point
    staged: Array | None  # scratch for the rows, as the integer product takes them
    scaling: Hybrid | Fixed | None


@inline
def stage_row(matrix: Matrix, source: Array, row: Scalar) -> None:
    """Convert a row for an integer product. `source` has rank 2."""
    staged, scaling = matrix.staged, matrix.scaling
    if staged is None or scaling is None:
        return
    start, place = row * source.shape[1], row * staged.shape[1]
    if isinstance(scaling, Hybrid):
        scale, inverse, zero_point = choose_quantization(source, start, matrix.depth, scaling.symmetric)
        scaling.row_scales[row], scaling.row_zero_points[row] = scale, zero_point
        convert(source, start, staged, place, matrix.depth, None, (inverse, zero_point))
    else:
        offset = scaling.zero_point if matrix.sums is None else BYTE_OFFSET  # on a byte, -128 and +128 are the same
        convert(source, start, staged, place, matrix.depth, offset, None)


def _rescaled(scaling: Fixed, value: Vector, column: Vector) -> Vector:
    multiplier, shift = simd.load(scaling.multipliers, column), simd.load(scaling.shifts, column)
    if scaling.nudge is None:
        return rescale(value, multiplier, shift)
    halves = (value.astype(np.int64) * multiplier.astype(np.int64) + scaling.nudge) >> (30 - shift).astype(np.int64)
    return ((halves + 1) >> 1).astype(np.int32)


def _epilogue(matrix: Matrix, total: Vector, row: Vector, column: Vector, earlier: Vector) -> Vector:
    scaling, bias = matrix.scaling, simd.load(matrix.bias, column)
    if scaling is None:
        return (earlier + bias) + total
    if matrix.sums is not None:
        zero_point = scaling.row_zero_points[row] if isinstance(scaling, Hybrid) else scaling.zero_point
        total -= simd.load(matrix.sums, column) * (zero_point + BYTE_OFFSET)
    if isinstance(scaling, Hybrid):
        scales: Vector = simd.load(scaling.scales, column) * scaling.row_scales[row]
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
    start: Scalar,
    stride: Vector,
    accumulate: Scalar,
) -> None:
    """Write or add one panel's results for a range of staged rows, with row 0 at `start` of the target."""
    x = source if matrix.staged is None else matrix.staged
    arithmetic = FLOAT32 if matrix.staged is None else INT16 if matrix.sums is None else BYTES

    def one_run(add_run: Callable[..., Any], carry: Any) -> Any:
        return simd.branch(matrix.depth > 0, lambda: add_run(0, matrix.depth, carry), lambda: carry)

    def zeros() -> list[Vector]:
        return [simd.splat(0, arithmetic.total)] * TILE.vectors

    def compute(tile: Tile, row: Vector) -> None:
        lines = [simd.window(x, (row + r) * x.shape[1], matrix.depth) for r in range(tile.rows)]
        totals = sum_tile(arithmetic, tile, lines, one_run, matrix.weights, panel * matrix.weights.shape[1], zeros)
        for r, line in enumerate(totals):
            for v, total in enumerate(line):
                column = panel * tile.columns + v * LANES
                at = start + (row + r) * stride + column
                earlier = simd.where(accumulate, simd.load(target, at), 0)
                simd.store(target, at, _epilogue(matrix, total, row + r, column, earlier))

    first, stop = rows
    rest = stop - (stop - first) % TILE.rows
    simd.loop(first, rest, TILE.rows, lambda row: compute(TILE, row))
    simd.loop(rest, stop, 1, lambda row: compute(TILE._replace(rows=1), row))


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
