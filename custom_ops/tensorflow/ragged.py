"""Ops that make, pick from and convert ragged tensors."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ...builtin_ops.elementwise.common import broadcast_shape
from ...builtin_ops.movement.operands import ANY, require_scalar
from ...jit import Array
from ...opkit import Node, Tensor, define
from ..budget import Budget
from .ragged_values import INDEX, coordinates, dynamic_results, operands, require_types, require_within, row_lengths

_NUMBERS = "INT32 INT64 FLOAT32 FLOAT64"


def _levels(splits: Sequence[Tensor], values: Tensor) -> list[Array]:
    """The lengths of the rows at each level, from the outside in."""
    require_types(splits, *[INDEX] * len(splits))
    if not (splits and values.ndim):
        raise ValueError(f"{values!r} must have an axis, and row splits for it")
    return list(map(row_lengths, splits, [*(inner.size - 1 for inner in splits[1:]), values.shape[0]]))


def _indices(levels: Sequence[tuple[Array, Array]]) -> list[Array]:
    """Each value's index along each axis, from the `coordinates` of each level."""
    indices = list(levels[0])
    for rows, columns in levels[1:]:
        indices = [*(index[rows] for index in indices), columns]
    return indices


def _coordinates_by_ids(first_size: Tensor, ids: Sequence[Tensor], values: Tensor) -> list[tuple[Array, Array]]:
    levels, count = [], first_size.data.item()
    for tensor in ids:
        tensor.require_rank(1)
        rows = tensor.data
        if rows.size and not (rows[0] >= 0 and rows[-1] < count and (rows[1:] >= rows[:-1]).all()):
            raise ValueError(f"{tensor!r} must hold sorted row numbers below {count}")
        levels.append((rows, np.arange(rows.size) - rows.searchsorted(rows)))
        count = rows.size
    if values.shape[:1] != (count,):
        raise ValueError(f"{values!r} must have {count} rows")
    return levels


def _to_tensor(node: Node) -> None:
    shape, values, default, *partitions = node.require(max(len(node.inputs), 4))
    require_types([shape, *partitions, default, node.output], *[INDEX] * (1 + len(partitions)), *[values.type] * 2)
    kinds, output = node.options.get("row_partition_types"), node.output
    by_ids = len(partitions) > 1 and kinds == ("FIRST_DIM_SIZE", *["VALUE_ROWIDS"] * (len(partitions) - 1))
    if not (by_ids or kinds == ("ROW_SPLITS",) * len(partitions)):
        raise ValueError(f"row_partition_types is {kinds!r}; it must be ROW_SPLITS, or FIRST_DIM_SIZE and VALUE_ROWIDS")
    if by_ids:
        partitions[0].require_rank(0)
    pairs = zip(default.shape[::-1], values.shape[::-1])
    if default.ndim >= max(values.ndim, 1) or any(size not in (1, wanted) for size, wanted in pairs):
        raise ValueError(f"{default!r} does not fit a row of {values!r}")
    output.set_dynamic()

    def fill() -> None:
        if by_ids:
            count, levels = partitions[0].data.item(), _coordinates_by_ids(partitions[0], partitions[1:], values)
        else:
            count, levels = partitions[0].size - 1, list(map(coordinates, _levels(partitions, values)))
        bounds = [count, *(columns.max(initial=-1) + 1 for _, columns in levels), *values.shape[1:]]
        wanted = shape.data.ravel().tolist() if shape.ndim else [shape.data.item()] * len(bounds)
        sizes = [bound if size == -1 else size for size, bound in zip(wanted, bounds)]
        if len(wanted) != len(bounds) or tuple(sizes[len(levels) + 1 :]) != values.shape[1:]:
            raise ValueError(f"the shape {wanted} does not fit {values!r} in {len(levels)} levels of rows")
        output.resize(sizes)
        indices = _indices(levels)
        fits = np.all([index < size for index, size in zip(indices, sizes)], 0)
        output.data[...] = np.broadcast_to(default.data, values.shape[1:])
        output.data[tuple(index[fits] for index in indices)] = values.data[fits]

    node.run_python(fill)


def _to_sparse(node: Node) -> None:
    *splits, values = node.require(max(len(node.inputs), 2), outputs=3)
    require_types(node.outputs, "INT64", values.type, "INT64")

    def convert() -> tuple[Array, Array, list[int]]:
        levels, inner = _levels(splits, values), values.shape[1:]
        node.outputs[0].resize((values.size, len(levels) + values.ndim))
        rows, *within = np.indices(values.shape).reshape(values.ndim, values.size)
        outer = [index[rows] for index in _indices(list(map(coordinates, levels)))]
        shape = [levels[0].size, *(lengths.max(initial=0) for lengths in levels), *inner]
        return np.stack([*outer, *within], 1), values.data.ravel(), shape

    dynamic_results(node, convert)


def _splits(lengths: Array) -> Array:
    return np.concatenate([[0], lengths.cumsum()])


def _range(node: Node) -> None:
    first = node.require(3, outputs=2)[0]
    require_types([first], _NUMBERS)
    inputs = operands(node, [first.type] * 3, [INDEX, first.type])
    for tensor in inputs:
        tensor.require_rank(0, 1)
    broadcast_shape(inputs)

    @np.errstate(all="ignore")
    def count() -> tuple[Array, Array]:
        starts, limits, steps = np.broadcast_arrays(*(np.atleast_1d(tensor.data) for tensor in inputs))
        if not steps.all():
            raise ValueError("a range has no end: its step is 0")
        if first.dtype.kind == "f":
            lengths = np.maximum(np.ceil((limits - starts) / steps), 0)
        else:  # Python's integers neither round nor overflow
            lengths = np.maximum(-((starts.astype(object) - limits) // steps), 0)
        if not math.isfinite(total := lengths.sum(dtype=np.float64)):
            raise ValueError("a range has no end: a value is not finite")
        node.outputs[1].resize([int(total)])
        rows, columns = coordinates(lengths.astype(np.int64))
        return _splits(lengths.astype(np.int64)), starts[rows] + columns * steps[rows]

    dynamic_results(node, count)


def _gather(node: Node) -> None:
    *splits, values, indices = node.require(max(len(node.inputs), 3), outputs=None)
    count = len(splits) + indices.ndim - 1
    require_types([indices, *node.outputs], INDEX, *[INDEX] * count, values.type)

    def gather() -> list[Any]:
        levels, picked, budget = _levels(splits, values), indices.data.ravel(), Budget(node, "rows")
        require_within(indices, picked, levels[0].size)
        results = [np.arange(math.prod(indices.shape[:at]) + 1) * indices.shape[at] for at in range(1, indices.ndim)]
        for tensor, lengths in zip(splits, levels):
            results.append(_splits(lengths[picked]))
            budget.spend(8 * int(results[-1][-1]))
            rows, columns = coordinates(lengths[picked])
            picked = tensor.data[picked][rows] + columns
        node.outputs[-1].resize((picked.size, *values.shape[1:]))
        return [*results[len(results) - count :], values.data[picked]]

    dynamic_results(node, gather)


def _round_robin(gives_masks: bool, node: Node) -> None:
    """The inputs are a length, and the values and then the splits of several segments. Those take turns to fill it."""
    count = max(len(node.inputs) // 2, 1)
    most, *tensors = node.require(2 * count + 1, outputs=None)
    segments, splits = tensors[:count], tensors[count:]
    require_types([most, *splits], "INT32", *[INDEX] * count)
    require_types(node.outputs, *(["BOOL"] * count if gives_masks else [tensor.type for tensor in tensors]))
    require_scalar(most, np.int32)
    for values, ends in zip(segments, splits):
        values.require_rank(1)
        ends.require_shape(splits[0].shape)

    def trim() -> list[Array]:
        lengths = [row_lengths(ends, values.size) for values, ends in zip(segments, splits)]
        rows, columns = map(np.concatenate, zip(*map(coordinates, lengths)))
        is_kept = np.empty(rows.size, bool)
        is_kept[np.lexsort((columns, rows))] = coordinates(np.sum(lengths, 0))[1] < most.data.item()
        masks = np.split(is_kept, np.cumsum([values.size for values in segments[:-1]], dtype=np.int64))
        if gives_masks:
            return masks
        kept = [values.data[mask] for values, mask in zip(segments, masks)]
        return kept + [_splits(mask)[ends.data] for ends, mask in zip(splits, masks)]

    dynamic_results(node, trim)


OPS = [
    define("RaggedGather", _gather, types=ANY, native=False),
    define("RaggedRange", _range, types="float32, float64, int32, int64", native=False),
    define("RaggedTensorToSparse", _to_sparse, types=ANY, native=False),
    define("RaggedTensorToTensor", _to_tensor, types=ANY, native=False),
    define("TFText>RoundRobinGenerateMasks", partial(_round_robin, True), types=ANY, native=False),
    define("TFText>RoundRobinTrim", partial(_round_robin, False), types=ANY, native=False),
]
