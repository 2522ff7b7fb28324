"""Fourier transforms of a power-of-two length, and spectrograms.

The passes transform one complex sequence in each lane. The sequences are short frames, columns, or the strands of one
long frame. A work buffer holds a vector of real parts and then a vector of imaginary parts for each point.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from ...jit import LANES, Array, Kernel, Part, Scalar, Vector, cpu, inline, kernel, padded_copy, simd

Complex: TypeAlias = tuple[Vector, Vector]


class Plan(NamedTuple):
    points: Scalar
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


class Strands(NamedTuple):
    """How to transform a long frame as a sequence in each lane, followed by short transforms across the lanes."""

    along: Plan
    across: Plan
    twists: Array  # between the two, laid out as a work buffer
    turns: Array  # those of the whole frame, in consecutive lanes


class Magnitudes(NamedTuple):
    """Makes a transform a spectrogram."""

    window: Array
    squared: bool


def lanes_of(dtype: np.dtype) -> int:
    return cpu.VECTOR_BYTES // dtype.itemsize


def work_size(points: int, dtype: np.dtype) -> int:
    """For the transform of `points` points in each lane."""
    return (2 * points + 2 + 2 * LANES) * lanes_of(dtype)


@functools.lru_cache(16)
def plan(points: int, dtype: np.dtype) -> Plan:
    order = np.zeros(1, np.int64)
    while order.size < points:
        order = np.concatenate([2 * order, 2 * order + 1])
    # A short signal is loaded a whole vector at a time, and the surplus lands past its end.
    order = np.concatenate([order, np.full(LANES, points)])
    turns = np.exp(np.arange(2 * points) * (-1j * np.pi / points))
    return Plan(points, padded_copy(order), padded_copy(turns.view(np.float64), dtype))


@functools.lru_cache(16)
def _strands(points: int, dtype: np.dtype) -> Strands:
    lanes = lanes_of(dtype)

    def table(half_turns: Array) -> Array:
        angles = half_turns.reshape(-1, 1, lanes) * (-np.pi / points)
        return padded_copy(np.hstack([np.cos(angles), np.sin(angles)]).ravel(), dtype)

    twists = table(2 * np.outer(np.arange(points // lanes), np.arange(lanes)))
    return Strands(plan(points // lanes, dtype), plan(lanes, dtype), twists, table(np.arange(points // 2 + lanes)))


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


def _get(work: Array, point: Scalar) -> Complex:
    lanes = lanes_of(work.dtype)
    return simd.load(work, 2 * point * lanes, lanes), simd.load(work, (2 * point + 1) * lanes, lanes)


def _put(work: Array, point: Scalar, value: Complex) -> None:
    for part in range(2):
        simd.store(work, (2 * point + part) * value[0].lanes, value[part])


def _turn(plan: Plan, index: Vector) -> Complex:
    return plan.turns[2 * index], plan.turns[2 * index + 1]


def _turned(value: Complex, turn: Complex) -> Complex:
    cosine, sine = turn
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
            even = _sum_and_difference(a, _turned(b, _turn(plan, 2 * turn)))
            odd = _sum_and_difference(_turned(c, _turn(plan, turn)), _turned(d, _turn(plan, 3 * turn)))
            outer, inner = _sum_and_difference(even[0], odd[0]), _sum_and_difference(even[1], (odd[1][1], -odd[1][0]))
            for n, value in enumerate((outer[0], inner[0], outer[1], inner[1])):
                _put(work, first + n * quarter, value)

        simd.loop(0, plan.points >> 2, 1, butterfly)

    bits = simd.trailing_zeros(plan.points)
    simd.loop(0, plan.points * (bits & 1), 2, pair)
    simd.loop(bits & 1, bits, 2, merge)


def _untangled(low: Complex, high: Complex, turn: Complex) -> tuple[Complex, Complex]:
    """Two mirrored bins of a real frame, from those of its samples taken in pairs as complex numbers."""
    both, apart = _sum_and_difference(low, high)
    even, odd = (both[0] * 0.5, apart[1] * 0.5), _turned((both[1] * 0.5, apart[0] * -0.5), turn)
    return (even[0] + odd[0], even[1] + odd[1]), (even[0] - odd[0], odd[1] - even[1])


def _magnitude(magnitudes: Magnitudes, value: Complex) -> Vector:
    power = (value[0] * value[0] + value[1] * value[1]).astype(np.float32)
    return simd.branch(magnitudes.squared, lambda: power, lambda: simd.sqrt(power))


def _locate(frames: Frames, number: Vector) -> tuple[Vector, Vector]:
    """A frame's start and length."""
    start = number // frames.group * frames.group_stride + number % frames.group * frames.stride
    return start, simd.where(number % frames.group < frames.present, frames.length, 0)


@inline
def _short_frames(
    plan: Plan, frames: Frames, source: Array, magnitudes: Magnitudes | None, work: Array, target: Array, job: Vector
) -> None:
    lanes = lanes_of(work.dtype)
    starts, lengths = zip(*(_locate(frames, simd.minimum(job * lanes + n, frames.count - 1)) for n in range(lanes)))
    limits = simd.from_lanes(lengths).astype(np.int32)

    def load(at: Vector) -> None:
        rows = [simd.load(source, simd.minimum(start + at, source.size), lanes).astype(work.dtype) for start in starts]
        samples = [simd.where(limits > at + n, values, 0) for n, values in enumerate(transposed(rows))]
        if magnitudes is not None:
            samples = [values * magnitudes.window[at + n] for n, values in enumerate(samples)]
        for n in range(lanes // 2):
            _put(work, plan.order[(at >> 1) + n], (samples[2 * n], samples[2 * n + 1]))

    def untangle(low: Vector) -> None:
        places = low, plan.points - low
        for place, value in zip(places, _untangled(_get(work, low), _get(work, places[1]), _turn(plan, low))):
            _put(work, place, value)

    def result(column: Vector) -> Vector:
        if magnitudes is None:
            return simd.load(work, column * lanes, lanes)
        return _magnitude(magnitudes, _get(work, column))

    def store(at: Vector) -> None:
        store_lanes([result(at + n) for n in range(lanes)], target, job * lanes, at)

    simd.loop(0, 2 * plan.points, lanes, load)
    _transform(plan, work)
    _put(work, plan.points, _get(work, 0))
    simd.loop(0, (plan.points >> 1) + 1, 1, untangle)
    simd.loop(0, target.shape[1], lanes, store)


@inline
def _long_frame(
    strands: Strands,
    frames: Frames,
    source: Array,
    magnitudes: Magnitudes | None,
    work: Array,
    target: Array,
    job: Vector,
) -> None:
    lanes, (start, length), steps = lanes_of(work.dtype), _locate(frames, job), strands.along.points
    points = steps * lanes
    square = simd.window(work, 2 * points, 2 * lanes * lanes)
    planes = [simd.window(work, 2 * (points + lanes * lanes) + n * (points + lanes), points + lanes) for n in range(2)]

    def load(step: Vector) -> None:
        at = 2 * lanes * step
        samples = simd.load_first(source, simd.minimum(start + at, source.size), length - at, 0, 2 * lanes)
        samples = samples.astype(work.dtype)
        if magnitudes is not None:
            samples *= simd.load(magnitudes.window, at, 2 * lanes)
        _put(work, strands.along.order[step], (samples[0::2], samples[1::2]))

    def cross(first: Vector) -> None:
        twisted = [_turned(_get(work, first + n), _get(strands.twists, first + n)) for n in range(lanes)]
        for n, value in enumerate(zip(*map(transposed, zip(*twisted)))):
            _put(square, strands.across.order[n], value)
        _transform(strands.across._replace(points=simd.constant(lanes, np.int64)), square)
        for n in range(lanes):
            for plane, part in zip(planes, _get(square, n)):
                simd.store(plane, n * steps + first, part)

    def read(at: Vector) -> Complex:
        return simd.load(planes[0], at, lanes), simd.load(planes[1], at, lanes)

    def store(at: Vector, value: Complex) -> None:
        if magnitudes is None:
            simd.store(target, job * target.shape[1] + 2 * at, simd.interleave(*value).astype(np.float32))
        else:
            simd.store(target, job * target.shape[1] + at, _magnitude(magnitudes, value))

    def untangle(low: Vector) -> None:
        high = points - low - (lanes - 1)
        rising, falling = _untangled(read(low), _reversed(read(high)), _get(strands.turns, low // lanes))
        store(low, rising)
        store(high, _reversed(falling))

    simd.loop(0, steps, 1, load)
    _transform(strands.along, work)
    simd.loop(0, steps, lanes, cross)
    for plane in planes:
        plane[points] = plane[0]
    simd.loop(0, (points >> 1) + 1, lanes, untangle)


def _reversed(value: Complex) -> Complex:
    return value[0][::-1], value[1][::-1]


@functools.cache
def _frames_kernel(transform: Callable[..., None]) -> Kernel:
    @kernel
    def transform_frames(
        part: Part,
        tables: Plan | Strands,
        frames: Frames,
        source: Array,
        magnitudes: Magnitudes | None,
        work: Array,
        target: Array,
    ) -> None:
        """`target` has a row for each frame, of magnitudes or of real and imaginary parts."""
        for job in range(part.start, part.stop):
            transform(tables, frames, source, magnitudes, work[part.worker], target, job)

    return transform_frames


class Method(NamedTuple):
    kernel: Kernel
    tables: Callable[[int, np.dtype], Plan | Strands]
    frames_per_job: int
    work_size: int


def method(points: int, dtype: np.dtype) -> Method:
    """For real frames of `2 * points` samples."""
    lanes = lanes_of(dtype)
    if points < lanes * lanes:
        return Method(_frames_kernel(_short_frames), plan, lanes, work_size(points, dtype))
    return Method(_frames_kernel(_long_frame), _strands, 1, 4 * points + 2 * lanes * (lanes + 1))


@inline
def _column_block(plan: Plan, work: Array, spectra: Array, job: Scalar) -> None:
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
