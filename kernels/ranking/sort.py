"""Stable sorts of rows, and the formulas that make their int32 keys."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...jit import LANES, Array, Kernel, Part, Scalar, Vector, inline, kernel, round_up, simd
from . import bitonic, radix

_POSITION_BITS = 29
MOST_KEYS = 1 << _POSITION_BITS  # in a row
_MOST_IN_NETWORK = {4: 16384, 8: 512}  # by the size of an item; beyond it, a radix sort is faster


def _total_order(x: Vector) -> Vector:
    """Signed integers, of 32 or 64 bits, in the order of the values. For floats it is IEEE 754's totalOrder."""
    signed, sign = (np.int64, 63) if x.dtype.itemsize == 8 else (np.int32, 31)
    if x.dtype.kind == "f":
        bits = x.view(signed)
        return bits ^ ((bits >> sign) & ((1 << sign) - 1))
    if x.dtype.kind == "u" and x.dtype.itemsize >= 4:
        return x.view(signed) ^ -(1 << sign)
    return x.astype(signed)


@functools.cache
def in_total_order(compare: Callable[..., Any]) -> Callable[..., Any]:
    def compare_in_total_order(x: Vector, y: Vector) -> Any:
        return compare(_total_order(x), _total_order(y))

    return compare_in_total_order


@functools.cache
def key_word(word: int, descending: bool, is_total: bool) -> Callable[..., Any]:
    """The formula for a key, or for the low (0) or high (1) half of a 64-bit one.

    Unless `is_total`, the two zeros are equal, and every NaN is greatest.
    """

    def sort_key(x: Vector) -> Vector:
        key = _total_order(x)
        if x.dtype.kind == "f" and not is_total:
            key = simd.where(x == x, simd.where(key == -1, 0, key), np.iinfo(key.dtype).max)
        if key.dtype == np.int64:
            key = (key >> 32).astype(np.int32) if word else key.astype(np.int32) ^ -(2**31)
        return ~key if descending else key

    return sort_key


def _read_padded(row: Any, at: Vector, lanes: int, item: Callable[[Vector], Vector], greatest: Any) -> Vector:
    """The items of a vector of a row, with `greatest` in the lanes beyond its end."""
    items = item(simd.load(row, simd.minimum(at, row.size - 1), lanes))
    return simd.where(simd.first_lanes(row.size - at, lanes), items, greatest)


class Method(NamedTuple):
    """How rows of some length are sorted."""

    block: int  # of the bitonic network, or 0 for a radix sort
    room: int  # items of scratch for each worker
    cycles: float  # for a row


def choose_method(length: int, itemsize: int) -> Method:
    if length > _MOST_IN_NETWORK[itemsize]:
        return Method(0, radix.room_for(length, itemsize), 20 * length)
    lanes = LANES * 4 // itemsize
    block = 2 * lanes if length <= 4 * lanes else 8 * lanes
    room = round_up(length, block)
    return Method(block, room, room * room.bit_length() ** 2 / lanes)


@functools.cache
def argsort(block: int) -> Kernel:
    """The order of each row of int32 keys. The work range counts rows, and `scratch` is float64.

    An item is a key above its position, in the bits of a normal float64, since AVX2 has no minimum of int64.
    """
    lanes = LANES // 2

    @inline
    def argsort_row(keys: Any, order: Any, items: Any) -> None:
        def read(at: Vector) -> Vector:
            def item(key: Vector) -> Vector:
                bits = (key.astype(np.int64) + (2**31 + 2**32)) << _POSITION_BITS
                return (bits + at + simd.iota(np.int64, lanes)).view(np.float64)

            return _read_padded(keys, at, lanes, item, np.inf)

        def write(at: Vector) -> None:
            positions = simd.load(items, at, lanes).view(np.int64).astype(np.int32) & (MOST_KEYS - 1)
            simd.store_first(order, at, positions, keys.size - at)

        if block:
            bitonic.sort(items, keys.size, read, block)
        else:
            radix.sort(items, keys.size, read, lambda item: (item.view(np.int64) >> _POSITION_BITS).astype(np.uint32))
        simd.loop(0, keys.size, lanes, write)

    return _on_rows(argsort_row)


def _on_rows(sort_row: Callable[..., None]) -> Kernel:
    @kernel
    def sort_rows(part: Part, source: Array, target: Array, length: int, scratch: Array) -> None:
        items = scratch[part.worker % len(scratch)]  # a single row has one scratch, whoever takes it
        for start in range(part.start * length, part.stop * length, length):
            sort_row(simd.window(source, start, length), simd.window(target, start, length), items)

    return sort_rows


@functools.cache
def sort_values(descending: bool, is_total: bool, block: int) -> Kernel:
    """Sorts rows of float32 or int32 values that are their own keys. `scratch` is int32."""
    key_of = key_word(0, descending, is_total)

    @inline
    def sort_row(row: Any, target: Any, items: Any) -> None:
        def read(at: Vector) -> Vector:
            return _read_padded(row, at, LANES, key_of, 2**31 - 1)

        def value_of(key: Vector) -> Vector:
            return _total_order((~key if descending else key).view(row.dtype)).view(row.dtype)

        def write(at: Vector, is_lossy: Vector) -> Scalar:
            simd.store_first(target, at, value_of(simd.load(items, at)), row.size - at)
            values = simd.load_first(row, at, row.size - at)
            return is_lossy | simd.any(value_of(key_of(values)).view(np.int32) != values.view(np.int32))

        def restore(tied: float) -> None:
            """Values that share a key with others go back in the order in which they came."""
            key = key_of(simd.constant(tied, row.dtype))

            def place(at: Vector, next_place: Vector) -> Scalar:
                with simd.when(is_tied := key_of(row[at]) == key):
                    target[next_place] = row[at]
                return next_place + is_tied.astype(np.int64)

            first = simd.loop(0, row.size, 1, lambda at, total: total + (items[at] < key).astype(np.int64), 0)
            simd.loop(0, row.size, 1, place, first)

        if block:
            bitonic.sort(items, row.size, read, block)
        else:
            radix.sort(items, row.size, read, lambda key: key.view(np.uint32) ^ 2**31)
        is_lossy = simd.loop(0, row.size, LANES, write, simd.constant(False, np.bool_))
        if row.dtype.kind == "f" and not is_total:
            with simd.when(is_lossy):
                restore(0.0)
                restore(np.nan)

    return _on_rows(sort_row)
