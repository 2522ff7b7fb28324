"""One step of an LSTM, whatever its arithmetic, and the float32 arithmetic."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...jit import LANES, Array, Scalar, Vector, inline, simd
from ..maths.vector_math import sigmoid
from .activation import Activation, activate
from .sequence import Advance, add_elementwise

# The order of the gates in a row. The output gate waits for the new memory, and the input gate may be absent.
OUTPUT, FORGET, CELL, INPUT = range(4)


class Peephole(NamedTuple):
    weights: Array  # a row for each gate
    batch_stride: int  # 0 if the batches share their weights
    scaling: Any


class Norm(NamedTuple):
    weights: Array  # laid out as a row of gates, and so is the bias
    bias: Array
    scaling: Any


class LstmCell(NamedTuple):
    memory: Array  # the cell state, a row for each batch
    gates: int  # 3 if the input gate is one minus the forget gate
    stride: int  # from one gate to the next, a multiple of the arithmetic's lanes
    clip: tuple[Any, Any]
    peephole: Peephole | None
    norm: Norm | None
    settings: Any  # of the arithmetic


class Arithmetic(NamedTuple):
    lanes: int
    add_peephole: Callable[..., Vector]  # (scaling, gate, memory, weights, sums)
    normalize: Callable[..., None]  # (cell, gate, gates, start)
    remember: Callable[..., Vector]  # (cell, read_gate, memory): the new memory
    reveal: Callable[..., Vector]  # (cell, output_gate, memory): the hidden values


@functools.cache
def lstm_step(arithmetic: Arithmetic) -> Advance:
    lanes = arithmetic.lanes

    @inline
    def advance(
        cell: LstmCell, gates: Array, start: Vector, batch: Vector, emit: Callable[[Vector, Vector], None]
    ) -> None:
        memory, peephole, cells = cell.memory, cell.peephole, cell.memory.shape[1]

        def condition(gate: Scalar) -> None:
            at = start + gate * cell.stride
            if peephole is not None:
                weights_at = gate * peephole.weights.shape[1] + batch * peephole.batch_stride
                add = functools.partial(arithmetic.add_peephole, peephole.scaling, gate)
                add_elementwise(gates, at, peephole.weights, weights_at, memory, batch, add)
            if cell.norm is not None:
                arithmetic.normalize(cell, gate, gates, at)

        def read(at: Vector, gate: int) -> Vector:
            return simd.load(gates, start + gate * cell.stride + at, lanes)

        def remember(at: Vector) -> None:
            old = simd.load(memory, batch * cells + at, lanes)
            new = simd.clamp(arithmetic.remember(cell, functools.partial(read, at), old), *cell.clip)
            simd.store_first(memory, batch * cells + at, new, cells - at)
            # A load must wait for a partial store to finish, so the next pass reads this whole copy.
            simd.store(gates, start + CELL * cell.stride + at, new.astype(gates.dtype))

        simd.loop(FORGET, cell.gates, 1, condition)
        simd.loop(0, cells, lanes, remember)
        condition(OUTPUT)
        simd.loop(0, cells, lanes, lambda at: emit(at, arithmetic.reveal(cell, read(at, OUTPUT), read(at, CELL))))

    return advance


def total_of(gates: Array, start: Vector, count: Vector, term: Callable[[Vector], Vector], dtype: Any) -> Scalar:
    """The sum of `term` over one gate."""

    def add(at: Vector, total: Vector) -> Vector:
        return total + simd.where(simd.first_lanes(count - at), term(simd.load(gates, start + at).astype(dtype)), 0)

    return simd.reduce_sum(simd.loop(0, count, LANES, add, simd.splat(0, dtype)))


def rewrite_gate(cell: LstmCell, gate: Vector, gates: Array, start: Vector, new: Callable[..., Vector]) -> None:
    """Replace a gate by `new(values, weights, bias)`, with those of its layer norm."""

    def rewrite(at: Vector) -> None:
        assert cell.norm is not None
        weights, bias = (simd.load(table, gate * cell.stride + at) for table in (cell.norm.weights, cell.norm.bias))
        simd.store(gates, start + at, new(simd.load(gates, start + at), weights, bias))

    simd.loop(0, cell.memory.shape[1], LANES, rewrite)


def _add_peephole(scaling: None, gate: Vector, memory: Vector, weights: Vector, sums: Vector) -> Vector:
    return simd.where(gate == CELL, sums, simd.fma(memory, weights, sums))


def _normalize(cell: LstmCell, gate: Vector, gates: Array, start: Vector) -> None:
    cells: Vector = cell.memory.shape[1]
    count = cells.astype(np.float32)
    mean = total_of(gates, start, cells, lambda x: x, np.float32) / count
    variance = total_of(gates, start, cells, lambda x: (x - mean) * (x - mean), np.float32) / count
    inverse = 1 / simd.sqrt(variance + 1e-8)
    rewrite_gate(cell, gate, gates, start, lambda x, weights, bias: simd.fma((x - mean) * inverse, weights, bias))


def _remember(cell: LstmCell, read: Callable[[int], Vector], memory: Vector) -> Vector:
    activation: Activation = cell.settings
    forget = sigmoid(read(FORGET))
    admit = simd.branch(cell.gates > INPUT, lambda: sigmoid(read(INPUT)), lambda: 1 - forget)
    return simd.fma(admit, activate(activation, read(CELL)), forget * memory)


def _reveal(cell: LstmCell, gate: Vector, memory: Vector) -> Vector:
    return sigmoid(gate) * activate(cell.settings, memory)


FLOAT = Arithmetic(LANES, _add_peephole, _normalize, _remember, _reveal)
