"""Classes drawn from rows of logits, by a search of each row's running sum in float64."""

import functools
import math

import numpy as np

from litejit.jit import LANES, Array, Kernel, Part, Vector, View, inline, kernel, simd
from litejit.kernels.random import elementary, fills
from litejit.kernels.random.floats import FORMATS, Format
from litejit.kernels.random.runner import Runner, Stream

_REGISTER = LANES // 2  # float64 lanes
_FEWEST_SHARED = 1024  # samples of one row that are worth another thread's summing it again


def running_sum(value: Vector) -> Vector:
    zero, distance = simd.splat(0, value.dtype, value.lanes), 1
    while distance < value.lanes:
        value += simd.shuffle(zero, range(value.lanes - distance, 2 * value.lanes - distance), value)
        distance *= 2
    return value


def finite_logits(row: Array, at: Vector, form: Format) -> Vector:
    """A vector of a row, with -inf for what is not finite or is past the end."""
    logits = form.widen(simd.load(row, at))
    return simd.where(simd.first_lanes(row.size - at) & (simd.abs(logits) < math.inf), logits, -math.inf)


def largest_logit(row: Array, form: Format) -> Vector:
    def larger(at: Vector, known: Vector) -> Vector:
        return simd.maximum(known, finite_logits(row, at, form))

    largest = simd.reduce_max(simd.loop(0, row.size, LANES, larger, simd.splat(-math.inf, form.working)))
    simd.require(largest > -math.inf, "a row of logits has no finite value")
    return largest


def _accumulate(row: Array, sums: Array, form: Format) -> None:
    largest = largest_logit(row, form).astype(np.float64)

    def add_vector(at: Vector, total: Vector) -> Vector:
        weights = elementary.exp(finite_logits(row, at, form).astype(np.float64) - largest)
        for index, register in enumerate(simd.split(weights, _REGISTER)):
            within = running_sum(register)
            simd.store(sums, at + index * _REGISTER, within + total)
            total += simd.shuffle(within, [_REGISTER - 1] * _REGISTER)
        return total

    simd.loop(0, row.size, LANES, add_vector, simd.splat(0, np.float64, _REGISTER))


def first_above(sums: Array, classes: Vector, target: Vector) -> Vector:
    """Halve the range down to one vector, and count the sums in it that do not exceed the target."""

    def halve(_: Vector, span: tuple[Vector, Vector]) -> tuple[Vector, Vector]:
        start, count = span
        middle = start + (count >> 1)
        return simd.where(sums[middle] <= target, middle, start), count - (count >> 1)

    halvings = 64 - simd.leading_zeros((classes - 1) // LANES)
    start, count = simd.loop(0, halvings, 1, halve, (simd.constant(0, np.int64), classes))
    passed = simd.count_ones(simd.bitmask((simd.load(sums, start) <= target) & simd.first_lanes(count)))
    return simd.minimum(start + passed, classes - 1)


@functools.cache
def _chooser(form: Format) -> Kernel:
    @inline
    def choose_part(part: Part, logits: Array, uniforms: Array, scratch: Array, share: int, out: Array) -> None:
        classes, samples = logits.shape[1], out.shape[1]
        sums = simd.window(scratch, part.worker * scratch.shape[1], scratch.shape[1])
        shares = (samples + share - 1) // share

        def choose_in_row(row: Vector) -> None:
            _accumulate(simd.window(logits, row * classes, classes), sums, form)
            total = sums[classes - 1]

            def choose_one(at: Vector) -> None:
                out[at] = first_above(sums, classes, uniforms[at] * total)

            start, stop = (simd.clamp((end - row * shares) * share, 0, samples) for end in (part.start, part.stop))
            simd.loop(row * samples + start, row * samples + stop, 1, choose_one)

        simd.loop(part.start // shares, (part.stop + shares - 1) // shares, 1, choose_in_row)

    @kernel
    def choose(part: Part, logits: Array, uniforms: Array, scratch: Array, share: int, out: Array) -> None:
        choose_part(part, logits, uniforms, scratch, share, out)

    return choose


def multinomial(runner: Runner, stream: Stream, out: View, logits: View) -> None:
    """`logits` is [rows, classes] with at least one class, and `out` is [rows, samples]."""
    (rows, classes), samples = logits.shape, out.shape[1]
    uniforms = runner.scratch(out.size, np.float64)
    fills.uniform(runner, stream, uniforms)
    padded = -(-classes // LANES) * LANES
    sums = runner.scratch(runner.threads * padded, np.float64).reshape((runner.threads, padded))
    share = max(classes, _FEWEST_SHARED)
    choose, cycles = _chooser(FORMATS[logits.dtype.name]), logits.size * 2 + out.size * 10
    runner.run_parallel(choose, rows * -(-samples // share), logits, uniforms, sums, share, out, cycles=cycles)
