"""Looks up rows of a table."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from ...jit import LANES, Array, Kernel, Part, Scalar, Vector, inline, kernel, simd
from ..movement.gather import checked_index, flat_index
from ..movement.runs import Rows, fill_rows, move_rows

SUM, MEAN, SQRTN = range(3)


@inline
def _store_floats(target: Array, at: Scalar, values: Vector, count: Scalar) -> None:
    simd.store_first(target, at, values if target.dtype == np.float32 else simd.to_float16(values), count)


@inline
def _entry(table: Any, block: Scalar) -> Any:
    """A scale or a zero point. The table has one for each block, or just one."""
    if table is None:
        return simd.constant(0, np.float32)
    value = table[simd.where(table.size > 1, block, 0)]
    return simd.from_float16(value) if value.dtype == np.uint16 else value


@functools.cache
def dequantize_rows(per_byte: int) -> Kernel:
    """With several levels in a byte, they are signed and each block starts on a byte."""
    bits = 8 // per_byte

    @inline
    def load_levels(table: Any, at: Scalar) -> Vector:
        if per_byte == 1:
            return simd.load(table, at).astype(np.float32)
        held = simd.load(table, at // per_byte, LANES // per_byte)
        spread = simd.shuffle(held, [lane // per_byte for lane in range(LANES)]).astype(np.int32)
        raised = spread << simd.constant([32 - bits * (1 + lane % per_byte) for lane in range(LANES)], np.int32)
        return (raised >> (32 - bits)).astype(np.float32)

    @kernel
    def look_up_rows(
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
        """A row is `blocks` blocks of `block` values."""
        for pick in range(part.start, part.stop):
            row = checked_index(ids, pick, rows)
            for each in range(blocks):
                scale, zero_point = _entry(scales, row * blocks + each), _entry(zero_points, row * blocks + each)
                start, at = (row * blocks + each) * block, (pick * blocks + each) * block
                for offset in range(0, block, LANES):
                    values = (load_levels(table, start + offset) - zero_point) * scale
                    _store_floats(target, at + offset, values, block - offset)

    return look_up_rows


class RowPlaces(NamedTuple):
    """Rows `start` to `stop` of a table of `rows` lie interleaved, in panels of `width`."""

    rows: int
    start: int
    stop: int
    width: int
    panel_bytes: int
    row_bytes: int  # from the start of one row of a panel to that of the next
    flipped: int = 0  # the bits of each byte that packing has inverted


@kernel
def collect_rows(part: Part, source: Array, places: RowPlaces, offsets: Array, ids: Array, target: Array) -> None:
    """A row's bytes lie at `offsets` from its start. They are too far apart for vectors."""
    for pick in range(part.start, part.stop):
        row = checked_index(ids, pick, places.rows) - places.start
        if (row >= 0) & (row < places.stop - places.start):
            start = row // places.width * places.panel_bytes + row % places.width * places.row_bytes
            for at in range(offsets.size):
                target[pick * offsets.size + at] = source[start + offsets[at]] ^ places.flipped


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
