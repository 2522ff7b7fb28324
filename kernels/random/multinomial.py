"""Classes drawn from rows of logits: the first whose running sum, in float64, exceeds a uniform times the total.

A few samples from a long row are first sought in float32. That answer stands unless a sum lies too near the target.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...jit import LANES, Array, Kernel, Part, Scalar, Vector, View, ceil_div, inline, kernel, round_up, simd
from ..portable import portable
from . import elementary, fills
from .floats import FORMATS, Format
from .runner import Runner, Stream

_REGISTER = LANES // 2  # float64 lanes
_FEWEST_SHARED = 1024  # samples of one row that are worth another thread's summing it again
_CHUNK = 4 * LANES  # classes to one running sum of the float32 search
_MARGIN = 2.0**-20  # of the total; above the worst error of the float32 sums
_MOST_PAIRS = 2**18  # of a sample and a class; beyond, a row would seldom stay clear of the margin
_INTEGERS = Format(0, np.dtype(np.float64), lambda logits: logits.astype(np.float64))


class _Job(NamedTuple):
    logits: Any  # [rows, classes]
    uniforms: Any  # one for each output
    sums: Any  # [threads, classes and padding]
    out: Any  # [rows, samples]
    share: int  # samples in a unit of work
    strict: bool


def padded_classes(classes: int) -> int:
    return round_up(classes, _CHUNK)


def finite_logits(row: Array, at: Vector, form: Format) -> Vector:
    """A vector of a row, with -inf for what is not below +inf or is past the end."""
    logits = form.widen(simd.load(row, at))
    return simd.where(simd.first_lanes(row.size - at) & (logits < math.inf), logits, -math.inf)


def _over_chunks(row: Array, form: Format, body: Callable[[Vector, Vector, Any], Any], carry: Any) -> Any:
    """`carry = body(at, logits, carry)` on `_CHUNK` finite logits at a time. Only the last chunk pays for a mask."""

    def chunk(at: Vector, carry: Any) -> Any:
        logits = form.widen(simd.load(row, at, _CHUNK))
        logits = simd.where(logits < math.inf, logits, -math.inf)
        inside = row.size - at

        def cut_off() -> Vector:
            return simd.where(simd.iota(np.int32, _CHUNK) < inside, logits, -math.inf)

        return body(at, simd.branch(inside < _CHUNK, cut_off, lambda: logits), carry)

    return simd.loop(0, row.size, _CHUNK, chunk, carry)


def largest_logit(row: Array, form: Format) -> Scalar:
    if form.working == np.float64:  # a chunk of these could overrun an array by more than is allowed
        lowest = simd.splat(-math.inf, form.working)
        return simd.reduce_max(
            simd.loop(0, row.size, LANES, lambda at, known: simd.maximum(known, finite_logits(row, at, form)), lowest)
        )
    lowest = simd.splat(-math.inf, form.working, _CHUNK)
    return simd.reduce_max(_over_chunks(row, form, lambda _, logits, known: simd.maximum(known, logits), lowest))


def _accumulate(row: Array, largest: Vector, sums: Array, form: Format) -> None:
    def add_vector(at: Vector, total: Vector) -> Vector:
        weights = elementary.exp(finite_logits(row, at, form).astype(np.float64) - largest)
        for index, register in enumerate(simd.split(weights, _REGISTER)):
            within = elementary.running_sum(register)
            simd.store(sums, at + index * _REGISTER, within + total)
            total += simd.shuffle(within, [_REGISTER - 1] * _REGISTER)
        return total

    simd.loop(0, row.size, LANES, add_vector, simd.splat(0, np.float64, _REGISTER))


def search(sums: Array, classes: Scalar, uniforms: Array, out: Array, is_before: Callable[..., Vector]) -> None:
    """For each uniform, the first class for which `is_before(sum, target)` fails, by bisection of a vector at once."""
    total, halvings = sums[classes - 1], 64 - simd.leading_zeros(classes - 1)

    def search_vector(at: Vector) -> None:
        targets = simd.load(uniforms, at) * total

        def halve(_: Vector, span: tuple[Vector, Vector]) -> tuple[Vector, Vector]:
            starts, count = span
            middles = starts + (count >> 1)
            passed = is_before(simd.gather(sums, middles - 1), targets)
            return simd.where(passed, middles, starts), count - (count >> 1)

        found, _ = simd.loop(0, halvings, 1, halve, (simd.splat(0, np.int64), classes))
        simd.store_first(out, at, found.astype(out.dtype), out.size - at)

    simd.loop(0, out.size, LANES, search_vector)


def _count(mask: Vector) -> Vector:
    return simd.count_ones(simd.bitmask(mask))


def _search_roughly(row: Array, largest: Vector, scratch: Array, uniforms: Array, out: Array, form: Format) -> Vector:
    """Return whether every answer is sure."""
    chunks = (row.size + _CHUNK - 1) // _CHUNK
    weights = simd.retyped(simd.window(scratch, 0, scratch.size // 2), np.float32)
    before = simd.window(scratch, scratch.size // 2, chunks)  # the sum of all earlier chunks

    def add_chunk(at: Vector, logits: Vector, total: Vector) -> Scalar:
        chunk = elementary.exp(logits - largest)
        simd.store(weights, at, chunk)
        before[at // _CHUNK] = total
        return total + simd.reduce_sum(chunk).astype(np.float64)

    total = _over_chunks(row, form, add_chunk, simd.constant(0, np.float64))
    margin = (total * _MARGIN).astype(np.float32)

    def search_one(sample: Vector, sure: Vector) -> Scalar:
        target = uniforms[sample] * total

        def count_passed(at: Vector, passed: Vector) -> Vector:
            return passed + _count((simd.load(before, at) <= target) & simd.first_lanes(chunks - at))

        chunk = simd.loop(1, chunks, LANES, count_passed, 0)
        rest = (target - before[chunk]).astype(np.float32)
        sums = elementary.running_sum(simd.load(weights, chunk * _CHUNK, _CHUNK))
        passed = _count(sums <= rest - margin)
        out[sample] = chunk * _CHUNK + passed
        return sure & (passed == _count(sums <= rest + margin)) & (rest > margin) & (passed < _CHUNK)

    return simd.loop(0, out.size, 1, search_one, True)


def _choose_in_row(row: Array, uniforms: Array, sums: Array, out: Array, strict: Scalar, form: Format) -> None:
    largest = largest_logit(row, form)

    def exactly() -> None:
        _accumulate(row, largest.astype(np.float64), sums, form)
        search(sums, row.size, uniforms, out, lambda known, target: known <= target)

    def choose() -> None:
        if form.working != np.float32:
            return exactly()
        are_few = (out.size * 16 <= row.size + 128) & (out.size * row.size <= _MOST_PAIRS)
        sure = simd.branch(are_few, lambda: _search_roughly(row, largest, sums, uniforms, out, form), lambda: False)
        with simd.when(~sure):
            exactly()

    def give_up() -> None:
        simd.require(~strict, "a row of logits has no finite value")
        no_class = simd.splat(row.size, out.dtype)
        simd.loop(0, out.size, LANES, lambda at: simd.store_first(out, at, no_class, out.size - at))

    simd.branch(largest > -math.inf, choose, give_up)


@functools.cache
def _chooser(form: Format) -> Kernel:
    @inline
    def choose_part(part: Part, job: _Job) -> None:
        classes, samples, padded = job.logits.shape[1], job.out.shape[1], job.sums.shape[1]
        sums, shares = simd.window(job.sums, part.worker * padded, padded), (samples + job.share - 1) // job.share

        def choose_in_row(row: Vector) -> None:
            start, stop = (simd.clamp((end - row * shares) * job.share, 0, samples) for end in (part.start, part.stop))
            uniforms, out = (simd.window(each, row * samples + start, stop - start) for each in (job.uniforms, job.out))
            _choose_in_row(simd.window(job.logits, row * classes, classes), uniforms, sums, out, job.strict, form)

        simd.loop(part.start // shares, (part.stop + shares - 1) // shares, 1, choose_in_row)

    @kernel
    def choose(part: Part, job: _Job) -> None:
        choose_part(part, job)

    return choose


@portable
def multinomial(runner: Runner, stream: Stream, out: View, logits: View, strict: bool = True) -> None:
    """`logits` is [rows, classes] with at least one class, and `out` is [rows, samples].

    A row with no finite logit is an error if `strict`, and otherwise gives the number of classes.
    """
    (rows, classes), samples = logits.shape, out.shape[1]
    if not out.size:
        return
    uniforms = runner.scratch(out.size, np.float64)
    fills.uniform(runner, stream, uniforms)
    sums = runner.scratch(runner.threads * padded_classes(classes), np.float64)
    share = max(classes, _FEWEST_SHARED)
    job = _Job(logits, uniforms.readonly, sums.reshape((runner.threads, padded_classes(classes))), out, share, strict)
    choose = _chooser(FORMATS.get(logits.dtype.name, _INTEGERS))
    runner.run_parallel(choose, rows * ceil_div(samples, share), job, cycles=logits.size + 20 * out.size)
