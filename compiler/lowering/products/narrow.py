"""Binds a dense product whose weights stay as narrow as the file has them."""

import math

import numpy as np

from ....ir import Blocks, Codes, Product
from ....jit import LANES, Array, View, ceil_div, round_up
from ....kernels.products import narrow_bytes, narrow_floats, narrow_layout
from ....kernels.products.narrow_layout import WIDTH, Format
from ....kernels.products.narrow_tiles import SPAN, Shape
from ....kernels.products.row_quantizer import CHUNK, Form
from ..builder import Builder
from .numerics import float_epilogue, weight_scales
from .operands import quantized_rows

_DEEPEST = 1 << 19  # an int32 sums a block
_BLOCK_BYTES = 128 << 10  # of the input
_DECODED_ROWS = 192  # that share one decoding of a panel


def _quantizes(product: Product, codes: Codes) -> bool:
    return product.quantizes_inputs and codes.blocks is None


def suits(product: Product, codes: Codes) -> bool:
    """Each column's weights must start on a byte, and each of its blocks on a word."""
    depth, blocks = product.channels, codes.blocks or product.blocks
    if product.axes or product.x_by_columns or not product.has_one_matrix or product.x.dtype != np.float32:
        return False
    if product.weight_axes[-2] > product.weight_axes[-1] or not 0 < depth <= _DEEPEST:
        return False
    size = blocks.size if blocks else depth
    is_padded = size == depth and _quantizes(product, codes)
    return size * codes.bits % (8 if is_padded else 32) == 0


def _channel_scales(product: Product) -> Array:
    """The file's own array, whose digest is kept."""
    weight_scales(product)  # checks them
    assert product.weights.quantization is not None
    return product.weights.quantization.scales


def _packed(builder: Builder, product: Product, codes: Codes, blocks: Blocks, form: Format, block: int) -> list[View]:
    columns, depth = product.columns, product.channels

    def by_column(table: Array) -> Array:
        return np.broadcast_to(table.reshape(-1, depth // blocks.size), (columns, depth // blocks.size))

    @np.errstate(all="ignore")
    def pack() -> list[View]:
        rows = codes.stored.ravel().view(np.uint8)[: columns * depth * codes.bits // 8].reshape(columns, -1)
        zero_points = by_column(blocks.zero_points) if blocks.zero_points is not None and form.has_zero_points else None
        packed = narrow_layout.pack(form, rows, block, by_column(blocks.scales), zero_points)
        return [View.of(each).readonly for each in packed]

    return builder.packed([codes.stored], (form, columns, depth, block, *map(builder.digest, blocks[1:])), pack)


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
    zeros = blocks.zero_points
    has_zero_points = zeros is not None and builder.packed([zeros], "any", lambda: bool(zeros.any()))
    block = round_up(depth, CHUNK) if blocks.size == depth and quantizes else blocks.size
    form = Format(codes.bits, blocks.scales.dtype == np.float16, has_zero_points)
    weights, weight_sums = _packed(builder, product, codes, blocks, form, block)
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
    builder.run_parallel(kernel, count, *operands, out, shape, terms, cycles=cycles)
