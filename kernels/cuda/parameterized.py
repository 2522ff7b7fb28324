"""Normals with a mean, a deviation and bounds for each batch, by the rules of `kernels.random.parameterized`.

A batch starts where the one before it ended in the stream, so one block of threads does all the work: each thread
judges the candidates of one Philox block, and a running sum tells where the accepted ones go.
"""

import functools
import math
from typing import Any

from numba import cuda
from numpy import float64, int64

from ...jit import View
from ..random.floats import FORMATS
from ..random.parameterized import MOST_MISSES, WIDE_ENOUGH, Parameters
from ..random.runner import Stream
from . import variates
from .elements import conversions
from .launch import Faults, Launch, position_of
from .primitives import MOST_THREADS, Function, device, exp, kernel, log, product, running_sum, sqrt
from .variates import block_at, precise_normals

_NORMAL, _UNIFORM, _EXPONENTIAL = range(3)  # where candidates come from
_FAULTS = Faults(
    (
        "a mean is not finite",
        "a stddev is not positive and finite",
        "minval must be less than maxval",
        "minval and maxval are both infinite",
        "the bounds are too many deviations from the mean for the output's type",
    )
)
_TOO_FAR = len(_FAULTS.messages)


@device
def _fault_in(mean: Any, stddev: Any, minval: Any, maxval: Any) -> int:
    if not abs(mean) < math.inf:
        return 1
    if not 0 < stddev < math.inf:
        return 2
    if not minval < maxval:
        return 3
    return 4 if minval == -math.inf and maxval == math.inf else 0


@functools.cache
def _rounding(kind: str) -> Function:
    """Like TensorFlow, this file rounds to the output's type after every operation."""
    (widen, narrow), real = conversions(kind), FORMATS[kind].working.type
    return device(lambda value: widen(narrow(real(value))))


def _law_reader(kind: str) -> Function:
    (widen, _), real, rounded = conversions(kind), FORMATS[kind].working.type, _rounding(kind)

    @device
    def law_of(parameters: Any, batch: int) -> Any:
        """A fault's number, the proposal, and the law. A negative scale mirrors it, so any tail is the upper one."""
        means, stddevs, minvals, maxvals = parameters
        mean, scale = widen(means[min(batch, means.size - 1)]), widen(stddevs[min(batch, stddevs.size - 1)])
        minval, maxval = widen(minvals[min(batch, minvals.size - 1)]), widen(maxvals[min(batch, maxvals.size - 1)])
        fault, near, far = _fault_in(mean, scale, minval, maxval), minval, maxval
        if minval == -math.inf or maxval < mean:
            scale, near, far = -scale, maxval, minval
        low, high = rounded(rounded(near - mean) / scale), rounded(rounded(far - mean) / scale)
        enough, proposal, rate = rounded(WIDE_ENOUGH), _NORMAL, low
        if not ((low < -enough and high >= 0) or (high > enough and low <= 0)):
            root = rounded(sqrt(rounded(rounded(product(low, low)) + real(4))))
            root = root if root < math.inf else low  # in a far tail, the square overflows
            power = rounded(rounded(rounded(product(low, rounded(low - root))) / real(4)) + real(0.5))
            cutoff = rounded(rounded(exp(float64(power))) * real(2) / rounded(low + root))
            proposal = _UNIFORM if rounded(high - low) < cutoff else _EXPONENTIAL
            rate = rounded(low / real(2) + root / real(2))
        return fault, proposal, (mean, scale, minval, maxval, low, high, rate)

    return law_of


def _judge(kind: str) -> Function:
    real, size, rounded = FORMATS[kind].working.type, FORMATS[kind].per_block, _rounding(kind)
    to_uniforms, to_normals = variates.uniforms(kind), variates.normals(kind, precise_normals)

    @device
    def from_uniforms(law: Any, u: Any, judge: Any) -> Any:
        low, high = law[4], law[5]
        z, peak = rounded(rounded(product(u, rounded(high - low))) + low), low if low > 0 else real(0)
        power = real(0) if z == peak else rounded(rounded(product(peak, peak)) - rounded(product(z, z))) / real(2)
        return z, judge <= rounded(exp(float64(power)))

    @device
    def from_exponentials(law: Any, u: Any, judge: Any) -> Any:
        low, high, rate = law[4], law[5], law[6]
        z = rounded(low - rounded(rounded(log(float64(u))) / rate))
        gap = rounded(rate - z) if low < rate else real(0)
        return z, u > 0 and z < high and judge <= rounded(exp(float64(rounded(product(gap, gap)) * real(-0.5))))

    @device
    def keep_accepted(proposal: int, law: Any, position: Any, offset: int, kept: Any, first: int) -> int:
        """Judge a block, or two if the second judges the first. Return how many values went to `kept`."""
        mean, scale, minval, maxval, low, high, _ = law
        words, count = block_at(position, offset), 0
        drawn = to_normals(words) if proposal == _NORMAL else to_uniforms(words)
        judges = to_uniforms(block_at(position, offset + 1)) if proposal == _UNIFORM else drawn
        for at in range(size // 2 if proposal == _EXPONENTIAL else size):
            if proposal == _NORMAL:
                z = rounded(drawn[at])
                accepted = low <= z <= high
            elif proposal == _UNIFORM:
                z, accepted = from_uniforms(law, drawn[at], judges[at])
            else:
                z, accepted = from_exponentials(law, drawn[2 * at], drawn[2 * at + 1])
            if accepted:
                value = rounded(rounded(product(z, scale)) + mean)
                kept[first + count] = minval if value < minval else maxval if value > maxval else value
                count += 1
        return count

    return keep_accepted


@device
def _first_to_reach(sums: Any, lanes: int, target: int) -> int:
    found, step = 0, lanes >> 1
    while step:
        if sums[found + step - 1] < target:
            found += step
        step >>= 1
    return found


@functools.cache
def _sampler(kind: str) -> Any:
    (_, narrow), real, size = conversions(kind), FORMATS[kind].working.type, FORMATS[kind].per_block
    law_of, keep_accepted, most_kept = _law_reader(kind), _judge(kind), size * MOST_THREADS

    @kernel
    def parameterized(
        position: Any, parameters: Any, varies: int, length: int, steps: Any, fault: Any, out: Any
    ) -> None:
        """`steps` are those from one batch to the next in `out`, and from one value of a batch to the next."""
        sums = cuda.shared.array(MOST_THREADS, int64)
        kept = cuda.shared.array(most_kept, real)
        if cuda.blockIdx.x:
            return
        lane, lanes, batches = cuda.threadIdx.x, cuda.blockDim.x, (out.size + length - 1) // length
        batch = done = start = misses = 0
        while batch < batches:
            problem, proposal, law = law_of(parameters, batch)
            if problem or misses > MOST_MISSES:
                fault[0] = problem if problem else _TOO_FAR
                return
            apart = 2 if proposal == _UNIFORM else 1
            count = keep_accepted(proposal, law, position, start + lane * apart, kept, lane * size)
            running_sum(sums, lane, lanes, count)
            used = spent = 0  # the threads, and their values, that earlier batches have had
            while used < lanes and batch < batches and not (varies and used):
                wanted, rank = min(length, out.size - batch * length) - done, sums[lane] - count - spent
                if lane >= used:
                    for at in range(min(count, wanted - rank)):
                        out[batch * steps[0] + (done + rank + at) * steps[1]] = narrow(kept[lane * size + at])
                if sums[lanes - 1] - spent < wanted:
                    done, used = done + sums[lanes - 1] - spent, lanes
                else:
                    used = _first_to_reach(sums, lanes, spent + wanted) + 1
                    batch, done, spent = batch + 1, 0, sums[used - 1]
            start += used * apart
            misses = 0 if sums[lanes - 1] else misses + 2 * lanes

    return parameterized


def parameterized_truncated_normal(
    stream: Stream, out: View, parameters: Parameters, length: int, transposed: bool = False
) -> list[Launch]:
    """`out` is [batches, length], or else `transposed`."""
    varies, steps = any(each.size > 1 for each in parameters), (1, out.size // length) if transposed else (length, 1)
    views = tuple(each.readonly for each in parameters)
    args = position_of(stream), views, int(varies), length, steps, _FAULTS, out
    return [Launch(_sampler(out.dtype.name), MOST_THREADS, args)]
