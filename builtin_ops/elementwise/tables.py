"""The results of LiteRT's quantized functions of one value, for all levels at once.

Each takes int64 steps above the input's zero point, and gives steps above the output's, not yet clamped.
"""

import ctypes
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...ir.values import level_range, nonzero_scale, scale_or_zero
from ...jit import Array, system
from ...kernels.maths.multipliers import round_half_away
from ...opkit import Tensor
from .levels import ratio_of, scale_of, scaling

_LARGEST = 2**31 - 1
_SEGMENTS = 512  # of the broken line that stands for a function of int16
_NUDGES = (
    "0000100010001011110111100101111101110101110111100110001000000011"
    "1010000000000000001000100000010000001001000000001000100000000000"
    "0000000100000000000000000000000000000000000000000000000000000000"
    "0000000000000000000000000000000000000000000000000000000000000001"
)


def _times(left: Any, right: Any, bits: int = 31) -> Any:
    """The product of two fixed-point numbers, halves rounded up."""
    return (left * right + (1 << (bits - 1))) >> bits


def _shifted_right(values: Any, bits: Any) -> Any:
    """Halves rounded away from zero."""
    return np.sign(values) * ((np.abs(values) + ((1 << bits) >> 1)) >> bits)


def _doubled(values: Any, times: Any, largest: int = _LARGEST) -> Any:
    return np.clip(values << times, -largest - 1, largest)


def _rescaled(values: Any, multiplier: Any, shift: Any) -> Any:
    return _shifted_right(_times(_doubled(values, np.maximum(shift, 0)), multiplier), np.maximum(-shift, 0))


def rescaled(steps: Array, ratio: Any) -> Array:
    return np.asarray(_rescaled(steps, *map(np.int64, scaling(ratio))))


def has_extreme_scales(x: Tensor, output: Tensor) -> bool:
    """Whether LiteRT's float32 and fixed point may overflow, or lose every digit."""
    return ratio_of(x, output) > 2**16 or not all(2**-40 < scale_or_zero(each) < 2**16 for each in (x, output))


def from_reals(function: Callable[[Array], Array], x: Tensor, output: Tensor, steps: Array) -> Array:
    """Any function in float64, which is right for all scales."""
    return round_half_away(function(scale_or_zero(x) * steps) / nonzero_scale(output))


def sampled(function: Callable[[Array], Array], x: Tensor, output: Tensor, steps: Array) -> Array:
    """Any function on float32. For int16 it is a broken line, lowered by half its error in each segment's middle."""
    if has_extreme_scales(x, output):
        return from_reals(function, x, output, steps)
    if x.dtype.itemsize == 1:
        return round_half_away(function(scale_of(x) * steps.astype(np.float32)) * (np.float32(1) / scale_of(output)))
    (first, last), (lowest, highest) = (
        scale_of(each) * (np.array(level_range(each)) - each.zero_point).astype(np.float32) for each in (x, output)
    )
    length, per_unit = (last - first) / np.float32(_SEGMENTS), np.float32(65536) / (highest - lowest)
    knots = first + np.arange(_SEGMENTS + 1, dtype=np.float32) * length
    heights = function(knots) * per_unit
    starts = round_half_away(heights[:-1])
    middles = round_half_away(function(knots[:-1] + length / np.float32(2)) * per_unit)
    errors = np.nan_to_num(round_half_away((heights[1:] + starts) / 2) - middles, posinf=0, neginf=0)
    line = np.append(starts - round_half_away(errors / 2), round_half_away(function(np.array([last])) * per_unit))
    line = np.clip(np.nan_to_num(line), -32768, 32767).astype(np.int64)
    if (np.abs(line - np.clip(heights, -32768, 32767)) > 32767).any():  # a steep function turns the line over
        return from_reals(function, x, output, steps)
    segment, inside = np.divmod(steps + x.zero_point + 32768, 128)
    return np.asarray(line[segment] + _times(np.diff(line)[segment], inside, 7))


def libm(name: str, values: Array) -> Array:
    """A function of the C library in the values' precision, which LiteRT's tables follow to the last bit."""
    real, suffix = (ctypes.c_float, "f") if values.dtype == np.float32 else (ctypes.c_double, "")
    function = ctypes.CFUNCTYPE(real, real)((name + suffix, system.libc))
    return np.array(list(map(function, values.tolist())), values.dtype)


def gelu(values: Array) -> Array:
    tail = libm("erfc", values * np.float32(-math.sqrt(0.5)))
    return np.asarray(np.float32(0.5) * values * tail)


def approximate_gelu(values: Array) -> Array:
    inner = np.float32(math.sqrt(2 / math.pi)) * (values + np.float32(0.044715) * values * values * values)
    return np.asarray(np.float32(0.5) * values * (1 + libm("tanh", inner)))


def hard_swish(x: Tensor, output: Tensor, steps: Array) -> Array:
    """In 16-bit fixed point."""
    if has_extreme_scales(x, output) or ratio_of(x, output) >= 128:
        return from_reals(lambda values: values * np.clip(values + 3, 0, 6) / 6, x, output, steps)

    def short_scaling(ratio: Any) -> tuple[int, int]:
        multiplier, shift = map(int, scaling(ratio))
        return min((multiplier + (1 << 15)) >> 16, 0x7FFF), shift

    fine, fine_scale = steps << 7, scale_of(x) / np.float32(128)
    multiplier, shift = short_scaling(fine_scale / np.float32(3 / 32768))
    gate = _times(_doubled(fine, max(shift - 1, 0), 0x7FFF), multiplier, 15)
    gate = _doubled(gate, 1, 0x7FFF) if shift > 0 else _shifted_right(gate, -shift)
    multiplier, shift = short_scaling(fine_scale / scale_of(output))
    product = ((gate + (1 << 15)) >> 1) * _times(fine, multiplier, 15)
    return np.asarray(_shifted_right(np.sign(product) * (np.abs(product) >> 15), -shift))


def reciprocal_sqrt(x: Tensor, output: Tensor, steps: Array) -> Array:
    """For 8-bit levels: five rounds of Newton's method, with 28 bits after the point."""
    values = np.maximum(steps, 1)
    pairs = (29 - np.frexp(values)[1].astype(np.int64)) // 2
    half, root = _shifted_right((values << 2 * pairs) >> 1, 1), np.full_like(values, 1 << 28)
    for _ in range(5):
        cube = _doubled(_times(_times(root, root), root), 6)
        root = _doubled(_times(3 << 27, root) - _times(half, cube), 3)
    root = _times(root, round(math.sqrt(0.5) * 2**31)) << np.maximum(pairs - 11, 0)
    fine = np.where(values == 1, 1 << 20, _rescaled(np.ones_like(values), root, 20 - np.maximum(11 - pairs, 0)))
    multiplier, shift = map(np.int64, scaling(1 / float(np.sqrt(scale_of(x)) * scale_of(output))))
    return np.where(steps > 0, _rescaled(fine, multiplier, shift - 20), _LARGEST)


def reciprocals(count: int) -> Array:
    """The leading 31 bits of `1 / n` for each n below `count`: three rounds of Newton's method from a straight line."""
    values = np.maximum(np.arange(count, dtype=np.int64), 1)
    half = values << (31 - np.frexp(values)[1].astype(np.int64))
    estimate = round(48 / 17 * 2**29) + _times(half, round(-32 / 17 * 2**29))
    for _ in range(3):
        estimate += _doubled(_times(estimate, (1 << 29) - _times(half, estimate)), 2)
    return np.asarray(_doubled(estimate, 1), np.int32)


def _sigmoid_knots() -> Array:
    """65536 * sigmoid(n / 24), as LiteRT has it: some raised by one to suit the straight lines between."""
    nudges = np.array([int(digit) for digit in _NUDGES])
    return np.asarray(np.rint(65536 / (1 + np.exp(-np.arange(256) / 24))).astype(np.int64) + nudges)


def _int16_sigmoid(x: Tensor, output: Tensor, steps: Array, bits: int, exact_powers: tuple[int, ...]) -> Any:
    """The sigmoid of each magnitude with `16 + bits` bits after the point, and where it is saturated or negative."""
    if x.zero_point or output.zero_point or abs(math.log2(output.scale) + 15) >= 1e-3:
        raise ValueError(f"int16 needs zero points of 0, and the scale 1/32768 for {output!r}")
    power = math.log2(x.scale) + 12
    if abs(power - round(power)) < 1e-3 and round(power) in exact_powers:
        positions = steps * (3 << round(power))
    else:
        ratio, shift = min(x.scale * 3 * 4096, _LARGEST), 0
        while ratio <= 32767 / 2 and shift <= 30:
            ratio, shift = 2 * ratio, shift + 1
        positions = (steps * int(ratio) + ((1 << shift) >> 1)) >> shift
    knot, inside = np.divmod(np.abs(positions), 1 << bits)
    knots, nearest = _sigmoid_knots(), np.minimum(knot, 254)
    return (knots[nearest] << bits) + inside * np.diff(knots)[nearest], knot > 254, positions < 0


def int16_logistic(x: Tensor, output: Tensor, steps: Array) -> Array:
    heights, saturated, negative = _int16_sigmoid(x, output, steps, 9, (0,))
    upper = (np.where(saturated, 0x7FFF << 10, heights) + (1 << 9)) >> 10
    return np.asarray(np.where(negative, (1 << 15) - upper, upper))


def int16_tanh(x: Tensor, output: Tensor, steps: Array) -> Array:
    heights, saturated, negative = _int16_sigmoid(x, output, steps, 8, (0, 1))
    upper = (np.where(saturated, 0xFFFF << 8, heights) - (1 << 23) + (1 << 7)) >> 8
    return np.asarray(np.where(negative, -upper, upper))
