"""Folds over a window that slides along one axis."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from ...jit import LANES, Array, Kernel, Part, Scalar, Vector, inline, kernel, simd
from .folds import FOLDS


class Slide(NamedTuple):
    """Windows come in runs that begin side by side in the input."""

    starts: Any  # of each run
    run: int
    taps: int
    spacing: int  # of taps


@functools.cache
def slide(name: str, is_scattered: bool) -> Kernel:
    """The work range counts the vectors of each run or, if the runs are scattered single windows, of them all."""
    fold = FOLDS[name]

    @inline
    def fold_windows(source: Any, target: Any, how: Slide, run: Scalar, at: Scalar, initial: Any) -> None:
        read: Callable[[Array, Vector], Vector]
        if is_scattered:
            read, starts, count = simd.gather, simd.load_first(how.starts, at, target.size - at), target.size - at
        else:
            read, starts, count = simd.load, how.starts[run] + at, how.run - at

        def include(tap: Vector, total: Vector) -> Vector:
            return fold.combine(total, fold.term(read(source, starts + tap * how.spacing), None, source.dtype))

        first = fold.identity(source.dtype) if initial is None else fold.term(initial[0], None, source.dtype)
        total = simd.loop(0, how.taps, 1, include, simd.splat(first, source.dtype))
        simd.store_first(target, run * how.run + at, total, count)

    @kernel
    def slide_windows(part: Part, source: Array, target: Array, how: Slide, initial: Array | None) -> None:
        vectors = ((target.size if is_scattered else how.run) + LANES - 1) // LANES
        run, vector = divmod(part.start, vectors)
        for _ in range(part.start, part.stop):
            fold_windows(source, target, how, run, vector * LANES, initial)
            vector += 1
            if vector == vectors:
                run, vector = run + 1, 0

    return slide_windows
