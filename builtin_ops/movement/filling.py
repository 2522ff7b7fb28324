"""Ops that make a tensor from a few values."""

import math
from collections.abc import Sequence

import numpy as np

from ...ir import Layout
from ...jit import Shape
from ...kernels.movement import scatter
from ...opkit import Node, Tensor, define
from .copies import embed, fill, move
from .operands import (
    ANY,
    integer,
    integers,
    positive_axis,
    require_integers,
    require_scalar,
    source_bytes,
    target_bytes,
)

_SMALL = 1 << 16  # elements; a fill this small becomes a constant, so that what follows it folds
_SUMMED = ("float32", "float64", "bool", *(f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)))


def full(node: Node, shape: Sequence[int], value: Tensor | int) -> None:
    output = node.output
    output.resize(shape)
    if isinstance(value, Tensor):
        require_scalar(value, output.dtype)
    if output.size > _SMALL or output.dtype.hasobject or (isinstance(value, Tensor) and not value.is_constant):
        return fill(node, output, value)
    output.set_constant(np.full(shape, value.value.reshape(()) if isinstance(value, Tensor) else value, output.dtype))


def fill_shape(node: Node) -> None:
    shape, value = node.require(2)
    shape.require_rank(1)
    full(node, integers(shape), value)


def zeros_like(node: Node) -> None:
    (x,) = node.require(1)
    node.output.require_dtype(x.dtype)
    full(node, x.shape, 0)


def arange(node: Node, accumulates: bool = True) -> None:
    """LiteRT adds the step again and again, so floats drift; without `accumulates` each is `start + i * step`."""
    operands, output = node.require(3), node.output
    output.require_dtype(np.int32, np.int64, np.float32, np.float64)
    for operand in operands:
        require_scalar(operand, output.dtype)
    start, limit, step = (operand.value.ravel()[0] for operand in operands)
    if not ((step > 0 and start <= limit) or (step < 0 and start >= limit)):
        raise ValueError(f"steps of {step} do not lead from {start} to {limit}")
    with np.errstate(all="ignore"):
        count = (
            np.ceil((limit - start) / step) if output.dtype.kind == "f" else -((int(start) - int(limit)) // int(step))
        )
        if not math.isfinite(count):
            raise ValueError(f"steps of {step} from {start} to {limit} have no end")
        output.resize((int(count),))
        steps = np.full(output.shape, step)
        steps[:1] = start
        values = (
            np.cumsum(steps, dtype=step.dtype) if accumulates else start + np.arange(count, dtype=step.dtype) * step
        )
    output.set_constant(values)


def one_hot(node: Node, axis: int) -> None:
    indices, depth, on, off = node.require(4)
    require_integers(indices)
    axis, output = positive_axis(axis, indices.ndim + 1), node.output
    require_scalar(on, output.dtype)
    output.resize((*indices.shape[:axis], integer(depth), *indices.shape[axis:]))
    fill(node, output, off)
    word = np.dtype(f"u{on.dtype.itemsize}" if on.dtype.itemsize <= 8 else on.dtype)
    args = on.flat.retyped(word), output.flat.retyped(word), output.shape[axis], math.prod(indices.shape[axis:])
    node.run(scatter.mark, indices.flat, *args)


def scatter_nd(node: Node) -> None:
    """Updates that meet add up."""
    indices, updates, sizes = node.require(3)
    require_integers(indices)
    updates.require_dtype(*_SUMMED)
    shape, output = tuple(integers(sizes)), node.output
    if not indices.ndim or indices.shape[-1] > len(shape):
        raise ValueError(f"the last axis of {indices!r} must hold coordinates in {list(shape)}")
    *rows, depth = indices.shape
    updates.require_shape((*rows, *shape[depth:]))
    output.require_dtype(updates.dtype)
    output.resize(shape)
    fill(node, output)
    if updates.size:
        args = np.array(shape[:depth], np.int64), output.flat, math.prod(rows), math.prod(shape[depth:])
        node.run(scatter.scatter_add, updates.flat, indices.flat, *args)


def sparse_to_dense(node: Node) -> None:
    indices, sizes, values, default = node.require(4)
    require_integers(indices)
    indices.require_rank(0, 1, 2)
    count, depth = indices.shape if indices.ndim == 2 else (indices.size, 1)
    output = node.output
    values.require_dtype(output.dtype)
    if values.ndim:
        values.require_shape((count,))
    output.resize(integers(sizes, depth))
    fill(node, output, default)
    args = np.array(output.shape, np.int64), target_bytes(output), count, values.dtype.itemsize
    node.run(scatter.scatter, source_bytes(values), indices.flat, *args)


def _diagonals(shape: Shape) -> Layout:
    *batch, height, width = shape
    return Layout((math.prod(batch), min(height, width)), (height * width, width + 1))


def matrix_diag(node: Node) -> None:
    (diagonal,) = node.require(1)
    if not diagonal.ndim:
        raise ValueError(f"{diagonal!r} must have an axis")
    node.output.require_dtype(diagonal.dtype)
    node.output.resize((*diagonal.shape, diagonal.shape[-1]))
    embed(node, diagonal, node.output, _diagonals(node.output.shape))


def matrix_set_diag(node: Node) -> None:
    x, diagonal = node.require(2)
    if x.ndim < 2:
        raise ValueError(f"{x!r} must have at least two axes")
    diagonal.require_shape((*x.shape[:-2], min(x.shape[-2:])))
    for tensor in (diagonal, node.output):
        tensor.require_dtype(x.dtype)
    node.output.resize(x.shape)
    node.copy(x, node.output)
    placed = _diagonals(x.shape)
    move(node, diagonal, Layout.dense(placed.shape), node.output, placed)


OPS = [
    define("FILL", fill_shape, 5, ANY),
    define("ZEROS_LIKE", zeros_like, 1, ANY),
    define("RANGE", arange, 2, "float32, int32, int64"),
    define("ONE_HOT", lambda node: one_hot(node, node.options["axis"]), 1, "any number"),
    define("SCATTER_ND", scatter_nd, 1, "float32, float64, integers, bool"),
    define("SPARSE_TO_DENSE", sparse_to_dense, 3, "any number"),
    define("MATRIX_DIAG", matrix_diag, 1, ANY),
    define("MATRIX_SET_DIAG", matrix_set_diag, 1, ANY),
]
