"""Philox, one block a thread, and the rules that turn a block into values. The constants are the CPU kernels'."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from numpy import float32, float64, int32, uint32, uint64

from ..random.elementary import COS, HALF_PI, LOG1P, SIN
from ..random.floats import FORMATS
from ..random.philox import KEY_STEPS, MULTIPLIERS, ROUNDS
from ..random.variates import SMALLEST_UNIFORM
from .primitives import Function, cos, device, fma, like, log, product, sin, sqrt, wide_product

_HALF = uint64(32)
_LEFT, _RIGHT = map(uint32, MULTIPLIERS)
_FIRST_STEP, _SECOND_STEP = map(uint32, KEY_STEPS)
_ROOT_OF_HALF = float32(math.sqrt(0.5)).view(int32)
_LN2, _QUARTERS, _SHIFT = float32(math.log(2)), float32(2 / math.pi), float32(1.5 * 2**23)
_TAU, _REST_OF_TAU = float32(math.tau), float32(math.tau - float(float32(math.tau)))
_PIECES = tuple(float32(-piece) for piece in HALF_PI[4])


@device
def block_at(position: Any, offset: int) -> Any:
    """The four words that lie `offset` blocks past a key and a counter."""
    key, start, high = position
    low = start + uint64(offset)
    high += uint64(low < start)
    a, b, c, d = uint32(low), uint32(low >> _HALF), uint32(high), uint32(high >> _HALF)
    first, second = uint32(key), uint32(key >> _HALF)
    for _ in range(ROUNDS):
        left, right = wide_product(a, _LEFT), wide_product(c, _RIGHT)
        a, b, c, d = uint32(right[0] ^ b ^ first), right[1], uint32(left[0] ^ d ^ second), left[1]
        first, second = uint32(first + _FIRST_STEP), uint32(second + _SECOND_STEP)
    return a, b, c, d


@device
def joined(high: Any, low: Any) -> Any:
    return uint64(high) << _HALF | uint64(low)


@device
def _float64_uniforms(words: Any) -> Any:
    mask, one = uint32(0xFFFFF), uint32(0x3FF00000)
    first, second = joined(words[0] & mask | one, words[1]), joined(words[2] & mask | one, words[3])
    return uint64(first).view(float64) - 1.0, uint64(second).view(float64) - 1.0


@functools.cache
def uniforms(kind: str) -> Function:
    """From a block to its uniforms, in the type of arithmetic."""
    if kind == "float64":
        return _float64_uniforms
    bits = FORMATS[kind].fraction_bits
    mask, spare = uint32((1 << bits) - 1), uint32(23 - bits)

    @device
    def unit(word: Any) -> Any:
        return uint32((word & mask) << spare | uint32(0x3F800000)).view(float32) - float32(1)

    return device(lambda words: (unit(words[0]), unit(words[1]), unit(words[2]), unit(words[3])))


def _polynomial(coefficients: Sequence[float]) -> Function:
    highest, *others = map(float32, reversed(coefficients))
    lower = tuple(others)

    @device
    def polynomial(x: Any) -> Any:
        result = highest
        for coefficient in lower:
            result = fma(result, x, coefficient)
        return result

    return polynomial


_log1p_series, _sin_series, _cos_series = map(_polynomial, (LOG1P, SIN, (1.0, *COS)))


@device
def _quick_log(x: Any) -> Any:
    bits = float32(x).view(int32)
    exponent = int32(int32(bits - _ROOT_OF_HALF) >> int32(23))
    rest = int32(bits - (exponent << int32(23))).view(float32) - float32(1)
    return fma(float32(exponent), _LN2, fma(product(rest, rest), _log1p_series(rest), rest))


@device
def _quick_sin_cos(turns: Any) -> Any:
    angle = fma(turns, _TAU, product(turns, _REST_OF_TAU))
    shifted = fma(angle, _QUARTERS, _SHIFT)
    whole, quadrant = shifted - _SHIFT, float32(shifted).view(uint32)
    rest = fma(whole, _PIECES[2], fma(whole, _PIECES[1], fma(whole, _PIECES[0], angle)))
    square = product(rest, rest)
    sine, cosine = fma(product(rest, square), _sin_series(square), rest), _cos_series(square)
    if quadrant & uint32(1):
        sine, cosine = cosine, -sine
    return (-sine, -cosine) if quadrant & uint32(2) else (sine, cosine)


@device
def _not_zero(u: Any) -> Any:
    least = like(u, SMALLEST_UNIFORM)
    return least if u < least else u


@device
def quick_normals(u: Any, v: Any) -> Any:
    """Two float32 normals, by the operations of the CPU kernels."""
    radius = sqrt(product(_quick_log(_not_zero(u)), -2.0))
    sine, cosine = _quick_sin_cos(v)
    return product(sine, radius), product(cosine, radius)


@device
def precise_normals(u: Any, v: Any) -> Any:
    """Two normals, with each function taken in float64. That is as near as a GPU gets to TensorFlow's last bit."""
    radius = sqrt(product(like(u, log(float64(_not_zero(u)))), -2.0))
    angle = float64(like(u, product(float64(v), math.tau)))
    return product(like(u, sin(angle)), radius), product(like(u, cos(angle)), radius)


@functools.cache
def normals(kind: str, pair: Function) -> Function:
    """From a block to its normals, in the type of arithmetic. A 16-bit normal is a float32 one, rounded."""
    if kind == "float64":
        return device(lambda words: precise_normals(*_float64_uniforms(words)))
    to_uniforms = uniforms("float32")

    @device
    def four_normals(words: Any) -> Any:
        a, b, c, d = to_uniforms(words)
        return pair(a, b) + pair(c, d)

    return four_normals
