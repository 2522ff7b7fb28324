"""Counts of each integer, in all of a tensor or in each of its rows."""

from collections.abc import Callable

import numpy as np

from ...builtin_ops.movement.operands import integer
from ...jit import Array, Shape
from ...opkit import Node, Tensor, define
from ..attributes import flag
from .ragged_values import INDEX, operands, require_within, row_lengths

_COUNTS = "INT32 INT64 FLOAT32 FLOAT64"


def _bind(node: Node, values: Tensor, size: Tensor, weights: Tensor, outer: Shape, rows: Callable[[], Array]) -> None:
    """`outer` is empty or holds the number of rows, and then `rows` gives each value's."""
    output, bins, is_binary = node.output, integer(size), flag(node.options, "binary_output")
    output.require_dtype(weights.dtype)
    if weights.size:
        weights.require_shape(values.shape)
    output.resize((*outer, bins))

    def count() -> None:
        numbers = values.data.ravel()
        if numbers.min(initial=0) < 0:
            raise ValueError(f"{values!r} holds a negative value")
        fits = numbers < bins
        places, totals = (rows() * bins + numbers if outer else numbers)[fits], output.data.reshape(-1)
        totals.fill(0)
        if is_binary:
            totals[places] = 1
        else:
            np.add.at(totals, places, weights.data.ravel()[fits] if weights.size else totals.dtype.type(1))

    node.run_python(count)


def _dense(by_rows: bool, node: Node) -> None:
    values, size, weights = operands(node, [INDEX, INDEX, _COUNTS], [_COUNTS])
    if by_rows:
        values.require_rank(0, 1, 2)
    outer = values.shape[:-1] if by_rows else ()
    _bind(node, values, size, weights, outer, lambda: np.arange(values.shape[0]).repeat(values.shape[1]))


def _ragged(node: Node) -> None:
    splits, values, size, weights = operands(node, [INDEX, INDEX, INDEX, _COUNTS], [_COUNTS])
    count = max(splits.size - 1, 0)
    _bind(node, values, size, weights, (count,), lambda: np.arange(count).repeat(row_lengths(splits, values.size)))


def _sparse(node: Node) -> None:
    indices, values, shape, size, weights = operands(node, ["INT64", INDEX, "INT64", INDEX, _COUNTS], [_COUNTS])
    indices.require_shape((values.size, shape.size))
    count = int(shape.value.flat[0]) if shape.size > 1 else 0

    def rows() -> Array:
        require_within(indices, indices.data[:, 0], count)
        return indices.data[:, 0]

    _bind(node, values, size, weights, (count,) if shape.size > 1 else (), rows)


_TYPES = "float32, float64, int32, int64"
OPS = [
    define("Bincount", lambda node: _dense(False, node), types=_TYPES, native=False),
    define("DenseBincount", lambda node: _dense(True, node), types=_TYPES, native=False),
    define("RaggedBincount", _ragged, types=_TYPES, native=False),
    define("SparseBincount", _sparse, types=_TYPES, native=False),
]
