"""Binds a dense product whose weights stay as narrow as the file has them."""

import math

import numpy as np

from ....ir import Blocks, Codes, Product
from ....jit import LANES, Array, ceil_div, round_up
from ....kernels.products import narrow_bytes, narrow_floats
from ....kernels.products.narrow_layout import WIDTH, Format
from ....kernels.products.narrow_tiles import SPAN, Shape
from ....kernels.products.row_quantizer import CHUNK, Form
from ....opkit.dense_weights import fits_narrow, narrow_panels
from ..builder import Builder
from .numerics import float_epilogue, weight_scales
from .operands import quantized_rows

_BLOCK_BYTES = 128 << 10  # of the input
_DECODED_ROWS = 192  # that share one decoding of a panel


def _quantizes(product: Product, codes: Codes) -> bool:
    return product.quantizes_inputs and codes.blocks is None


def suits(product: Product, codes: Codes) -> bool:
    depth, blocks = product.channels, codes.blocks or product.blocks
    if product.axes or product.x_by_columns or not product.has_one_matrix or product.x.dtype != np.float32:
        return False
    if product.weight_axes[-2] > product.weight_axes[-1]:
        return False
    return fits_narrow(codes.bits, depth, blocks.size if blocks else depth, _quantizes(product, codes))


def _channel_scales(product: Product) -> Array:
    """The file's own array, whose digest is kept."""
    weight_scales(product)  # checks them
    assert product.weights.quantization is not None
    return product.weights.quantization.scales


def _shape(builder: Builder, product: Product, form: Format, block: int, per_block: int, tall: int) -> Shape:
    rows, blocks, groups = product.rows, ceil_div(product.channels, block), ceil_div(product.columns, SPAN * WIDTH)
    if builder.threads > 1 and groups < 4 * builder.threads:
        per_block = min(per_block, rows // (2 * builder.threads))
    per_block = round_up(ceil_div(rows, ceil_div(rows, max(per_block, 1))), tall)
    panel_words = blocks * form.block_words(block)
    return Shape(rows, per_block, product.columns, groups, blocks * block, block, blocks, panel_words)


def bind_narrow(builder: Builder, product: Product, codes: Codes) -> None:
    depth, quantizes, out = product.channels, _quantizes(product, codes), product.output.target
    blocks = codes.blocks or product.blocks or Blocks(depth, _channel_scales(product), None)
    form, block, (weights, weight_sums) = narrow_panels(builder, codes, blocks, product.columns, depth, quantizes)
    epilogue, terms = float_epilogue(product, "hybrid" if quantizes else "none")
    work = (product.rows + 1) * product.columns * depth / LANES
    operands: tuple[object, ...]
    if quantizes:
        x = quantized_rows(builder, product, product.x.flat, Form("int8", codes.bits, block))
        shape = _shape(builder, product, form, block, _BLOCK_BYTES // depth, narrow_bytes.TALL)
        chunk = math.gcd(block, CHUNK)
        kernel, terms = narrow_bytes.product(form, chunk, chunk == block, epilogue), terms._replace(row_scales=x.scales)
        operands, cycles = (x, weights, weight_sums), work / 5
    else:
        shape = _shape(builder, product, form, block, _DECODED_ROWS, narrow_floats.TALL)
        decoded = builder.scratch(builder.threads * depth * WIDTH * (shape.rows >= narrow_floats.TALL), np.float32)
        kernel = narrow_floats.product(form, epilogue)
        operands, cycles = (product.x.flat, weights, decoded), work / 2
    count = ceil_div(shape.rows, shape.per_block) * shape.groups
    builder.run_parallel(kernel, count, *operands, out, shape, terms, cycles=max(cycles, weights.nbytes / 12))
