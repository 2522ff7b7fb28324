"""STABLEHLO_GATHER and STABLEHLO_SCATTER.

Both pair windows of an operand with the elements of another tensor: the result or the updates. Each axis of that
tensor either runs through a window or, as a batch axis, through the indices.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...ir import Layout
from ...jit import Shape, View
from ...kernels.elementwise.elements import stored_as
from ...kernels.movement import windows as kernels
from ...opkit import Node, Output, Tensor, define
from ..elementwise.common import BOOLS, NUMBERS, require_family
from ..movement.operands import BYTES_PER_CYCLE, require_integers, source_bytes, target_bytes
from ..movement.slicing import copy_for_update
from .bodies import folds_of
from .elementwise import FAMILIES, FORMULAS
from .operands import distinct_axes, other_axes, per_axis, reordered


class _Dimensions(NamedTuple):
    batch: Shape  # the shape of the indices, less the axis of their coordinates
    indexed: Sequence[int]  # the operand's axis for each coordinate
    spanned: Sequence[int]  # the operand's axes that a window runs along
    window_axes: Sequence[int]  # those of the paired tensor

    def paired_shape(self, window: Sequence[int]) -> Shape:
        sizes, batch = (window[axis] for axis in self.spanned), iter(self.batch)
        rank = len(self.batch) + len(self.spanned)
        return tuple(next(sizes if axis in self.window_axes else batch) for axis in range(rank))


def _dimensions(node: Node, x: Tensor, indices: Tensor, index_map: str, collapsed: str, window: str) -> _Dimensions:
    """The last three arguments name options."""
    require_integers(indices)
    axis, indexed = node.options["index_vector_dim"], distinct_axes(node, index_map, x.ndim)
    if not 0 <= axis <= indices.ndim or (*indices.shape, 1)[axis] != len(indexed):
        raise ValueError(f"axis {axis} of {indices!r} must hold the {len(indexed)} coordinates that {index_map} names")
    batch = indices.shape[:axis] + indices.shape[axis + 1 :]
    spanned = other_axes(distinct_axes(node, collapsed, x.ndim), x.ndim)
    window_axes = sorted(distinct_axes(node, window, len(batch) + len(spanned)))
    if len(window_axes) != len(spanned):
        raise ValueError(f"{window} and {collapsed} must name {x.ndim} axes between them, as many as {x!r} has")
    return _Dimensions(batch, indexed, spanned, window_axes)


def _locate(
    node: Node, x: Tensor, indices: Tensor, dims: _Dimensions, window: Sequence[int], clamps: bool
) -> tuple[View, int]:
    """Where each run of the paired tensor starts in the operand, and the elements in a run.

    Unless it `clamps` windows into the operand, a run that lies outside starts at -1.
    """
    strides, outer, width = Layout.dense(x.shape).strides, list(dims.spanned), 1
    # A run takes in the last axes of the paired tensor, while they are window axes that lie side by side.
    while outer and dims.window_axes[len(outer) - 1] == len(dims.batch) + len(outer) - 1:
        if (window[outer[-1]] > 1 and strides[outer[-1]] != width) or (outer[-1] in dims.indexed and not clamps):
            break
        width *= window[outer.pop()]
    table = np.zeros((*(window[axis] for axis in outer), 1 + len(dims.indexed)), np.int64)
    for axis, steps in zip(outer, np.indices(table.shape[:-1], sparse=True)):
        table[..., 0] += steps * strides[axis]
        if axis in dims.indexed:
            table[..., 1 + dims.indexed.index(axis)] = steps
    facts = np.zeros((len(dims.indexed), 4), np.int64)
    for row, axis in zip(facts, dims.indexed):
        size = x.shape[axis]
        row[:] = *((0, size - window[axis]) if clamps else (-size, size)), size, strides[axis]
    vector_axis = [node.options["index_vector_dim"]][: indices.ndim - len(dims.batch)]
    coordinates = reordered(node, indices.kernel_view(), other_axes(vector_axis, indices.ndim) + vector_axis)
    starts = node.scratch((*dims.batch, *table.shape[:-1]), np.int64)
    args = coordinates, facts.ravel(), table.ravel(), starts.flat
    node.run_parallel(kernels.locate(len(facts)), starts.size, *args, cycles=starts.size * (2 + 2 * len(facts)))
    places = [*other_axes(dims.window_axes, len(starts.shape)), *dims.window_axes[: len(outer)]]
    return reordered(node, starts, np.argsort(places).tolist()), width


def _gather(node: Node) -> None:
    (x, indices), output = node.require(2), node.output
    output.require_dtype(x.dtype)
    dims = _dimensions(node, x, indices, "start_index_map", "collapsed_slice_dims", "offset_dims")
    window = per_axis(node, "slice_sizes", x.ndim)
    if not all(0 <= part <= size for part, size in zip(window, x.shape)):
        raise ValueError(f"slices of the sizes {list(window)} do not fit inside {x!r}")
    output.resize(dims.paired_shape(window))
    if not output.size:
        return
    if any(window[axis] != 1 for axis in other_axes(dims.spanned, x.ndim)):
        raise ValueError(f"the slice sizes are {list(window)}; that of a collapsed axis must be 1")
    starts, width = _locate(node, x, indices, dims, window, clamps=True)
    unit = x.dtype.itemsize
    args = source_bytes(x), starts, target_bytes(output), unit, width * unit
    node.run_parallel(kernels.gather, starts.size, *args, cycles=starts.size * (2 + width * unit / BYTES_PER_CYCLE))


def _scatter(node: Node) -> None:
    count = max(len(node.outputs), 1)
    inputs = node.require(2 * count + 1, outputs=count)
    x, indices, updates = inputs[0], inputs[count], inputs[count + 1]
    folds = folds_of(node, "update_computation_subgraph_index", count, is_scatter=True)
    dims = _dimensions(node, x, indices, "scatter_dims_to_operand_dims", "inserted_window_dims", "update_window_dims")
    updates.require_rank(len(dims.batch) + len(dims.spanned))
    sizes = {axis: updates.shape[at] for axis, at in zip(dims.spanned, dims.window_axes)}
    window = [sizes.get(axis, 1) for axis in range(x.ndim)]
    if any(size > x.shape[axis] for axis, size in sizes.items()):
        raise ValueError(f"the windows of {updates!r} do not fit inside {x!r}")
    located = _locate(node, x, indices, dims, window, clamps=False) if x.size and updates.size else None
    for fold, operand, values, output in zip(folds, inputs, inputs[count + 1 :], node.outputs):
        require_family(operand, FAMILIES.get(fold, NUMBERS + BOOLS))
        operand.require_shape(x.shape)
        values.require_shape(dims.paired_shape(window))
        for tensor in (values, output):
            tensor.require_dtype(operand.dtype)
        if located is None or fold == "old":
            node.alias(operand, output)
        else:
            output.resize(x.shape)
            copy_for_update(node, operand, output)
            _update(node, fold, values.flat, output, *located)


def _update(node: Node, fold: str, updates: View, output: Output, starts: View, width: int) -> None:
    kind = output.dtype.name
    if fold == "new" and output.dtype.itemsize <= 8:
        kind = f"uint{8 * output.dtype.itemsize}"  # the bits stay as they are
    formula, stored = kernels.replace if fold == "new" else FORMULAS[fold][kind == "bool"], stored_as(kind)
    node.run(kernels.scatter(formula, kind), updates.retyped(stored), starts, output.flat.retyped(stored), width)


OPS = [
    define("STABLEHLO_GATHER", _gather, 1, "any number"),
    define("STABLEHLO_SCATTER", _scatter, 1, "floats, integers, complex, bool"),
]
