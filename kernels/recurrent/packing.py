"""Lays weights out for `product`: panels of columns, each read from start to end by one pass over the input."""

import functools

import numpy as np

from ...jit import LANES, Array, Kernel, Vector, inline, kernel, simd

PANEL_VECTORS = 4
PANEL = PANEL_VECTORS * LANES


@functools.cache
def packer(group: int) -> Kernel:
    """The kernel that packs for a product of `group` terms a lane."""

    @inline
    def pack_vector(
        source: Array, zero_point: Vector, row: Vector, packed: Array, sums: Array | None, column: Vector
    ) -> None:
        rows, depth = source.shape
        start = column // PANEL * packed.shape[1] + column % PANEL * group
        lanes = simd.iota(np.int32, group * LANES)

        def pack_group(term: Vector, total: Vector) -> Vector:
            starts = [simd.minimum(row + lane, rows - 1) * depth + term for lane in range(LANES)]
            weights = simd.concatenate(*(simd.load(source, at, group) for at in starts))
            inside = (lanes // group < rows - row) & (lanes % group < depth - term)
            weights = simd.where(inside, weights.astype(total.dtype) - zero_point, 0)
            simd.store(packed, start + term * PANEL, weights.astype(packed.dtype))
            return total + weights

        zeros = simd.splat(0, np.float32 if sums is None else np.int32, group * LANES)
        total = simd.loop(0, depth, group, pack_group, zeros)
        if sums is not None:
            simd.store(sums, column, sum(total[first::group] for first in range(group)))

    @kernel
    def pack_weights(source: Array, zero_point: int, packed: Array, sums: Array | None, column: int) -> None:
        """Each row of `source` becomes a column, from `column` on. `packed` has a row for each panel."""
        for row in range(0, source.shape[0], LANES):
            pack_vector(source, zero_point, row, packed, sums, column + row)

    return pack_weights


@inline
def _scaled(values: Vector, scale: Vector) -> Vector:
    return values if scale is None else values.astype(np.float32) * scale


@kernel
def place_values(source: Array, scale: np.float32 | None, table: Array, start: int) -> None:
    for at in range(0, source.size, LANES):
        simd.store_first(table, start + at, _scaled(simd.load(source, at), scale), source.size - at)
