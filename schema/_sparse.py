"""Sparse constants: a tree with one level for each dimension, and one more for each dimension cut into blocks."""

import math
from dataclasses import dataclass

import numpy as np

from ._types import Array

DENSE = 0
COMPRESSED = 1


@dataclass(frozen=True, slots=True, eq=False)
class SparseDimension:
    """One level. Format 0 keeps all `dense_size` children; in format 1, `segments` divides `indices` among parents."""

    format: int
    dense_size: int = 0
    segments: Array | None = None
    indices: Array | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Sparsity:
    """How a sparse constant is stored."""

    traversal_order: tuple[int, ...]
    block_map: tuple[int, ...]
    dimensions: tuple[SparseDimension, ...]


def stored_count(shape: tuple[int, ...], sparsity: Sparsity) -> int:
    """How many values the tensor stores. Raises ValueError unless every one has a place in `shape`."""
    count = 1
    for number, (level, (size, _)) in enumerate(zip(sparsity.dimensions, _levels(shape, sparsity))):
        if level.format == DENSE:
            if level.dense_size != size:
                raise ValueError(f"sparse level {number} has size {level.dense_size} where the shape needs {size}")
            count *= size
            continue
        segments, indices = level.segments, level.indices
        if level.format != COMPRESSED or segments is None or indices is None:
            raise ValueError(f"sparse level {number} is neither dense nor has segments and indices")
        in_order = len(segments) == count + 1 and segments[0] == 0 and (segments[1:] >= segments[:-1]).all()
        if not in_order or segments[-1] != len(indices):
            raise ValueError(f"the segments of sparse level {number} do not divide its indices")
        if len(indices) and not 0 <= int(indices.min()) <= int(indices.max()) < size:
            raise ValueError(f"sparse level {number} has an index outside its size of {size}")
        count = len(indices)
    return count


def densify(shape: tuple[int, ...], sparsity: Sparsity, values: Array) -> Array:
    dense = np.zeros(math.prod(shape), values.dtype)
    if not len(values):
        return dense
    places: Array = np.zeros(1, np.int64)
    for level, (size, stride) in zip(sparsity.dimensions, _levels(shape, sparsity)):
        if level.format == DENSE or level.segments is None or level.indices is None:
            places = (places[:, None] + np.arange(size, dtype=np.int64) * stride).reshape(-1)
        else:
            places = np.repeat(places, np.diff(level.segments)) + level.indices.astype(np.int64) * stride
    dense[places] = values
    return dense


def _levels(shape: tuple[int, ...], sparsity: Sparsity) -> list[tuple[int, int]]:
    """The size of each level and its stride in the dense tensor."""
    order, blocked = sparsity.traversal_order, sparsity.block_map
    rank = len(shape)
    if len(set(blocked)) != len(blocked) or not all(0 <= axis < rank for axis in blocked):
        raise ValueError(f"its sparse block map does not name distinct axes of {rank} dimensions")
    if sorted(order) != list(range(rank + len(blocked))) or len(sparsity.dimensions) != len(order):
        raise ValueError("its sparse traversal order does not visit each dimension and block once")
    axes = [(size, math.prod(shape[axis + 1 :])) for axis, size in enumerate(shape)]
    for number, axis in enumerate(blocked):
        block = sparsity.dimensions[order.index(rank + number)].dense_size
        size, stride = axes[axis]
        if block < 1 or size % block:
            raise ValueError(f"sparse blocks of {block} do not divide a dimension of {size}")
        axes[axis] = (size // block, stride * block)
        axes.append((block, stride))
    return [axes[axis] for axis in order]
