"""Standard normals within two deviations. Each group of outputs rejects from a stretch of the stream of its own."""

import functools
from typing import NamedTuple

import numpy as np

from ...jit import LANES, Array, Kernel, Part, Scalar, Vector, View, ceil_div, inline, kernel, simd
from ..portable import portable
from . import close_calls, philox, variates
from .floats import FORMATS, Format
from .runner import Runner, Stream

LIMIT = 2.0
STRETCH = 64  # blocks for each output of a group


class _Groups(NamedTuple):
    """One group a lane."""

    missing: Vector
    kept: tuple[Vector, ...]  # the newest is last


def _offer(groups: _Groups, first: Vector, second: Vector) -> _Groups:
    """Keep what is wanted of the pair of normals that these bits make."""
    pair = variates.normal_pair(first, second)
    close = close_calls.is_close(simd.abs(pair[0]), LIMIT) | close_calls.is_close(simd.abs(pair[1]), LIMIT)
    missing, kept = groups
    for normal in close_calls.settled(
        pair, close, lambda lane: variates.normal_pair(first[lane], second[lane], close_calls.Libm)
    ):
        taken = (simd.abs(normal) < LIMIT) & (missing > 0)
        kept = tuple(simd.where(taken, new, old) for new, old in zip((*kept[1:], normal), kept))
        missing = simd.where(taken, missing - 1, missing)
    return _Groups(missing, kept)


@functools.cache
def _sampler(form: Format) -> Kernel:
    size = form.per_block

    @inline
    def empty() -> _Groups:
        return _Groups(simd.splat(size, np.int32), (simd.splat(0, form.working),) * size)

    @inline
    def draw(groups: _Groups, position: philox.Position, first: Scalar, attempt: Scalar) -> _Groups:
        blocks = philox.blocks_at(position, (simd.iota(np.uint64) + first) * (STRETCH * size) + attempt)
        even, odd = variates.bit_pairs(blocks, form)
        if size == 2:
            return _offer(groups, even, odd)
        groups = _offer(groups, even[::2], odd[::2])
        unfinished = simd.any(groups.missing > 0)
        return _Groups(*simd.branch(unfinished, lambda: _offer(groups, even[1::2], odd[1::2]), lambda: groups))

    @inline
    def store(groups: _Groups, out: Array, at: Scalar) -> None:
        simd.store_first(out, at, form.narrow(simd.interleave(*groups.kept)), out.size - at)

    @kernel
    def truncated(part: Part, stream: Stream, out: Array) -> None:
        position = philox.position_of(stream)
        for first in range(part.start * LANES, part.stop * LANES, LANES):
            groups, attempt = empty(), 0
            while simd.any(groups.missing > 0):
                groups = draw(groups, position, first, attempt)
                attempt += 1
            store(groups, out, first * size)

    return truncated


@portable
def truncated_normal(runner: Runner, stream: Stream, out: View) -> None:
    form = FORMATS[out.dtype.name]
    runner.run_parallel(
        _sampler(form), ceil_div(out.size, LANES * form.per_block), stream, out.flat, cycles=7 * out.size
    )
