"""TensorFlow's rules for turning random words into values."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...jit import Vector, simd
from . import elementary
from .floats import FLOAT32, FLOAT64, Format
from .philox import Blocks

SMALLEST_UNIFORM = 1e-7  # keeps the logarithm finite


def integer_bits(blocks: Blocks, itemsize: int) -> Vector:
    """Unsigned integers, in order. A 64-bit one has its first word low."""
    return simd.interleave(*blocks).view(f"u{itemsize}")


def float_bits(blocks: Blocks, form: Format) -> Vector:
    """The bits behind each uniform, in order. A float64 has its first word high."""
    return simd.interleave(blocks.odd, blocks.even).view(np.uint64) if form is FLOAT64 else simd.interleave(*blocks)


def unit_interval(bits: Vector, form: Format) -> Vector:
    """The low bits of each lane, as the fraction of a number in [0, 1)."""
    spare = np.finfo(form.working).nmant - form.fraction_bits
    one = int(np.ones((), form.working).view(bits.dtype))
    return (((bits & (1 << form.fraction_bits) - 1) << spare) | one).view(form.working) - 1.0


def bit_pairs(blocks: Blocks, form: Format) -> tuple[Vector, Vector]:
    """The even and the odd lanes of `float_bits`."""
    if form is not FLOAT64:
        return blocks
    bits = float_bits(blocks, form)
    return bits[::2], bits[1::2]


def box_muller(u: Vector, angle: Vector, maths: Any = elementary) -> list[Vector]:
    radius = simd.sqrt(maths.log(simd.maximum(u, SMALLEST_UNIFORM)) * -2.0)
    return [wave * radius for wave in maths.sin_cos(angle)]


def normal_pair(first: Vector, second: Vector, maths: Any = elementary) -> list[Vector]:
    """Two normals from the bits of two uniforms. A 16-bit normal is a float32 one, rounded."""
    form = FLOAT32 if first.dtype == np.uint32 else FLOAT64
    return box_muller(unit_interval(first, form), elementary.angle_of(unit_interval(second, form)), maths)


def _high_product(left: Vector, right: Vector) -> Vector:
    """The upper half of the full product of unsigned numbers."""
    if left.dtype == np.uint32:
        return (left.astype(np.uint64) * right.astype(np.uint64)).view(np.uint32)[1::2]
    (left_low, left_high), (right_low, right_high) = ((x & 0xFFFFFFFF, x >> 32) for x in (left, right))
    middle = left_high * right_low + ((left_low * right_low) >> 32)
    return left_high * right_high + (middle >> 32) + ((left_low * right_high + (middle & 0xFFFFFFFF)) >> 32)


def bounded(low: Vector, high: Vector) -> Callable[[Vector], Vector]:
    """The map from unsigned words to `low + word % (high - low)`, also unsigned. It divides once, here."""
    simd.require(low < high, "minval must be less than maxval")
    unsigned = np.dtype(f"u{low.dtype.itemsize}")
    span = (high - low).astype(unsigned)
    reciprocal = simd.constant(-1, unsigned) // span

    def apply(word: Vector) -> Vector:
        rest = word - _high_product(word, reciprocal) * span  # the quotient may be one short
        return simd.minimum(rest, rest - span) + low

    return apply
