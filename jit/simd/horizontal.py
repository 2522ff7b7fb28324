"""Masks, and operations across lanes."""

from collections.abc import Callable

import numpy as np

from ..cpu import LANES
from ..llvm_ir import ir
from ..trace import INT64, Operand, Scalar, Vector, as_value, builder, inline
from .arithmetic import clamp, intrinsic, maximum, minimum
from .lanes import interleave, iota


@inline
def first_lanes(count: Operand, lanes: int = LANES) -> Vector:
    """A mask of the first `count` lanes; `count` may be below 0 or above `lanes`."""
    count = clamp(as_value(count).astype(INT64), 0, lanes)
    return iota(np.int16 if lanes > 2 * LANES else np.int32, lanes) < count


def _across_lanes(combine: Callable[[Vector, Vector], Vector]) -> Callable[[Vector], Scalar]:
    def apply(value: Vector) -> Vector:
        if value.lanes == 1:
            return value[0]
        half = value.lanes // 2
        result = apply(combine(value[:half], value[half : 2 * half]))
        return combine(result, value[value.lanes - 1]) if value.lanes % 2 else result

    return inline(apply)


reduce_sum = _across_lanes(lambda a, b: a + b)


reduce_min, reduce_max = _across_lanes(minimum), _across_lanes(maximum)


@inline
def bitmask(mask: Vector) -> Scalar:
    """A mask of up to 64 lanes as the bits of an int64, lane 0 lowest."""
    return Vector(builder().zext(builder().bitcast(mask.ir, ir.IntType(mask.lanes)), ir.IntType(64)), INT64)


@inline
def any(mask: Vector) -> Scalar:
    return bitmask(mask) != 0


@inline
def all(mask: Vector) -> Scalar:
    return bitmask(~mask) == 0


@inline
def compress(value: Vector, mask: Vector) -> Vector:
    """Move the lanes under the mask to the front; the rest hold rubbish. It takes up to `LANES` lanes."""
    # LLVM joins the registers of a wider vector with an aligned store to an unaligned address.
    if value.lanes > LANES:
        raise TypeError(f"cannot compress {value.lanes} lanes at once; the most is {LANES}")
    if value.dtype.itemsize == 8:
        halves = value.view(np.uint32)
        return interleave(compress(halves[::2], mask), compress(halves[1::2], mask)).view(value.dtype)
    return intrinsic("experimental.vector.compress", value, mask.ir, ir.Constant(value.ir.type, ir.Undefined))
