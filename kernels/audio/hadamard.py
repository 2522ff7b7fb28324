"""The Walsh-Hadamard transform of each run of a power-of-two length."""

import numpy as np

from ...jit import LANES, Array, Part, Scalar, Vector, inline, kernel, simd


@inline
def _rotate(source: Array, size: Scalar, factor: Scalar, target: Array, start: Scalar) -> None:
    stop = start + simd.maximum(size, LANES)

    def within_vector(at: Vector) -> None:
        values = simd.load(source, at)
        for distance in (1 << bit for bit in range(LANES.bit_length() - 1)):
            partners = simd.shuffle(values, [lane ^ distance for lane in range(LANES)])
            signs = simd.constant([-1 if lane & distance else 1 for lane in range(LANES)], np.float32)
            values = simd.where(distance < size, simd.fma(values, signs, partners), values)
        simd.store_first(target, at, values * simd.where(size > LANES, 1, factor), target.size - at)

    def between_vectors(bit: Vector) -> None:
        distance = 1 << bit
        scale = simd.where(2 * distance < size, 1, factor)

        def butterfly(number: Vector) -> None:
            at = start + 2 * number - (number & (distance - 1))
            low, high = simd.load(target, at), simd.load(target, at + distance)
            simd.store(target, at, (low + high) * scale)
            simd.store(target, at + distance, (low - high) * scale)

        simd.loop(0, size >> 1, LANES, butterfly)

    simd.loop(start, stop, LANES, within_vector)
    simd.loop(LANES.bit_length() - 1, simd.trailing_zeros(size), 1, between_vectors)


@kernel
def hadamard(part: Part, source: Array, size: int, factor: np.float32, target: Array) -> None:
    """The work range counts runs, or vectors if those are longer."""
    for job in range(part.start, part.stop):
        _rotate(source, size, factor, target, job * max(size, LANES))
