"""Ways to move data that no builtin has: rolls, updates by index, bands and patches."""

import math
import operator
from functools import partial

import numpy as np

from ...builtin_ops.elementwise.common import BOOLS, NUMBERS, apply, require_family
from ...builtin_ops.movement.copies import move
from ...builtin_ops.movement.operands import (
    BYTES_PER_CYCLE,
    integers,
    positive_axis,
    require_integers,
    source_bytes,
    target_bytes,
)
from ...ir import Layout
from ...jit import Vector
from ...kernels.elementwise import formulas
from ...kernels.elementwise.loops import Formula
from ...kernels.movement import rearranging, scatter
from ...opkit import Node, define
from .composing import COMPUTED_TYPES
from .elementwise import maximum, minimum
from .windows import padded_for, sliding, spatial


def _roll(node: Node) -> None:
    (x, shifts, listed), output = node.require(3), node.output
    shifts.require_dtype(np.int32, np.int64)
    shifts.require_shape(listed.shape)
    output.require_dtype(x.dtype)
    axes = np.array([positive_axis(axis, x.ndim) for axis in integers(listed)], np.int64)
    if not (x.size and axes.size):
        return node.alias(x, output)
    output.resize(x.shape)
    source, passes = source_bytes(x), np.unique(axes).tolist()
    for axis in passes:
        target = target_bytes(output) if axis == passes[-1] else node.scratch(source.size, np.uint8)
        rows, unit = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :]) * x.dtype.itemsize
        arguments = source, target, shifts.flat, np.flatnonzero(axes == axis), x.shape[axis], unit
        node.run_parallel(rearranging.roll, rows, *arguments, cycles=source.size / BYTES_PER_CYCLE + 4 * rows)
        source = target.readonly


def _tensor_scatter(combine: Formula | None, node: Node) -> None:
    (x, indices, updates), output = node.require(3), node.output
    require_integers(indices)
    for tensor in (updates, output):
        tensor.require_dtype(x.dtype)
    if combine is not None:
        x.require_dtype(*COMPUTED_TYPES)
    if indices.ndim < 2 or indices.shape[-1] > x.ndim:
        raise ValueError(f"{indices!r} must hold rows of coordinates in {x!r}")
    *rows, depth = indices.shape
    updates.require_shape((*rows, *x.shape[depth:]))
    output.resize(x.shape)
    node.copy(x, output)
    sizes, count, width = np.array(x.shape[:depth], np.int64), math.prod(rows), math.prod(x.shape[depth:])
    if updates.size and combine is None:
        arguments = source_bytes(updates), indices.flat, sizes, target_bytes(output)
        node.run(scatter.scatter, *arguments, count, width * x.dtype.itemsize)
    elif updates.size:
        node.run(rearranging.scatter_with(combine), updates.flat, indices.flat, sizes, output.flat, count, width)


def _banded(x: Vector, zero: Vector, row: Vector, column: Vector, lower: Vector, upper: Vector) -> Vector:
    below = (row - column).astype(lower.dtype)
    return formulas.select(((lower < 0) | (below <= lower)) & ((upper < 0) | (-below <= upper)), x, zero)


def _band_part(node: Node) -> None:
    x, lower, upper = node.require(3)
    require_family(x, NUMBERS + BOOLS)
    node.output.require_dtype(x.dtype)
    if x.ndim < 2:
        raise ValueError(f"{x!r} must have at least two axes")
    lower.require_dtype(np.int32, np.int64)
    for count in (lower, upper):
        count.require_dtype(lower.dtype)
        count.require_rank(0)
    if not x.size:
        return node.alias(x, node.output)
    rows, columns = (np.arange(size, dtype=np.int32) for size in x.shape[-2:])
    apply(node, _banded, [x, np.zeros((), x.dtype), rows[:, None], columns, lower, upper])


def _image_patches(node: Node) -> None:
    (x,), output = node.require(1), node.output
    output.require_dtype(x.dtype)
    down, along = axes = sliding(node, x.shape, spatial(node, "ksizes"), "rates")
    batch, depth = x.shape[0], x.shape[3]
    output.resize((batch, down.out_size, along.out_size, down.window * along.window * depth))
    if not output.size:
        return output.set_constant(np.empty(output.shape, output.dtype))
    padded = padded_for(node, x, axes)
    image, row, pixel, _ = Layout.dense(padded.shape).strides
    shape = batch, down.out_size, along.out_size, down.window, along.window, depth
    strides = image, row * down.stride, pixel * along.stride, row * down.dilation, pixel * along.dilation, 1
    move(node, padded, Layout(shape, strides), output, Layout.dense(shape))


_COMBINERS = {"Add": operator.add, "Sub": operator.sub, "Max": maximum, "Min": minimum}
OPS = [
    define("ExtractImagePatches", _image_patches, types="any number"),
    define("MatrixBandPart", _band_part, types="any number"),
    define("Roll", _roll, types="any number"),
    define("TensorScatterUpdate", partial(_tensor_scatter, None), types="any number"),
    *(
        define(f"TensorScatter{name}", partial(_tensor_scatter, combine), types="float32, float64, integers")
        for name, combine in _COMBINERS.items()
    ),
]
