"""The fused activations of float recurrent ops, chosen at run time so that they share one kernel."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...jit import LANES, Array, Vector, inline, simd
from ..elementwise.formulas import sign_bit
from ..maths import vector_math

CLAMP, TANH, SIGN_BIT = range(3)


class Activation(NamedTuple):
    kind: int
    low: np.float32
    high: np.float32


@inline
def activate(activation: Activation, values: Vector) -> Vector:
    def cheap() -> Vector:
        clamped = simd.clamp(values, activation.low, activation.high)
        return simd.where(activation.kind == SIGN_BIT, sign_bit(values), clamped)

    return simd.branch(activation.kind == TANH, lambda: vector_math.tanh(values), cheap)


class RnnCell(NamedTuple):
    units: int
    activation: Activation


@inline
def advance_rnn(
    cell: RnnCell, gates: Array, start: Vector, batch: Vector, emit: Callable[[Vector, Vector], None]
) -> None:
    simd.loop(0, cell.units, LANES, lambda at: emit(at, activate(cell.activation, simd.load(gates, start + at))))
