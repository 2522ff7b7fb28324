"""Binds a 3 x 3 float convolution to the Winograd kernel, where that is faster."""

import numpy as np

from ....ir import Product
from ....jit import LANES, Array, View, ceil_div, round_up
from ....kernels.products.arithmetic import FLOAT32
from ....kernels.products.packing import constant
from ....kernels.products.tiles import Slab, layout, padded_layout, slab
from ....kernels.products.winograd import POSITIONS, WEIGHT_TRANSFORM, Patches, winograd
from ..builder import Builder
from .numerics import Numerics
from .weights import from_store, stored_weights

_TRANSFORM_CYCLES = 45  # for one vector of one patch, in either direction
_FEWEST_PATCHES = 12  # below this, reading the larger weights costs more than the products save
_USUAL_SIDE = 32
_CACHED_WEIGHT_BYTES = 16 << 10, 512 << 10


def _patches(product: Product) -> int:
    """Of one image."""
    return ceil_div(product.axes[0].out_size, 2) * ceil_div(product.axes[1].out_size, 2)


def _vectors(count: int) -> int:
    return ceil_div(count, LANES)


def _slab(product: Product, rows: int) -> Slab:
    return slab(FLOAT32, padded_layout(FLOAT32, product.columns, product.channels), rows, 1, product.channels)


def _cycles(product: Product) -> float:
    """For one image."""
    transforms = _patches(product) * (_vectors(product.channels) + _vectors(product.columns)) * _TRANSFORM_CYCLES
    return POSITIONS * _slab(product, _patches(product)).cycles + transforms


def suits(builder: Builder, product: Product) -> bool:
    """Of a dense 3 x 3 window over float32. Never under BUILTIN_REF: it rounds more and can turn infinity into NaN."""
    if builder.reference:
        return False
    if builder.has_open_images:  # one form of the weights must serve every size
        product = product._replace(axes=tuple([axis._replace(out_size=_USUAL_SIDE) for axis in product.axes]))
    is_plain = product.groups == 1 and not product.transposed and product.weights.is_constant and product.x.size
    if not (is_plain and product.weights.dtype.kind == "f" and _patches(product) >= _FEWEST_PATCHES):
        return False
    shape = 3, 3 * product.channels
    direct = sum(
        slab(FLOAT32, each, product.pixels, *shape).cycles for each in layout(FLOAT32, product.columns, *shape)
    )
    return _cycles(product) < 0.9 * direct


def _pack(weights: Array, width: int) -> Array:
    """From [columns, 3, 3, channels] to [position, panel, channel, column of the panel]."""
    columns, *_, channels = weights.shape
    padded = np.zeros((9, round_up(columns, width), channels), np.float32)
    padded[:, :columns] = weights.reshape(columns, 9, channels).swapaxes(0, 1)
    transform = np.kron(WEIGHT_TRANSFORM, WEIGHT_TRANSFORM)
    with np.errstate(invalid="ignore"):
        transformed = np.einsum("pt,tn->pn", transform, padded.reshape(9, -1))
    return constant(transformed.reshape(POSITIONS, -1, width, channels).swapaxes(2, 3), np.float32)


def bind_winograd(builder: Builder, product: Product, numerics: Numerics) -> None:
    (down, across), total = product.axes, product.batch * _patches(product)
    rows = _USUAL_SIDE**2 if builder.has_open_images else _patches(product) if builder.open else total
    tile = _slab(product, rows).tile
    weights = from_store(
        builder, product, ("winograd", tile.columns), lambda: View.of(_pack(stored_weights(product)[0], tile.columns))
    )

    # The further away the weights are, the more patches should share one pass over them.
    tiles = ceil_div(total, tile.rows)
    most = (1, 3, 6)[sum(weights.nbytes > size for size in _CACHED_WEIGHT_BYTES)]
    blocks = round_up(ceil_div(tiles, most), builder.threads)
    per_block = ceil_div(tiles, blocks) * tile.rows
    input_row, product_row = round_up(product.channels, LANES), round_up(product.columns, tile.columns)
    stride = per_block * (input_row + product_row) + LANES  # the odd vector spreads the positions over the cache's sets
    sizes = down.size, across.size, product.channels, down.out_size, across.out_size, product.columns
    shape = Patches(*sizes, down.pad, across.pad, total, per_block, input_row, product_row, stride)
    plain = constant([0], np.int64), constant(np.zeros(tile.columns), np.float32)
    workspace = builder.scratch(builder.threads * POSITIONS * stride, np.float32)
    arguments = product.x.flat, weights.flat, product.output.target, shape, numerics.terms, plain, workspace
    builder.run_parallel(
        winograd(tile, numerics.epilogue),
        ceil_div(total, per_block),
        *arguments,
        cycles=product.batch * _cycles(product),
    )
