"""Rounds floats to a narrower float type at random, up or down with the chances that make the mean exact.

It works on the bits, so subnormals need no arithmetic. Value `i` takes word `i` of the stream; a float64 takes two.
"""

import functools
from typing import NamedTuple

import numpy as np

from ...jit import LANES, Array, Kernel, Part, Vector, View, ceil_div, inline, kernel, simd
from . import philox, variates
from .floats import FORMATS, Format
from .runner import Runner, Stream

_RUN = LANES // 2  # blocks


class Target(NamedTuple):
    fraction_bits: int
    lowest_exponent: int  # of a normal number
    largest: int  # the bits of the largest finite value, like the next two
    infinity: int
    nan: int


TARGETS = {
    "float16": Target(10, -14, 0x7BFF, 0x7C00, 0x7E00),
    "bfloat16": Target(7, -126, 0x7F7F, 0x7F80, 0x7FC0),
    "float8_e5m2": Target(2, -14, 0x7B, 0x7C, 0x7E),
    "float8_e4m3fn": Target(3, -6, 0x7E, 0x7F, 0x7F),  # it has no infinity
}


def _rounded_size(values: Vector, noise: Vector, target: Target) -> Vector:
    """The bits of the result, without the sign."""
    source, width = np.finfo(values.dtype), 8 * values.dtype.itemsize
    size = simd.abs(values).view(f"i{values.dtype.itemsize}")
    exponent = simd.maximum(size >> source.nmant, 1)
    significand = size - ((exponent - 1) << source.nmant)
    above_subnormal = exponent - (target.lowest_exponent - source.minexp + 1)
    dropped = source.nmant - target.fraction_bits - simd.minimum(above_subnormal, 0)
    kept = significand >> simd.minimum(dropped, width - 1)
    below = kept + (simd.maximum(above_subnormal, 0) << target.fraction_bits)
    # The dropped bits, as a fraction that fills a word.
    rest = (significand << simd.maximum(width - dropped, 0)) >> simd.clamp(dropped - width, 0, width - 1)
    finite = simd.minimum(simd.where(noise < rest.view(noise.dtype), below + 1, below), target.largest)
    special = simd.where(values == values, simd.splat(target.infinity, size.dtype, size.lanes), target.nan)
    return simd.where(simd.abs(values) < np.inf, finite, special)


@functools.cache
def _caster(form: Format, target: Target) -> Kernel:
    @inline
    def cast_part(part: Part, stream: Stream, x: Array, out: Array) -> None:
        end = simd.minimum(part.stop * _RUN * form.per_block, out.size)

        def cast_run(first: Vector, blocks: philox.Blocks) -> None:
            at, noise = first * form.per_block, variates.integer_bits(blocks, form.working.itemsize)
            with simd.when(at < end):
                values = form.widen(simd.load(x, at, noise.lanes))
                sign = (values.view(noise.dtype) >> 8 * noise.dtype.itemsize - 1) << 8 * out.dtype.itemsize - 1
                bits = _rounded_size(values, noise, target).view(noise.dtype) | sign
                simd.store_first(out, at, bits.astype(out.dtype), end - at)

        philox.for_each_run(philox.position_of(stream), part.start * _RUN, part.stop * _RUN, _RUN, cast_run)

    @kernel
    def cast_to_float(part: Part, stream: Stream, x: Array, out: Array) -> None:
        cast_part(part, stream, x, out)

    return cast_to_float


def stochastic_float_cast(runner: Runner, stream: Stream, out: View, x: View) -> None:
    """`out` has one of the `TARGETS` as its type. Finite values saturate."""
    form = FORMATS[x.dtype.name]
    runs = ceil_div(x.size, _RUN * form.per_block)
    runner.run_parallel(_caster(form, TARGETS[out.dtype.name]), runs, stream, x.flat, out.flat, cycles=2 * x.size)
