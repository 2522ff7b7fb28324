"""Conversions between types."""

import numpy as np
from numpy.typing import DTypeLike

from .. import cpu
from ..llvm_ir import ir
from ..trace import Operand, Vector, as_value, call_function, inline, ir_type
from .arithmetic import clamp, maximum, minimum, rint, where
from .lanes import splat

_INT32 = np.dtype(np.int32)


_HAS_HALF = "f16c" in cpu.ENABLED or cpu.AVX512 or cpu.NEON


@inline
def cast(value: Operand, dtype: DTypeLike) -> Vector:
    return as_value(value).astype(dtype)


@inline
def bitcast(value: Vector, dtype: DTypeLike) -> Vector:
    return value.view(dtype)


@inline
def saturate(value: Vector, dtype: DTypeLike) -> Vector:
    """Convert to an integer type, clamping to its range. Floats truncate, and NaN gives 0."""
    limits = np.iinfo(np.dtype(dtype).name)
    if value.dtype.kind != "f":
        own = np.iinfo(value.dtype)
        return clamp(value, max(limits.min, own.min), min(limits.max, own.max)).astype(dtype)
    # The upper limit may round up as a float, so it is patched in after the conversion.
    converted = maximum(where(value == value, value, 0), limits.min).astype(dtype)
    return where(value >= float(limits.max), limits.max, converted)


@inline
def round_to_int32(value: Vector) -> Vector:
    """Round float32 to the nearest integer, ties to even. Out of range, the result is unspecified."""
    if cpu.AVX512 and value.lanes == 16:
        rest = splat(0, np.int32).ir, ir.IntType(16)(-1), ir.IntType(32)(4)
        return Vector(call_function("llvm.x86.avx512.mask.cvtps2dq.512", rest[0].type, value.ir, *rest), _INT32, 16)
    if cpu.AVX2 and value.lanes == 8:
        return Vector(call_function("llvm.x86.avx.cvt.ps2dq.256", ir_type(_INT32, 8), value.ir), _INT32, 8)
    if cpu.NEON and value.lanes == 4:
        return Vector(call_function("llvm.aarch64.neon.fcvtns.v4i32.v4f32", ir_type(_INT32, 4), value.ir), _INT32, 4)
    return rint(value).astype(np.int32)


@inline
def from_float16(bits: Vector) -> Vector:
    """Widen float16, held as uint16 bits, to float32."""
    if _HAS_HALF:
        return bits.view(np.float16).astype(np.float32)
    word = bits.astype(np.uint32)
    shifted = (word & 0x7FFF) << 13
    scaled = (shifted.view(np.float32) * 2.0**112).view(np.uint32)
    return (where(shifted >= 0x7C00 << 13, shifted | 0x7F800000, scaled) | ((word & 0x8000) << 16)).view(np.float32)


@inline
def to_float16(value: Vector) -> Vector:
    """Round float32 to float16, as uint16 bits."""
    if _HAS_HALF:
        return value.astype(np.float16).view(np.uint16)
    word = value.view(np.uint32)
    size = word & 0x7FFFFFFF
    normal = (size - (112 << 23) + 0xFFF + ((size >> 13) & 1)) >> 13
    subnormal = (size.view(np.float32) + 0.5).view(np.uint32) - 0x3F000000  # the addition does the rounding
    bits = where(size < 113 << 23, subnormal, minimum(normal, 0x7C00))
    return (where(size > 0x7F800000, 0x7E00, bits) | ((word >> 16) & 0x8000)).astype(np.uint16)


@inline
def from_bfloat16(bits: Vector) -> Vector:
    return (bits.astype(np.uint32) << 16).view(np.float32)


@inline
def to_bfloat16(value: Vector) -> Vector:
    word = value.view(np.uint32)
    return where(value == value, (word + 0x7FFF + ((word >> 16) & 1)) >> 16, 0x7FC0).astype(np.uint16)
