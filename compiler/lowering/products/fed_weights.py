"""Matrices that change between invokes, such as attention's keys: read where they lie, or packed by strided copies."""

import itertools

import numpy as np

from ....ir import Layout, Product
from ....jit import LANES, View, ceil_div, cpu
from ....kernels.products import staging
from ....kernels.products.arithmetic import FLOAT32
from ....kernels.products.matrix import Strides, Tile
from ....kernels.products.tiles import Panels, Slab, padded_layout, slab
from ..builder import Builder
from ..strided import fill, move
from .numerics import Numerics
from .operands import flat_weights, unpadded_lines

_FEW_ROWS = 4  # packing never pays for these
_MOST_COLUMNS = 8  # of a tile that reads each from a place of its own
_NEAR_BYTES = 512  # a panel whose steps are no further apart stays in cache


def _matrices(product: Product) -> Layout:
    """The weights as [matrix, column, depth]."""
    size = product.columns * product.channels
    by_rows = product.weight_axes[-2] < product.weight_axes[-1]
    strides = (size, product.channels, 1) if by_rows else (size, 1, product.columns)
    return Layout((product.weights.size // size, product.columns, product.channels), strides)


def in_place(product: Product, numerics: Numerics) -> tuple[list[Slab], Strides] | None:
    """How to multiply with no packing, if that is faster."""
    if numerics.arithmetic != FLOAT32 or numerics.quantizes:
        return None
    rows, columns, depth = product.rows, product.columns, product.channels
    size, by_column, by_depth = _matrices(product).strides
    if by_column == 1 and columns >= LANES and (rows <= 4 * _FEW_ROWS or 4 * by_depth <= _NEAR_BYTES):
        whole = slab(FLOAT32, padded_layout(FLOAT32, columns, depth, rows), rows, 1, depth)
        return _with_rest(whole, LANES), Strides(size, 1, LANES, by_depth)
    if by_depth == 1 and rows <= _FEW_ROWS and depth % LANES == 0:
        tile = Tile(rows, min(columns, _MOST_COLUMNS, (cpu.REGISTERS - 1) // (rows + 1)), LANES)
        whole = Slab(tile, 0, columns, (rows + 1) * size / LANES)
        return _with_rest(whole, 1), Strides(size, by_column, by_column, LANES)
    return None


def open_in_place(
    product: Product, numerics: Numerics, parts: list[tuple[Panels, Slab]]
) -> tuple[list[Slab], Strides] | None:
    """The same for rows and a depth that will change, so it goes by the columns alone."""
    size, by_column, by_depth = _matrices(product).strides
    is_near = by_column == 1 and product.columns >= LANES and 4 * by_depth <= _NEAR_BYTES
    if numerics.arithmetic != FLOAT32 or numerics.quantizes or not is_near:
        return None
    return [slab for _, slab in parts], Strides(size, 1, LANES, by_depth)


def _with_rest(whole: Slab, columns_a_vector: int) -> list[Slab]:
    """Give a short last panel a tile of its own, so that it reads less than a vector beyond the matrix."""
    rest = whole.stop % whole.tile.columns
    last = whole.tile._replace(vectors=ceil_div(rest, columns_a_vector))
    if last.vectors in (0, whole.tile.vectors):
        return [whole]
    split = whole.stop - rest
    both = whole._replace(stop=split), Slab(last, split, whole.stop, whole.cycles * rest / whole.stop)
    return [each for each in both if each.stop > each.start]


def centred(builder: Builder, product: Product, numerics: Numerics) -> View:
    """The weights in their packed type, less their zero point."""
    source = flat_weights(product, numerics)
    if source.dtype == numerics.weight_type and not numerics.weight_zero_point:
        return source
    lines = unpadded_lines(source.size, product.channels)
    out = builder.scratch(source.size, numerics.weight_type)
    arguments = source, out, lines, 0, numerics.weight_zero_point, None
    builder.run_parallel(staging.stage, lines.sources.size, *arguments, cycles=out.nbytes / 16)
    return out.readonly


def _groups(size: int, unit: int) -> list[tuple[int, int, int]]:
    """The (first group, count of groups, length of each) of the whole groups, and of a last short one."""
    whole, rest = divmod(size, unit)
    return [part for part in ((0, whole, unit), (whole, 1, rest)) if all(part[1:])]


def packed(builder: Builder, product: Product, source: View, panels: Panels, group: int) -> View:
    """Some columns as [matrix, panel, step, column, depth of one step]."""
    matrices, width, depth = _matrices(product), panels.width, panels.fold * group
    (count, _, run), (size, by_column, by_depth), columns = matrices.shape, matrices.strides, panels.stop - panels.start
    target = Layout.dense((count, ceil_div(columns, width), ceil_div(run, depth), width, depth))
    out = builder.scratch(target.size, source.dtype)
    if columns % width or run % depth:
        fill(builder, out, View.of(np.zeros(1, out.dtype)))
    strides = size, width * by_column, depth * by_depth, by_column, by_depth
    whole = Layout(target.shape, strides, panels.start * by_column)
    for (panel, across, wide), (step, steps, deep) in itertools.product(_groups(columns, width), _groups(run, depth)):
        part = range(count), range(panel, panel + across), range(step, step + steps), range(wide), range(deep)
        move(builder, source, whole.sliced(part), out, target.sliced(part), any_size=True)
    return out.readonly
