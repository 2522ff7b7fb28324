"""Philox samplers that use each block in turn, so any thread can start anywhere. Views are flat."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from litejit.jit import LANES, Array, Kernel, Part, Vector, View, inline, kernel, simd
from litejit.kernels.random import philox, variates
from litejit.kernels.random.floats import FORMATS, Format
from litejit.kernels.random.runner import Runner, Stream

Convert: TypeAlias = Callable[[list[Vector]], list[Vector]]  # from the words of blocks to stored values


def per_block(dtype: np.dtype[Any]) -> int:
    return 2 if dtype.itemsize == 8 else 4


@functools.cache
def _filler(converter: Callable[..., Convert], choice: Any) -> Kernel:
    """The work range counts runs of `LANES` blocks."""

    @inline
    def fill_part(part: Part, stream: Stream, parameters: Any, out: Array) -> None:
        position, convert = philox.position_of(stream), converter(choice, *parameters or ())

        def fill_run(first: Vector) -> None:
            values = variates.in_order(convert(philox.consecutive_blocks(position, first, LANES)))
            at = first * per_block(out.dtype)
            simd.store_first(out, at, values, out.size - at)

        simd.loop(part.start * LANES, part.stop * LANES, LANES, fill_run)

    @kernel
    def fill(part: Part, stream: Stream, parameters: Any, out: Array) -> None:
        fill_part(part, stream, parameters, out)

    return fill


def _fill(runner: Runner, fill: Kernel, stream: Stream, out: View, cycles: float, parameters: Any = None) -> None:
    runs = -(-out.size // (LANES * per_block(out.dtype)))
    runner.run_parallel(fill, runs, stream, parameters, out, cycles=cycles * runs)


def _uniform(form: Format) -> Convert:
    return lambda block: [form.narrow(value) for value in variates.uniforms(block, form)]


def _normal(form: Format) -> Convert:
    return lambda block: [form.narrow(value) for value in variates.normals(block, form)]


def _bits(itemsize: int) -> Convert:
    return lambda block: variates.integers(block, itemsize)


def _bounded(itemsize: int, low: Array, high: Array) -> Convert:
    into_range = variates.bounded(low[0], high[0])
    return lambda block: [into_range(word) for word in variates.integers(block, itemsize)]


def uniform(runner: Runner, stream: Stream, out: View) -> None:
    _fill(runner, _filler(_uniform, FORMATS[out.dtype.name]), stream, out, 50)


def normal(runner: Runner, stream: Stream, out: View) -> None:
    _fill(runner, _filler(_normal, FORMATS[out.dtype.name]), stream, out, 120)


def bits(runner: Runner, stream: Stream, out: View) -> None:
    """Integers of 32 or 64 bits, over their whole range."""
    _fill(runner, _filler(_bits, out.dtype.itemsize), stream, out.retyped(f"u{out.dtype.itemsize}"), 50)


def integers(runner: Runner, stream: Stream, out: View, low: View, high: View) -> None:
    """Integers of 32 or 64 bits from `low` up to but without `high`, which each hold one value of that type."""
    unsigned = out.retyped(f"u{out.dtype.itemsize}")
    _fill(runner, _filler(_bounded, out.dtype.itemsize), stream, unsigned, 70, (low, high))
