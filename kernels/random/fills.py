"""Philox samplers that use each block in turn, so any thread can start anywhere."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ...jit import LANES, Array, Kernel, Part, Scalar, Vector, View, ceil_div, cpu, inline, kernel, simd
from ..portable import portable
from . import philox, variates
from .floats import FORMATS, Format
from .runner import Runner, Stream

Convert: TypeAlias = Callable[[philox.Blocks], Vector]  # to stored values, in order

# Blocks in a run. A large fill keeps the most in flight that the registers hold; a small one is done sooner with few.
WIDE, NARROW = LANES * cpu.REGISTERS // 16, LANES // 2


def per_block(dtype: np.dtype[Any]) -> int:
    return 2 if dtype.itemsize == 8 else 4


def fill_blocks(position: philox.Position, start: Scalar, stop: Scalar, width: int, convert: Convert, out: Any) -> None:
    """Write the values of the blocks from `start` to `stop`, as far as `out` goes."""
    end = simd.minimum(stop * per_block(out.dtype), out.size)

    def store(first: Vector, blocks: philox.Blocks) -> None:
        at = first * per_block(out.dtype)
        simd.store_first(out, at, convert(blocks), end - at)

    philox.for_each_run(position, start, stop, width, store)


@functools.cache
def _filler(converter: Callable[..., Convert], choice: Any, width: int) -> Kernel:
    @inline
    def fill_part(part: Part, stream: Stream, parameters: Any, out: Array) -> None:
        convert = converter(choice, *parameters or ())
        fill_blocks(philox.position_of(stream), part.start * width, part.stop * width, width, convert, out)

    @kernel
    def fill(part: Part, stream: Stream, parameters: Any, out: Array) -> None:
        fill_part(part, stream, parameters, out)

    return fill


def _fill(
    runner: Runner, stream: Stream, out: View, converter: Callable[..., Convert], choice: Any, parameters: Any = None
) -> None:
    blocks = ceil_div(out.size, per_block(out.dtype))
    width = WIDE if blocks > 2 * NARROW else NARROW
    cycles = blocks * (12 if converter is _normal else 5)
    fill = _filler(converter, choice, width)
    runner.run_parallel(fill, ceil_div(blocks, width), stream, parameters, out.flat, cycles=cycles)


def _uniform(form: Format) -> Convert:
    return lambda blocks: form.narrow(variates.unit_interval(variates.float_bits(blocks, form), form))


def _normal(form: Format) -> Convert:
    return lambda blocks: form.narrow(simd.interleave(*variates.normal_pair(*variates.bit_pairs(blocks, form))))


def _bits(itemsize: int) -> Convert:
    return lambda blocks: variates.integer_bits(blocks, itemsize)


def _bounded(itemsize: int, low: Array, high: Array) -> Convert:
    into_range = variates.bounded(low[0], high[0])
    return lambda blocks: into_range(variates.integer_bits(blocks, itemsize))


@portable
def uniform(runner: Runner, stream: Stream, out: View) -> None:
    _fill(runner, stream, out, _uniform, FORMATS[out.dtype.name])


@portable
def normal(runner: Runner, stream: Stream, out: View) -> None:
    _fill(runner, stream, out, _normal, FORMATS[out.dtype.name])


@portable
def bits(runner: Runner, stream: Stream, out: View) -> None:
    """Integers of 32 or 64 bits, over their whole range."""
    _fill(runner, stream, out.retyped(f"u{out.dtype.itemsize}"), _bits, out.dtype.itemsize)


@portable
def integers(runner: Runner, stream: Stream, out: View, low: View, high: View) -> None:
    """Integers of 32 or 64 bits from `low` up to but without `high`, which each hold one value of that type."""
    _fill(runner, stream, out.retyped(f"u{out.dtype.itemsize}"), _bounded, out.dtype.itemsize, (low, high))
