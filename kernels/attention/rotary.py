"""Rotary embedding. Each product and sum is rounded, as it is when they are separate ops."""

from ...jit import LANES, Array, Part, Scalar, Vector, inline, kernel, simd
from .operands import Rows


@inline
def _rotate_row(x: Rows, cos: Rows, sin: Rows, output: Array, half: Scalar, table_step: Scalar, row: Scalar) -> None:
    source, cosines, sines, target = x.starts[row], cos.starts[row], sin.starts[row], 2 * half * row

    def rotate(at: Vector) -> None:
        a, b = (simd.load(x.data, source + at + step) for step in (0, half))
        low = a * simd.load(cos.data, cosines + at) - b * simd.load(sin.data, sines + at)
        high = b * simd.load(cos.data, cosines + at + table_step) + a * simd.load(sin.data, sines + at + table_step)
        simd.store_first(output, target + at, low, half - at)
        simd.store_first(output, target + at + half, high, half - at)

    simd.loop(0, half, LANES, rotate)


@kernel
def rotate_rows(part: Part, x: Rows, cos: Rows, sin: Rows, output: Array, half: int, table_step: int) -> None:
    """A row's second half has its cosines and sines `table_step` after those of the first."""
    for row in range(part.start, part.stop):
        _rotate_row(x, cos, sin, output, half, table_step, row)
