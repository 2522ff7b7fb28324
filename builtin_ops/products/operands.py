"""Binds the steps that get a layer's input and weights ready for its kernel."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from ...jit import LANES, Array, View, ceil_div
from ...kernels.products import staging
from ...kernels.products.epilogue import Terms
from ...kernels.products.packing import constant
from ...opkit import Node
from .layer import Layer
from .numerics import Numerics, stored_weights

_LINE = 4096  # values that one work item converts when there is no padding


def _lines(layer: Layer, pads: Sequence[tuple[int, int]]) -> staging.Lines:
    # The axes after the last padded one are contiguous.
    last = max(at for at, pad in enumerate(pads) if any(pad))
    unit = layer.channels * math.prod(axis.size for axis in layer.axes[last + 1 :])
    length = layer.axes[last].size * unit
    outer = (layer.batch, *(axis.size for axis in layer.axes[:last]))
    sources = np.full((layer.batch, *(axis.size + sum(pad) for axis, pad in zip(layer.axes[:last], pads))), -1)
    inside = (slice(before, before + axis.size) for axis, (before, _) in zip(layer.axes[:last], pads))
    sources[(slice(None), *inside)] = np.arange(math.prod(outer)).reshape(outer) * length
    return staging.Lines(constant(sources.ravel()), pads[last][0] * unit, length, length + sum(pads[last]) * unit)


def _gather(node: Node, source: View, order: Array, matrices: int, zero_point: int, dtype: Any) -> View:
    packed = node.scratch(matrices * order.size, dtype)
    size, count = source.size // matrices, matrices * ceil_div(order.size, LANES)
    order = constant(order.ravel(), np.int32 if size < 2**31 else np.int64)
    node.run_parallel(staging.pack_weights, count, source, size, order, zero_point, packed, cycles=2 * packed.size)
    return packed.readonly


def _transposed(node: Node, matrices: View, height: int, width: int) -> View:
    from ..movement.layout import Layout, move

    taken = Layout.dense((matrices.size // (height * width), height, width)).transposed((0, 2, 1))
    out = node.scratch(matrices.size, matrices.dtype)
    move(node, matrices, taken, out, Layout.dense(taken.shape))
    return out.readonly


def staged_input(
    node: Node, layer: Layer, numerics: Numerics, pads: Sequence[tuple[int, int]] = ()
) -> tuple[View, Terms]:
    """The input as the kernel reads it, and the terms with any run-time scales filled in."""
    x, terms, ranges = layer.x.flat, numerics.terms, None
    if not x.size and not any(map(any, pads)):
        return x, terms
    if layer.x_by_columns:
        x = _transposed(node, x, layer.channels, layer.batch)
    size = layer.channels * math.prod(axis.size for axis in layer.axes)
    if numerics.quantizes:
        count = x.size // size
        ranges = staging.Ranges._make([*(node.scratch(count, np.float32) for _ in range(3)), size])
        node.run_parallel(staging.measure_ranges, count, x, ranges, layer.symmetric_inputs, cycles=x.size / 8)
        terms = terms._replace(row_scales=ranges.scales.readonly, row_zero_points=ranges.zero_points.readonly)
        terms = terms._replace(rows_per_scale=layer.rows // layer.batch if layer.rows > layer.batch else None)
    if any(map(any, pads)):
        lines = _lines(layer, pads)
    elif numerics.converts:
        length = size if numerics.quantizes else size * math.gcd(x.size // size, max(1, _LINE // size))
        lines = staging.Lines(constant(np.arange(0, x.size, length)), 0, length, length)
    else:
        return x, terms
    dtype = np.dtype(numerics.arithmetic.operand)
    zero_point = 0 if x.dtype.kind == "f" else layer.x.zero_point
    fill = 0 if numerics.converts else numerics.input_offset
    subtracted = zero_point - fill or None  # for bytes, this flips the sign here and not in the product
    staged = node.scratch(lines.sources.size * lines.stride, dtype)
    node.run_parallel(
        staging.stage, lines.sources.size, x, staged, lines, fill, subtracted, ranges, cycles=staged.nbytes / 16
    )
    return staged.readonly, terms


def packed_weights(
    node: Node, layer: Layer, numerics: Numerics, key: Hashable, pack: Callable[[Array, int], Array]
) -> View:
    """Lay the weights out with `pack(matrices, filler)`: once if they are constant, or else on every invoke.

    `matrices` is [matrix, columns, *window, channels of a group].
    """
    weights = layer.weights

    def as_matrices(arranged: Array) -> Array:
        return arranged if layer.pairs is not None else arranged[None]

    def pack_constant() -> View:
        values = as_matrices(stored_weights(node, layer))
        if numerics.weight_zero_point:
            values = values.astype(np.int32) - numerics.weight_zero_point
        return View.of(pack(values, 0).astype(numerics.weight_type, copy=False)).readonly.flat

    if weights.is_constant:
        form = numerics.arithmetic, numerics.weight_type, numerics.weight_zero_point  # a resize can change these
        return node.memo((key, form), [weights], pack_constant)
    if weights.quantization is not None and weights.quantization.block is not None:
        raise ValueError(f"the weights {weights!r} are quantized by blocks, so they must be constant")
    matrices = math.prod(weights.shape[:-2]) if layer.pairs is not None else 1
    shape = weights.shape[-2:] if layer.pairs is not None else weights.shape
    order = pack(as_matrices(layer.arrange(np.arange(math.prod(shape)).reshape(shape))), -1)
    source = weights.flat.retyped(np.int8) if numerics.quantizes else weights.flat
    return _gather(node, source, order, matrices, numerics.weight_zero_point, numerics.weight_type)
