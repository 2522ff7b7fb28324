"""The basic LSTM cell: one matrix over the input and the last output, side by side, and no options."""

from typing import NamedTuple

import numpy as np

from ...jit import LANES, Array, Scalar, Vector, inline, kernel, simd
from ..maths import vector_math
from ..maths.fixed_point import rounding_shift_right
from . import fixed_math
from .fixed_math import SHORTS

MEMORY_BITS = 4  # integer bits of the quantized memory


class BasicResults(NamedTuple):
    hidden: Array
    memory: Array
    gates: Array


@inline
def _copy_row(source: Array, row: Scalar, target: Array, start: Vector) -> None:
    width = source.shape[1]
    simd.loop(
        0,
        width,
        SHORTS,
        lambda at: simd.store_first(target, start + at, simd.load(source, row * width + at, SHORTS), width - at),
    )


@kernel
def join_rows(left: Array, right: Array, joined: Array) -> None:
    for row in range(joined.shape[0]):
        _copy_row(left, row, joined, row * joined.shape[1])
        _copy_row(right, row, joined, row * joined.shape[1] + left.shape[1])


def _float_cell(gates: list[Vector], memory: Vector) -> list[Vector]:
    admit, candidate, forget, reveal = gates
    sigmoid, tanh = vector_math.sigmoid, vector_math.tanh
    memory = simd.fma(sigmoid(admit), tanh(candidate), sigmoid(forget) * memory)
    return [sigmoid(reveal) * tanh(memory), memory]


def _fixed_cell(gates: list[Vector], memory: Vector) -> list[Vector]:
    admit, candidate, forget, reveal = gates
    sigmoid, tanh, multiply = fixed_math.sigmoid, fixed_math.tanh, fixed_math.multiply
    added = rounding_shift_right(multiply(sigmoid(admit), tanh(candidate)).astype(np.int32), MEMORY_BITS)
    memory = simd.saturating_add(added.astype(np.int16), multiply(sigmoid(forget), memory))
    hidden = multiply(sigmoid(reveal), tanh(fixed_math.doubled(memory)))
    return [simd.saturate(rounding_shift_right(hidden.astype(np.int32), 8) + 128, np.uint8), memory]


@inline
def _advance(sums: Array, memory: Array, results: BasicResults, row: Scalar) -> None:
    cells = memory.shape[1]
    cell, lanes = (_float_cell, LANES) if memory.dtype == np.float32 else (_fixed_cell, SHORTS)

    def advance(at: Vector) -> None:
        gates = [simd.load(sums, row * sums.shape[1] + n * cells + at, lanes).astype(memory.dtype) for n in range(4)]
        for n, gate in enumerate(gates):
            simd.store_first(results.gates, (4 * row + n) * cells + at, gate, cells - at)
        for target, values in zip(results, cell(gates, simd.load(memory, row * cells + at, lanes))):
            simd.store_first(target, row * cells + at, values, cells - at)

    simd.loop(0, cells, lanes, advance)


@kernel
def advance_basic(sums: Array, memory: Array, results: BasicResults) -> None:
    for row in range(memory.shape[0]):
        _advance(sums, memory, results, row)
