"""Rotary position embedding. It rounds each product, as the separate ops do."""

import functools

import numpy as np

from ...jit import LANES, Array, Kernel, Part, Scalar, Vector, inline, kernel, simd
from .operands import Rows


@functools.cache
def rotary_kernel(interleaved: bool, by_pairs: bool) -> Kernel:
    """The work range counts rows. `by_pairs` says that the tables have one number for a pair."""

    @inline
    def rotate_row(x: Rows, cos: Rows, sin: Rows, target: Array, width: Scalar, row: Scalar) -> None:
        source, start, half = x.starts[row], row * width, width >> 1
        tables = [(table.data, table.starts[row]) for table in (cos, sin)]

        def halves(at: Vector) -> None:
            a, b = simd.load(x.data, source + at), simd.load(x.data, source + half + at)
            c, s = (simd.load(data, first + at) for data, first in tables)
            simd.store_first(target, start + at, a * c - b * s, half - at)
            if not by_pairs:
                c, s = (simd.load(data, first + half + at) for data, first in tables)
            simd.store_first(target, start + half + at, b * c + a * s, half - at)

        def neighbours(at: Vector) -> None:
            if by_pairs:
                doubled = [lane // 2 for lane in range(LANES)]
                c, s = (simd.shuffle(simd.load(data, first + (at >> 1)), doubled) for data, first in tables)
            else:
                c, s = (simd.load(data, first + at) for data, first in tables)
            own = simd.load(x.data, source + at)
            others = simd.shuffle(own, [lane ^ 1 for lane in range(LANES)])
            signs = simd.constant([-1, 1] * (LANES // 2), np.float32)
            simd.store_first(target, start + at, own * c + others * signs * s, width - at)

        simd.loop(0, width if interleaved else half, LANES, neighbours if interleaved else halves)

    @kernel
    def rotate(part: Part, x: Rows, cos: Rows, sin: Rows, target: Array, width: int) -> None:
        for row in range(part.start, part.stop):
            rotate_row(x, cos, sin, target, width, row)

    return rotate
