"""Binds a product to the tiled kernel, in one pass or several."""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from ....ir import Product
from ....jit import Array, Kernel, View, ceil_div, padded_zeros, round_up
from ....jit.forking import fork_lock
from ....kernels.products import matrix, packing, tiles
from ....kernels.products.arithmetic import BYTES, Arithmetic
from ....kernels.products.epilogue import Epilogue, Terms
from ....kernels.products.matrix import (
    COLUMN,
    COUNT,
    OUT_OFFSET,
    PANEL_WORDS,
    ROW_OFFSET,
    WEIGHT_OFFSET,
    X_OFFSET,
    Rows,
    Strides,
    Tile,
)
from ....kernels.products.packing import constant
from ....kernels.products.tiles import Panels, Slab
from ....opkit.dense_weights import int8_panels
from ..builder import Builder
from . import operands
from .geometry import (
    ONE_MATRIX,
    Bases,
    Sweep,
    Walk,
    bases_of,
    dense_walk,
    edges_apart,
    padding_for,
    sweeps_along,
    walk_of,
)
from .numerics import Numerics, corrected_bias
from .weights import from_store, stored_weights

# The least and the most input that a block of rows reads. Each block reads all the weights again.
_BLOCK_BYTES = 12 << 10, 768 << 10
_SMALL_IMAGE_BYTES = 24 << 10
_STREAMED_BYTES = 256 << 10  # a model with weights of this size in a layer has too many for a core's cache
_MOST_EDGE_PASSES = 9
_ROWS_OF_AN_IMAGE = 8  # with fewer, a batch deserves a taller tile
_MOST_KEPT_PANELS = 512
_LEAST_FED_MATRIX = 1024  # smaller ones are packed by one gather, which is less to compile
# Prepare's work grows with these, and a tiny file can name any of them.
_MOST_SWEEPS = 1 << 12
_WIDEST_WINDOW = 1 << 17


def _avoids_padding(builder: Builder, product: Product, numerics: Numerics, sweeps: list[list[Sweep]]) -> bool:
    """Whether a few more passes, for the edges, would cost less than a padded copy of the input."""
    needs_row_numbers = product.residual is not None or numerics.quantizes
    if builder.has_open_images:
        return False
    if product.transposed or numerics.converts or needs_row_numbers or not product.weights.is_constant:
        return False
    pads = [padding_for(axis, each) for axis, each in zip(product.axes, sweeps)]
    if not any(map(any, pads)) or product.x.flat.nbytes // product.batch <= max(
        _SMALL_IMAGE_BYTES, 16 * product.weights.size
    ):
        return False
    if numerics.arithmetic.is_integer:
        return True
    # Floats must round alike either way, as fusing a PAD may change this answer. They do if no sum is folded.
    whole = [each[0] for each in sweeps]
    walk = walk_of(product, whole, pads)
    return bool(walk.run * walk.tap_count) and all(
        s.tile.fold == s.tile.ways == 1 for _, s in _slabs(builder, product, numerics, whole, walk)
    )


@functools.lru_cache(256)
def _panel_table(bases: Bases, start: int, stop: int, width: int, panel_size: int, unpacked: Strides | None) -> View:
    columns = np.arange(start, stop, width)
    panels = padded_zeros((len(bases), columns.size, PANEL_WORDS), np.int64)
    panels[..., (X_OFFSET, WEIGHT_OFFSET, OUT_OFFSET, COLUMN, ROW_OFFSET)] = np.array(bases)[:, None]
    if unpacked:
        panels[..., WEIGHT_OFFSET] = panels[..., WEIGHT_OFFSET] * unpacked.matrix + columns * unpacked.column
    else:
        panels[..., WEIGHT_OFFSET] = (panels[..., WEIGHT_OFFSET] * columns.size + np.arange(columns.size)) * panel_size
    panels[..., OUT_OFFSET] += columns
    panels[..., COLUMN] += columns
    panels[..., COUNT] = np.minimum(stop - columns, width)  # a folded tile can end within a vector
    panels.flags.writeable = False
    return View.of(panels.ravel())


@functools.lru_cache(1024)
def _kernels(arithmetic: Arithmetic, epilogue: Epilogue, family: tuple[Tile, ...], streams: bool) -> list[Kernel]:
    """Only a tile that passes over a panel several times has time to prefetch the next."""
    return [matrix.product(arithmetic, each, epilogue, streams and each.rows >= 4) for each in family]


def _run(
    builder: Builder, numerics: Numerics, slab: Slab, x: View, weights: View, out: View, walk: Walk, bases: Bases
) -> None:
    tile, rows, width = slab.tile, walk.rows, slab.tile.columns
    depth, across = tile.fold * numerics.arithmetic.group, ceil_div(slab.stop - slab.start, width)
    panel_size = width * walk.tap_count * ceil_div(walk.run, depth) * depth
    table = _panel_table if len(bases) * across <= _MOST_KEPT_PANELS else _panel_table.__wrapped__
    panels = table(bases, slab.start, slab.stop, width, panel_size, rows.unpacked)

    per_block = rows.total
    if len(bases) < 2 * builder.threads:
        block_bytes = min(max(weights.nbytes // 2, _BLOCK_BYTES[0]), _BLOCK_BYTES[1])
        per_block = block_bytes // (walk.run * walk.tap_count * x.dtype.itemsize)
        if builder.threads > 1 and across < 8 * builder.threads:
            per_block = min(per_block, rows.total // (4 * builder.threads))
    row_tiles = ceil_div(rows.total, tile.rows)
    blocks = ceil_div(row_tiles, max(per_block // tile.rows, 1))
    blocks = min(row_tiles, round_up(blocks, builder.threads)) if blocks > 1 else 1
    per_block = ceil_div(row_tiles, blocks) * tile.rows
    count = ceil_div(rows.total, per_block) * len(bases) * across
    is_packed = weights.block.bytes is not None and not rows.unpacked
    streams = walk.is_dense and is_packed and weights.nbytes >= _STREAMED_BYTES
    kernels = _kernels(numerics.arithmetic, numerics.epilogue, (tile, *slab.relatives), streams)
    arguments = x, weights, out, Rows(rows.total, per_block, *rows[2:]), walk.taps, walk.run, numerics.terms, panels
    cycles = max(slab.cycles * len(bases), weights.nbytes / 12)  # few rows wait on memory
    builder.run_any(kernels, count, *arguments, cycles=cycles)


def _slab(builder: Builder, arithmetic: Arithmetic, panels: Panels, walk: Walk, in_order: bool = False) -> Slab:
    choose = tiles.open_slab if builder.open else tiles.slab
    return choose(arithmetic, panels, walk.rows.total, walk.tap_count, walk.run, in_order)


def _row_excess(builder: Builder, x: View, walk: Walk, excess: int) -> View:
    """`excess` times the sum of each row's operands, by a product with one column."""
    sums = builder.scratch(walk.rows.total, np.int32)
    table = walk.rows.table.array().copy()
    table[1::2] = np.arange(table.size // 2)
    walk = walk._replace(rows=walk.rows._replace(place_stride=1, table=View.of(constant(table))))
    numerics = Numerics(BYTES, Epilogue(), Terms(constant([0], np.int32)), np.dtype(np.int8))
    (panels,) = tiles.layout(BYTES, 1, walk.tap_count, walk.run)
    slab = _slab(builder, BYTES, panels, walk)
    weights = packing.pack(np.full((1, 1, walk.tap_count, walk.run), excess, np.int8), 0, panels, BYTES.group)
    _run(builder, numerics, slab, x, View.of(weights).readonly.flat, sums, walk, ONE_MATRIX)
    return sums.readonly


def _corrected_for_bytes(
    builder: Builder, product: Product, numerics: Numerics, x: View, walk: Walk, sums: Array
) -> Numerics:
    """Neither bytes nor their weights can be centred on their zero points, so the terms make up for those."""
    if numerics.quantizes:
        return numerics._replace(terms=numerics.terms._replace(weight_sums=constant(sums)))
    terms = numerics.terms._replace(bias=corrected_bias(product, numerics, sums, walk.tap_count * walk.run))
    zero_point, middle = numerics.weight_zero_point, 128 if product.weights.dtype == np.uint8 else 0
    if zero_point != middle:
        terms = terms._replace(row_excess=_row_excess(builder, x, walk, zero_point - middle))
    return numerics._replace(terms=terms, weight_zero_point=middle)


def _slabs(
    builder: Builder, product: Product, numerics: Numerics, sweeps: Sequence[Sweep], walk: Walk
) -> list[tuple[Panels, Slab]]:
    arithmetic, shape = numerics.arithmetic, (walk.tap_count, walk.run)
    is_edge = (
        bool(sweeps)
        and not product.transposed
        and any(sweep.outputs < axis.out_size for sweep, axis in zip(sweeps, product.axes))
    )
    in_order = is_edge and not arithmetic.is_integer  # so that floats round as they do in one pass
    parts = tiles.layout(arithmetic, product.columns // product.groups, *shape, may_fold=not in_order)
    pixels = walk.rows.total // product.batch
    if builder.open and not builder.open.inner and pixels >= _ROWS_OF_AN_IMAGE:  # one image's tile serves any batch
        slabs = [tiles.slab(arithmetic, panels, pixels, *shape, in_order) for panels in parts]
        return [(panels, each._replace(cycles=each.cycles * product.batch)) for panels, each in zip(parts, slabs)]
    return [(panels, _slab(builder, arithmetic, panels, walk, in_order)) for panels in parts]


def _bind_fed_matrix(builder: Builder, product: Product, numerics: Numerics, x: View, walk: Walk) -> None:
    with fork_lock:
        from . import fed_weights

    bases, source = bases_of(product, ()), fed_weights.centred(builder, product, numerics)
    arithmetic, rows, columns = numerics.arithmetic, walk.rows.total, product.columns
    if _has_open_matrices(builder, product):
        parts = tiles.open_columns(arithmetic, columns, rows, walk.run)
        found = (
            None if builder.open and builder.open.writes_last else fed_weights.open_in_place(product, numerics, parts)
        )
    else:
        found = fed_weights.in_place(product, numerics)
        layout = () if found else tiles.layout(arithmetic, columns, 1, walk.run, rows=rows)
        parts = [(panels, tiles.slab(arithmetic, panels, rows, 1, walk.run)) for panels in layout]
    if found:
        walk = walk._replace(rows=walk.rows._replace(unpacked=found[1]))
        for slab in found[0]:
            _run(builder, numerics, slab, x, source, product.output.target, walk, bases)
        return
    for panels, slab in parts:
        weights = fed_weights.packed(builder, product, source, panels, arithmetic.group)
        _run(builder, numerics, slab, x, weights, product.output.target, walk, bases)


def _has_open_matrices(builder: Builder, product: Product) -> bool:
    """An open batch changes only how many matrices a stack has."""
    return bool(builder.open and (builder.open.inner or product.x.ndim <= 2))


def _is_dense_int8(product: Product, numerics: Numerics) -> bool:
    """Whether its weights could be a lookup's table too."""
    weights = product.weights
    if not (numerics.quantizes and weights.is_constant and weights.dtype == numerics.weight_type == np.int8):
        return False
    return product.weight_axes == (0, 1) and weights.data is weights.array  # the store knows it by its identity


def _bind_pass(
    builder: Builder, product: Product, numerics: Numerics, x: View, sweeps: Sequence[Sweep], walk: Walk
) -> None:
    taps, width = tuple([sweep.taps for sweep in sweeps]), product.columns // product.groups
    is_empty = not (walk.run and walk.tap_count)
    is_fed = not (product.axes or product.weights.is_constant or is_empty)
    if is_fed and (product.weights.size >= _LEAST_FED_MATRIX or _has_open_matrices(builder, product)):
        return _bind_fed_matrix(builder, product, numerics, x, walk)
    if is_empty:  # the output is the bias
        table = walk.rows.table.array().copy()
        table[0::2] = 0
        walk = Walk(walk.rows._replace(start_stride=0, table=View.of(constant(table))), View.of(constant([0])), 1, 1)
        x = View.of(constant([0], numerics.arithmetic.operand))
    if product.transposed and numerics.quantizes:
        numerics = numerics._replace(terms=numerics.terms._replace(rows_per_scale=walk.rows.total // product.batch))

    def select(values: Array) -> Array:
        for at, (chosen, axis) in enumerate(zip(taps, product.axes)):
            if len(chosen) < axis.window or chosen != tuple(range(axis.window)):
                values = values.take(chosen, 2 + at)
        return values.reshape(-1, width, walk.tap_count, walk.run)

    def weight_sums() -> Array:
        values = select(stored_weights(product).reshape(1, product.columns, *(a.window for a in product.axes), -1))
        return np.ravel(values.sum((2, 3), np.int32))

    if numerics.arithmetic == BYTES and not is_empty:
        sums = from_store(builder, product, ("sums", taps), weight_sums)
        numerics = _corrected_for_bytes(builder, product, numerics, x, walk, sums)

    bases, group = bases_of(product, sweeps), numerics.arithmetic.group
    for panels, slab in _slabs(builder, product, numerics, sweeps, walk):
        if is_empty:
            bases = tuple([(0, 0, *base[2:]) for base in bases])
            weights = View.of(
                packing.pack(np.zeros((1, width, 1, 1), numerics.weight_type), 0, panels, group)
            ).readonly.flat
        elif _is_dense_int8(product, numerics):
            weights = int8_panels(builder, product.weights.data, panels, group)
        else:
            # The run grows when the image is as narrow as the window, and each run is padded on its own.
            key = taps, walk.run, panels

            def pack(values: Array, filler: int, panels: Panels = panels) -> Array:
                return packing.pack(select(values), filler, panels, group)

            weights = operands.packed_weights(builder, product, numerics, key, pack)
        _run(builder, numerics, slab, x, weights, product.output.target, walk, bases)


def _check_effort(product: Product) -> None:
    if any(axis.window > _WIDEST_WINDOW for axis in product.axes):
        raise ValueError(f"the window of {product.weights!r} is over the limit of {_WIDEST_WINDOW} along an axis")
    passes = math.prod(min(axis.stride, axis.out_size) for axis in product.axes) if product.transposed else 1
    if passes > _MOST_SWEEPS:
        raise ValueError(f"the product of its strides is over the limit of {_MOST_SWEEPS}")
    # Each pass picks its taps from all the weights, or from a table of their positions.
    if passes > 1 and passes * product.weights.size > (limit := 1 << 33 if product.weights.is_constant else 1 << 29):
        raise ValueError(f"the product of its strides and the size of {product.weights!r} is over the limit of {limit}")


def bind_matrix(builder: Builder, product: Product, numerics: Numerics) -> None:
    if not product.axes:  # most of what follows is about windows
        x, terms = operands.staged_input(builder, product, numerics)
        numerics = numerics if terms is numerics.terms else numerics._replace(terms=terms)
        return _bind_pass(builder, product, numerics, x, (), dense_walk(product))
    _check_effort(product)
    is_open = builder.has_open_images
    sweeps = [sweeps_along(axis, product.transposed, is_open) for axis in product.axes]
    if _avoids_padding(builder, product, numerics, sweeps):
        apart = [edges_apart(axis, sweep) for axis, (sweep,) in zip(product.axes, sweeps)]
        sweeps = apart if math.prod(map(len, apart)) <= _MOST_EDGE_PASSES else sweeps
    pads = [padding_for(axis, each) for axis, each in zip(product.axes, sweeps)]
    x, terms = operands.staged_input(builder, product, numerics, pads)
    for each in itertools.product(*sweeps):
        _bind_pass(builder, product, numerics._replace(terms=terms), x, each, walk_of(product, each, pads, is_open))
