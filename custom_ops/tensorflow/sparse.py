"""The ops with which a sparse feature looks up its embeddings."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...builtin_ops.movement.operands import ANY, integer
from ...jit import Array
from ...opkit import Node, Tensor, define
from ..budget import Budget
from .in_numpy import widened
from .ragged_values import INDEX, dynamic_results, operands, require_within

_FLOATS = "FLOAT16 BFLOAT16 FLOAT32 FLOAT64"


def _require_sparse(indices: Tensor, shape: Tensor) -> None:
    indices.require_rank(2)
    shape.require_shape(indices.shape[1:])
    if not shape.size:
        raise ValueError(f"{shape!r} must hold a size")


def _reshape(node: Node) -> None:
    indices, old, new = operands(node, ["INT64"] * 3, ["INT64"] * 2)
    _require_sparse(indices, old)
    new.require_rank(1)
    if max(old.size, new.size) > 31:
        raise ValueError("a sparse tensor may have at most 31 axes")

    def reshape() -> tuple[Array, list[int]]:
        before, wanted = old.data.tolist(), new.data.tolist()
        total, known = math.prod(before), math.prod(size for size in wanted if size != -1)
        after = [total // known if size == -1 and known else size for size in wanted]
        if wanted.count(-1) > 1 or min(before + after) < 0 or math.prod(after) != total:
            raise ValueError(f"a sparse tensor of the shape {before} cannot become {wanted}")
        if total >> 63:
            raise ValueError(f"the shape {before} has more places than int64 can count")
        node.outputs[0].resize((indices.shape[0], new.size))
        if not (indices.size and after):
            return node.outputs[0].data, after
        if ((indices.data < 0) | (indices.data >= old.data)).any():
            raise ValueError(f"{indices!r} holds an index outside the shape {before}")
        return np.stack(np.unravel_index(np.ravel_multi_index(tuple(indices.data.T), before), after), 1), after

    dynamic_results(node, reshape)


def _fill_empty_rows(node: Node) -> None:
    kind = node.require(4, outputs=4)[1].type
    indices, values, shape, default = operands(node, ["INT64", kind] * 2, ["INT64", kind, "BOOL", "INT64"])
    _require_sparse(indices, shape)
    values.require_shape(indices.shape[:1])
    default.require_rank(0)

    def fill() -> list[Array]:
        count, rows = int(shape.data[0]), indices.data[:, 0]
        require_within(indices, rows, count)
        node.outputs[0].resize((count, shape.size))  # the least that it will need
        is_empty = np.bincount(rows, minlength=count) == 0
        added = np.zeros((is_empty.sum(), shape.size), np.int64)
        added[:, 0] = np.flatnonzero(is_empty)
        places = np.concatenate([indices.data, added])
        order = places[:, 0].argsort(kind="stable")
        filled = np.concatenate([values.data, default.data.repeat(len(added))])
        return [places[order], filled[order], is_empty, order.argsort()[: rows.size]]

    dynamic_results(node, fill)


def _fold_segments(divisor: Callable[[Array], Any], is_counted: bool, node: Node) -> None:
    data, indices, segments, *counts = operands(node, [_FLOATS] + [INDEX] * (2 + is_counted), [_FLOATS])
    node.output.require_dtype(data.dtype)
    indices.require_rank(1)
    segments.require_shape(indices.shape)
    if not data.ndim:
        raise ValueError(f"{data!r} must have an axis")
    given = list(map(integer, counts))

    @np.errstate(all="ignore")
    def fold() -> list[Array]:
        ids = segments.data
        count = given[0] if given else int(ids.max(initial=-1)) + 1
        require_within(indices, indices.data, data.shape[0])
        require_within(segments, ids, count)
        if (ids[1:] < ids[:-1]).any():
            raise ValueError(f"{segments!r} must be sorted")
        node.output.resize((count, *data.shape[1:]))
        Budget(node, "rows").spend(indices.size * data.data[:1].nbytes)
        rows, results = widened(data.data[indices.data]), np.zeros(node.output.shape, data.dtype)
        used, starts, sizes = np.unique(ids, return_index=True, return_counts=True)
        if ids.size:
            results[used] = (np.add.reduceat(rows, starts).T / divisor(sizes.astype(rows.dtype))).T
        return [results]

    dynamic_results(node, fold)


_DIVISORS: dict[str, Callable[[Array], Any]] = {"Mean": np.asarray, "SqrtN": np.sqrt, "Sum": np.ones_like}
OPS = [
    define("SparseFillEmptyRows", _fill_empty_rows, types=ANY, native=False),
    define("SparseReshape", _reshape, types="int64", native=False),
    *(
        define(f"SparseSegment{fold}{end}", partial(_fold_segments, divisor, bool(end)), types="floats", native=False)
        for fold, divisor in _DIVISORS.items()
        for end in ("", "WithNumSegments")
    ),
]
