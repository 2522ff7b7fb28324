"""The ways to combine many values into one, and to turn the total into a result."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...jit import LANES, Vector, simd
from ..maths.fixed_point import rescale
from .rows import Combine, add


def least(dtype: np.dtype[Any]) -> float:
    return -math.inf if dtype.kind == "f" else int(np.iinfo(dtype).min)


def greatest(dtype: np.dtype[Any]) -> float:
    return math.inf if dtype.kind == "f" else int(np.iinfo(dtype).max)


def lanes_for(dtype: np.dtype[Any]) -> int:
    """Enough lanes to fill a register."""
    return LANES * max(4 // dtype.itemsize, 1)


def ordered(values: Vector, descending: bool = False) -> Vector:
    """Integers in the order of the values. The two zeros are equal, and NaN is least in either direction."""
    if values.dtype.kind != "f":
        return ~values if descending else values
    bits = (0.0 - values if descending else values + 0.0).view(np.int32)
    return simd.where(values == values, bits ^ ((bits >> 31) & 0x7FFFFFFF), -(2**31))


def position_bits(key: np.dtype[Any]) -> int:
    return 23 if key.itemsize == 4 else 32


def rank_keys(values: Vector, positions: Vector, key: np.dtype[Any], descending: bool = False) -> Vector:
    """A value above its position in one integer, so that the largest key is the first of the best values.

    int32 keys hold 8-bit values, and int64 keys values of up to 32 bits.
    """
    bits = position_bits(key)
    return (ordered(values, descending).astype(key) << bits) | (((1 << bits) - 1) - positions.astype(key))


def key_positions(keys: Vector) -> Vector:
    return ~keys & ((1 << position_bits(keys.dtype)) - 1)


def _converted(values: Vector, positions: Vector, dtype: np.dtype[Any]) -> Vector:
    return values.astype(dtype)


def _truth(values: Vector, positions: Vector, dtype: np.dtype[Any]) -> Vector:
    return (values != 0).astype(dtype)


class Fold(NamedTuple):
    combine: Combine  # takes the total first
    identity: Callable[[np.dtype[Any]], float]
    # From values, their positions (None where no fold ranks them) and the total's type.
    term: Callable[[Vector, Any, np.dtype[Any]], Vector] = _converted


FOLDS = {
    "sum": Fold(add, lambda _: 0),
    "product": Fold(lambda total, x: total * x, lambda _: 1),
    "sum_of_squares": Fold(add, lambda _: 0, lambda x, *_: x * x),
    "any": Fold(simd.maximum, lambda _: 0, _truth),
    "all": Fold(simd.minimum, lambda _: 1, _truth),
    # LiteRT passes over NaN, and TensorFlow lets it spread.
    "max": Fold(simd.maximum, least),
    "min": Fold(simd.minimum, greatest),
    "max_or_nan": Fold(lambda total, x: simd.where(x == x, simd.maximum(total, x), x), least),
    "min_or_nan": Fold(lambda total, x: simd.where(x == x, simd.minimum(total, x), x), greatest),
    "arg_max": Fold(simd.maximum, least, rank_keys),
    "arg_min": Fold(simd.maximum, least, lambda x, positions, key: rank_keys(x, positions, key, descending=True)),
}


class Quotient(NamedTuple):
    """Integers truncate."""

    divisor: int


class Average(NamedTuple):
    """A pool's clamped mean. Integers round away from zero, through floats of the type of `reciprocal`."""

    terms: int | Vector
    reciprocal: np.floating[Any] | Vector
    low: np.generic
    high: np.generic


class Requantized(NamedTuple):
    offset: int  # added to the total
    multiplier: np.int32
    shift: np.int32
    zero_point: int


class Position(NamedTuple):
    """The position in a rank key."""

    origin: int = 0


Epilogue: TypeAlias = Quotient | Average | Requantized | Position | None


def averaged(total: Vector, average: Average) -> Vector:
    if total.dtype.kind == "f":
        return total * average.reciprocal
    # The extra half keeps the quotient clear of the whole numbers, where a rounding error would show.
    real = total.astype(average.reciprocal.dtype)
    nudge = simd.cast(average.terms >> 1, real.dtype) + 0.5
    return ((real + simd.copysign(nudge, real)) * average.reciprocal).astype(np.int32)


def _requantized(total: Vector, how: Requantized) -> Vector:
    total += how.offset
    narrow = total.astype(np.int32)
    result = rescale(narrow, how.multiplier, how.shift)
    if total.dtype == np.int32:
        return result
    # Where LiteRT's 32 bits would overflow, floats take over.
    power = ((simd.cast(how.shift, np.int64) + (1023 - 31)) << 52).view(np.float64)
    real = simd.clamp(simd.rint(total.astype(np.float64) * how.multiplier * power), -(2.0**30), 2.0**30)
    return simd.where(simd.abs(total) < 2**31, result, real.astype(np.int32))


def apply_epilogue(total: Vector, epilogue: Epilogue, dtype: np.dtype[Any]) -> Vector:
    if isinstance(epilogue, Requantized):
        return simd.saturate(simd.saturating_add(_requantized(total, epilogue), epilogue.zero_point), dtype)
    if isinstance(epilogue, Quotient):
        total = total / epilogue.divisor if total.dtype.kind == "f" else total // epilogue.divisor
    elif isinstance(epilogue, Average):
        total = simd.clamp(averaged(total, epilogue), epilogue.low, epilogue.high)
    elif isinstance(epilogue, Position):
        total = key_positions(total) + epilogue.origin
    return total.astype(dtype)
