"""Float32 softmax on long rows, in pieces that stay in the first-level cache between their peak and their weights."""

import math
from typing import Any

import numpy as np

from ...jit import LANES, Array, Part, Scalar, Vector, inline, kernel, simd
from .softmax import LOWEST, power_of_two

PIECE = 2048
_WIDE = 4 * LANES


@inline
def _softmax_row(source: Any, target: Any, peaks: Any, start: Scalar, length: Scalar, beta: Any) -> None:
    gain, zeros = beta * np.float32(1 / math.log(2)), simd.splat(0, np.float32, _WIDE)

    def weight(values: Vector, peak: Vector) -> Vector:
        return power_of_two(simd.maximum((values - peak) * gain, -127.0))

    def bounds(piece: Vector) -> tuple[Vector, Vector, Vector]:
        """Where it starts, where its whole vectors end, and where it ends."""
        count = simd.minimum(length - piece, PIECE)
        return start + piece, start + piece + (count & -_WIDE), start + piece + count

    def weigh_piece(piece: Vector, so_far: tuple[Vector, Vector]) -> tuple[Vector, Vector]:
        def weigh(at: Vector, total: Vector) -> Vector:
            for line in range(0, _WIDE, 16):  # this pass is all arithmetic, so memory can fetch the next piece
                simd.prefetch(source, at + PIECE + line)
            simd.store(target, at, weights := weight(simd.load(source, at, _WIDE), peak))
            return total + sum(simd.split(weights)[1:], weights[:LANES])

        def weigh_rest(at: Vector, total: Vector) -> Vector:
            weights = weight(simd.load_first(source, at, stop - at, -math.inf), peak)
            simd.store_first(target, at, weights, stop - at)
            return total + weights

        def higher(at: Vector, highest: Vector) -> Vector:
            return simd.maximum(highest, simd.load_first(source, at, stop - at, LOWEST))

        (before, total), (first, whole, stop) = so_far, bounds(piece)
        wide = simd.loop(
            first, whole, _WIDE, lambda at, v: simd.maximum(v, simd.load(source, at, _WIDE)), zeros + before
        )
        peak = simd.reduce_max(simd.loop(whole, stop, LANES, higher, simd.splat(simd.reduce_max(wide))))
        peaks[piece // PIECE] = peak
        sums = simd.loop(whole, stop, LANES, weigh_rest, simd.loop(first, whole, _WIDE, weigh, zeros[:LANES]))
        return peak, simd.fma(total, weight(simd.splat(before), peak), sums)

    def scale_piece(piece: Vector) -> None:
        first, whole, stop = bounds(piece)
        share = weight(simd.splat(peaks[piece // PIECE]), peak)[0] / total
        simd.loop(first, whole, _WIDE, lambda at: simd.store(target, at, simd.load(target, at, _WIDE) * share))
        simd.loop(whole, stop, LANES, lambda at: simd.store_first(target, at, simd.load(target, at) * share, stop - at))

    peak, totals = simd.loop(0, length, PIECE, weigh_piece, (simd.constant(LOWEST, np.float32), zeros[:LANES]))
    total = simd.reduce_sum(totals)
    simd.loop(0, length, PIECE, scale_piece)


@kernel
def long_softmax(part: Part, source: Array, target: Array, scratch: Array, length: int, beta: np.float32) -> None:
    """`beta` is positive. The work range counts rows, and a worker's scratch has a number for each piece."""
    peaks = simd.window(scratch, part.worker * scratch.shape[1], scratch.shape[1])
    for row in range(part.start, part.stop):
        _softmax_row(source, target, peaks, row * length, length, beta)
