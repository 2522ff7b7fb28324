"""Normals with a mean, a deviation and bounds for each batch, by rejection (Robert, 1995).

Each batch starts at the block after the last one that the batch before it used, so the work cannot be split. The
stream is computed ahead into a window, and each step judges a vector of candidates from it.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from ...jit import LANES, Array, Kernel, Operand, Scalar, Vector, View, inline, kernel, round_up, simd
from ..portable import portable
from . import close_calls, elementary, fills, philox, variates
from .close_calls import Libm, is_close
from .floats import FORMATS, Format
from .runner import Runner, Stream

_NORMAL, _UNIFORM, _EXPONENTIAL = range(3)  # where candidates come from
WIDE_ENOUGH = 1.3  # deviations from the mean to a bound, beyond which plain normals are the best candidates
MOST_MISSES = 4096  # in a row; sound parameters accept a third of the candidates or more
_LARGEST_WINDOW = 1024
_RUN = 4 * LANES  # a window is a multiple of it


class Parameters(NamedTuple):
    """Flat arrays of the output's type, each with one value or one a batch."""

    means: Any
    stddevs: Any
    minvals: Any
    maxvals: Any


class _Law(NamedTuple):
    """One batch's distribution. A negative `scale` mirrors it, so that any tail is the upper one."""

    mean: Vector
    scale: Vector
    minval: Vector
    maxval: Vector
    low: Vector  # in deviations from the mean, like `high`
    high: Vector
    proposal: Scalar
    rate: Vector  # of the exponential


def _law_of(parameters: Parameters, batch: Vector, form: Format) -> _Law:
    """Like TensorFlow, this file rounds to the output's type after every operation."""
    rounded = form.rounded
    mean, stddev, minval, maxval = (form.widen(each[simd.minimum(batch, each.size - 1)]) for each in parameters)
    simd.require(simd.abs(mean) < math.inf, "a mean is not finite")
    simd.require((stddev > 0) & (stddev < math.inf), "a stddev is not positive and finite")
    simd.require(minval < maxval, "minval must be less than maxval")
    simd.require((minval > -math.inf) | (maxval < math.inf), "minval and maxval are both infinite")
    mirrored = (minval == -math.inf) | (maxval < mean)
    scale = simd.where(mirrored, -stddev, stddev)
    bounds = simd.where(mirrored, maxval, minval), simd.where(mirrored, minval, maxval)
    low, high = (rounded(rounded(bound - mean) / scale) for bound in bounds)

    def for_narrow_bounds() -> tuple[Operand, Vector]:
        root = rounded(simd.sqrt(rounded(rounded(low * low) + 4.0)))
        root = simd.where(root < math.inf, root, low)  # in a far tail, the square overflows
        power = rounded(rounded(rounded(low * rounded(low - root)) / 4.0) + 0.5)
        cutoff = rounded(rounded(Libm.exp(power)) * 2.0 / rounded(low + root))
        return simd.where(rounded(high - low) < cutoff, _UNIFORM, _EXPONENTIAL), rounded(low / 2.0 + root / 2.0)

    enough = rounded(simd.constant(WIDE_ENOUGH, form.working))
    is_wide = ((low < -enough) & (high >= 0)) | ((high > enough) & (low <= 0))
    proposal, rate = simd.branch(is_wide, lambda: (_NORMAL, low), for_narrow_bounds)
    return _Law(mean, scale, minval, maxval, low, high, proposal, rate)


def _from_normals(law: _Law, bits: Array, normals: Array, at: Vector, form: Format) -> tuple[Vector, Vector]:
    def exact(lane: Vector) -> list[Vector]:
        first = at + (lane & -2)
        return [simd.where(first == at + lane, *variates.normal_pair(bits[first], bits[first + 1], Libm))]

    z = simd.load(normals, at)
    z = form.rounded(*close_calls.settled([z], is_close(z, law.low) | is_close(z, law.high), exact))
    return z, (z >= law.low) & (z <= law.high)


def _from_uniforms(law: _Law, bits: Array, at: Vector, form: Format) -> tuple[Vector, Vector]:
    """A block of candidates, then a block of the uniforms that judge them."""
    rounded, uniforms = form.rounded, variates.unit_interval(simd.load(bits, at, 2 * LANES), form)
    places = [lane + lane // form.per_block * form.per_block for lane in range(LANES)]
    u, judge = (simd.shuffle(uniforms, [place + skip for place in places]) for skip in (0, form.per_block))
    z = rounded(rounded(u * rounded(law.high - law.low)) + law.low)
    peak = simd.maximum(law.low, 0.0)
    power = simd.where(z == peak, 0.0, rounded(rounded(peak * peak) - rounded(z * z)) / 2.0)  # even if they overflow
    chance = elementary.exp(power)
    (chance,) = close_calls.settled([chance], is_close(judge, chance), lambda lane: [Libm.exp(power[lane])])
    return z, judge <= rounded(chance)


def _from_exponentials(law: _Law, bits: Array, at: Vector, form: Format) -> tuple[Vector, Vector]:
    rounded, uniforms = form.rounded, variates.unit_interval(simd.load(bits, at, 2 * LANES), form)
    u, judge = uniforms[::2], uniforms[1::2]

    def propose(u: Vector, maths: Any) -> list[Vector]:
        z = rounded(law.low - rounded(rounded(maths.log(u)) / law.rate))
        gap = simd.where(law.low < law.rate, rounded(law.rate - z), 0.0)
        return [z, maths.exp(rounded(gap * gap) * -0.5)]

    z, chance = propose(u, elementary)
    close = is_close(z, law.high) | is_close(judge, chance, simd.minimum(simd.abs(z) + 2.0, 16.0))
    z, chance = close_calls.settled([z, chance], close, lambda lane: propose(u[lane], Libm))
    return z, (judge <= rounded(chance)) & (z < law.high) & (u > 0)


@functools.cache
def _sampler(form: Format) -> Kernel:
    per_block = form.per_block

    @inline
    def law_of(parameters: Parameters, batch: Scalar) -> _Law:
        return _law_of(parameters, batch, form)

    @inline
    def fill_bits(stream: Stream, start: Scalar, bits: Array) -> None:
        position = philox.position_of(stream).moved((start // per_block).astype(np.uint64))
        first, convert = simd.constant(0, np.int64), functools.partial(variates.float_bits, form=form)
        fills.fill_blocks(position, first, bits.size // per_block, LANES, convert, bits)

    @inline
    def fill_normals(bits: Array, normals: Array) -> None:
        def transform(at: Vector) -> None:
            pairs = simd.load(bits, at, _RUN)
            simd.store(normals, at, simd.interleave(*variates.normal_pair(pairs[::2], pairs[1::2])))

        simd.loop(0, bits.size, _RUN, transform)

    @inline
    def step(law: _Law, bits: Array, normals: Array, at: Scalar, out: Array, done: Scalar, end: Scalar) -> Any:
        """Store the accepted candidates. Return their number, and how much of the window they used."""
        z, accepted = simd.branch(
            law.proposal == _NORMAL,
            lambda: _from_normals(law, bits, normals, at, form),
            lambda: simd.branch(
                law.proposal == _UNIFORM,
                lambda: _from_uniforms(law, bits, at, form),
                lambda: _from_exponentials(law, bits, at, form),
            ),
        )
        values = simd.clamp(form.rounded(form.rounded(z * law.scale) + law.mean), law.minval, law.maxval)
        # Lanes past the accepted ones are written again by the next step.
        simd.store_first(out, done, form.narrow(simd.compress(values, accepted)), out.size - done)
        count, apart = simd.count_ones(simd.bitmask(accepted)), simd.where(law.proposal == _NORMAL, 1, 2)

        def to_end_of_batch() -> Vector:
            last = simd.branch(
                end - done == 1,  # the quick way, for batches of one
                lambda: simd.trailing_zeros(simd.bitmask(accepted)),
                lambda: simd.compress(simd.iota(), accepted)[end - done - 1].astype(np.int64),
            )
            unit = simd.where(law.proposal == _UNIFORM, 2 * per_block, per_block)
            return ((last + 1) * apart + unit - 1) & -unit

        return count, simd.branch(done + count < end, lambda: apart * LANES, to_end_of_batch)

    @kernel
    def parameterized(
        stream: Stream, parameters: Parameters, varies: bool, length: int, bits: Array, normals: Array, out: Array
    ) -> None:
        law, start, at, has_normals = law_of(parameters, 0), -bits.size, bits.size, False
        for batch in range((out.size + length - 1) // length):
            if varies:
                law = law_of(parameters, batch)
            done, end, misses = batch * length, min(batch * length + length, out.size), 0
            while done < end:
                if at + 2 * LANES > bits.size:
                    start, at, has_normals = start + at, 0, False
                    fill_bits(stream, start, bits)
                if law.proposal == _NORMAL and not has_normals:
                    fill_normals(bits, normals)
                    has_normals = True
                count, used = step(law, bits, normals, at, out, done, end)
                done, at, misses = done + count, at + used, 0 if count else misses + LANES
                if misses > MOST_MISSES:
                    raise ValueError("the bounds are too many deviations from the mean for the output's type")

    return parameterized


@portable
def parameterized_truncated_normal(
    runner: Runner, stream: Stream, out: View, parameters: Parameters, length: int
) -> None:
    """Batches are `length` outputs long, but the last may be shorter."""
    if not out.size:
        return
    form = FORMATS[out.dtype.name]
    window = min(round_up(out.size * 9 // 8 + 2 * LANES, _RUN), _LARGEST_WINDOW)
    bits, normals = runner.scratch(window, f"u{form.working.itemsize}"), runner.scratch(window, form.working)
    varies = any(parameter.size > 1 for parameter in parameters)
    runner.run(_sampler(form), stream, parameters, varies, length, bits, normals, out.flat)
