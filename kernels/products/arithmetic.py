"""The five ways to multiply and add."""

from typing import NamedTuple

import numpy as np

from ...jit import Vector, integer_simd, simd
from . import bfloat16


class Arithmetic(NamedTuple):
    group: int  # how many products one lane sums in one instruction
    operand: str
    total: str


FLOAT32 = Arithmetic(1, "float32", "float32")
FLOAT64 = Arithmetic(1, "float64", "float64")  # also exact for the 48-bit sums of 16-bit activations
BFLOAT16 = Arithmetic(2, "uint16", "float32")
PAIRS = Arithmetic(2, "int16", "int32")
BYTES = Arithmetic(4, integer_simd.DOT_BYTE.name, "int32")
BYTE_OFFSET = 128 if BYTES.operand == "uint8" else 0  # from an int8 value to its operand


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
        return simd.fma(operand, weights, total)
    if arithmetic == BFLOAT16:
        return bfloat16.dot(total, operand, weights)
    return (integer_simd.dot_pairs if arithmetic == PAIRS else integer_simd.dot_bytes)(total, operand, weights)
