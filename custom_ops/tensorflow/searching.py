"""Where values belong in sorted rows, which is what `tf.searchsorted` converts to."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...builtin_ops.movement.copies import fill
from ...jit import LANES, Vector, ceil_div
from ...kernels.ranking.bisection import bisect
from ...opkit import Node, define
from ...opkit.widening import widening
from .composing import COMPUTED_TYPES


def _is_less(item: Vector, value: Vector) -> Vector:
    return item < value


def _is_not_greater(item: Vector, value: Vector) -> Vector:
    return ~(value < item)


def _search(is_before: Callable[[Vector, Vector], Vector], node: Node) -> None:
    (rows, values), output = node.require(2), node.output
    rows.require_dtype(*COMPUTED_TYPES)
    values.require_dtype(rows.dtype)
    for tensor in (rows, values):
        tensor.require_rank(2)
    (batch, size), width = rows.shape, values.shape[1]
    values.require_shape((batch, width))
    output.require_dtype(np.int64, *[np.int32] * (size < 2**31))
    output.resize(values.shape)
    if not (rows.size and values.size):
        return fill(node, output)
    arguments = rows.flat, values.flat, output.flat, size, size.bit_length(), width
    node.run_parallel(
        bisect(is_before), batch * ceil_div(width, LANES), *arguments, cycles=3 * values.size * size.bit_length()
    )


OPS = [
    define(name, widening(partial(_search, is_before)), types="float16, float32, float64, integers")
    for name, is_before in (("LowerBound", _is_less), ("UpperBound", _is_not_greater))
]
