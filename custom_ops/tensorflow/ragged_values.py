"""Ragged and sparse tensors, which travel as several plain ones, and the nodes whose results take those forms."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ...jit import Array
from ...opkit import Node, Tensor

INDEX = "INT32 INT64"


def require_types(tensors: Sequence[Tensor], *types: str) -> None:
    """Each of `types` lists the names that one tensor's type may have. A dtype cannot tell a string from a handle."""
    if len(tensors) != len(types):
        raise ValueError(f"it has {len(tensors)} tensors where it needs {len(types)}")
    for tensor, allowed in zip(tensors, types):
        if tensor.type not in allowed.split():
            raise ValueError(f"{tensor!r} is {tensor.type.lower()}; it must be {' or '.join(allowed.lower().split())}")


def operands(node: Node, inputs: Sequence[str], outputs: Sequence[str]) -> list[Tensor]:
    """The inputs of a node that has tensors of these types."""
    tensors = node.require(len(inputs), outputs=len(outputs))
    require_types([*tensors, *node.outputs], *inputs, *outputs)
    return tensors


def require_within(tensor: Tensor, indices: Array, rows: int) -> None:
    if indices.size and not 0 <= indices.min() <= indices.max() < rows:
        raise ValueError(f"{tensor!r} holds an index outside the {rows} rows")


def dynamic_results(node: Node, function: Callable[[], Iterable[Any]]) -> None:
    """`function` gives an array or a list for each output, of any shape."""
    for output in node.outputs:
        output.set_dynamic()

    def step() -> None:
        for output, values in zip(node.outputs, function(), strict=True):
            output.assign(np.asarray(values, output.dtype))

    node.run_python(step)


def flattened(rows: Iterable[Iterable[Any]]) -> list[Any]:
    return list(itertools.chain.from_iterable(rows))


def splits_of(rows: Iterable[Sequence[Any]]) -> list[int]:
    return list(itertools.accumulate(map(len, rows), initial=0))


def row_lengths(splits: Tensor, count: int) -> Array:
    """Checks that the rows cover `count` values."""
    ends = splits.data
    if ends.ndim != 1 or not ends.size or ends[0] != 0 or ends[-1] != count or (ends[1:] < ends[:-1]).any():
        raise ValueError(f"{splits!r} must be row splits that rise from 0 to {count}")
    return np.diff(ends).astype(np.int64)


def rows_of(values: Tensor, splits: Tensor) -> list[list[Any]]:
    row_lengths(splits, values.size)
    items = values.data.ravel().tolist()
    return [items[start:stop] for start, stop in itertools.pairwise(splits.data.tolist())]


def coordinates(lengths: Array) -> tuple[Array, Array]:
    """The row and the column of each value in rows of these lengths."""
    rows = np.arange(lengths.size).repeat(lengths)
    return rows, np.arange(rows.size) - (lengths.cumsum() - lengths)[rows]


def sparse_matrix(rows: Sequence[Sequence[Any]]) -> tuple[Array, list[Any], list[int]]:
    """Its indices, values and shape."""
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    return np.stack(coordinates(lengths), 1), flattened(rows), [len(rows), lengths.max(initial=0)]
