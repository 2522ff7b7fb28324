"""Reads the rows of a table out of the packed weights of a dense layer, so that the two share one copy."""

import numpy as np

from ...ir import Blocks, Codes
from ...jit import Array, View, ceil_div
from ...kernels.lookup.embedding import RowPlaces, collect_rows
from ...kernels.products import tiles
from ...kernels.products.narrow_layout import WIDTH
from ...kernels.products.packing import constant
from ...opkit import Node, Tensor, dense_weights
from ...opkit.node import site_of

Rows = tuple[View, View, View | None]  # the levels, scales and zero points of the wanted rows, as a file has them


def _collect(node: Node, ids: Tensor, source: View, places: RowPlaces, offsets: Array, target: View) -> None:
    args = source.retyped(np.uint8), places, constant(offsets.ravel(), np.int64), ids.flat, target.retyped(np.uint8)
    node.run_parallel(collect_rows, ids.size, *args, cycles=2 * target.nbytes)


def int8_rows(node: Node, ids: Tensor, table: Tensor, scales: View) -> Rows | None:
    """None if a dense layer would not keep the table as bytes."""
    (rows, depth), arithmetic = table.shape, dense_weights.INT8_ARITHMETIC
    if depth > dense_weights.DEEPEST_INT8:
        return None
    levels, at = node.scratch(ids.size * depth, np.int8), np.arange(depth)
    for panels in tiles.layout(arithmetic, rows, 1, depth):
        packed = dense_weights.int8_panels(site_of(node).settings.weights, table.value, panels, arithmetic.group)
        width, step = panels.width, panels.fold * arithmetic.group
        places = RowPlaces(rows, panels.start, panels.stop, width, width * step * ceil_div(depth, step), step)
        _collect(node, ids, packed, places, at // step * width * step + at % step, levels)
    if scales.size > 1:
        own, size = node.scratch(ids.size, scales.dtype), scales.dtype.itemsize
        _collect(node, ids, scales, RowPlaces(rows, 0, rows, 1, size, 0), np.arange(size), own)
        scales = own.readonly
    return levels.readonly, scales, None


def narrow_rows(node: Node, ids: Tensor, table: Tensor, codes: Codes, blocks: Blocks) -> Rows | None:
    """None if a dense layer would not keep the table narrow."""
    (rows, depth), store = table.shape, site_of(node).settings.weights
    if not dense_weights.fits_narrow(codes.bits, depth, blocks.size, quantizes=True):
        return None
    form, block, (packed, _) = dense_weights.narrow_panels(store, codes, blocks, rows, depth, quantizes=True)
    block_bytes, count = 4 * form.block_words(block), depth // blocks.size

    def part(offsets: Array, column_bytes: int, dtype: type, flipped: int = 0) -> View:
        target = node.scratch(ids.size * count * offsets.size // np.dtype(dtype).itemsize, dtype)
        places = RowPlaces(rows, 0, rows, WIDTH, count * block_bytes, column_bytes, flipped)
        _collect(node, ids, packed, places, np.add.outer(np.arange(count) * block_bytes, offsets), target)
        return target.readonly

    at, scale_bytes = np.arange(blocks.size * codes.bits // 8), 2 if form.has_half_scales else 4
    scales_start = block * codes.bits // 8 * WIDTH
    return (
        part(at // 4 * 4 * WIDTH + at % 4, 4, np.int8, form.signs & 0xFF),
        part(scales_start + np.arange(scale_bytes), scale_bytes, np.float16 if form.has_half_scales else np.float32),
        part(scales_start + scale_bytes * WIDTH + np.arange(4), 4, np.float32) if form.has_zero_points else None,
    )
