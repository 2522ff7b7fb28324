"""libstdc++'s distributions on a `minstd` engine, which each sampler advances by what it uses."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...jit import LANES, Array, Kernel, Scalar, Vector, View, inline, kernel, simd
from . import elementary, minstd
from .floats import FLOAT32, FLOAT64
from .minstd import RANGE
from .multinomial import finite_logits, largest_logit, padded_classes, search
from .runner import Runner

# From the words of a vector of candidates, to the values that each would give and whether it is accepted.
Propose: TypeAlias = Callable[[Vector], tuple[list[Vector], Vector]]


class _Progress(NamedTuple):
    word: Vector
    done: Scalar


def _step(progress: _Progress, words_each: int, propose: Propose, out: Any) -> _Progress:
    words = minstd.words_after(progress.word, words_each * LANES)
    values, accepted = propose(words)
    kept = simd.interleave(*(simd.compress(value, accepted) for value in values))
    simd.store_first(out, progress.done, kept, out.size - progress.done)
    done = progress.done + len(values) * simd.count_ones(simd.bitmask(accepted))

    def last_used() -> Vector:
        candidate = simd.compress(simd.iota(), accepted)[(out.size - progress.done - 1) // len(values)]
        return words[(candidate + 1) * words_each - 1]

    return _Progress(simd.branch(done < out.size, lambda: words[words.lanes - 1], last_used), done)


def _canonical(words: Vector, dtype: np.dtype[Any]) -> Vector:
    """Uniforms below 1. A float64 takes two words."""
    floats = words.astype(np.int32).astype(dtype)
    ratio = floats / RANGE if dtype == np.float32 else (floats[::2] + floats[1::2] * RANGE) / float(RANGE**2)
    return simd.minimum(ratio, 1 - float(np.finfo(dtype).epsneg))


def _uniform(progress: _Progress, out: Array) -> _Progress:
    def propose(words: Vector) -> tuple[list[Vector], Vector]:
        return [_canonical(words, out.dtype)], simd.splat(True)

    return _step(progress, out.dtype.itemsize // 4, propose, out)


def _normal(progress: _Progress, out: Array) -> _Progress:
    def polar_method(words: Vector) -> tuple[list[Vector], Vector]:
        points = _canonical(words, out.dtype) * 2.0 - 1.0
        x, y = points[::2], points[1::2]
        square = x * x + y * y
        stretch = simd.sqrt(elementary.log(square) * -2.0 / square)
        return [y * stretch, x * stretch], (square <= 1.0) & (square > 0.0)

    return _step(progress, out.dtype.itemsize // 2, polar_method, out)


@functools.cache
def _filler(sample: Callable[[_Progress, Array], _Progress]) -> Kernel:
    step = inline(sample)

    @kernel
    def fill(engine: Array, out: Array) -> None:
        progress = _Progress(minstd.last_word(engine), np.int64(0))
        while progress.done < out.size:
            progress = step(progress, out)
        engine[0] = progress.word

    return fill


@inline
def _bucket_size(span: Scalar) -> Vector:
    """How many words give each value from 0 to `span`."""
    return simd.maximum((RANGE - 1) // (span.astype(np.int64) + 1), 1)


@inline
def _small_integers(progress: _Progress, low: Vector, span: Scalar, out: Array) -> _Progress:
    def propose(words: Vector) -> tuple[list[Vector], Vector]:
        halfway = words.astype(np.int32).astype(np.float64) + 0.5  # so that rounding cannot cross into another bucket
        buckets = (halfway * (1.0 / _bucket_size(span).astype(np.float64))).astype(np.int32)
        return [buckets.astype(out.dtype) + low], buckets <= span

    return _step(progress, 1, propose, out)


def _one_digit(engine: Array, span: np.uint64) -> np.uint64:
    while True:
        value = np.uint64(minstd.next_word(engine) // _bucket_size(span))
        if value <= span:
            return value


def _one_more_digit(draw: Callable[[Array, np.uint64], np.uint64]) -> Callable[[Array, np.uint64], np.uint64]:
    """A span beyond the engine's is drawn in base `RANGE`, and again whenever it comes out too large."""

    def draw_wider(engine: Array, span: np.uint64) -> np.uint64:
        if span < np.uint64(RANGE):
            return _one_digit(engine, span)
        while True:
            upper = draw(engine, span // np.uint64(RANGE)) * np.uint64(RANGE)
            value = upper + np.uint64(minstd.next_word(engine))
            if upper <= value <= span:
                return value

    return draw_wider


_three_digits = _one_more_digit(_one_more_digit(_one_digit))


@kernel
def _fill_integers(engine: Array, low: Array, high: Array, out: Array) -> None:
    if low[0] >= high[0]:
        raise ValueError("minval must be less than maxval")
    span = np.uint64(np.int64(high[0]) - np.int64(low[0]))
    if span < np.uint64(RANGE):
        progress = _Progress(minstd.last_word(engine), np.int64(0))
        while progress.done < out.size:
            progress = _small_integers(progress, low[0], span, out)
        engine[0] = progress.word
    else:
        for at in range(out.size):
            out[at] = np.int64(_three_digits(engine, span)) + low[0]


@inline
def _choose_in_row(row: Array, uniforms: Array, sums: Array, out: Array) -> None:
    form = FLOAT32 if row.dtype == np.float32 else FLOAT64
    largest = largest_logit(row, form)
    simd.require(largest > -math.inf, "a row of logits has no finite value")

    def weigh(at: Vector) -> None:
        simd.store(sums, at, elementary.exp((finite_logits(row, at, form) - largest).astype(np.float64)))

    def add(at: Vector, total: Vector) -> Scalar:
        sums[at] = total = total + sums[at].astype(row.dtype)  # each step rounds, so they go one by one
        return total

    simd.loop(0, row.size, LANES, weigh)
    simd.loop(0, row.size, 1, add, simd.constant(0, row.dtype))
    search(sums, row.size, uniforms, out, lambda known, target: known < target)


@kernel
def _choose(logits: Array, uniforms: Array, sums: Array, out: Array) -> None:
    for row in range(out.shape[0]):
        _choose_in_row(logits[row], uniforms[row], sums, out[row])


def uniform(runner: Runner, engine: View, out: View) -> None:
    runner.run(_filler(_uniform), engine, out.flat)


def normal(runner: Runner, engine: View, out: View) -> None:
    runner.run(_filler(_normal), engine, out.flat)


def integers(runner: Runner, engine: View, out: View, low: View, high: View) -> None:
    """From `low` to `high`, both included."""
    runner.run(_fill_integers, engine, low, high, out.flat)


def multinomial(runner: Runner, engine: View, out: View, logits: View) -> None:
    if out.size:
        uniforms = runner.scratch(out.size, np.float64).reshape(out.shape)
        uniform(runner, engine, uniforms)
        runner.run(_choose, logits, uniforms, runner.scratch(padded_classes(logits.shape[1]), np.float64), out)
