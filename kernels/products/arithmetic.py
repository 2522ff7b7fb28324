"""The five ways to multiply and add."""

from typing import NamedTuple

import numpy as np

from ...jit import Array, Vector, cpu, integer_simd, simd
from . import bfloat16


class Arithmetic(NamedTuple):
    group: int  # how many products one lane sums in one step
    operand: str
    total: str

    @property
    def operand_bytes(self) -> int:
        return np.dtype(self.operand).itemsize

    @property
    def is_integer(self) -> bool:
        return self.total == "int32"


# NEON without a dot instruction adds two products of bytes in int16, which is twice as fast as `INT16`.
WIDENS_BYTES = cpu.NEON and not integer_simd.HAS_BYTE_DOT

FLOAT32 = Arithmetic(1, "float32", "float32")
FLOAT64 = Arithmetic(1, "float64", "float64")  # also exact for the 48-bit sums of 16-bit activations
BFLOAT16 = Arithmetic(2, "uint16", "float32")
INT16 = Arithmetic(1 if cpu.NEON else 2, "int16", "int32")
BYTES = Arithmetic(2 if WIDENS_BYTES else 4, integer_simd.DOT_BYTE.name, "int32")
BYTE_OFFSET = 128 if BYTES.operand == "uint8" else 0  # from an int8 value to its operand


def pairs_fit_int16(is_lowest: Array) -> bool:
    """Given which weights are -128, with a row for each column. Two products overflow only if all four factors are."""
    return bool(is_lowest.sum(1).max(initial=0) < 2)


def repeated(values: Vector, lanes: int, start: int = 0, count: int | None = None) -> Vector:
    """Fill a vector with copies of some lanes, through the widest scalar so that it is one broadcast."""
    count = count or values.lanes
    unit = min(8, count * values.dtype.itemsize)
    words, size = values.view(f"{'f' if values.dtype.kind == 'f' else 'i'}{unit}"), unit // values.dtype.itemsize
    return simd.shuffle(words, [*range(start // size, (start + count) // size)] * (lanes // count)).view(values.dtype)


def as_operand(arithmetic: Arithmetic, values: Vector) -> Vector:
    """Bytes of the other signedness move by 128, which the bias makes up for."""
    if arithmetic == BYTES and values.dtype != arithmetic.operand:
        return values.view(arithmetic.operand) ^ 0x80
    return values.astype(arithmetic.operand)


def as_weights(arithmetic: Arithmetic, values: Vector) -> Vector:
    """Weights are stored as narrow as they can be without loss; for float32, uint16 holds float16."""
    if values.dtype == np.uint16 and arithmetic != BFLOAT16:
        return simd.from_float16(values)
    return values if arithmetic == BYTES else values.astype(arithmetic.operand)


def accumulate(arithmetic: Arithmetic, total: Vector, operand: Vector, weights: Vector) -> Vector:
    if arithmetic.group == 1:
        return simd.fma(operand.astype(total.dtype), weights.astype(total.dtype), total)
    if arithmetic == BFLOAT16:
        return bfloat16.dot(total, operand, weights)
    return (integer_simd.dot_pairs if arithmetic == INT16 else integer_simd.dot_bytes)(total, operand, weights)
