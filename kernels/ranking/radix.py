"""A radix sort by 32-bit keys, from the least digit up."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ...jit import LANES, Scalar, Vector, round_up, simd

_BITS, _DIGITS = 11, 3
_RADIX = 1 << _BITS


def room_for(count: int, itemsize: int) -> int:
    """In items: two copies of them, and a counter for each value of each digit."""
    return 2 * round_up(count, LANES) + _DIGITS * _RADIX * 4 // itemsize


def sort(items: Any, count: Scalar, read: Callable[[Vector], Vector], key_of: Callable[[Vector], Vector]) -> None:
    """Like `bitonic.sort`. It orders items by the uint32 `key_of(item)`, and keeps the order of those that tie."""
    whole = (count + LANES - 1) & -LANES
    copies = simd.window(items, whole, whole), items  # the last pass must end in `items`
    counters = simd.retyped(simd.window(items, 2 * whole, items.size - 2 * whole), np.uint32)

    def counter(item: Vector, digit: int) -> Vector:
        return ((key_of(item) >> digit * _BITS) & (_RADIX - 1)).astype(np.int64) + digit * _RADIX

    def tally(at: Vector) -> None:
        item = copies[0][at]
        for digit in range(_DIGITS):
            counters[counter(item, digit)] += 1

    def accumulate(value: Vector, totals: list[Vector]) -> list[Vector]:
        after = [total + counters[digit * _RADIX + value] for digit, total in enumerate(totals)]
        for digit, total in enumerate(totals):
            counters[digit * _RADIX + value] = total
        return after

    def distribute(digit: int, at: Vector) -> None:
        item = copies[digit % 2][at]
        place = counters[counter(item, digit)]
        counters[counter(item, digit)] = place + 1
        copies[1 - digit % 2][place] = item

    simd.loop(0, count, LANES * 4 // items.dtype.itemsize, lambda at: simd.store(copies[0], at, read(at)))
    simd.loop(0, _DIGITS * _RADIX, LANES, lambda at: simd.store(counters, at, simd.splat(0, np.uint32)))
    simd.loop(0, count, 1, tally)
    simd.loop(0, _RADIX, 1, accumulate, [simd.constant(0, np.uint32)] * _DIGITS)
    for digit in range(_DIGITS):
        simd.loop(0, count, 1, functools.partial(distribute, digit))
