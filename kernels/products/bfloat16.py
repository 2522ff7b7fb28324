"""The dot product of pairs of bfloat16, which are held as uint16 bits."""

import numpy as np

from ...jit import Vector, cpu, simd
from ...jit.trace import call_function

HAS_BFLOAT16_DOT = cpu.AVX512 and "avx512bf16" in cpu.ENABLED

_EXPONENT, _SIGN = 0x7F800000, 0x80000000


def _flushed(values: Vector) -> Vector:
    bits = values.view(np.uint32)
    return simd.where(bits & _EXPONENT == 0, bits & _SIGN, bits).view(np.float32)


def portable_dot(total: Vector, left: Vector, right: Vector) -> Vector:
    """What Intel specifies for vdpbf16ps: a pair's second product is added first, and subnormal numbers are zero."""
    for at in (1, 0):
        a, b = (_flushed(simd.from_bfloat16(side[at::2])) for side in (left, right))
        total = simd.fma(a, b, _flushed(total))
    return _flushed(total)


def dot(total: Vector, left: Vector, right: Vector) -> Vector:
    """Add to each float32 lane the products of two values of `left` with two of `right`."""
    if not HAS_BFLOAT16_DOT:  # only so that any machine can test the code around the instruction
        return portable_dot(total, left, right)
    # llvmlite has no bfloat type. LLVM still reads the intrinsic's older signature, with a pair in each int32.
    pairs = left.view(np.int32).ir, right.view(np.int32).ir
    result = call_function("llvm.x86.avx512bf16.dpbf16ps.512", total.ir.type, total.ir, *pairs)
    return Vector(result, total.dtype, total.lanes)
