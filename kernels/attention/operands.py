"""What both attention kernels are given, and the steps that they share."""

import math
from typing import Any, NamedTuple

from ...jit import LANES, Array, Part, Scalar, Vector, inline, kernel, simd
from ..maths import vector_math
from ..reductions.softmax import power_of_two

SHUT = -1e30  # a mask at or below this leaves a slot no weight beside an open one
_LEAST_OCTAVE = -64.0  # smaller weights add nothing, and their products could be denormal, which is slow


class Rows(NamedTuple):
    data: Any
    starts: Any  # of each row of each head


class Matrices(NamedTuple):
    """Keys or values, with a row for each slot. One stride is None, which tells the compiler that it is 1."""

    data: Any
    starts: Any  # of each head
    slot_stride: Scalar
    column_stride: Scalar
    columns: Scalar


class Mask(NamedTuple):
    data: Any
    rows: Any  # for each row of each head, which of its rows applies
    spans: Any  # from `find_spans`


class Job(NamedTuple):
    query: Rows
    key: Matrices
    value: Matrices
    output: Rows
    mask: Any  # a `Mask` or None
    rows: Scalar  # of a head
    first_row: Scalar  # of those that this step does
    stop_row: Scalar
    slots: Scalar
    scale: Any
    cap: Any  # None, or what `tanh` of a score is multiplied by


class Span(NamedTuple):
    """The slots that any of some rows attends to. From `first_plain` to `stop_plain`, their masks are all zero."""

    first: Scalar
    stop: Scalar
    first_plain: Scalar
    stop_plain: Scalar


class Factor(NamedTuple):
    """The matrix in `result[j] = sum(numbers[k] * matrix[k, j] for k in range(terms))`."""

    data: Any
    start: Scalar
    terms: Scalar
    results: Scalar
    term_stride: Scalar
    result_stride: Scalar

    def starts(self, first: Scalar, count: int) -> list[Scalar]:
        """For some results. Those past the last repeat it, or if they are dense, run a little beyond the matrix."""
        if self.result_stride is None:
            return [self.start + first + at for at in range(count)]
        return [self.start + simd.minimum(first + at, self.results - 1) * self.result_stride for at in range(count)]


def factors(job: Job, head: Scalar, slot: Scalar, count: Scalar) -> tuple[Factor, Factor]:
    """The keys and the values of some slots."""
    key, value = job.key, job.value
    first, second = (m.starts[head] + slot * (1 if m.slot_stride is None else m.slot_stride) for m in (key, value))
    return (
        Factor(key.data, first, key.columns, count, key.column_stride, key.slot_stride),
        Factor(value.data, second, count, value.columns, value.slot_stride, value.column_stride),
    )


@inline
def _find_span(mask: Array, slots: Scalar, row: Scalar, spans: Array) -> None:
    def visit(at: Vector, found: Any) -> Any:
        first, _, zeros = found
        values, inside = simd.load(mask, row * slots + at, 4 * LANES), simd.first_lanes(slots - at, 4 * LANES)
        opened = simd.bitmask(inside & ~(values <= SHUT))
        return simd.branch(
            opened != 0,
            lambda: (
                simd.minimum(first, at + simd.trailing_zeros(opened)),
                at + 64 - simd.leading_zeros(opened),
                zeros + simd.count_ones(simd.bitmask(inside & (values == 0.0))),
            ),
            lambda: found,
        )

    first, stop, zeros = simd.loop(0, slots, 4 * LANES, visit, (slots, 0, 0))
    # In a row that is all shut, no slot outweighs the others.
    spans[3 * row], spans[3 * row + 1] = simd.where(stop > 0, first, 0), simd.where(stop > 0, stop, slots)
    spans[3 * row + 2] = simd.where(zeros == stop - first, stop, 0)


@kernel
def find_spans(part: Part, mask: Array, slots: int, spans: Array) -> None:
    """For each row: its first open slot, the end of its last, and that again if all between are zero, or else 0."""
    for row in range(part.start, part.stop):
        _find_span(mask, slots, row, spans)


def span_of(job: Job, first_row: Scalar, height: Scalar) -> Span:
    if job.mask is None:
        return Span(0, job.slots, 0, job.slots)

    def widen(row: Vector, span: Span) -> Span:
        first, stop, plain = (job.mask.spans[3 * job.mask.rows[row] + at] for at in range(3))
        return Span(
            simd.minimum(span.first, first),
            simd.maximum(span.stop, stop),
            simd.maximum(span.first_plain, first),
            simd.minimum(span.stop_plain, plain),
        )

    return simd.loop(first_row, first_row + height, 1, widen, Span(job.slots, 0, 0, job.slots))


def capped(job: Job, scores: Vector) -> Vector:
    return scores if job.cap is None else vector_math.tanh(scores) * job.cap


def masked(scores: Vector, mask: Vector) -> Vector:
    """A shut slot loses its score, even a NaN, as the mask may stand for a selection."""
    return simd.where(mask <= SHUT, mask, scores + mask)


def weight(scores: Vector, peak: Vector) -> Vector:
    octaves = (scores - peak) * (1 / math.log(2))
    return simd.where(octaves < _LEAST_OCTAVE, 0.0, power_of_two(octaves))
