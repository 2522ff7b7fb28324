"""Looks up rows of a table."""

import math
from typing import Any

import numpy as np

from ...jit import LANES, Array, Part, Scalar, Vector, inline, kernel, simd
from ..movement.gather import checked_index, flat_index
from ..movement.runs import Rows, fill_rows, move_rows

SUM, MEAN, SQRTN = range(3)


@inline
def _store_floats(target: Array, at: Scalar, values: Vector, count: Scalar) -> None:
    simd.store_first(target, at, values if target.dtype == np.float32 else simd.to_float16(values), count)


@inline
def _zero_point(zero_points: Any, block: Scalar) -> Any:
    return simd.constant(0, np.float32) if zero_points is None else zero_points[block]


@kernel
def dequantize_rows(
    part: Part,
    table: Array,
    scales: Array,
    zero_points: Any,
    ids: Array,
    target: Array,
    rows: int,
    blocks: int,
    block: int,
) -> None:
    """A row is `blocks` blocks of `block` values. There is a scale for each block of the table, or just one."""
    for pick in range(part.start, part.stop):
        row = checked_index(ids, pick, rows)
        for each in range(blocks):
            scale = scales[row * blocks + each if scales.size > 1 else 0]
            zero_point = _zero_point(zero_points, row * blocks + each)
            start, at = (row * blocks + each) * block, (pick * blocks + each) * block
            for offset in range(0, block, LANES):
                values = (simd.cast(simd.load(table, start + offset), np.float32) - zero_point) * scale
                _store_floats(target, at + offset, values, block - offset)


@kernel
def combine_rows(
    table: Array, ids: Array, coordinates: Array, weights: Array, sizes: Array, target: Array, combiner: int
) -> None:
    """Add weighted rows to a zeroed target, and normalise each run of neighbours that share a place in it.

    The last of a lookup's coordinates only tells it from others with the same place, and has no size in `sizes`.
    """
    rows, width = table.shape
    total, rank = np.float32(0), sizes.size + 1
    for pick in range(ids.size):
        place = flat_index(simd.window(coordinates, pick * rank, sizes.size), 0, sizes)
        start, at, weight = checked_index(ids, pick, rows) * width, place * width, weights[pick]
        for offset in range(0, width, LANES):
            sums = simd.load(target, at + offset) + simd.load(table, start + offset) * weight
            simd.store_first(target, at + offset, sums, width - offset)
        total += weight if combiner == MEAN else weight * weight
        is_last = pick + 1 == ids.size
        if is_last or place != flat_index(simd.window(coordinates, (pick + 1) * rank, sizes.size), 0, sizes):
            divisor = total if combiner == MEAN else np.float32(math.sqrt(total))
            for offset in range(0, 0 if combiner == SUM else width, LANES):
                simd.store_first(target, at + offset, simd.load(target, at + offset) / divisor, width - offset)
            total = np.float32(0)


@kernel
def find_rows(
    part: Part, wanted: Array, keys: Array, table: Array, target: Array, hits: Array, zero: Array, width: int
) -> None:
    """Search sorted keys, and copy the row of `width` bytes that goes with each one found."""
    for pick in range(part.start, part.stop):
        row, span = 0, keys.size
        while span > 1:
            half = span >> 1
            row += half * (keys[row + half] <= wanted[pick])
            span -= half
        hits[pick] = span > 0 and keys[row] == wanted[pick]
        if hits[pick]:
            move_rows(table, row * width, target, pick * width, Rows(width, 1, 0, 0))
        else:
            fill_rows(target, pick * width, width, 1, 0, zero)
