"""Binary search of sorted rows, for a vector of values at a time."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ...jit import LANES, Array, Kernel, Part, Scalar, Vector, inline, kernel, simd


@functools.cache
def bisect(is_before: Callable[[Vector, Vector], Vector]) -> Kernel:
    """Counts the leading items of a row for which `is_before(item, value)` holds. Rows must not be empty."""

    @inline
    def search(
        items: Any, start: Scalar, size: Scalar, steps: Scalar, values: Any, out: Any, at: Scalar, count: Scalar
    ) -> None:
        wanted = simd.load(values, at)

        def halve(_: Vector, state: tuple[Vector, Vector]) -> tuple[Vector, Vector]:
            first, left = state
            half = left >> 1
            item = simd.gather(items, start + simd.minimum(first + half, size - 1))
            goes_on = is_before(item, wanted) & (left > 0)
            return simd.where(goes_on, first + half + 1, first), simd.where(goes_on, left - half - 1, half)

        found, _ = simd.loop(0, steps, 1, halve, (simd.splat(0, np.int64), simd.splat(size)))
        simd.store_first(out, at, found.astype(out.dtype), count)

    @kernel
    def bisect_rows(part: Part, items: Array, values: Array, out: Array, size: int, steps: int, width: int) -> None:
        """The range counts vectors of values, of which each row has its own."""
        vectors = (width + LANES - 1) // LANES
        for vector in range(part.start, part.stop):
            row, column = vector // vectors, vector % vectors * LANES
            search(items, row * size, size, steps, values, out, row * width + column, width - column)

    return bisect_rows
