"""Folds the middle axis of [outer, length, inner] in a few passes, with no atomics: the result is always the same."""

import functools
from typing import Any

import numpy as np
from numba import cuda
from numpy import float32, int32, int64

from ...jit import View, ceil_div
from ..reductions.folds import FOLDS, Epilogue, Position, Quotient
from .launch import Launch, scratch
from .primitives import Function, device, kernel, like, product

_FAN_IN = 32  # values that one thread folds in a pass
_LAST_POSITION = 2**32 - 1

_maximum = device(lambda total, x: x if x > total else total)
_COMBINES = {
    "sum": device(lambda total, x: like(total, total + x)),
    "product": device(lambda total, x: product(total, x)),
    "max": _maximum,
    "min": device(lambda total, x: x if x < total else total),
    "max_or_nan": device(lambda total, x: x if x > total or x != x else total),
    "min_or_nan": device(lambda total, x: x if x < total or x != x else total),
    "arg_max": _maximum,
    "arg_min": _maximum,
}


def _rank_key(is_float: bool, sign: int) -> Function:
    """A value above its position in one integer, so that the largest key is the first of the best values."""

    @device
    def float_order(x: Any) -> Any:
        bits = int64(float32(product(x, sign) + float32(0)).view(int32))  # the addition makes the zeros equal
        return bits ^ ((bits >> 31) & 0x7FFFFFFF) if x == x else int64(-(2**31))

    order = float_order if is_float else device(lambda x: int64(x) if sign > 0 else ~int64(x))
    return device(lambda x, position: order(x) << 32 | _LAST_POSITION - position)


_FINISHES = {
    "none": device(lambda total, _: total),
    "float mean": device(lambda total, count: total / like(total, count)),
    "integer mean": device(lambda total, count: total // count if total >= 0 else -(-total // count)),
    "position": device(lambda key, origin: (~key & _LAST_POSITION) + origin),
}


@functools.cache
def _folder(fold: str, total: np.dtype[Any], ranked: np.dtype[Any] | None, finish: str) -> Any:
    """`ranked` is the type of values that have yet to become rank keys."""
    combine, finished, wide = _COMBINES[fold], _FINISHES[finish], total.type
    identity, term = wide(FOLDS[fold].identity(total)), device(lambda x, _: wide(x))
    if ranked is not None:
        term = _rank_key(ranked.kind == "f", 1 if fold == "arg_max" else -1)

    @kernel
    def fold_axis(source: Any, length: int, inner: int, pieces: int, number: int, target: Any) -> None:
        """`target` is [outer, pieces, inner]. Pieces interleave, so neighbouring threads read neighbouring values."""
        for at in range(cuda.grid(1), target.size, cuda.gridsize(1)):
            first, known = at // (inner * pieces) * length * inner + at % inner, identity
            for position in range(at // inner % pieces, length, pieces):
                known = combine(known, term(source[first + position * inner], position))
            target[at] = finished(known, number)

    return fold_axis


def fold_pass(
    fold: str, source: View, target: View, length: int, inner: int, total: np.dtype[Any], finish: Epilogue
) -> list[Launch] | None:
    """None if only the CPU has the fold or its finish."""
    if fold not in _COMBINES or not isinstance(finish, Quotient | Position | None):
        return None
    ending, ranked, launches = "none", None, []
    if isinstance(finish, Position):
        ending, ranked, total = "position", source.dtype, np.dtype(int64)
    elif finish:
        ending = "float mean" if total.kind == "f" else "integer mean"
    while length > _FAN_IN:
        pieces = ceil_div(length, _FAN_IN)
        partial = scratch(source.size // length * pieces, total)
        args = source.readonly, length, inner, pieces, 0, partial
        launches.append(Launch(_folder(fold, total, ranked, "none"), partial.size, args))
        source, length, ranked = partial, pieces, None
    args = source.readonly, length, inner, 1, int(finish[0]) if finish else 0, target
    return [*launches, Launch(_folder(fold, total, ranked, ending), target.size, args)]
