"""Reductions, running totals and rankings. Types that the kernels lack go to NumPy."""

import math
from collections.abc import Iterable
from functools import partial

import numpy as np

from ...builtin_ops import ranking
from ...builtin_ops.elementwise.common import BOOLS, FLOATS, NUMBERS, REALS, require_family
from ...builtin_ops.movement.operands import integer, integers
from ...builtin_ops.reductions import reduction, scan, segments
from ...builtin_ops.reductions.reduction import resolve_axis
from ...jit import Array
from ...kernels.reductions.folds import greatest, least
from ...opkit import Node, Tensor, define
from ..attributes import flag
from .in_numpy import in_numpy, widened

_NATIVE = (np.float32, np.float64, np.int8, np.uint8, np.int16, np.int32, np.int64, np.bool_)
_UFUNCS: dict[str, np.ufunc] = {
    "sum": np.add,
    "product": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "log_sum": np.logaddexp,
}


def _reduced(operation: str, axes: tuple[int, ...], keep_dims: bool, values: Array) -> Array:
    values = widened(values)
    if operation == "mean":
        total, count = values.sum(axes, keepdims=keep_dims), math.prod(values.shape[axis] for axis in axes)
        return np.asarray(total // total.dtype.type(count) if values.dtype.kind == "u" else total / count)
    initial = _UFUNCS[operation].identity
    if initial is None:
        initial = (least if operation == "max" else greatest)(values.dtype)
    return np.asarray(_UFUNCS[operation].reduce(values, axes, keepdims=keep_dims, initial=initial))


def reduce(node: Node, operation: str, x: Tensor, axes: Iterable[int], keep_dims: bool) -> None:
    is_extreme = operation in ("max", "min")
    require_family(x, REALS + BOOLS if is_extreme else NUMBERS)
    node.output.require_dtype(x.dtype)
    if x.dtype in _NATIVE:
        fold = f"{operation}_or_nan" if is_extreme and x.dtype.kind == "f" else operation
        return reduction.reduce(node, fold, x, node.output, axes, keep_dims)
    gone = {resolve_axis(axis, x) for axis in axes}
    shape = (1 if axis in gone else size for axis, size in enumerate(x.shape) if keep_dims or axis not in gone)
    in_numpy(node, shape, partial(_reduced, operation, tuple(gone), keep_dims), x)


def _reduce(operation: str, families: str, node: Node) -> None:
    x, axes = node.require(2)
    require_family(x, families)
    reduce(node, operation, x, integers(axes), flag(node.options, "keep_dims"))


def _position(operation: str, node: Node) -> None:
    x, listed = node.require(2)
    require_family(x, REALS + BOOLS)
    axis = resolve_axis(integer(listed), x)
    if x.dtype in _NATIVE and x.dtype.itemsize <= 4:
        return reduction.arg_reduce(node, operation, x, node.output, axis)
    node.output.require_dtype(np.int32, np.int64)
    if not x.shape[axis]:
        raise ValueError(f"axis {axis} of {x!r} is empty")
    find = partial(np.argmax if operation == "arg_max" else np.argmin, axis=axis)
    in_numpy(node, x.shape[:axis] + x.shape[axis + 1 :], lambda values: find(widened(values)), x)


def _running(operation: str, node: Node) -> None:
    x, listed = node.require(2)
    require_family(x, FLOATS if operation == "log_sum" else NUMBERS)
    exclusive, reverse = flag(node.options, "exclusive"), flag(node.options, "reverse")
    if x.dtype in _NATIVE and operation != "log_sum":
        return scan.scan(node, operation, x, node.output, listed, exclusive, reverse)
    node.output.require_dtype(x.dtype)
    axis, ufunc, order = resolve_axis(integer(listed), x), _UFUNCS[operation], slice(None, None, -1 if reverse else 1)

    def totals(values: Array) -> Array:
        rows = ufunc.accumulate(widened(values).swapaxes(0, axis)[order])
        if exclusive:
            rows = np.concatenate([np.full_like(rows[:1], ufunc.identity), rows[:-1]])
        return rows[order].swapaxes(0, axis)

    in_numpy(node, x.shape, totals, x)


def _top_k(node: Node) -> None:
    x, count = node.require(2, outputs=2)
    k, (values, positions) = integer(count), node.outputs
    require_family(x, REALS)
    if x.dtype in _NATIVE and x.dtype != np.float64:
        return ranking.top_k(node, x, k, values, positions)
    values.require_dtype(x.dtype)
    positions.require_dtype(np.int32, np.int64)
    if not x.ndim or not 0 <= k <= x.shape[-1]:
        raise ValueError(f"cannot take {k} values from the last axis of {x!r}")
    for output in node.outputs:
        output.resize((*x.shape[:-1], k))

    def step() -> None:
        falling = ~x.data if x.dtype.kind == "u" else -widened(x.data)
        positions.data[...] = np.argsort(falling, kind="stable")[..., :k]
        values.assign(np.take_along_axis(x.data, positions.data, -1))

    node.run_python(step)


def _segment_sum(node: Node) -> None:
    """Unlike the builtin's, the ids may skip segments."""
    x, ids = node.require(2)
    ids.require_dtype(np.int32, np.int64)
    ids.require_rank(1)
    values = ids.value
    if (values < 0).any() or (values[1:] < values[:-1]).any():
        raise ValueError(f"the ids in {ids!r} must be sorted, and not negative")
    segments.reduce_segments(node, "sum", x, ids, node.output, int(values.max(initial=-1)) + 1)


_REALS = "float32, float64, signed integers, uint8; other floats and integers in NumPy"
_NUMBERS = "float32, float64, signed integers, uint8; other floats, integers and complex in NumPy"
_NARROW = "float32, int8, uint8, int16, int32; other floats and integers in NumPy"
OPS = [
    define("All", partial(_reduce, "min", BOOLS), types="bool"),
    define("Any", partial(_reduce, "max", BOOLS), types="bool"),
    define("ArgMax", partial(_position, "arg_max"), types=_NARROW),
    define("ArgMin", partial(_position, "arg_min"), types=_NARROW),
    define("Cumprod", partial(_running, "product"), types=_NUMBERS),
    define("Cumsum", partial(_running, "sum"), types=_NUMBERS),
    define("CumulativeLogsumexp", partial(_running, "log_sum"), types="floats", native=False),
    define("Max", partial(_reduce, "max", REALS), types=_REALS),
    define("Mean", partial(_reduce, "mean", NUMBERS), types=_NUMBERS),
    define("Min", partial(_reduce, "min", REALS), types=_REALS),
    define("Prod", partial(_reduce, "product", NUMBERS), types=_NUMBERS),
    define("SegmentSum", _segment_sum, types="float32, float64, int32, int64"),
    define("Sum", partial(_reduce, "sum", NUMBERS), types=_NUMBERS),
    define("TopKV2", _top_k, types="float32, signed integers, uint8; other floats and integers in NumPy"),
]
