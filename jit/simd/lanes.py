"""Making vectors, and moving their lanes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from .. import trace
from ..cpu import LANES
from ..llvm_ir import ir
from ..trace import Operand, Scalar, Vector, as_value, builder, inline, ir_type, unify


@inline
def splat(value: Operand, dtype: DTypeLike | None = None, lanes: int = LANES) -> Vector:
    if dtype is not None:
        value = value.astype(dtype) if isinstance(value, Vector) else trace.constant(value, dtype)
    return trace.broadcast(as_value(value), lanes)


constant = inline(trace.constant)


@inline
def iota(dtype: DTypeLike = np.int32, lanes: int = LANES) -> Vector:
    return trace.constant(range(lanes), dtype)


@inline
def from_lanes(scalars: Sequence[Operand]) -> Vector:
    values = unify(*scalars)
    result = ir.Constant(ir_type(values[0].dtype, len(values)), ir.Undefined)
    for lane, value in enumerate(values):
        result = builder().insert_element(result, value.ir, ir.IntType(32)(lane))
    return Vector(result, values[0].dtype, len(values))


@inline
def lane(value: Vector, index: Operand) -> Scalar:
    return value[index]


@inline
def shuffle(value: Vector, order: Sequence[int], second: Vector | None = None) -> Vector:
    """Pick lanes by compile-time index; the lanes of `second` follow those of `value`."""
    return trace.permute(value, value if second is None else second, order)


@inline
def concatenate(*parts: Vector) -> Vector:
    if len(parts) == 1:
        return parts[0]
    left, right = concatenate(*parts[: len(parts) // 2]), concatenate(*parts[len(parts) // 2 :])
    width = max(left.lanes, right.lanes)
    order = [*range(left.lanes), *range(width, width + right.lanes)]
    left, right = (v if v.lanes == width else shuffle(v, [i % v.lanes for i in range(width)]) for v in (left, right))
    return shuffle(left, order, right)


@inline
def interleave(*parts: Vector) -> Vector:
    """Lane 0 of every part, then lane 1 of every part, and so on."""
    lanes = parts[0].lanes
    return shuffle(concatenate(*parts), [part * lanes + lane for lane in range(lanes) for part in range(len(parts))])


def split(value: Vector, lanes: int = LANES) -> list[Vector]:
    return [value[start : start + lanes] for start in range(0, value.lanes, lanes)]
