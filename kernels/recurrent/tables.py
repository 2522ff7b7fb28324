"""Fills a recurrent op's tables from tensors that are not constant."""

import numpy as np

from ...jit import LANES, Array, Operand, Vector, inline, kernel, simd


@inline
def _scaled(values: Vector, scale: Operand | None) -> Vector:
    return values if scale is None else values.astype(np.float32) * scale


@kernel
def place_values(source: Array, scale: np.float32 | None, table: Array, start: int) -> None:
    for at in range(0, source.size, LANES):
        simd.store_first(table, start + at, _scaled(simd.load(source, at), scale), source.size - at)
