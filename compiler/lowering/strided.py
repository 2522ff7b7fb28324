"""Binds the copy from one strided layout to another, and the copy that fills whatever it skips."""

import functools
import math

import numpy as np

from ...ir import Copy, Layout, ReplaceRow, Shift
from ...jit import View, ceil_div
from ...jit.memory import BYTE
from ...kernels.movement import padding, strided_copy
from ...kernels.movement.copy import replace_row
from ...kernels.movement.gather import find_corner
from ...kernels.movement.runs import Rows
from ...kernels.movement.strided_copy import BLOCK, Axis
from .builder import Builder
from .copies import BYTES_PER_CYCLE, copy_run


def lower_strided_copy(builder: Builder, copy: Copy) -> None:
    if copy.filler:
        _embed(builder, copy.source.flat, copy.output.target, copy.placed, copy.filler.flat)
    else:
        move(builder, copy.source.flat, copy.taken, copy.output.target, copy.placed, copy.shift)


def lower_replace_row(builder: Builder, work: ReplaceRow) -> None:
    rows, item, output = (view.retyped(np.uint8) for view in (work.rows.flat, work.item.flat, work.output.target))
    count, *row = work.rows.shape
    builder.run(replace_row, rows, item, output, work.position.flat, count, math.prod(row) * work.rows.dtype.itemsize)


def _folded(taken: Layout, placed: Layout, unit: int) -> tuple[int, list[Axis]]:
    axes = zip(taken.shape, taken.strides, placed.strides, strict=True)
    return strided_copy.folded((Axis(size, unit * source, unit * target) for size, source, target in axes), unit)


@functools.lru_cache(256)
def _starts(source: int, target: int) -> View:
    return View.of(np.array([source, target], np.int64))


@functools.lru_cache(256)  # a network's layers repeat their copies
def _planned(
    taken: Layout, placed: Layout, unit: int, fixed: frozenset[int] | None, needs_plan: bool
) -> tuple[int, strided_copy.Plan | None, View]:
    """The bytes in a run, a plan unless that run is all, and where both sides start."""
    width, axes = _folded(taken, placed, unit)
    plan = strided_copy.plan(width, axes, fixed) if axes or needs_plan else None
    return width, plan, _starts(taken.start * unit, placed.start * unit)


def move(
    builder: Builder,
    source: View,
    taken: Layout,
    target: View,
    placed: Layout,
    shift: Shift | None = None,
    any_size: bool = False,
) -> None:
    """Copy the elements `taken` to the places `placed`, which has the same shape.

    With `any_size`, the sizes are not the tensors' own, so where those are open, none of these is taken for fixed.
    """
    if not taken.size:
        return
    for layouts in [shift.applied(taken, placed, offset) for offset in shift.extremes] if shift else [(taken, placed)]:
        for layout, memory in zip(layouts, (source, target)):
            layout.require_inside(memory.size)
    unit, fixed = source.dtype.itemsize, None
    if builder.open and builder.open.inner:
        fixed = frozenset[int]() if any_size else builder.open.fixed
    needs_plan = shift is not None or (any_size and fixed is not None)  # one size may make a single run of it
    width, plan, starts = _planned(taken, placed, unit, fixed, needs_plan)
    source, target = source.retyped(BYTE).readonly, target.retyped(BYTE)
    if plan is None:
        return copy_run(builder, source.window(taken.start * unit, width), target.window(placed.start * unit, width))
    if shift is not None:
        corners = np.array([(*corner[:-1], corner.stride * unit) for corner in shift.corners], np.int64)
        origin, starts = starts, builder.scratch(2, np.int64)
        side = int(shift.moves_target)
        builder.run(find_corner, shift.indices.flat, corners.reshape(-1, 5), shift.clamps, side, origin, starts)
    kernels = [plan.kernel, strided_copy.plain_kernel()] if builder.open else [plan.kernel]
    cycles = taken.size * unit * (1 / BYTES_PER_CYCLE + 0.25 / width)
    builder.run_any(kernels, plan.tiles, source, target, starts.readonly, *plan.args, cycles=cycles)


def fill(builder: Builder, target: View, element: View) -> None:
    raw = target.retyped(np.uint8)
    builder.run_parallel(padding.fill, ceil_div(raw.size, BLOCK), raw, element.retyped(np.uint8), cycles=raw.size / 32)


def _embed(builder: Builder, source: View, target: View, placed: Layout, element: View) -> None:
    """Put the whole source at the places `placed`, which rise in its order, and the element everywhere else."""
    if not source.size:
        return fill(builder, target, element)
    placed.require_inside(target.size)
    unit, raw = source.dtype.itemsize, target.retyped(np.uint8)
    width, axes = _folded(Layout.dense(placed.shape), placed, unit)
    (height, _, step), *planes = axes or [Axis(1, width, width)]
    block = max(1, BLOCK // step)
    table = np.array([(axis.size, axis.target_stride) for axis in planes], np.int64).reshape(-1, 2)
    count = ceil_div(height, block) * math.prod(axis.size for axis in planes)
    args = element.retyped(np.uint8), placed.start * unit, Rows(width, height, width, step), block, table
    builder.run_parallel(padding.pad, count, source.retyped(np.uint8), raw, *args, cycles=raw.size / BYTES_PER_CYCLE)
