"""Folds of rows into the segments that their ids name."""

import functools
from typing import Any

import numpy as np

from ...jit import LANES, Array, Kernel, Part, Scalar, Vector, inline, kernel, simd
from .folds import FOLDS


@inline
def fill(target: Any, start: Scalar, stop: Scalar, value: Scalar) -> None:
    vector = simd.splat(value, target.dtype)
    simd.loop(start, stop, LANES, lambda at: simd.store_first(target, at, vector, stop - at))


@functools.cache
def fold_segments(name: str, is_narrow: bool) -> Kernel:
    """The work range counts segments, and is 1 if there are none. Rows with a negative id are dropped."""
    combine = FOLDS[name].combine

    @inline
    def fold_row(source: Any, start: Scalar, target: Any, place: Vector, width: Scalar) -> None:
        def folded(at: Vector, lanes: int) -> Vector:
            return combine(simd.load(target, place + at, lanes), simd.load(source, start + at, lanes))

        # A load soon after a partial store stalls, and neighbouring rows often share a segment.
        if is_narrow:
            simd.loop(0, width, 1, lambda at: simd.store(target, place + at, folded(at, 0)))
        else:
            simd.loop(0, width, LANES, lambda at: simd.store_first(target, place + at, folded(at, LANES), width - at))

    @kernel
    def reduce_segments(
        part: Part, source: Array, ids: Array, target: Array, segments: int, width: int, initial: np.generic
    ) -> None:
        fill(target, part.start * width, min(part.stop, segments) * width, initial)
        for row in range(ids.size):
            if ids[row] >= segments:
                raise ValueError("a segment id is not below the number of segments")
            if part.start <= ids[row] < part.stop:
                fold_row(source, row * width, target, ids[row] * width, width)

    return reduce_segments
