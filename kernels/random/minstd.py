"""The minimal standard generator (Park and Miller, 1988), x -> 16807 x mod (2^31 - 1), many steps at a time.

Its words are x - 1. An engine is a uint64 array that holds the last word; any number there is a valid state.
"""

import numpy as np

from ...jit import Array, Scalar, Vector, inline, simd

_MODULUS = 2**31 - 1
_MULTIPLIER = 16807
RANGE = _MODULUS - 1  # words are below it


@inline
def last_word(engine: Array) -> Scalar:
    return (engine[0] % RANGE).astype(np.int64)


@inline
def words_after(word: Vector, count: int) -> Vector:
    """The next `count` words, as int64."""
    factors = simd.constant([pow(_MULTIPLIER, step + 1, _MODULUS) for step in range(count)], np.uint64)
    products = factors * ((word + 1) & 0xFFFFFFFF)
    folded = (products & _MODULUS) + (products >> 31)
    return simd.minimum(folded, folded - _MODULUS).astype(np.int64) - 1


@inline
def next_word(engine: Array) -> Vector:
    engine[0] = word = words_after(last_word(engine), 1)[0]
    return word
