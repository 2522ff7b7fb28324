"""Lowers reductions, pools and row ops."""

import itertools
import math
from collections.abc import Collection
from typing import Any

import numpy as np

from ...ir import Pool, Reduce, RowOp
from ...jit import Shape, View, ceil_div, round_up
from ...kernels.portable import portable
from ...kernels.reductions import pooling
from ...kernels.reductions.folds import Position, lanes_for
from ...kernels.reductions.long_softmax import PIECE, long_softmax
from ...kernels.reductions.reduction import fold_columns, fold_rows
from ...kernels.reductions.rows import Layout, lay_out, row_kernel
from .builder import Builder

_LONG_ROW = 1 << 16
_LONG_SOFTMAX = 512


def lower_reduction(builder: Builder, work: Reduce | Pool | RowOp) -> None:
    if isinstance(work, Reduce):
        return _lower_reduce(builder, work)
    return _lower_pool(builder, work) if isinstance(work, Pool) else _lower_rows(builder, work)


def _lay_out(builder: Builder, rows: int, length: int, itemsize: int) -> tuple[Layout, int]:
    if not builder.open:
        return lay_out(rows, length, itemsize)
    return lay_out(rows, length, itemsize, open_rows=True, open_length=not builder.open.is_fixed_tail(length))


@portable
def bind_pass(
    builder: Builder,
    fold: str,
    source: View,
    target: View,
    length: int,
    inner: int,
    total: np.dtype[Any],
    epilogue: Any,
) -> None:
    outer, source = source.size // (length * inner), source.readonly
    cycles = source.size * total.itemsize / 48
    if inner == 1:
        layout, columns = _lay_out(builder, outer, length, source.dtype.itemsize)
        rows_kernel = fold_rows(fold, total, columns)
        return builder.run_parallel(
            rows_kernel, layout.blocks, source, target, layout, epilogue, cycles=cycles + 3 * outer
        )
    lanes = lanes_for(total)
    vectors = 1 if inner <= lanes else 2 if inner <= 2 * lanes or total.itemsize == 8 else 4
    if builder.open and not builder.open.is_fixed_tail(inner):
        vectors = 2
    tiles = outer * ceil_div(inner, vectors * lanes)
    builder.run_parallel(
        fold_columns(fold, total, vectors), tiles, source, target, length, inner, epilogue, cycles=cycles
    )


def _passes(shape: Shape, axes: Collection[int], lanes: int, is_open: bool) -> list[tuple[int, int]]:
    """The `length` and `inner` of each pass. The longest run of axes goes first, which leaves the least to do."""
    sized = [(axis in axes, size) for axis, size in enumerate(shape) if size != 1]
    runs = [(key, math.prod(size for _, size in run)) for key, run in itertools.groupby(sized, lambda pair: pair[0])]
    sizes, passes = [size for _, size in runs], []
    for at in sorted((at for at, (reduced, _) in enumerate(runs) if reduced), key=lambda at: is_open or -sizes[at]):
        outer, length, inner = math.prod(sizes[:at]), sizes[at], math.prod(sizes[at + 1 :])
        sizes[at] = 1
        if is_open:  # the same passes for every size
            passes.append((length, inner))
        elif inner == 1 and length >= _LONG_ROW and outer < 8:  # pieces, for threads to share
            pieces = max(count for count in range(1, 65) if length % count == 0)
            passes += [(length // pieces, 1), (pieces, 1)]
        elif 1 < inner < 16 * lanes and length >= 256:  # rows side by side, to fill a tile
            abreast = math.gcd(length, 4 * lanes // math.gcd(inner, 4 * lanes))
            passes += [(length // abreast, abreast * inner), (abreast, inner)]
        else:
            passes.append((length, inner))
    return [each for each in passes if each[0] > 1] or [(1, math.prod(shape))]


def _lower_reduce(builder: Builder, work: Reduce) -> None:
    # On bools as bytes, "max" and "min" are any and all.
    source, target = (
        view.retyped(np.uint8) if view.dtype == np.bool_ else view for view in (work.x.flat, work.output.target)
    )
    if isinstance(work.epilogue, Position):  # a position holds within one pass only
        (axis,) = work.axes
        passes = [(work.x.shape[axis], math.prod(work.x.shape[axis + 1 :]))]
    else:
        passes = _passes(work.x.shape, work.axes, lanes_for(work.total), builder.has_open_images)
    for length, inner in passes[:-1]:
        partial = builder.scratch(source.size // length, work.total)
        bind_pass(builder, work.fold, source, partial, length, inner, work.total, None)
        source = partial
    bind_pass(builder, work.fold, source, target, *passes[-1], work.total, work.epilogue)


def _lower_pool(builder: Builder, work: Pool) -> None:
    down, along = (pooling.Axis(axis.size, axis.out_size, axis.window, axis.stride, axis.pad) for axis in work.axes)
    kernel = pooling.pool(work.fold, work.total, down.filter if down.filter == along.filter in (2, 3) else 0)
    (batch, *_, depth), cycles = work.x.shape, work.output.size * (work.epilogue.terms + 2) * work.total.itemsize / 64
    arguments = work.x.flat, work.output.target, down, along, depth, work.epilogue
    builder.run_parallel(kernel, batch * down.outputs, *arguments, cycles=cycles)


def _lower_long_softmax(builder: Builder, work: RowOp) -> None:
    x, length = work.x, work.x.shape[-1]
    scratch = builder.scratch((builder.threads, round_up(ceil_div(length, PIECE), 16)), np.float32)
    arguments = x.flat, work.output.target, scratch, length, work.parameters.beta
    builder.run_parallel(long_softmax, x.size // length, *arguments, cycles=x.size / 2)


def _lower_rows(builder: Builder, work: RowOp) -> None:
    x = work.x
    work.output.view.may_overwrite([x.view] if x.is_temporary else [])
    is_long = x.shape[-1] >= _LONG_SOFTMAX and (not builder.open or builder.open.is_fixed_tail(x.shape[-1]))
    if is_long and work.is_float_softmax and 1e-6 < work.parameters.beta < 1e6:
        return _lower_long_softmax(builder, work)
    layout, columns = _lay_out(builder, x.size // x.shape[-1], x.shape[-1], x.dtype.itemsize)
    size, dtype = (0, np.dtype(np.float32)) if work.kept is None else (layout.scratch_size, work.kept)
    scratch = builder.scratch((builder.threads, size), dtype)
    arguments = x.flat, work.output.target, scratch, layout, work.parameters
    builder.run_parallel(
        row_kernel(work.transform, columns), layout.blocks, *arguments, cycles=x.size / 2 + 10 * layout.rows
    )
