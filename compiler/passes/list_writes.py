"""The converter's spelling of `TensorArray.write` becomes one instruction with a fixed shape.

It writes `join(list[:i], item, list[i + 1:])`. The shapes of the two slices depend on `i`, which would take the loop
around them out of the native plan, and prepare it anew on every pass.
"""

import functools
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import schema
from ...ir import Outline, ReplaceRow, Role, Value
from ...jit import View
from ...opkit.settings import Settings


def _replace_row(rank: int, inputs: Sequence[Value], declared: schema.Tensor) -> ReplaceRow:
    rows, item, position = inputs
    rows.require_rank(rank)
    position.require_dtype(np.int32, np.int64)
    for value in (rows, item):
        value.require_dtype(declared.dtype)
    if item.shape[1:] != rows.shape[1:] or item.ndim != rows.ndim or position.size != 1:
        raise ValueError(f"cannot write {item!r} into {rows!r} at {position!r}")
    shape = max(rows.shape[0] - 1, 0) + item.shape[0], *rows.shape[1:]
    return ReplaceRow(
        rows, item, position, Value(shape, rows.dtype, View.unplaced(shape, rows.dtype), declared.name, declared.type)
    )


class _Patterns:
    def __init__(self, outline: Outline) -> None:
        self._tensors = outline.tensors
        self._writers = {at: node for node in outline.nodes for at in node.outputs}
        self._reads = Counter([*(at for node in outline.nodes for at in node.inputs), *outline.results])

    def operands(self, tensor: int, role: Role, count: int) -> tuple[int, ...]:
        """The inputs of the node that writes the tensor, or -1 for each if it does anything else."""
        node = self._writers.get(tensor)
        return (
            node.inputs
            if node and (node.role, len(node.inputs), len(node.outputs)) == (role, count, 1)
            else (-1,) * count
        )

    def constant(self, tensor: int) -> Any:
        spec = self._tensors[tensor]
        is_small = tensor >= 0 and spec.type in ("INT32", "INT64") and math.prod(spec.shape) <= 64
        return spec.array().tolist() if is_small and (spec.data is not None or spec.shape == (0,)) else None

    def leading(self, vector: int, rest: list[int]) -> int:
        """The tensor `i` of a vector `[i, *rest]`, or -1."""
        first, others = self.operands(vector, "join", 2)
        if self.constant(others) != rest:
            first = -1 if rest else vector
        return self.operands(first, "reshape", 2)[0]

    def list_write(self, output: int) -> tuple[tuple[int, int, int], tuple[int, int], int] | None:
        """The list, the item and the position; the two slices; and the list's rank."""
        before, item, after = self.operands(output, "join", 3)
        (rows, begin, size), (same_rows, resume, rest) = (self.operands(each, "slice", 3) for each in (before, after))
        zeros = self.constant(begin)
        if min(rows, item) < 0 or rows != same_rows or not isinstance(zeros, list) or set(map(str, zeros)) != {"0"}:
            return None
        rank = len(zeros)
        position = self.leading(size, [-1] * (rank - 1))
        added, amount = self.operands(self.leading(resume, zeros[1:]), "add", 2)
        if (
            position < 0
            or added != position
            or self.constant(amount) not in (1, [1])
            or self.constant(rest) != [-1] * rank
        ):
            return None
        specs = [self._tensors[at] for at in (rows, item, output, position)]
        if any(spec.quantization or spec.is_variable or spec.dtype.hasobject for spec in specs):
            return None
        is_private = self._reads[before] == self._reads[after] == 1
        return ((rows, item, position), (before, after), rank) if is_private else None


def fuse_list_writes(outline: Outline, _: Settings) -> Outline:
    if not any(node.role == "slice" for node in outline.nodes):
        return outline
    patterns, nodes, unused = _Patterns(outline), [], set[int]()
    for node in outline.nodes:
        if found := len(node.outputs) == 1 and patterns.list_write(node.outputs[0]):
            inputs, slices, rank = found
            node = node._replace(inputs=inputs, role=None, describe=functools.partial(_replace_row, rank))
            unused.update(slices)
        nodes.append(node)
    return outline._replace(nodes=[node for node in nodes if unused.isdisjoint(node.outputs)])
