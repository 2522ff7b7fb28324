"""One direction of a full LSTM: its tensors, checked and put in the kernels' order of gates, and its float form."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...jit import LANES, round_up
from ...kernels.recurrent.lstm import CELL, FLOAT, LstmCell, Norm, Peephole, lstm_step
from ...kernels.recurrent.product import Fixed, Matrix
from ...kernels.recurrent.sequence import Projection
from ...opkit import Node, Tensor
from . import layer, weights
from .layer import Pass, Series, checked, present
from .weights import Gates, Layout

# A model lists the gates as input, forget, cell, output.
FILE_ORDER = (3, 1, 2, 0)
_NAMES = ("output", "forget", "cell", "input")


class Lstm:
    """`tensors` holds the node's inputs 1 to 23, as LSTM orders them."""

    def __init__(
        self,
        node: Node,
        tensors: Gates,
        source: Series,
        extra: Series | None = None,
        extra_weights: Gates = (),
    ) -> None:
        self.node, self.source = node, source
        self.count = 3 if tensors[0] is None else 4
        first, recurrent = present(tensors[3], "output gate's weights"), present(tensors[7], "recurrent weights")
        first.require_rank(2)
        recurrent.require_rank(1, 2)
        self.cells, self.outputs = cells, outputs = first.shape[0], recurrent.shape[-1]
        if not (cells and outputs):
            raise ValueError(f"it has {cells} cells and {outputs} outputs, and needs at least one of each")
        is_integer = source.tensor.dtype == np.int8
        first.require_dtype(*((np.int8,) if is_integer else layer.WEIGHT_TYPES))
        short, long = (np.int16, np.int32) if is_integer else (np.float32, np.float32)

        self.inputs = [(self._gates(tensors[:4], "weights", (cells, source.depth), first.dtype), source)]
        if extra is not None:
            self.inputs += [(self._gates(extra_weights, "auxiliary weights", (cells, extra.depth), first.dtype), extra)]
        self.recurrent = self._gates(tensors[4:8], "recurrent weights")
        for each in self.recurrent:
            if each.ndim == 1 and not is_integer and cells == outputs:
                checked(each, "diagonal", (cells,), np.float32)
            else:
                checked(each, "recurrent weights", (cells, outputs), first.dtype)
        self.biases = self._gates(tensors[11:15], "bias", (cells,), long)
        self.norms = self._gates(tensors[19:23], "layer norm", (cells,), short) if any(tensors[19:23]) else []
        self.peepholes: list[Tensor | None] = []
        if any(tensors[8:11]):
            # The forget gate's weights stand in for the cell gate's, which has none, while they are checked.
            listed = [tensors[8] if self.count == 4 else None, tensors[9], *tensors[9:11]]
            self.peepholes += self._gates(listed, "peephole", (cells,), short if is_integer else first.dtype)
            self.peepholes[CELL] = None

        self.projection, self.projection_bias = tensors[15:17]
        if self.projection or self.projection_bias:
            checked(self.projection, "projection weights", (outputs, cells), first.dtype)
        elif outputs != cells:
            raise ValueError(f"it has {cells} cells and {outputs} outputs, which takes projection weights")
        if self.projection_bias:
            checked(self.projection_bias, "projection bias", (outputs,), long)

        self.state_tensor, self.memory_tensor = present(tensors[17], "output state"), present(tensors[18], "cell state")
        self.state = layer.state_view(tensors[17], "output state", (source.batches, outputs), source.tensor.dtype)
        self.memory: Any = layer.state_view(tensors[18], "cell state", (source.batches, cells), short)
        self.cell_clip, self.projection_clip = node.options["cell_clip"], node.options["proj_clip"]
        if not (self.cell_clip >= 0 and self.projection_clip >= 0):
            raise ValueError(f"its clips are {self.cell_clip} and {self.projection_clip}; they must not be negative")

    def _gates(
        self, listed: Gates, role: str, shape: Sequence[int] | None = None, dtype: DTypeLike = np.float32
    ) -> list[Tensor]:
        if self.count == 3 and listed[0] is not None:
            raise ValueError(f"it has no weights for an input gate, so it cannot take {listed[0]!r} as its {role}")
        gates = [present(listed[at], f"{name} gate's {role}") for at, name in zip(FILE_ORDER[: self.count], _NAMES)]
        return gates if shape is None else [checked(gate, role, shape, dtype) for gate in gates]

    def layout(self, lanes: int) -> Layout:
        return Layout(self.count, round_up(self.cells, lanes))

    def input_matrix(self, layout: Layout, number: int, fixed: Fixed | None = None) -> tuple[Matrix, Series]:
        gates, series = self.inputs[number]
        biases = [] if number or self.norms else self.biases  # a layer norm adds the bias after it
        rows = series.steps * series.batches
        return weights.matrix(self.node, layout, gates, rows, biases, fixed), series

    def recurrent_matrix(self, layout: Layout, fixed: Fixed | None = None) -> Matrix | None:
        gates = [gate if gate.ndim == 2 else None for gate in self.recurrent]
        if not any(gates):
            return None
        return weights.matrix(self.node, layout, gates, self.source.batches, (), fixed)

    def norm(self, layout: Layout, scaling: Any) -> Norm:
        tables = (weights.gate_table(self.node, layout, gates, gates[0].dtype) for gates in (self.norms, self.biases))
        return Norm(next(tables), next(tables), scaling)

    def gate_rows(self, layout: Layout, gates: Gates, dtype: DTypeLike) -> Any:
        """A table with a row for each gate."""
        return weights.gate_table(self.node, layout, gates, dtype)[: layout.count * layout.stride].reshape(layout)

    @property
    def projection_layout(self) -> Layout:
        return Layout(1, round_up(self.outputs, LANES))

    def project(
        self, layout: Layout, hidden_type: DTypeLike, offset: Any, bounds: tuple[Any, Any], fixed: Fixed | None = None
    ) -> Projection:
        node, batches, wide = self.node, self.source.batches, np.int8 if hidden_type == np.int16 else None
        gates, biases = [self.projection], [self.projection_bias]
        matrix = weights.matrix(node, self.projection_layout, gates, batches, biases, fixed, wide)
        hidden: Any = node.scratch((batches, layout.stride), hidden_type)
        results: Any = node.scratch((batches, matrix.bias.size), matrix.bias.dtype)
        return Projection(matrix, hidden, results, offset, *bounds)

    def build(self) -> Pass:
        layout = self.layout(FLOAT.lanes)
        diagonals = [gate if gate.ndim == 1 else None for gate in self.recurrent]
        peephole = Peephole(self.gate_rows(layout, self.peepholes, np.float32), 0, None) if self.peepholes else None
        norm = self.norm(layout, None) if self.norms else None
        activation = layer.activation_of(self.node)
        cell = LstmCell(self.memory, *layout, _bounds(self.cell_clip), peephole, norm, activation)
        return Pass(
            [self.input_matrix(layout, number) for number in range(len(self.inputs))],
            self.recurrent_matrix(layout),
            self.state,
            lstm_step(FLOAT),
            cell,
            self.project(layout, np.float32, 0, _bounds(self.projection_clip)) if self.projection else None,
            self.gate_rows(layout, diagonals, np.float32) if any(diagonals) else None,
        )


def _bounds(clip: float) -> tuple[np.float32, np.float32]:
    size = np.float32(clip or math.inf)
    return -size, size
