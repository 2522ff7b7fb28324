"""SEGMENT_SUM and the unsorted segment reductions."""

import functools
import math

import numpy as np

from ...jit import LANES
from ...kernels.reductions.folds import FOLDS
from ...kernels.reductions.segments import fold_segments
from ...opkit import Node, Output, Tensor, define
from .reduction import single_integer


def reduce_segments(node: Node, operation: str, x: Tensor, ids: Tensor, output: Output, segments: int) -> None:
    """Size the output and bind a "sum", "product", "max" or "min" of the slices of `x` that share an id."""
    x.require_dtype(np.float32, np.float64, np.int32, np.int64)
    ids.require_dtype(np.int32, np.int64)
    output.require_dtype(x.dtype)
    if x.shape[: ids.ndim] != ids.shape:
        raise ValueError(f"the shape of {x!r} must begin with that of {ids!r}")
    if segments < 0:
        raise ValueError(f"the number of segments is {segments}; it must not be negative")
    output.resize((segments, *x.shape[ids.ndim :]))
    width = math.prod(x.shape[ids.ndim :])
    initial = np.nan_to_num(x.dtype.type(FOLDS[operation].identity(x.dtype)))  # an empty segment is finite
    # Every thread reads every id, which pays only for wide rows.
    kernel, cycles = fold_segments(operation, width < 8), x.size / 4 if width >= 4 * LANES else 0
    node.run_parallel(kernel, max(segments, 1), x.flat, ids.flat, output.flat, segments, width, initial, cycles=cycles)


def _prepare_sorted(node: Node) -> None:
    x, ids = node.require(2)
    ids.require_dtype(np.int32, np.int64)
    ids.require_rank(1)
    rises = np.diff(ids.value.astype(np.int64), prepend=-1)
    if rises.size and (rises[0] != 1 or rises.min() < 0 or rises.max() > 1):
        raise ValueError(f"the ids in {ids!r} must start at 0 and rise by at most 1 at a time")
    reduce_segments(node, "sum", x, ids, node.output, int(rises.sum()))


def _prepare_unsorted(operation: str, node: Node) -> None:
    x, ids, segments = node.require(3)
    reduce_segments(node, operation, x, ids, node.output, single_integer(segments))


_TYPES = "float32, float64, int32, int64"
OPS = [
    define("SEGMENT_SUM", _prepare_sorted, 1, _TYPES),
    define("UNSORTED_SEGMENT_SUM", functools.partial(_prepare_unsorted, "sum"), 1, _TYPES),
    define("UNSORTED_SEGMENT_PROD", functools.partial(_prepare_unsorted, "product"), 1, _TYPES),
    define("UNSORTED_SEGMENT_MAX", functools.partial(_prepare_unsorted, "max"), 1, _TYPES),
    define("UNSORTED_SEGMENT_MIN", functools.partial(_prepare_unsorted, "min"), 1, _TYPES),
]
