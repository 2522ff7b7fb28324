"""Softmax and its logarithm on blocks of rows: in floats, and in the fixed point of LiteRT's reference kernels."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...jit import Vector, simd
from ..maths import vector_math
from ..maths.fixed_point import doubling_high_multiply, rescale, rounding_shift_right
from ..maths.fixed_point_math import log_of_sum, normalized, reciprocal_of_one_plus
from ..maths.vector_math import polynomial
from .folds import least
from .rows import Block, add

LOWEST = float(np.finfo(np.float32).min)  # a running peak starts here, so that a piece of -inf has the weight 0
_POWER_OF_TWO = (0.0013264742, 0.009671518, 0.055507336, 0.24022242, 0.693147, 1.0)  # minimax, from -1/2 to 1/2
_ROUNDER = 1.5 * 2**23 + 127  # adding it leaves a float32's exponent field in the low bits


class Scaling(NamedTuple):
    beta: np.float32  # with the input's scale in it
    gain: np.float32  # output steps in a unit
    zero_point: np.float32


class Tables(NamedTuple):
    """By the distance of an 8-bit value below its row's maximum."""

    exponents: Any  # Q5
    powers: Any  # Q0


class Curves(NamedTuple):
    """int16 functions of 512 straight pieces, and the scaling of a difference onto the first."""

    exp: Any
    reciprocal: Any
    multiplier: np.int32
    shift: np.int32


def _real(values: Vector) -> Vector:
    return simd.from_float16(values) if values.dtype == np.uint16 else values.astype(np.float32)


def _stored(values: Vector, dtype: np.dtype[Any], how: Scaling) -> Vector:
    if dtype.kind == "f":
        return values
    if dtype == np.uint16:
        return simd.to_float16(values)
    steps = simd.clamp(simd.fma(values, how.gain, how.zero_point), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return simd.round_to_int32(steps).astype(dtype)


def power_of_two(octaves: Vector) -> Vector:
    """From -127, which gives 0, to 128. It is cheaper than the general `exp`, as it has no denormal results."""
    shifted = octaves + _ROUNDER
    power = polynomial(octaves - (shifted - _ROUNDER), _POWER_OF_TWO[::-1])
    return (shifted.view(np.int32) << 23).view(np.float32) * power


def _weight(values: Vector, peak: Vector, how: Scaling) -> Vector:
    """`exp((values - peak) * beta)`."""
    return power_of_two(simd.clamp((_real(values) - peak) * (how.beta * np.float32(1 / math.log(2))), -127.0, 128.0))


def _real_peaks(block: Block) -> Vector:
    return block.fold(simd.maximum, simd.constant(-np.inf, np.float32), lambda x, _: _real(x))


def softmax(block: Block, target: Any, scratch: Any, how: Scaling) -> None:
    def power(x: Vector, _: Vector, peak: Vector) -> Vector:
        return _weight(x, peak, how)

    powers, totals = block.keep_and_sum(scratch, simd.constant(0, np.float32), power, _real_peaks(block))
    powers.store(target, lambda x, _, share: _stored(x * share, target.dtype, how), 1.0 / totals)


def log_softmax(block: Block, target: Any, scratch: Any, how: Scaling) -> None:
    def power(x: Vector, _: Vector, peak: Vector) -> Vector:
        return _weight(x, peak, how)

    def result(x: Vector, _: Vector, peak: Vector, log_total: Vector) -> Vector:
        return _stored((_real(x) - peak) * how.beta - log_total, target.dtype, how)

    peaks = _real_peaks(block)
    block.store(target, result, peaks, vector_math.log(block.fold(add, simd.constant(0, np.float32), power, peaks)))


def _integer_peaks(block: Block) -> Vector:
    return block.fold(simd.maximum, simd.constant(-(2**31), np.int32), lambda x, _: x.astype(np.int32))


def _look_up(table: Any, values: Vector, peak: Vector) -> Vector:
    return simd.gather(table, (peak - values.astype(np.int32)) & 255)


def _addend(power: Vector) -> Vector:
    """From Q0 to the 19 fractional bits of a row's sum."""
    return (power.astype(np.int64) + (1 << 11)) >> 12


def fixed_point_softmax(block: Block, target: Any, scratch: Any, tables: Tables) -> None:
    """8-bit values in; the output's whole range stands for 0 to 1."""

    def result(power: Vector, _: Vector, share: Vector, bits: Vector) -> Vector:
        steps = rounding_shift_right(doubling_high_multiply(power, share), simd.clamp(bits, 0, 31))
        return simd.saturate(simd.where(bits > 31, 0, steps) + least(target.dtype), target.dtype)

    zero, peaks = simd.constant(0, np.int64), _integer_peaks(block)
    powers, _ = block.keep_and_sum(scratch, zero, lambda x, _, peak: _look_up(tables.powers, x, peak), peaks)
    mantissas, bits = normalized(powers.fold(add, zero, lambda power, _: _addend(power)))
    shares = reciprocal_of_one_plus((mantissas - (1 << 30)) * 2)
    powers.store(target, result, shares, bits + (11 - 8 * target.dtype.itemsize))


def fixed_point_log_softmax(block: Block, target: Any, scratch: Any, tables: Tables) -> None:
    """8-bit values in; the output counts sixteenths down from its maximum."""

    def addend(x: Vector, _: Vector, peak: Vector) -> Vector:
        return _addend(_look_up(tables.powers, x, peak))

    def result(x: Vector, _: Vector, peak: Vector, log_total: Vector) -> Vector:
        steps = rounding_shift_right(simd.saturating_sub(_look_up(tables.exponents, x, peak), log_total), 22)
        return simd.saturate(steps + np.iinfo(target.dtype).max, target.dtype)

    peaks = _integer_peaks(block)
    block.store(target, result, peaks, log_of_sum(block.fold(add, simd.constant(0, np.int64), addend, peaks)))


def _on_curve(curve: Any, x: Vector) -> Vector:
    """`curve` holds each piece's rise in the upper half of an int32, and its start in the lower."""
    x = simd.clamp(x, -32768, 32767)
    piece = simd.gather(curve, (x >> 7) + 256)
    return (piece & 0xFFFF) + (((piece >> 16) * (x & 127) + 64) >> 7)


def int16_softmax(block: Block, target: Any, scratch: Any, curves: Curves) -> None:
    def power(x: Vector, _: Vector, peak: Vector) -> Vector:
        return _on_curve(curves.exp, rescale(x.astype(np.int32) - peak, curves.multiplier, curves.shift) + 32767)

    def result(power: Vector, _: Vector, share: Vector, bits: Vector) -> Vector:
        return simd.minimum((((power * share) >> simd.clamp(bits - 2, 0, 31)) + 1) >> 1, 32767).astype(np.int16)

    powers, totals = block.keep_and_sum(scratch, simd.constant(0, np.int64), power, _integer_peaks(block))
    mantissas, bits = normalized(totals)
    powers.store(target, result, _on_curve(curves.reciprocal, (((mantissas >> 13) + 1) >> 1) - (3 << 15)), bits)
