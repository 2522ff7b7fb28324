"""The fixed-point arithmetic of LiteRT's reference kernels, on int32 scalars and vectors."""

import numpy as np

from ...jit import Operand, Scalar, Vector, inline, simd


@inline
def doubling_high_multiply(left: Vector, right: Operand) -> Vector:
    """`left * right / 2^31`, halves rounded up. It wraps if both are the least int32, which no multiplier is."""
    product = simd.cast(left, np.int64) * simd.cast(right, np.int64)
    return ((product + (1 << 30)) >> 31).astype(np.int32)


@inline
def rounding_shift_right(value: Vector, bits: Operand) -> Vector:
    """`value / 2^bits`, halves rounded away from zero."""
    bits = simd.cast(bits, np.int32)
    mask = (1 << bits) - 1
    threshold = (mask >> 1) - (value >> 31)
    return (value >> bits) + ((value & mask) > threshold).astype(np.int32)


@inline
def rescale(value: Vector, multiplier: Scalar, shift: Scalar) -> Vector:
    """`value * multiplier * 2^(shift - 31)`, rounded twice. `shift` is from -31 to 29.

    Where LiteRT's left shift would wrap, this saturates, and leaves room to add a zero point.
    """
    shift = simd.cast(shift, np.int32)
    up = simd.maximum(shift, 0)
    most = simd.where(shift > 0, (2**30 - 1) >> up, 2**31 - 1)
    high = doubling_high_multiply(simd.clamp(value, ~most, most) << up, multiplier)
    return rounding_shift_right(high, simd.maximum(-shift, 0))


@inline
def rescale_wide(value: Vector, multiplier: Scalar, shift: Scalar) -> Vector:
    """`rescale` for the int64 sums of 16-bit activations, which keeps 16 bits of the multiplier. `shift` is below 8."""
    multiplier, bits = simd.cast(multiplier, np.int64), 15 - simd.cast(shift, np.int64)
    reduced = simd.minimum((multiplier + (1 << 15)) >> 16, 0x7FFF)
    most = 2**31 - 2**16  # leaves room to add a zero point
    return simd.clamp((value * reduced + (1 << (bits - 1))) >> bits, -most, most).astype(np.int32)
