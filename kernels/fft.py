"""Fourier transforms of a power-of-two length, with one signal in each lane.

A work buffer holds one vector for each real number: a point's real part, then its imaginary part.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from litejit.jit import LANES, Array, Part, Vector, cpu, inline, kernel, padded_copy, simd

Complex: TypeAlias = tuple[Vector, Vector]


class Plan(NamedTuple):
    points: int
    order: Array  # the place of each point before the passes: its index with the bits reversed
    turns: Array  # exp(-pi * i * k / points), as pairs


class Frames(NamedTuple):
    """Frame `f` starts at `f // group * group_stride + f % group * stride`. Past `present` in its group it is zero."""

    count: int  # type: ignore[assignment]
    length: int
    group: int
    present: int
    group_stride: int
    stride: int


def lanes_of(dtype: np.dtype) -> int:
    return cpu.VECTOR_BYTES // dtype.itemsize


def work_size(points: int) -> int:
    return (2 * points + 2 + 2 * LANES) * LANES


@functools.lru_cache(16)
def plan(points: int, dtype: np.dtype) -> Plan:
    order = np.zeros(1, np.int64)
    while order.size < points:
        order = np.concatenate([2 * order, 2 * order + 1])
    # A short signal is loaded a whole vector at a time, and the surplus lands past its end.
    order = np.concatenate([order, np.full(LANES, points)])
    turns = np.exp(np.arange(2 * points) * (-1j * np.pi / points))
    return Plan(points, padded_copy(order), padded_copy(turns.view(np.float64), dtype))


def transposed(vectors: Sequence[Vector]) -> list[Vector]:
    lanes, vectors = len(vectors), list(vectors)
    for _ in range(lanes.bit_length() - 1):
        pairs = zip(vectors[: lanes // 2], vectors[lanes // 2 :])
        vectors = [half for pair in pairs for half in simd.split(simd.interleave(*pair), lanes)]
    return vectors


def store_lanes(vectors: Sequence[Vector], target: Array, first_row: Vector, column: Vector) -> None:
    """Lane `r` of vector `c` goes to `[first_row + r, column + c]`, if the target has that place."""
    rows, width = target.shape
    for lane, values in enumerate(transposed(vectors)):
        count = simd.where(first_row + lane < rows, width - column, 0)
        simd.store_first(target, (first_row + lane) * width + column, values.astype(target.dtype), count)


def _get(work: Array, point: Vector) -> Complex:
    lanes = lanes_of(work.dtype)
    return simd.load(work, 2 * point * lanes, lanes), simd.load(work, (2 * point + 1) * lanes, lanes)


def _put(work: Array, point: Vector, value: Complex) -> None:
    for part in range(2):
        simd.store(work, (2 * point + part) * value[0].lanes, value[part])


def _turned(value: Complex, turns: Array, index: Vector) -> Complex:
    cosine, sine = turns[2 * index], turns[2 * index + 1]
    return simd.fma(value[0], cosine, -value[1] * sine), simd.fma(value[0], sine, value[1] * cosine)


def _sum_and_difference(a: Complex, b: Complex) -> tuple[Complex, Complex]:
    return (a[0] + b[0], a[1] + b[1]), (a[0] - b[0], a[1] - b[1])


def _transform(plan: Plan, work: Array) -> None:
    """In place, by passes of radix 4, after one of radix 2 if the length needs it."""

    def pair(first: Vector) -> None:
        for offset, value in enumerate(_sum_and_difference(_get(work, first), _get(work, first + 1))):
            _put(work, first + offset, value)

    def merge(bits: Vector) -> None:
        quarter = 1 << bits

        def butterfly(number: Vector) -> None:
            within = number & (quarter - 1)
            first, turn = 4 * number - 3 * within, within * (plan.points >> (bits + 1))
            a, b, c, d = (_get(work, first + n * quarter) for n in range(4))
            even = _sum_and_difference(a, _turned(b, plan.turns, 2 * turn))
            odd = _sum_and_difference(_turned(c, plan.turns, turn), _turned(d, plan.turns, 3 * turn))
            outer, inner = _sum_and_difference(even[0], odd[0]), _sum_and_difference(even[1], (odd[1][1], -odd[1][0]))
            for n, value in enumerate((outer[0], inner[0], outer[1], inner[1])):
                _put(work, first + n * quarter, value)

        simd.loop(0, plan.points >> 2, 1, butterfly)

    bits = simd.trailing_zeros(plan.points)
    simd.loop(0, plan.points * (bits & 1), 2, pair)
    simd.loop(bits & 1, bits, 2, merge)


def _untangle(plan: Plan, work: Array) -> None:
    """Turn the transform of samples taken in pairs into the `points + 1` bins of the real signal."""

    def mirror(low: Vector) -> None:
        high = plan.points - low
        both, apart = _sum_and_difference(_get(work, low), _get(work, high))
        even, odd = (both[0] * 0.5, apart[1] * 0.5), _turned((both[1] * 0.5, apart[0] * -0.5), plan.turns, low)
        _put(work, high, (even[0] - odd[0], odd[1] - even[1]))
        _put(work, low, (even[0] + odd[0], even[1] + odd[1]))

    _put(work, plan.points, _get(work, 0))
    simd.loop(0, (plan.points >> 1) + 1, 1, mirror)


def _transform_frames(
    plan: Plan, frames: Frames, source: Array, taper: Callable[[Vector, Vector], Vector], work: Array, first: Vector
) -> None:
    lanes = lanes_of(work.dtype)
    numbers = [simd.minimum(first + lane, frames.count - 1) for lane in range(lanes)]
    starts = [f // frames.group * frames.group_stride + f % frames.group * frames.stride for f in numbers]
    lengths = simd.from_lanes([simd.where(f % frames.group < frames.present, frames.length, 0) for f in numbers])
    lengths = lengths.astype(np.int32)

    def load(at: Vector) -> None:
        rows = [simd.load(source, simd.minimum(start + at, source.size), lanes).astype(work.dtype) for start in starts]
        samples = [simd.where(lengths > at + n, taper(x, at + n), 0) for n, x in enumerate(transposed(rows))]
        for n in range(lanes // 2):
            _put(work, plan.order[(at >> 1) + n], (samples[2 * n], samples[2 * n + 1]))

    simd.loop(0, 2 * plan.points, lanes, load)
    _transform(plan, work)
    _untangle(plan, work)


@inline
def _real_block(plan: Plan, frames: Frames, source: Array, work: Array, spectra: Array, block: Vector) -> None:
    lanes = lanes_of(work.dtype)
    _transform_frames(plan, frames, source, lambda x, _: x, work, block * lanes)

    def store(at: Vector) -> None:
        store_lanes([simd.load(work, (at + n) * lanes, lanes) for n in range(lanes)], spectra, block * lanes, at)

    simd.loop(0, spectra.shape[1], lanes, store)


@kernel
def transform_rows(part: Part, plan: Plan, frames: Frames, source: Array, work: Array, spectra: Array) -> None:
    """The work range counts vectors of frames. `spectra` has a row of real and imaginary parts for each frame."""
    for block in range(part.start, part.stop):
        _real_block(plan, frames, source, work[part.worker], spectra, block)


@inline
def _power_block(
    plan: Plan, frames: Frames, source: Array, window: Array, squared: Vector, work: Array, bins: Array, block: Vector
) -> None:
    lanes = lanes_of(work.dtype)
    _transform_frames(plan, frames, source, lambda x, at: x * window[at], work, block * lanes)

    def store(at: Vector) -> None:
        points = [_get(work, at + n) for n in range(lanes)]
        powers = [(real * real + imaginary * imaginary).astype(np.float32) for real, imaginary in points]
        store_lanes(simd.branch(squared, lambda: powers, lambda: [*map(simd.sqrt, powers)]), bins, block * lanes, at)

    simd.loop(0, bins.shape[1], lanes, store)


@kernel
def spectrogram(
    part: Part, plan: Plan, frames: Frames, source: Array, window: Array, squared: bool, work: Array, bins: Array
) -> None:
    """Like `transform_rows`, with a window ahead of it and magnitudes for results."""
    for block in range(part.start, part.stop):
        _power_block(plan, frames, source, window, squared, work[part.worker], bins, block)


@inline
def _column_block(plan: Plan, work: Array, spectra: Array, job: Vector) -> None:
    lanes, width = lanes_of(work.dtype), spectra.shape[1]
    across = (width + 2 * lanes - 1) // (2 * lanes)
    column = job % across * 2 * lanes
    start = job // across * plan.points * width + column

    def load(row: Vector) -> None:
        values = simd.load_first(spectra, start + row * width, width - column, 0, 2 * lanes).astype(work.dtype)
        _put(work, plan.order[row], (values[0::2], values[1::2]))

    def store(row: Vector) -> None:
        values = simd.interleave(*_get(work, row)).astype(spectra.dtype)
        simd.store_first(spectra, start + row * width, values, width - column)

    simd.loop(0, plan.points, 1, load)
    _transform(plan, work)
    simd.loop(0, plan.points, 1, store)


@kernel
def transform_columns(part: Part, plan: Plan, work: Array, spectra: Array) -> None:
    """Down each `plan.points` rows of complex numbers, in place. The work range counts vectors of columns."""
    for job in range(part.start, part.stop):
        _column_block(plan, work[part.worker], spectra, job)
