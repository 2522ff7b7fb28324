"""Binds the steps that get a product's input and weights ready for its kernel."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from ....ir import Layout, Product
from ....jit import LANES, Array, View, ceil_div, round_up
from ....jit.forking import fork_lock
from ....kernels.products import row_quantizer, staging
from ....kernels.products.arithmetic import BFLOAT16
from ....kernels.products.epilogue import Terms
from ....kernels.products.packing import constant
from ....schema import dtype_of
from ..builder import Builder
from .numerics import Numerics
from .weights import from_store, stored_weights

_LINE = 4096  # values that one work item converts when there is no padding


def unpadded_lines(total: int, row: int, joins_rows: bool = True) -> staging.Lines:
    """`total` values as lines of whole rows."""
    length = row * math.gcd(total // row, max(1, _LINE // row)) if joins_rows else row
    return staging.Lines(constant(np.arange(0, total, length)), 0, length, length)


def flat_weights(product: Product, numerics: Numerics) -> View:
    """Old dynamic-range models mislabel their signed weights."""
    return product.weights.flat.retyped(np.int8) if numerics.quantizes else product.weights.flat


def _lines(product: Product, pads: Sequence[tuple[int, int]]) -> staging.Lines:
    # The axes after the last padded one are contiguous.
    last = max(at for at, pad in enumerate(pads) if any(pad))
    unit = product.channels * math.prod(axis.size for axis in product.axes[last + 1 :])
    length = product.axes[last].size * unit
    outer = (product.batch, *(axis.size for axis in product.axes[:last]))
    sources = np.full((product.batch, *(axis.size + sum(pad) for axis, pad in zip(product.axes[:last], pads))), -1)
    inside = (slice(before, before + axis.size) for axis, (before, _) in zip(product.axes[:last], pads))
    sources[(slice(None), *inside)] = np.arange(math.prod(outer)).reshape(outer) * length
    return staging.Lines(constant(sources.ravel()), pads[last][0] * unit, length, length + sum(pads[last]) * unit)


def _gather(builder: Builder, source: View, order: Array, matrices: int, zero_point: int, dtype: Any) -> View:
    packed = builder.scratch(matrices * order.size, dtype)
    size, count = source.size // matrices, matrices * ceil_div(order.size, LANES)
    order = constant(order.ravel(), np.int32 if size < 2**31 else np.int64)
    builder.run_parallel(staging.pack_weights, count, source, size, order, zero_point, packed, cycles=2 * packed.size)
    return packed.readonly


def _transposed(builder: Builder, matrices: View, height: int, width: int) -> View:
    with fork_lock:
        from ..strided import move  # most models never need the strided copies

    taken = Layout.dense((matrices.size // (height * width), height, width)).transposed((0, 2, 1))
    out = builder.scratch(matrices.size, matrices.dtype)
    move(builder, matrices, taken, out, Layout.dense(taken.shape))
    return out.readonly


def quantized_rows(builder: Builder, product: Product, x: View, form: row_quantizer.Form) -> row_quantizer.Rows:
    """The rows of a dense product's input, quantized once for all the products that want them in this form."""
    depth, symmetric = product.channels, product.symmetric_inputs if builder.reference else None
    count, stride = x.size // depth, round_up(depth, form.block or 1)

    def bind() -> row_quantizer.Rows:
        levels, sums = builder.scratch(count * stride, form.operand), None
        if form.block:
            sums = builder.scratch(count * stride // form.block, np.int32)
        rows = row_quantizer.Rows(levels, builder.scratch(count, np.float32), builder.scratch(count, np.float32), sums)
        kernel = row_quantizer.row_quantizer(form.bits, math.gcd(form.block, row_quantizer.CHUNK))
        builder.run_parallel(kernel, count, x, rows, depth, stride, form.block, symmetric, cycles=x.size / 3)
        return row_quantizer.Rows._make(each and each.readonly for each in rows)

    return builder.derived(product.x, (form, depth, symmetric, product.x_by_columns and product.batch), bind)


def staged_input(
    builder: Builder, product: Product, numerics: Numerics, pads: Sequence[tuple[int, int]] = ()
) -> tuple[View, Terms]:
    """The input as the kernel reads it, and the terms with any run-time scales filled in."""
    x, terms, ranges = product.x.flat, numerics.terms, None
    if not x.size and not any(map(any, pads)):
        return x, terms
    if product.x_by_columns:
        x = _transposed(builder, x, product.channels, product.batch)
    if numerics.quantizes and not product.axes:
        rows = quantized_rows(builder, product, x, row_quantizer.Form(numerics.arithmetic.operand))
        return rows.levels, terms._replace(row_scales=rows.scales, row_zero_points=rows.zero_points)
    size = product.channels * math.prod(axis.size for axis in product.axes)
    if numerics.quantizes:
        count = x.size // size
        ranges = staging.Ranges._make([*(builder.scratch(count, np.float32) for _ in range(3)), size])
        symmetric = product.symmetric_inputs if builder.reference else None
        builder.run_parallel(staging.measure_ranges, count, x, ranges, symmetric, cycles=x.size / 8)
        terms = terms._replace(row_scales=ranges.scales.readonly, row_zero_points=ranges.zero_points.readonly)
        terms = terms._replace(rows_per_scale=product.rows // product.batch if product.rows > product.batch else None)
    if any(map(any, pads)):
        lines = _lines(product, pads)
    elif numerics.converts:
        lines = unpadded_lines(x.size, size, joins_rows=not numerics.quantizes)
    else:
        return x, terms
    dtype = np.dtype(numerics.arithmetic.operand)
    zero_point = 0 if x.dtype.kind == "f" else product.x.zero_point
    fill = 0 if numerics.converts else numerics.input_offset
    subtracted = zero_point - fill or None  # for bytes, this flips the sign here and not in the product
    staged = builder.scratch(lines.sources.size * lines.stride, dtype)
    builder.run_parallel(
        staging.stage, lines.sources.size, x, staged, lines, fill, subtracted, ranges, cycles=staged.nbytes / 16
    )
    return staged.readonly, terms


def packed_weights(
    builder: Builder, product: Product, numerics: Numerics, layout: Hashable, pack: Callable[[Array, int], Array]
) -> View:
    """Lay the weights out with `pack(matrices, filler)`: once if they are constant, or else on every invoke.

    `matrices` is [matrix, columns, *window, channels of a group], and `layout` names all else that `pack` depends on.
    """
    weights = product.weights

    def pack_constant() -> View:
        values = stored_weights(product)
        if numerics.weight_zero_point:
            values = values.astype(np.int32) - numerics.weight_zero_point
        if numerics.arithmetic == BFLOAT16:
            values = values.astype(dtype_of("BFLOAT16")).view(np.uint16)
        packed = pack(values, 0).astype(numerics.weight_type, copy=False)
        packed.flags.writeable = False
        return View.of(packed).flat

    if weights.is_constant:
        form = numerics.arithmetic, numerics.weight_type, numerics.weight_zero_point
        return from_store(builder, product, (layout, form), pack_constant)
    shape = weights.shape if product.stacks is None else weights.shape[-2:]
    order = pack(product.arranged(np.arange(math.prod(shape)).reshape(shape)), -1)
    source = flat_weights(product, numerics)
    matrices = 1 if product.stacks is None else math.prod(weights.shape[:-2])
    return _gather(builder, source, order, matrices, numerics.weight_zero_point, numerics.weight_type)
