"""A rewrite before Prepare: the converter's spelling of `TensorArray.write` becomes one node with a fixed shape.

It writes `concatenate([list[:i], item, list[i + 1:]])`. The shapes of the two slices depend on `i`, which would take
the loop around them out of the native plan, and prepare it anew on every pass.
"""

import dataclasses
import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from ... import schema
from ...kernels.movement.copy import replace_row
from ...opkit import Node, Op

_WRAPPERS = ("RESHAPE", "EXPAND_DIMS")


class _ListWrite(Op):
    pure = True

    def __init__(self, rank: int) -> None:
        self._rank = rank

    def prepare(self, node: Node) -> None:
        rows, item, position = node.require(3)
        rows.require_rank(self._rank)
        position.require_dtype(np.int32, np.int64)
        for tensor in (item, node.output):
            tensor.require_dtype(rows.dtype)
        if item.shape[1:] != rows.shape[1:] or item.ndim != rows.ndim or position.size != 1:
            raise ValueError(f"cannot write {item!r} into {rows!r} at {position!r}")
        node.output.resize((max(rows.shape[0] - 1, 0) + item.shape[0], *rows.shape[1:]))
        raw = [tensor.flat.retyped(np.uint8) for tensor in (rows, item, node.output)]
        row_bytes = math.prod(rows.shape[1:]) * rows.dtype.itemsize
        node.run(replace_row, *raw, position.flat, rows.shape[0], row_bytes)


class _Patterns:
    def __init__(self, graph: schema.Subgraph, is_ours: Callable[[schema.Operator], bool]) -> None:
        self._graph, self._is_ours = graph, is_ours
        self.writers = {at: number for number, node in enumerate(graph.operators) for at in node.outputs}
        self._reads = Counter([*(at for node in graph.operators for at in node.inputs), *graph.outputs])

    def operands(self, tensor: int, names: tuple[str, ...], count: int) -> tuple[int, ...]:
        """The inputs of the plain builtin that writes the tensor, or -1 for each if it is anything else."""
        node = self._graph.operators[self.writers[tensor]] if tensor in self.writers else None
        if (
            node is None
            or node.name not in names
            or node.is_custom
            or (len(node.inputs), len(node.outputs)) != (count, 1)
        ):
            return (-1,) * count
        is_plain = node.options.get("axis", 0) == 0 and node.options.get("fused_activation_function", "NONE") == "NONE"
        return node.inputs if is_plain and self._is_ours(node) else (-1,) * count

    def constant(self, tensor: int) -> Any:
        spec = self._graph.tensors[tensor]
        is_small = tensor >= 0 and spec.type in ("INT32", "INT64") and math.prod(spec.shape) <= 64
        return spec.array().tolist() if is_small and (spec.data is not None or spec.shape == (0,)) else None

    def leading(self, vector: int, rest: list[int]) -> int:
        """The tensor `i` of a vector `[i, *rest]`, or -1."""
        first, others = self.operands(vector, ("CONCATENATION",), 2)
        if self.constant(others) != rest:
            first = -1 if rest else vector
        return self.operands(first, _WRAPPERS, 2)[0]

    def list_write(self, output: int) -> tuple[tuple[int, int, int], tuple[int, int], _ListWrite] | None:
        before, item, after = self.operands(output, ("CONCATENATION",), 3)
        (rows, begin, size), (same_rows, resume, rest) = (
            self.operands(each, ("SLICE",), 3) for each in (before, after)
        )
        zeros = self.constant(begin)
        if min(rows, item) < 0 or rows != same_rows or not isinstance(zeros, list) or set(map(str, zeros)) != {"0"}:
            return None
        rank = len(zeros)
        position = self.leading(size, [-1] * (rank - 1))
        added, amount = self.operands(self.leading(resume, zeros[1:]), ("ADD",), 2)
        if (
            position < 0
            or added != position
            or self.constant(amount) not in (1, [1])
            or self.constant(rest) != [-1] * rank
        ):
            return None
        specs = [self._graph.tensors[at] for at in (rows, item, output, position)]
        if any(spec.quantization or spec.is_variable or spec.dtype.hasobject for spec in specs):
            return None
        is_private = self._reads[before] == self._reads[after] == 1
        return ((rows, item, position), (before, after), _ListWrite(rank)) if is_private else None


def list_writes(
    graph: schema.Subgraph, is_ours: Callable[[schema.Operator], bool]
) -> dict[int, tuple[schema.Operator, Op]]:
    """The nodes to replace, by number, with what they then read and the op that serves them."""
    replaced: dict[int, tuple[schema.Operator, Op]] = {}
    if not any(node.name == "SLICE" for node in graph.operators):
        return replaced
    patterns = _Patterns(graph, is_ours)
    for number, node in enumerate(graph.operators):
        if found := len(node.outputs) == 1 and patterns.list_write(node.outputs[0]):
            inputs, slices, op = found
            replaced[number] = dataclasses.replace(node, inputs=inputs), op
            for writer in map(patterns.writers.__getitem__, slices):
                replaced[writer] = dataclasses.replace(graph.operators[writer], inputs=(), outputs=()), Op()
    return replaced
