"""Lets a new batch size run on the plan of a slightly larger one, where every row of a batch is on its own.

The spare rows cost at most an eighth of an invoke, and a plan of its own would cost tens of invokes of a small model.
"""

import bisect
from collections.abc import Sequence

from .. import ir
from ..jit import Shape
from ..opkit.slot import Slot
from .graph import Graph

_LEAST_ROWS_FOR_A_SPARE = 8


class Lenders:
    """The batch sizes whose plans treat each row alone. One size could do so by chance, so it takes two."""

    def __init__(self, graph: Graph) -> None:
        tensors = [graph.spec.tensors[at] for at in graph.spec.inputs]
        self._rests = [tensor.shape[1:] for tensor in tensors]
        self._sizes: list[int] = []
        self.are_possible = bool(tensors) and all(tensor.shape for tensor in tensors)
        self.are_possible &= not any(node.callees for node in graph.nodes)

    def _rows(self, shapes: Sequence[Shape]) -> int:
        """0 unless only the batch differs from the file's, and all inputs have the same."""
        rows = shapes[0][0] if self.are_possible and shapes[0] else 0
        return rows if rows and list(shapes) == [(rows, *rest) for rest in self._rests] else 0

    def observe(self, graph: Graph, slots: list[Slot], region: ir.Region) -> None:
        if (rows := self._rows([slots[at].shape for at in graph.spec.inputs])) < _LEAST_ROWS_FOR_A_SPARE:
            return
        if not (
            _has_rows_alone(graph, slots, rows) and all(_keeps_rows_apart(each, rows) for each in region.instructions)
        ):
            self.are_possible = False
        elif rows not in self._sizes:
            bisect.insort(self._sizes, rows)

    def shapes_for(self, shapes: Sequence[Shape]) -> tuple[Shape, ...] | None:
        """Those of the nearest lender."""
        if len(self._sizes) < 2 or not (rows := self._rows(shapes)) or rows >= self._sizes[-1]:
            return None
        larger = self._sizes[bisect.bisect_right(self._sizes, rows)]
        return (
            tuple([(larger, *rest) for rest in self._rests])
            if larger <= rows + rows // _LEAST_ROWS_FOR_A_SPARE
            else None
        )


def _has_rows_alone(graph: Graph, slots: list[Slot], rows: int) -> bool:
    """Whether each result has the batch as its first axis, and what comes of the batch's size goes only to reshapes."""
    lasts = graph.settings.weights.lasts
    for node in graph.order.nodes:
        for output in [slots[at] for at in node.outputs if not slots[at].is_constant]:
            inputs = [slots[at].value for at in node.inputs if at >= 0]
            if output.shape[:1] != (rows,) or not inputs:
                return False
            # A slice or a pad may leave its input alone at these sizes and not at others, as one to an even size does.
            for value in () if node.node.name == "RESHAPE" and output.value.block is inputs[0].block else inputs:
                if value.is_constant and not (value.array is not None and lasts(value.array)):
                    return False
    return True


def _keeps_rows_apart(work: ir.Instruction, rows: int) -> bool:
    """None of these can fail on a spare row, whatever it holds."""
    moving = [value for value in (*work.inputs, *work.outputs) if not value.is_constant]
    if any(value.shape[:1] != (rows,) for value in moving):
        return False
    match work:
        case ir.Product():
            return (
                moving == [work.x, work.output] and work.has_one_matrix and not (work.batch % rows or work.x_by_columns)
            )
        case ir.Elementwise():
            rank = work.output.ndim
            return all(x.ndim < rank or x.shape[0] == 1 if x.is_constant else x.ndim == rank for x in work.inputs)
        case ir.RowOp():
            return work.x.ndim > 1
        case ir.Norm():
            return not work.x.size // work.length % rows
        case ir.Reduce():
            return 0 not in work.axes
        case ir.Join() | ir.Split():
            return not work.height % rows
    return isinstance(work, ir.Pool)
