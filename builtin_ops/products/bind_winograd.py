"""Binds a 3 x 3 float convolution to the Winograd kernel, where that is faster."""

import numpy as np

from ...jit import LANES, Array, View, ceil_div, round_up
from ...kernels.products.arithmetic import FLOAT32
from ...kernels.products.packing import constant
from ...kernels.products.tiles import Slab, layout, padded_layout, slab
from ...kernels.products.winograd import POSITIONS, WEIGHT_TRANSFORM, Patches, winograd
from ...opkit import Node
from .layer import Layer
from .numerics import Numerics

_TRANSFORM_CYCLES = 45  # for one vector of one patch, in either direction
_FEWEST_PATCHES = 12  # below this, reading the larger weights costs more than the products save
_CACHED_WEIGHT_BYTES = 16 << 10, 512 << 10


def _patches(layer: Layer) -> int:
    """Of one image."""
    return ceil_div(layer.axes[0].out_size, 2) * ceil_div(layer.axes[1].out_size, 2)


def _vectors(count: int) -> int:
    return ceil_div(count, LANES)


def _slab(layer: Layer, rows: int) -> Slab:
    return slab(FLOAT32, padded_layout(FLOAT32, layer.columns, layer.channels), rows, 1, layer.channels)


def _cycles(layer: Layer) -> float:
    """For one image."""
    transforms = _patches(layer) * (_vectors(layer.channels) + _vectors(layer.columns)) * _TRANSFORM_CYCLES
    return POSITIONS * _slab(layer, _patches(layer)).cycles + transforms


def suits(node: Node, layer: Layer) -> bool:
    """Not under BUILTIN_REF, as it rounds a little more and can turn an infinity into NaN."""
    if [(axis.window, axis.stride, axis.dilation) for axis in layer.axes] != [(3, 1, 1)] * 2 or node.reference:
        return False
    is_plain = layer.groups == 1 and not layer.transposed and layer.weights.is_constant and layer.x.size
    if not (is_plain and layer.x.dtype == layer.weights.dtype == np.float32 and _patches(layer) >= _FEWEST_PATCHES):
        return False
    shape = 3, 3 * layer.channels
    direct = sum(slab(FLOAT32, each, layer.pixels, *shape).cycles for each in layout(FLOAT32, layer.columns, *shape))
    return _cycles(layer) < 0.9 * direct


def _pack(weights: Array, width: int) -> Array:
    """From [columns, 3, 3, channels] to [position, panel, channel, column of the panel]."""
    columns, *_, channels = weights.shape
    padded = np.zeros((9, columns + -columns % width, channels), np.float32)
    padded[:, :columns] = weights.reshape(columns, 9, channels).swapaxes(0, 1)
    transform = np.kron(WEIGHT_TRANSFORM, WEIGHT_TRANSFORM)
    with np.errstate(invalid="ignore"):
        transformed = np.einsum("pt,tn->pn", transform, padded.reshape(9, -1))
    return constant(transformed.reshape(POSITIONS, -1, width, channels).swapaxes(2, 3), np.float32)


def bind_winograd(node: Node, layer: Layer, numerics: Numerics) -> None:
    (down, across), total = layer.axes, layer.batch * _patches(layer)
    tile = _slab(layer, total).tile
    key = "winograd", tile.columns
    weights = node.memo(key, [layer.weights], lambda: View.of(_pack(layer.arrange(layer.weights.value), tile.columns)))

    # The further away the weights are, the more patches should share one pass over them.
    tiles = ceil_div(total, tile.rows)
    most = (1, 3, 6)[sum(weights.nbytes > size for size in _CACHED_WEIGHT_BYTES)]
    blocks = round_up(ceil_div(tiles, most), node.threads)
    per_block = ceil_div(tiles, blocks) * tile.rows
    input_row, product_row = _vectors(layer.channels) * LANES, layer.columns + -layer.columns % tile.columns
    stride = per_block * (input_row + product_row) + LANES  # the odd vector spreads the positions over the cache's sets
    sizes = down.size, across.size, layer.channels, down.out_size, across.out_size, layer.columns
    shape = Patches(*sizes, down.pad, across.pad, total, per_block, input_row, product_row, stride)
    plain = constant([0], np.int64), constant(np.zeros(tile.columns), np.float32)
    workspace = node.scratch(node.threads * POSITIONS * stride, np.float32)
    arguments = layer.x.flat, weights.flat, layer.output.flat, shape, numerics.terms, plain, workspace
    node.run_parallel(
        winograd(tile, numerics.epilogue), ceil_div(total, per_block), *arguments, cycles=layer.batch * _cycles(layer)
    )
