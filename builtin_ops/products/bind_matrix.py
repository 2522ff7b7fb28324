"""Binds a layer to the tiled product."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...jit import Array, View, ceil_div, padded_zeros, round_up
from ...kernels.products import packing, tiles
from ...kernels.products.arithmetic import BYTES
from ...kernels.products.epilogue import Epilogue, Terms
from ...kernels.products.matrix import (
    COLUMN,
    COUNT,
    OUT_OFFSET,
    PANEL_WORDS,
    ROW_OFFSET,
    WEIGHT_OFFSET,
    X_OFFSET,
    Rows,
    product,
)
from ...kernels.products.packing import constant
from ...kernels.products.tiles import Panels, Slab
from ...opkit import Node
from . import operands
from .layer import Axis, Layer
from .numerics import Numerics, corrected_bias, stored_weights

_BLOCK_BYTES = 12 << 10, 192 << 10  # the least and the most input that a block of rows reads
_SMALL_IMAGE_BYTES = 24 << 10
_MOST_EDGE_PASSES = 9
_LEAST_FED_MATRIX = 1024  # smaller ones are packed by one gather, which is less to compile
# Prepare's work grows with these, and a tiny file can name any of them.
_MOST_SWEEPS = 1 << 12
_WIDEST_WINDOW = 1 << 17


class Sweep(NamedTuple):
    """Along one axis, output `first + j * spacing` sums `x[j * stride + offset] * weights[tap]` over the taps."""

    outputs: int
    first: int
    spacing: int
    stride: int
    taps: tuple[int, ...]
    offsets: tuple[int, ...]


def _sweeps(axis: Axis, transposed: bool) -> list[Sweep]:
    """A transposed layer is an ordinary one for each remainder of the output position by the stride."""
    sweeps = []
    taps_of: dict[int, list[int]] = {}
    for tap in range(axis.window if transposed else 0):
        taps_of.setdefault((tap * axis.dilation - axis.pad) % axis.stride, []).append(tap)
    for first in range(min(axis.stride, axis.out_size)) if transposed else [0]:
        if transposed:
            count, spacing, stride = len(range(first, axis.out_size, axis.stride)), axis.stride, 1
            taps = reversed(taps_of.get(first, ()))
            pairs = [((first + axis.pad - tap * axis.dilation) // axis.stride, tap) for tap in taps]
        else:
            count, spacing, stride = axis.out_size, 1, axis.stride
            pairs = [(tap * axis.dilation - axis.pad, tap) for tap in range(axis.window)]
        # Taps that only ever see padding would make a large dilation cost memory.
        pairs = [(offset, tap) for offset, tap in pairs if -(count - 1) * stride <= offset < axis.size]
        sweeps.append(Sweep(count, first, spacing, stride, tuple(p[1] for p in pairs), tuple(p[0] for p in pairs)))
    return sweeps


def _edges_apart(axis: Axis, sweep: Sweep) -> list[Sweep]:
    """Split an ordinary sweep where its window meets the padding, so that no part reads outside the input."""
    cuts = {0, sweep.outputs}
    for offset in sweep.offsets:
        cuts |= {-(offset // sweep.stride), -((offset - axis.size) // sweep.stride)}
    parts = []
    for first, stop in itertools.pairwise(sorted(cut for cut in cuts if 0 <= cut <= sweep.outputs)):
        shifted = [(tap, offset + first * sweep.stride) for tap, offset in zip(sweep.taps, sweep.offsets)]
        inside = [pair for pair in shifted if 0 <= pair[1] < axis.size]
        taps, offsets = tuple(tap for tap, _ in inside), tuple(offset for _, offset in inside)
        parts.append(Sweep(stop - first, first, 1, sweep.stride, taps, offsets))
    return parts


def _avoids_padding(layer: Layer, numerics: Numerics, sweeps: list[list[Sweep]]) -> bool:
    """Whether a few more passes, for the edges, would cost less than a padded copy of the input."""
    needs_row_numbers = layer.residual is not None or numerics.quantizes
    if layer.transposed or numerics.converts or needs_row_numbers or not layer.weights.is_constant:
        return False
    pads = [_padding(axis, each) for axis, each in zip(layer.axes, sweeps)]
    if not any(map(any, pads)) or layer.x.flat.nbytes // layer.batch <= max(
        _SMALL_IMAGE_BYTES, 16 * layer.weights.size
    ):
        return False
    if numerics.arithmetic.group > 1:
        return True
    # Floats must round alike either way, as fusing a PAD may change this answer. They do if no sum is folded.
    whole = [each[0] for each in sweeps]
    walk = _walk(layer, whole, pads)
    return bool(walk.run * walk.taps.size) and all(
        s.tile[2:] == (1, 1) for _, s in _slabs(layer, numerics, whole, walk)
    )


def _padding(axis: Axis, sweeps: list[Sweep]) -> tuple[int, int]:
    before = max((-sweep.offsets[0] for sweep in sweeps if sweep.taps), default=0)
    reach = max(
        ((sweep.outputs - 1) * sweep.stride + sweep.offsets[-1] + 1 for sweep in sweeps if sweep.taps), default=0
    )
    return max(before, 0), max(reach - axis.size, 0)


def _grid(*axes: Any) -> Array:
    return np.ravel(functools.reduce(np.add.outer, (np.asarray(axis, np.int64) for axis in axes)))


def _steps(sizes: Sequence[int], unit: int) -> list[int]:
    """How far one step along the batch and along each axis goes."""
    return [unit * math.prod(sizes[at:]) for at in range(len(sizes) + 1)]


class Walk(NamedTuple):
    """Where one pass of the product reads and writes."""

    rows: Rows
    taps: Array
    run: int


def _walk(layer: Layer, sweeps: Sequence[Sweep], pads: Sequence[tuple[int, int]]) -> Walk:
    steps = _steps([axis.size + sum(pad) for axis, pad in zip(layer.axes, pads)], layer.channels)
    out_steps = _steps([axis.out_size for axis in layer.axes], layer.columns)
    offsets = [
        [(offset + pad[0]) * step for offset in sweep.offsets] for sweep, pad, step in zip(sweeps, pads, steps[1:])
    ]
    run = layer.channels // layer.groups
    for along in reversed(offsets):
        if any(later - earlier != run for earlier, later in itertools.pairwise(along)):
            break
        run *= len(along)
        del along[1:]
    counts = [layer.batch, *(sweep.outputs for sweep in sweeps)]
    strides = [steps[0], *(sweep.stride * step for sweep, step in zip(sweeps, steps[1:]))]
    spacings = [out_steps[0], *(sweep.spacing * step for sweep, step in zip(sweeps, out_steps[1:]))]
    moving = [each for each in zip(counts, strides, spacings) if each[0] > 1] or [(1, 0, 0)]
    table = np.zeros(0, np.int32)
    if any((a[1], a[2]) != (b[0] * b[1], b[0] * b[2]) for a, b in itertools.pairwise(moving)):
        table = np.stack([_grid(*(np.arange(each[0]) * each[side] for each in moving)) for side in (1, 2)], 1)
    table = constant(table.ravel(), np.int32 if table.max(initial=0) < 2**31 else np.int64)
    return Walk(Rows(math.prod(counts), 0, *moving[-1][1:], table), constant(_grid([0], *offsets)), run)


def _run(
    node: Node, numerics: Numerics, slab: Slab, x: View, weights: View, out: View, walk: Walk, bases: Array
) -> None:
    """`bases` holds each matrix's (x offset, index of its weights, output offset, first column, first row)."""
    tile, rows = slab.tile, walk.rows
    columns = np.arange(slab.start, slab.stop, tile.columns)
    depth = tile.fold * numerics.arithmetic.group
    panel_size = tile.columns * walk.taps.size * ceil_div(walk.run, depth) * depth
    panels = padded_zeros((len(bases), columns.size, PANEL_WORDS), np.int64)
    panels[..., (X_OFFSET, WEIGHT_OFFSET, OUT_OFFSET, COLUMN, ROW_OFFSET)] = bases[:, None]
    if rows.unpacked:
        panels[..., WEIGHT_OFFSET] = panels[..., WEIGHT_OFFSET] * rows.unpacked.matrix + columns * rows.unpacked.column
    else:
        panels[..., WEIGHT_OFFSET] = (panels[..., WEIGHT_OFFSET] * columns.size + np.arange(columns.size)) * panel_size
    panels[..., OUT_OFFSET] += columns
    panels[..., COLUMN] += columns
    panels[..., COUNT] = np.minimum(slab.stop - columns, tile.columns)  # a folded tile can end within a vector

    per_block = rows.total
    if len(bases) < 2 * node.threads:
        block_bytes = min(max(weights.nbytes // 2, _BLOCK_BYTES[0]), _BLOCK_BYTES[1])
        per_block = block_bytes // (walk.run * walk.taps.size * x.dtype.itemsize)
        if node.threads > 1 and columns.size < 8 * node.threads:
            per_block = min(per_block, rows.total // (4 * node.threads))
    row_tiles = ceil_div(rows.total, tile.rows)
    blocks = ceil_div(row_tiles, max(per_block // tile.rows, 1))
    blocks = min(row_tiles, round_up(blocks, node.threads)) if blocks > 1 else 1
    per_block = ceil_div(row_tiles, blocks) * tile.rows
    count = ceil_div(rows.total, per_block) * len(bases) * columns.size
    kernel = product(numerics.arithmetic, tile, numerics.epilogue)
    arguments = x, weights, out, rows._replace(per_block=per_block), walk.taps, walk.run, numerics.terms, panels.ravel()
    node.run_parallel(kernel, count, *arguments, cycles=slab.cycles * len(bases))


def _bases(layer: Layer, sweeps: Sequence[Sweep]) -> Array:
    if layer.pairs is not None:
        left, right = layer.pairs.T
        out = np.arange(len(left)) * layer.batch * layer.columns
        return np.stack([left * layer.batch * layer.channels, right, out, 0 * left, left * layer.batch], 1)
    out_steps = _steps([axis.out_size for axis in layer.axes], layer.columns)
    first = sum(sweep.first * step for sweep, step in zip(sweeps, out_steps[1:]))
    width = layer.columns // layer.groups
    bases: Array = np.arange(layer.groups)[:, None] * [layer.channels // layer.groups, 1, width, width, 0]
    bases[:, 2] += first
    return bases


def _row_excess(node: Node, x: View, walk: Walk, excess: int) -> View:
    """`excess` times the sum of each row's operands, by a product with one column."""
    sums = node.scratch(walk.rows.total, np.int32)
    table = walk.rows.table.copy()
    table[1::2] = np.arange(table.size // 2)
    walk = walk._replace(rows=walk.rows._replace(place_stride=1, table=constant(table)))
    numerics = Numerics(BYTES, Epilogue(), Terms(constant([0], np.int32)), np.dtype(np.int8))
    (panels,) = tiles.layout(BYTES, 1, walk.taps.size, walk.run)
    slab = tiles.slab(BYTES, panels, walk.rows.total, walk.taps.size, walk.run)
    weights = packing.pack(np.full((1, 1, walk.taps.size, walk.run), excess, np.int8), 0, panels, BYTES.group)
    _run(node, numerics, slab, x, View.of(weights).readonly.flat, sums, walk, np.zeros((1, 5), np.int64))
    return sums.readonly


def _corrected_for_bytes(node: Node, layer: Layer, numerics: Numerics, x: View, walk: Walk, sums: Array) -> Numerics:
    """Neither bytes nor their weights can be centred on their zero points, so the terms make up for those."""
    if numerics.quantizes:
        return numerics._replace(terms=numerics.terms._replace(weight_sums=constant(sums)))
    terms = numerics.terms._replace(bias=corrected_bias(layer, numerics, sums, walk.taps.size * walk.run))
    zero_point, middle = numerics.weight_zero_point, 128 if layer.weights.dtype == np.uint8 else 0
    if zero_point != middle:
        terms = terms._replace(row_excess=_row_excess(node, x, walk, zero_point - middle))
    return numerics._replace(terms=terms, weight_zero_point=middle)


def _slabs(layer: Layer, numerics: Numerics, sweeps: Sequence[Sweep], walk: Walk) -> list[tuple[Panels, Slab]]:
    arithmetic, shape = numerics.arithmetic, (walk.taps.size, walk.run)
    is_edge = not layer.transposed and any(sweep.outputs < axis.out_size for sweep, axis in zip(sweeps, layer.axes))
    in_order = is_edge and arithmetic.group == 1  # so that floats round as they do in one pass
    parts = tiles.layout(arithmetic, layer.columns // layer.groups, *shape, may_fold=not in_order)
    return [(panels, tiles.slab(arithmetic, panels, walk.rows.total, *shape, in_order)) for panels in parts]


def _bind_fed_matrix(node: Node, layer: Layer, numerics: Numerics, x: View, walk: Walk) -> None:
    from . import fed_weights

    bases, source = _bases(layer, ()), fed_weights.centred(node, layer, numerics)
    if found := fed_weights.in_place(layer, numerics):
        walk = walk._replace(rows=walk.rows._replace(unpacked=found[1]))
        for slab in found[0]:
            _run(node, numerics, slab, x, source, layer.output.flat, walk, bases)
        return
    arithmetic, rows = numerics.arithmetic, walk.rows.total
    for panels in tiles.layout(arithmetic, layer.columns, 1, walk.run, rows=rows):
        weights = fed_weights.packed(node, layer, source, panels, arithmetic.group)
        _run(
            node,
            numerics,
            tiles.slab(arithmetic, panels, rows, 1, walk.run),
            x,
            weights,
            layer.output.flat,
            walk,
            bases,
        )


def _bind_pass(node: Node, layer: Layer, numerics: Numerics, x: View, sweeps: Sequence[Sweep], walk: Walk) -> None:
    taps, width = tuple(sweep.taps for sweep in sweeps), layer.columns // layer.groups
    is_empty = not (walk.run and walk.taps.size)
    weights_are_plain = layer.weights.quantization is None or layer.weights.quantization.block is None
    if not (layer.axes or layer.weights.is_constant) and weights_are_plain and layer.weights.size >= _LEAST_FED_MATRIX:
        return _bind_fed_matrix(node, layer, numerics, x, walk)
    if is_empty:  # the output is the bias
        table = walk.rows.table.copy()
        table[0::2] = 0
        walk = Walk(walk.rows._replace(start_stride=0, table=constant(table)), constant([0]), 1)
        x = View.of(constant([0], numerics.arithmetic.operand))
    if layer.transposed and numerics.quantizes:
        numerics = numerics._replace(terms=numerics.terms._replace(rows_per_scale=walk.rows.total // layer.batch))

    def select(values: Array) -> Array:
        for at, (chosen, axis) in enumerate(zip(taps, layer.axes)):
            if len(chosen) < axis.window or chosen != tuple(range(axis.window)):
                values = values.take(chosen, 2 + at)
        return values.reshape(-1, width, walk.taps.size, walk.run)

    def weight_sums() -> Array:
        values = select(stored_weights(node, layer).reshape(1, layer.columns, *(a.window for a in layer.axes), -1))
        return np.ravel(values.sum((2, 3), np.int32))

    if numerics.arithmetic == BYTES and not is_empty:
        sums = node.memo(("sums", taps), [layer.weights], weight_sums)
        numerics = _corrected_for_bytes(node, layer, numerics, x, walk, sums)

    bases, group = _bases(layer, sweeps), numerics.arithmetic.group
    for panels, slab in _slabs(layer, numerics, sweeps, walk):
        if is_empty:
            bases[:, :2] = 0
            weights = View.of(
                packing.pack(np.zeros((1, width, 1, 1), numerics.weight_type), 0, panels, group)
            ).readonly.flat
        else:
            # The run grows when the image is as narrow as the window, and each run is padded on its own.
            key = taps, walk.run, panels

            def pack(values: Array, filler: int, panels: Panels = panels) -> Array:
                return packing.pack(select(values), filler, panels, group)

            weights = operands.packed_weights(node, layer, numerics, key, pack)
        _run(node, numerics, slab, x, weights, layer.output.flat, walk, bases)


def _check_effort(layer: Layer) -> None:
    if any(axis.window > _WIDEST_WINDOW for axis in layer.axes):
        raise ValueError(f"the window of {layer.weights!r} is over the limit of {_WIDEST_WINDOW} along an axis")
    passes = math.prod(min(axis.stride, axis.out_size) for axis in layer.axes) if layer.transposed else 1
    if passes > _MOST_SWEEPS:
        raise ValueError(f"the product of its strides is over the limit of {_MOST_SWEEPS}")
    # Each pass picks its taps from all the weights, or from a table of their positions.
    if passes > 1 and passes * layer.weights.size > (limit := 1 << 33 if layer.weights.is_constant else 1 << 29):
        raise ValueError(f"the product of its strides and the size of {layer.weights!r} is over the limit of {limit}")


def bind_matrix(node: Node, layer: Layer, numerics: Numerics) -> None:
    _check_effort(layer)
    sweeps = [_sweeps(axis, layer.transposed) for axis in layer.axes]
    if _avoids_padding(layer, numerics, sweeps):
        apart = [_edges_apart(axis, sweep) for axis, (sweep,) in zip(layer.axes, sweeps)]
        sweeps = apart if math.prod(map(len, apart)) <= _MOST_EDGE_PASSES else sweeps
    pads = [_padding(axis, each) for axis, each in zip(layer.axes, sweeps)]
    x, terms = operands.staged_input(node, layer, numerics, pads)
    for each in itertools.product(*sweeps):
        _bind_pass(node, layer, numerics._replace(terms=terms), x, each, _walk(layer, each, pads))
