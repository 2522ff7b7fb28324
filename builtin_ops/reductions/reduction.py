"""Sums, means, products and extremes over any set of axes, and the positions of extremes."""

import functools
import math
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...ir import Reduce
from ...ir.values import nonzero_scale, scale_or_zero
from ...jit import LANES, Array, Shape, View, ceil_div
from ...kernels.maths.multipliers import MOST_MULTIPLIER, fixed_point_multiplier
from ...kernels.reductions.folds import FOLDS, Position, Quotient, Requantized, position_bits
from ...kernels.reductions.reduction import RealProduct, quantized_product
from ...opkit import Node, Output, Tensor, define, describe, value_of
from ...opkit.widening import widening

_SMALL_INTEGERS = (np.int8, np.uint8, np.int16)
_NUMBERS = (np.float32, np.float64, *_SMALL_INTEGERS, np.int32, np.int64)


def resolve_axis(axis: int, x: Tensor) -> int:
    if not -x.ndim <= axis < x.ndim:
        raise ValueError(f"{x!r} has no axis {axis}")
    return int(axis) % x.ndim


def split_at(shape: Shape, axis: int) -> tuple[int, int, int]:
    """The shape as `[outer, length, inner]` around one axis."""
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def foldable(tensor: Tensor) -> View:
    """The flat data, with bools as bytes, on which "max" and "min" are any and all."""
    return tensor.flat.retyped(np.uint8) if tensor.dtype == np.bool_ else tensor.flat


def fold(
    node: Node, operation: str, x: Tensor, output: Output, axes: Collection[int], total: DTypeLike, epilogue: Any
) -> None:
    """Describe the fold of an input that is not empty over resolved axes, into an output that has its size."""
    describe(node, Reduce(operation, value_of(x), value_of(output), tuple(sorted(axes)), np.dtype(total), epilogue))


def _size_output(x: Tensor, output: Output, axes: Iterable[int], keep_dims: bool) -> tuple[set[int], int]:
    """The resolved axes, and how many values go into each result."""
    output.require_dtype(x.dtype)
    resolved = {resolve_axis(axis, x) for axis in axes}
    output.resize(1 if at in resolved else size for at, size in enumerate(x.shape) if keep_dims or at not in resolved)
    return resolved, math.prod(x.shape[axis] for axis in resolved)


def _fill(output: Output, value: float) -> None:
    output.set_constant(np.full(output.shape, value, output.dtype))


def reduce(
    node: Node, operation: str, x: Tensor, output: Output, axes: Iterable[int], keep_dims: bool, empty: Any = None
) -> None:
    """Size the output and bind a reduction of the stored values, whatever their quantization.

    `operation` is "mean", "sum", "product", "max", "min", "max_or_nan" or "min_or_nan". Integers wrap.
    The result for no values is `empty`, or else the operation's identity.
    """
    x.require_dtype(*_NUMBERS, *([np.bool_] if operation in ("max", "min") else []))
    resolved, count = _size_output(x, output, axes, keep_dims)
    dtype = foldable(x).dtype
    if not x.size:
        no_mean = math.nan if dtype.kind == "f" else 0
        identity = no_mean if operation == "mean" else FOLDS[operation].identity(dtype)
        _fill(output, identity if empty is None else empty)
    elif count == 1:
        node.alias(x, output, output.shape)
    elif operation == "mean":
        fold(node, "sum", x, output, resolved, dtype if dtype.kind == "f" else np.int64, Quotient(count))
    else:
        fold(node, operation, x, output, resolved, dtype, None)


def sum_type(dtype: np.dtype[Any], count: int) -> np.dtype[Any]:
    """A type that holds the sum of `count` floats or quantized values."""
    return dtype if dtype.kind == "f" else np.dtype(np.int32 if count << 8 * dtype.itemsize < 2**31 else np.int64)


def _quantized_sum(node: Node, x: Tensor, axes: Iterable[int], keep_dims: bool, is_mean: bool) -> None:
    output = node.output
    resolved, count = _size_output(x, output, axes, keep_dims)
    ratio = scale_or_zero(x) / nonzero_scale(output)
    multiplier, shift = map(int, fixed_point_multiplier(ratio))
    if not x.size:
        return _fill(output, 0 if is_mean else output.zero_point)
    if is_mean and ratio > MOST_MULTIPLIER:
        multiplier, shift = map(int, fixed_point_multiplier(ratio / count))
    elif is_mean:
        # The division goes into the multiplier, which keeps as many bits as the shift can make up for.
        bits = min(count.bit_length() - 1, 32, 31 + shift)
        multiplier, shift = (multiplier << bits) // count, shift - bits
    epilogue = Requantized(-x.zero_point * count, np.int32(multiplier), np.int32(shift), output.zero_point)
    fold(node, "sum", x, output, resolved, sum_type(x.dtype, count), epilogue)


def _offsets(shape: Shape, axes: Iterable[int]) -> Array:
    """The flat positions that the axes run through, in order."""
    offsets = np.zeros(1, np.int64)
    for axis in sorted(axes):
        offsets = np.add.outer(offsets, np.arange(shape[axis]) * math.prod(shape[axis + 1 :])).ravel()
    return offsets


def _quantized_product(node: Node, x: Tensor, axes: Iterable[int], keep_dims: bool) -> None:
    x.require_dtype(np.int8, np.int16)
    output = node.output
    resolved, count = _size_output(x, output, axes, keep_dims)
    if not x.size:
        return _fill(output, min(round(1 / nonzero_scale(output)) + output.zero_point, np.iinfo(x.dtype).max))
    step_scale = scale_or_zero(x) / scale_or_zero(output) ** (1 / count) if scale_or_zero(output) else math.inf
    how: Requantized | RealProduct
    if step_scale < 2**7:
        how = Requantized(-x.zero_point, *fixed_point_multiplier(step_scale), output.zero_point)
    else:
        how = RealProduct(-x.zero_point, scale_or_zero(x), nonzero_scale(output), output.zero_point)
    tables = _offsets(x.shape, set(range(x.ndim)) - resolved), _offsets(x.shape, resolved)
    tiles = ceil_div(output.size, LANES)
    node.run_parallel(quantized_product, tiles, x.flat, output.flat, *tables, how, cycles=2 * x.size)


def _operands(node: Node) -> tuple[Tensor, list[int], bool]:
    x, axes = node.require(2)
    axes.require_dtype(np.int32, np.int64)
    return x, sorted(set(axes.value.ravel().tolist())) if x.ndim else [], node.options["keep_dims"]


def _prepare_arithmetic(operation: str, node: Node) -> None:
    x, axes, keep_dims = _operands(node)
    if x.dtype == np.bool_ and operation != "mean":
        reduce(node, "max" if operation == "sum" else "min", x, node.output, axes, keep_dims)
    elif x.dtype not in _SMALL_INTEGERS or x.quantization is None:
        reduce(node, operation, x, node.output, axes, keep_dims)
    elif operation == "product":
        _quantized_product(node, x, axes, keep_dims)
    else:
        _quantized_sum(node, x, axes, keep_dims, operation == "mean")


def _prepare_extreme(operation: str, node: Node) -> None:
    """As in a max pool, a quantized result keeps its level whatever the output's scale."""
    x, axes, keep_dims = _operands(node)
    empty = None
    if x.dtype in (np.float32, np.float64):
        empty = np.finfo(x.dtype).min if operation == "max" else np.finfo(x.dtype).max
    reduce(node, operation, x, node.output, axes, keep_dims, empty)


def _prepare_logical(operation: str, node: Node) -> None:
    x, axes, keep_dims = _operands(node)
    x.require_dtype(np.bool_)
    reduce(node, operation, x, node.output, axes, keep_dims)


def arg_reduce(node: Node, operation: str, x: Tensor, output: Output, axis: int) -> None:
    """Size the output and bind "arg_max" or "arg_min". The first of equal values wins, and NaN never does."""
    x.require_dtype(np.float32, *_SMALL_INTEGERS, np.int32, np.bool_)
    output.require_dtype(np.int32, np.int64)
    axis = resolve_axis(axis, x)
    length = x.shape[axis]
    if not 0 < length < 2**31:
        raise ValueError(f"axis {axis} of {x!r} must hold at least 1 value, and fewer than 2^31")
    output.resize(x.shape[:axis] + x.shape[axis + 1 :])
    is_short = x.dtype.itemsize == 1 and length < 1 << position_bits(np.dtype(np.int32))
    if x.size:
        key = np.dtype(np.int32 if is_short else np.int64)
        fold(node, operation, x, output, [axis], key, Position())


def single_integer(tensor: Tensor) -> int:
    tensor.require_dtype(np.int16, np.int32, np.int64)
    if tensor.size != 1:
        raise ValueError(f"{tensor!r} must hold one value")
    return int(tensor.value.item())


def _prepare_position(operation: str, node: Node) -> None:
    x, axis = node.require(2)
    arg_reduce(node, operation, x, node.output, single_integer(axis))


_TYPES = "float16, float32, float64, int8, uint8, int16, int32, int64"
_RANKED_TYPES = "float32, int8, uint8, int16, int32, bool"
OPS = [
    define("SUM", widening(functools.partial(_prepare_arithmetic, "sum")), 2, f"{_TYPES}, bool"),
    define("MEAN", widening(functools.partial(_prepare_arithmetic, "mean")), 3, _TYPES),
    define("REDUCE_PROD", widening(functools.partial(_prepare_arithmetic, "product")), 2, f"{_TYPES}, bool"),
    define("REDUCE_MAX", widening(functools.partial(_prepare_extreme, "max")), 3, f"{_TYPES}, bool"),
    define("REDUCE_MIN", widening(functools.partial(_prepare_extreme, "min")), 3, f"{_TYPES}, bool"),
    define("REDUCE_ANY", functools.partial(_prepare_logical, "max"), 1, "bool"),
    define("REDUCE_ALL", functools.partial(_prepare_logical, "min"), 1, "bool"),
    define("ARG_MAX", functools.partial(_prepare_position, "arg_max"), 3, _RANKED_TYPES),
    define("ARG_MIN", functools.partial(_prepare_position, "arg_min"), 3, _RANKED_TYPES),
]
