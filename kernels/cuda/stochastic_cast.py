"""Rounds floats to integers at random. Only fractions take a block, so one pass counts them and a second draws."""

import functools
from typing import Any

import numpy as np
from numba import cuda
from numpy import int64

from ...jit import View, ceil_div
from ..random.floats import FORMATS
from ..random.runner import Stream
from . import variates
from .elements import conversions
from .formulas import saturating
from .launch import FromHost, Launch, scratch
from .primitives import MOST_BLOCKS, MOST_THREADS, device, kernel, running_sum, trunc
from .variates import block_at

_RUN = 4  # neighbours that one thread takes


@device
def _stretch(size: int, block: int, blocks: int) -> Any:
    """The values of one block of threads."""
    share = (size + blocks - 1) // blocks
    return block * share, min(block * share + share, size)


@functools.cache
def _kernels(kind: str, result: str) -> tuple[Any, Any]:
    (widen, _), real = conversions(kind), FORMATS[kind].working.type
    uniforms, saturated = variates.uniforms(real.__name__), saturating(result, 0)
    least, most = real(np.iinfo(result).min), real(np.iinfo(result).max)

    @device
    def draws(stored: Any) -> int:
        value = widen(stored)
        return 1 if trunc(value) != value and least < value < most else 0

    @device
    def rounded(stored: Any, position: Any, used: int) -> Any:
        value = widen(stored)
        whole = trunc(value)
        if draws(stored) and uniforms(block_at(position, used))[0] < abs(value - whole):
            whole += real(1) if value > 0 else real(-1)
        return saturated(whole)

    @kernel
    def count_draws(x: Any, counts: Any) -> None:
        sums = cuda.shared.array(MOST_THREADS, int64)
        lane, lanes = cuda.threadIdx.x, cuda.blockDim.x
        start, stop = _stretch(x.size, cuda.blockIdx.x, cuda.gridDim.x)
        count = 0
        for at in range(start + lane, stop, lanes):
            count += draws(x[at])
        running_sum(sums, lane, lanes, count)
        if lane == 0:
            counts[cuda.blockIdx.x] = sums[lanes - 1]

    @kernel
    def cast(position: Any, x: Any, counts: Any, out: Any) -> None:
        sums = cuda.shared.array(MOST_THREADS, int64)
        lane, lanes = cuda.threadIdx.x, cuda.blockDim.x
        start, stop = _stretch(x.size, cuda.blockIdx.x, cuda.gridDim.x)
        count = 0
        for block in range(lane, cuda.blockIdx.x, lanes):
            count += counts[block]
        running_sum(sums, lane, lanes, count)
        before = sums[lanes - 1]
        for tile in range(start, stop, _RUN * lanes):
            first, count = tile + _RUN * lane, 0
            for at in range(first, min(first + _RUN, stop)):
                count += draws(x[at])
            running_sum(sums, lane, lanes, count)
            used = before + sums[lane] - count
            before += sums[lanes - 1]
            for at in range(first, min(first + _RUN, stop)):
                out[at] = rounded(x[at], position, used)
                used += draws(x[at])

    return count_draws, cast


def stochastic_cast(stream: Stream, out: View, x: View) -> list[Launch]:
    """Both launches must get the same grid."""
    count_draws, cast = _kernels(x.dtype.name, out.dtype.name)
    counts, threads = scratch(MOST_BLOCKS, int64), ceil_div(x.size, _RUN)
    # TensorFlow's kernel swaps the key and the counter.
    position = FromHost(lambda key, counter: (counter[0], np.uint64(0), key[0]), (stream.key, stream.counter))
    return [
        Launch(count_draws, threads, (x.readonly, counts)),
        Launch(cast, threads, (position, x.readonly, counts.readonly, out)),
    ]
