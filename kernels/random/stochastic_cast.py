"""Rounds floats to integers at random, up or down with the chances that make the mean exact."""

import functools
from typing import Any

import numpy as np

from ...jit import LANES, Array, Kernel, Part, Scalar, Vector, View, ceil_div, inline, kernel, simd
from ..portable import portable
from . import elementary, philox, variates
from .floats import FLOAT32, FLOAT64, FORMATS, Format
from .runner import Runner, Stream

_CHUNK = 2048  # values in a unit of work


def _draws(values: Vector, dtype: np.dtype[Any]) -> Vector:
    """Only a fraction inside the range takes a block."""
    limits = np.iinfo(dtype)
    return (simd.trunc(values) != values) & (values > float(limits.min)) & (values < float(limits.max))


def _rounded(values: Vector, draws: Vector, position: philox.Position, used: Vector) -> Vector:
    form, ones = FLOAT32 if values.dtype == np.float32 else FLOAT64, draws.astype(np.int32)
    blocks = philox.blocks_at(position, (elementary.running_sum(ones) - ones).astype(np.uint64) + used)
    uniforms = variates.unit_interval(variates.float_bits(blocks, form)[:: form.per_block], form)
    whole = simd.trunc(values)
    return simd.where(draws & (uniforms < simd.abs(values - whole)), whole + simd.copysign(1.0, values), whole)


@functools.cache
def _kernels(form: Format, dtype: np.dtype[Any]) -> tuple[Kernel, Kernel]:
    @inline
    def draws_in_vector(x: Array, at: Scalar) -> Scalar:
        return simd.count_ones(simd.bitmask(_draws(form.widen(simd.load(x, at)), dtype)))

    @inline
    def cast_vector(stream: Stream, used: Scalar, x: Array, at: Scalar, out: Array) -> None:
        # TensorFlow's kernel swaps the key and the counter.
        position = philox.Position(stream.counter[0], simd.constant(0, np.uint64), stream.key[0])
        values = form.widen(simd.load(x, at))
        rounded = _rounded(values, _draws(values, dtype), position, used)
        simd.store_first(out, at, simd.saturate(rounded, dtype), out.size - at)

    @kernel
    def count_draws(part: Part, x: Array, counts: Array) -> None:
        for chunk in range(part.start, part.stop):
            count = 0
            for at in range(chunk * _CHUNK, chunk * _CHUNK + _CHUNK, LANES):
                count += draws_in_vector(x, at)
            counts[chunk] = count

    @kernel
    def cast(part: Part, stream: Stream, x: Array, counts: Array, out: Array) -> None:
        used = 0
        for chunk in range(part.start):
            used += counts[chunk]
        for at in range(part.start * _CHUNK, min(part.stop * _CHUNK, out.size), LANES):
            cast_vector(stream, used, x, at, out)
            used += draws_in_vector(x, at)

    return count_draws, cast


@portable
def stochastic_cast(runner: Runner, stream: Stream, out: View, x: View) -> None:
    """`x` has a float type, and `out` as many int8, int16 or int32 values. It saturates, and NaN gives 0."""
    count_draws, cast = _kernels(FORMATS[x.dtype.name], out.dtype)
    chunks = ceil_div(x.size, _CHUNK)
    counts = runner.scratch(chunks, np.int64)
    if runner.threads > 1:  # a part must know how many blocks the parts before it take
        runner.run_parallel(count_draws, chunks - 1, x.flat, counts, cycles=x.size / 4)
    runner.run_parallel(cast, chunks, stream, x.flat, counts, out.flat, cycles=8 * x.size)
