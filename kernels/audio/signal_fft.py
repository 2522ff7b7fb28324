"""A real Fourier transform that rounds as KISS FFT does, in int16, int32 or float32.

In fixed point, every pass divides by its radix. Each pass here reads whole runs and writes them interleaved, so it
is all vector work; that leaves the frequencies out of order, and the last step looks them up.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...jit import LANES, Array, Part, Scalar, Vector, inline, kernel, simd

Complex: TypeAlias = tuple[Vector, Vector]


class Tables(NamedTuple):
    """Complex numbers are in two rows, of real and of imaginary parts."""

    radices: Array
    turns: Array  # for each pass, a factor for each position
    direct: Array  # for each frequency of the result, the position of the lower of it and its mirror image
    mirrored: Array  # and the position of the higher
    final_turns: Array


def tables(length: int, dtype: np.dtype[Any]) -> Tables:
    """`length` is a power of two. Pairs of samples are transformed as half as many complex numbers."""

    def unit(angles: Array) -> Array:
        parts = np.stack([np.cos(angles), np.sin(angles)], -2)
        return (parts if dtype.kind == "f" else np.floor(0.5 + np.iinfo(dtype).max * parts)).astype(dtype).ravel()

    half = length // 2
    fours, twos = divmod(half.bit_length() - 1, 2)
    radices = [2] * twos + [4] * fours
    frequencies, turns = np.zeros(1, np.int64), np.zeros((len(radices), half))
    for row, radix in zip(turns, radices):
        repeats = half // (radix * frequencies.size)
        row[:] = np.outer(np.arange(radix), np.tile(frequencies * repeats, repeats)).ravel()
        frequencies = np.add.outer(frequencies, frequencies.size * np.arange(radix)).ravel()
    positions = np.argsort(frequencies).astype(np.int32)
    lower = np.minimum(np.arange(half + 1 + LANES), half)
    lower = np.minimum(lower, half - lower)
    final_turns = unit(-np.pi * (lower / half + 0.5))
    return Tables(
        np.array(radices, int), unit(-2 * np.pi * turns / half), positions[lower], positions[-lower], final_turns
    )


def _widened(value: Vector) -> Vector:
    return value if value.dtype.kind == "f" else value.astype(f"i{2 * value.dtype.itemsize}")


def _rounded(product: Vector, dtype: np.dtype[Any]) -> Vector:
    bits = 8 * dtype.itemsize - 1
    return product if dtype.kind == "f" else ((product + (1 << (bits - 1))) >> bits).astype(dtype)


@inline
def _shrunk(z: Complex, divisor: int) -> Complex:
    dtype = z[0].dtype
    if dtype.kind == "f":
        return z
    real, imag = (_rounded(_widened(part) * (np.iinfo(dtype).max // divisor), dtype) for part in z)
    return real, imag


@inline
def _times(z: Complex, turn: Complex) -> Complex:
    a, b, c, d = map(_widened, (*z, *turn))
    return _rounded(a * c - b * d, z[0].dtype), _rounded(a * d + b * c, z[0].dtype)


def _sum_and_difference(left: Complex, right: Complex) -> list[Complex]:
    return [(left[0] + right[0], left[1] + right[1]), (left[0] - right[0], left[1] - right[1])]


def _load(array: Array, at: Vector, row: Scalar) -> Complex:
    return simd.load(array, at), simd.load(array, at + row)


@inline
def _pass(radix: int, work: Array, source: Scalar, target: Scalar, half: Scalar, turns: Array, row: Scalar) -> None:
    run = half // radix

    def butterflies(at: Vector) -> None:
        terms = [_shrunk(_load(work, source + term * run + at, half), radix) for term in range(radix)]
        terms[1:] = [_times(terms[term], _load(turns, row + term * run + at, half)) for term in range(1, radix)]
        results = _sum_and_difference(terms[0], terms[radix // 2])
        if radix == 4:
            odd_sum, (real, imag) = _sum_and_difference(terms[1], terms[3])
            even, odd = _sum_and_difference(results[0], odd_sum), _sum_and_difference(results[1], (imag, -real))
            results = [even[0], odd[0], even[1], odd[1]]
        for part, vectors in enumerate(zip(*results)):
            simd.store_first(work, target + part * half + radix * at, simd.interleave(*vectors), half - radix * at)

    simd.loop(0, run, LANES, butterflies)


@inline
def _unpack(samples: Array, start: Scalar, count: Scalar, work: Array, target: Scalar, half: Scalar) -> None:
    def pairs(at: Vector) -> None:
        both = simd.load_first(samples, start + simd.minimum(2 * at, count), count - 2 * at, 0, 2 * LANES)
        simd.store_first(work, target + at, both[::2], half - at)
        simd.store_first(work, target + half + at, both[1::2], half - at)

    simd.loop(0, half, LANES, pairs)


@inline
def _separate(work: Any, source: Scalar, half: Scalar, plan: Tables, out: Array, start: Scalar) -> None:
    """Turn the transform of the pairs into that of the samples."""

    def look_up(positions: Vector) -> Complex:
        return simd.gather(work, positions + source), simd.gather(work, positions + (source + half))

    def mean(left: Vector, right: Vector, subtract: Vector) -> Vector:
        if left.dtype.kind != "f":
            left, right = left.astype(np.int32), right.astype(np.int32)
        total = simd.where(subtract, left - right, left + right)
        return total * 0.5 if left.dtype.kind == "f" else (total >> 1).astype(out.dtype)

    def frequencies(at: Vector) -> None:
        direct, (real, imag) = (look_up(simd.load(table, at)) for table in (plan.direct, plan.mirrored))
        even, odd = _sum_and_difference(_shrunk(direct, 2), _shrunk((real, -imag), 2))
        odd = _times(odd, _load(plan.final_turns, at, plan.direct.size))
        is_upper = ~simd.first_lanes(half // 2 - at)
        both = simd.interleave(mean(even[0], odd[0], is_upper), mean(odd[1], even[1], is_upper))
        simd.store_first(out, start + 2 * at, both, 2 * (half - at))

    simd.loop(0, half, LANES, frequencies)
    real, imag = _shrunk((work[source], work[source + half]), 2)
    out[start], out[start + 1], out[start + 2 * half], out[start + 2 * half + 1] = real + imag, 0, real - imag, 0


@kernel
def real_fft(part: Part, samples: Array, count: int, length: int, plan: Tables, work: Array, out: Array) -> None:
    """Transform frames of `count` samples, padded to `length`. `work` has two lengths for each worker."""
    half = length // 2
    for frame in range(part.start, part.stop):
        source = 2 * length * part.worker
        target = source + length
        _unpack(samples, frame * count, count, work, source, half)
        for number in range(plan.radices.size):
            if plan.radices[number] == 2:
                _pass(2, work, source, target, half, plan.turns, number * length)
            else:
                _pass(4, work, source, target, half, plan.turns, number * length)
            source, target = target, source
        _separate(work, source, half, plan, out, frame * (length + 2))
