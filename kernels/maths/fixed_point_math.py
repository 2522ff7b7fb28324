"""Reciprocals, logarithms and inverse roots on int32 vectors, rounded as LiteRT's reference kernels round them.

"Qm" is a fixed-point number with m integer bits, and so 31 - m fractional ones.
"""

import numpy as np

from ...jit import Operand, Scalar, Vector, simd
from .fixed_point import doubling_high_multiply, rounding_shift_right

_ROOT_HALF, _FOURTH_ROOT_HALF, _LOG_2 = 1518500250, 1805811301, 1488522236  # Q0


def _times(left: Vector, *factors: Operand) -> Vector:
    for factor in factors:
        left = doubling_high_multiply(left, factor)
    return left


def _shifted_up(value: Vector, bits: Scalar) -> Vector:
    return simd.saturate(value.astype(np.int64) << simd.cast(bits, np.int64), np.int32)


def reciprocal_of_one_plus(x: Vector) -> Vector:
    """Q0 to Q0, by three Newton steps in Q2 from the best straight line."""
    half = (x >> 1) + (1 << 30)
    estimate = 1515870810 + _times(half, -1010580540)
    for _ in range(3):
        estimate += _shifted_up(_times(estimate, (1 << 29) - _times(half, estimate)), 2)
    return _shifted_up(estimate, 1)


def normalized(total: Vector) -> tuple[Vector, Vector]:
    """A positive int64 as `mantissa * 2^(bits - 31)`, with the int32 mantissa from 2^30 up. `bits` is its length."""
    zeros = simd.leading_zeros(total | 1)
    return ((total << (zeros - 1)) >> 32).astype(np.int32), (64 - zeros).astype(np.int32)


def log_of_sum(total: Vector) -> Vector:
    """The logarithm in Q5 of an int64 with 19 fractional bits that stands for at least 1."""
    mantissa, bits = normalized(total)
    excess = simd.maximum(bits - 31, 0)
    value = (total >> excess.astype(np.int64)).astype(np.int32)
    # Of two reductions half an octave apart, take the one that leaves the argument nearest the fourth root of a half.
    headroom = simd.leading_zeros(_times(value, _ROOT_HALF) | 1) - 1
    reduced = simd.minimum(_shifted_up(_times(mantissa, _ROOT_HALF), 1), _shifted_up(value, headroom))
    quarters = simd.maximum(4 * (bits - 20) + 1, 4 * (12 - headroom + excess) - 1)
    # A rational function of the distance from that root gives the rest.
    middle = ((reduced.astype(np.int64) + (_FOURTH_ROOT_HALF + 1)) >> 1).astype(np.int32)
    distance = (reduced - _FOURTH_ROOT_HALF) * 2
    square = _times(distance, distance)
    above = _times(distance, reduced) + _times(distance, square, 117049297)
    below = _times(middle, 1057819769 + distance + _times(square, 127690142)) + _times(distance, 638450708)
    rest = _times(rounding_shift_right(above, 6), reciprocal_of_one_plus(below))
    return _shifted_up(_times(quarters << 23, _LOG_2) + rest, 1)


def inverse_root(value: Vector) -> tuple[Vector, Vector]:
    """`1 / sqrt(value)` of an int64, as a multiplier and a shift for `rescale`. A value of 0 counts as 1."""
    # Powers of four bring the value between 2^27 and 2^29, where five Newton steps in Q3 converge.
    pairs = ((simd.leading_zeros(value | 1) - 33) >> 1) - 1
    reduced = ((value << 2 * simd.maximum(pairs, 0)) >> 2 * simd.maximum(-pairs, 0)).astype(np.int32)
    pairs = pairs.astype(np.int32)
    half, estimate = rounding_shift_right(reduced >> 1, 1), simd.splat(1 << 28, np.int32, value.lanes)
    for _ in range(5):
        cube = _shifted_up(_times(estimate, estimate, estimate), 6)
        estimate = _shifted_up(_times(estimate, 3 << 27) - _times(half, cube), 3)
    multiplier = _times(estimate, _ROOT_HALF) << simd.maximum(pairs - 11, 0)
    return simd.where(value > 1, multiplier, 2**31 - 1), simd.where(value > 1, simd.minimum(pairs - 11, 0), 0)
