"""Lowers an elementwise expression: works out the broadcast, folds its axes, and picks the loop."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...ir import Elementwise, Value
from ...jit import LANES, Kernel, Shape, View, ceil_div
from ...kernels.elementwise import loops
from ...kernels.elementwise.elements import stored_as
from ...kernels.elementwise.loops import COLUMN, FULL, ROW, SCALAR, Form, Formula, Grid, Link
from ...kernels.portable import portable
from .builder import Builder

_SPREADS = {(True, True): FULL, (False, True): ROW, (True, False): COLUMN, (False, False): SCALAR}
_ONE_PLANE = View.of(np.zeros(0, np.int64))
_TILED_VECTORS, _MOST_TILED_BYTES = 8, 8192


def _folded_axes(shape: Shape, operands: Sequence[Shape]) -> list[tuple[int, tuple[bool, ...]]]:
    """Each run of axes that the same operands vary along, as its size and which those are. Innermost first."""
    axes: list[tuple[int, tuple[bool, ...]]] = []
    for back in range(1, len(shape) + 1):
        if (size := shape[-back]) > 1:
            varies = tuple(back <= len(each) and each[-back] > 1 for each in operands)
            if axes and axes[-1][1] == varies:
                size *= axes.pop()[0]
            axes.append((size, varies))
    return axes


@functools.lru_cache(256)
def _planes(shape: Shape, *operands: Shape) -> tuple[tuple[str, ...], int, int, View]:
    """The operands' spreads, a plane's width and rows, and the `outer` table of a `Grid`."""
    axes = _folded_axes(shape, operands)
    (width, along), (rows, down) = axes[:2]
    strides, outer = [1] * len(operands), []
    for length, varies in axes:
        outer.append([length, *(stride * varying for stride, varying in zip(strides, varies))])
        strides = [stride * length if varying else stride for stride, varying in zip(strides, varies)]
    table = View.of(np.array(outer[2:], np.int64).ravel()) if outer[2:] else _ONE_PLANE
    return tuple(_SPREADS[varies] for varies in zip(down, along)), width, rows, table


def _tiled(builder: Builder, row: Value, count: int) -> View:
    def tile() -> View:
        return View.of(np.tile(row.flat.array(), count))

    return tile() if row.array is None else builder.packed([row.array], ("tiled", count), tile)


def _arranged(builder: Builder, work: Elementwise) -> tuple[tuple[str, ...], list[View], Grid | int, int]:
    """The operands' spreads and memory, the kernel's extent, and the length of its work range."""
    views, total, lanes = [value.view for value in work.inputs], work.output.size, work.lanes
    sizes = [view.size for view in views]
    if all(size in (1, total) for size in sizes):
        return tuple(FULL if size == total else SCALAR for size in sizes), views, total, ceil_div(total, lanes)
    spreads, width, rows, outer = _planes(work.output.shape, *[view.shape for view in views])
    size = width * rows
    # A width that will change must not choose the kernel.
    is_open = builder.open and (builder.open.writes_last or (builder.open.inner and width != work.output.shape[-1]))

    # Constant rows are laid end to end until they fill whole vectors.
    repeated = [at for at, spread in enumerate(spreads) if spread == ROW]
    if (
        not is_open
        and COLUMN not in spreads
        and all(work.inputs[at].is_constant and sizes[at] == width for at in repeated)
    ):
        period = math.lcm(width, lanes)
        period *= ceil_div(_TILED_VECTORS * lanes, period)
        if period > width and all(period * views[at].dtype.itemsize <= _MOST_TILED_BYTES for at in repeated):
            for at in repeated:
                views[at] = _tiled(builder, work.inputs[at], period // width)
            width = period

    picks, units = None, ceil_div(size, width)
    if width < lanes and not is_open:
        row_of, column_of = np.divmod(np.arange(lanes * width), width)
        picks, units = np.concatenate([column_of, row_of]).astype(np.uint8), ceil_div(rows, lanes)
    return spreads, views, Grid(size, width, units, outer, picks), total // size * units


def formula_of(work: Elementwise) -> tuple[Formula, tuple[Any, ...]]:
    """All the terms as one formula, and its parameters."""
    if len(work.terms) == 1 and work.terms[0].sources == tuple(range(len(work.inputs))):
        return work.terms[0].formula, work.terms[0].parameters
    links = tuple([Link(term.formula, term.sources) for term in work.terms])
    return loops.chained(links), (tuple([term.parameters for term in work.terms]),)


@functools.lru_cache(1024)
def _kernel(
    formula: Formula, spreads: tuple[str, ...], lanes: int, *dtypes: np.dtype[Any]
) -> tuple[Kernel, list[np.dtype[Any]]]:
    """With the types in which it sees the result and the operands."""
    result, *kinds = names = [dtype.name for dtype in dtypes]
    return loops.map_kernel(formula, Form(tuple(kinds), spreads, result, lanes)), [
        np.dtype(stored_as(each)) for each in names
    ]


@portable
def lower_elementwise(builder: Builder, work: Elementwise) -> None:
    spreads, views, extent, count = _arranged(builder, work)
    (formula, parameters), out = formula_of(work), work.output.view
    kernel, stored = _kernel(formula, spreads, work.lanes, out.dtype, *[view.dtype for view in views])
    arrays = tuple(
        [
            View(view.block, view.offset, (view.nbytes // dtype.itemsize,), dtype, False)
            for view, dtype in zip(views, stored[1:])
        ]
    )
    out.may_overwrite(value.view for value in work.inputs if value.is_temporary)
    arguments = arrays, out.retyped(stored[0]), parameters, extent
    builder.run_parallel(kernel, count, *arguments, cycles=out.size / LANES * work.cost)
