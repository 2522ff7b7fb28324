"""Taking values in falling order, through a priority queue that runs on vectors.

The queue keeps its n integers in groups of about sqrt(n), with the peak of each. It is filled in one pass, and
finding or changing its best entry reads only the peaks and one group, with no branch that depends on the data.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...jit import LANES, Array, Kernel, Part, Scalar, Vector, ceil_div, inline, kernel, simd
from ..reductions.folds import key_positions, least, ordered, rank_keys
from ..reductions.rows import Layout, across, open_block


class Queue(NamedTuple):
    """The layout of a queue in an array of priorities. The least integer marks an entry that is gone."""

    length: int
    group: int
    peaks: int  # where they start, after the last group
    size: int


def lay_out_queue(length: int) -> Queue:
    group = (math.isqrt(length) // LANES + 1) * LANES
    groups = max(ceil_div(length, group), 1)
    return Queue(length, group, groups * group, groups * group + groups + -groups % LANES)


def _gone(memory: Any) -> Vector:
    return simd.splat(least(memory.dtype), memory.dtype)


def _peak(memory: Any, start: Scalar, stop: Scalar, read: Callable[[Vector], Vector]) -> Vector:
    tops = simd.loop(start, stop, LANES, lambda at, top: simd.maximum(top, read(at)), _gone(memory))
    return across(simd.maximum, tops)


def _first_equal(memory: Any, start: Scalar, stop: Scalar, value: Vector) -> Vector:
    def search(at: Vector, found: Vector) -> Vector:
        bits = simd.bitmask(simd.load(memory, at) == value)
        return simd.minimum(found, simd.where(bits != 0, at + simd.trailing_zeros(bits), found))

    return simd.loop(start, stop, LANES, search, stop)


def _patched(memory: Any, at: Vector, position: Vector, value: Vector) -> Vector:
    """Write through a whole vector, since a vector load would stall behind a narrower store."""
    vector = simd.where(simd.iota() == position - at, value, simd.load(memory, at))
    simd.store(memory, at, vector)
    return vector


def _set_peak(memory: Any, queue: Queue, group: Vector, peak: Vector) -> None:
    _patched(memory, queue.peaks + (group & -LANES), queue.peaks + group, peak)


def fill_queue(memory: Any, queue: Queue, priorities: Callable[[Vector], Vector]) -> None:
    """`priorities` gives a vector of them from a position below the queue's length, or from 0."""

    def write(at: Vector) -> Vector:
        vector = simd.branch(
            at + LANES <= queue.length,
            lambda: priorities(at),
            lambda: simd.where(
                simd.first_lanes(queue.length - at), priorities(simd.where(at < queue.length, at, 0)), _gone(memory)
            ),
        )
        simd.store(memory, at, vector)
        return vector

    def fill_group(start: Vector, group: Vector) -> Vector:
        _set_peak(memory, queue, group, _peak(memory, start, start + queue.group, write))
        return group + 1

    simd.store(memory, queue.size - LANES, _gone(memory))
    simd.loop(0, queue.peaks, queue.group, fill_group, simd.constant(0, np.int64))


@inline
def best_entry(memory: Any, queue: Queue) -> tuple[Scalar, Scalar, Scalar]:
    """Whether any entry is left, and the group and position of the first with the highest priority."""
    best = _peak(memory, queue.peaks, queue.size, lambda at: simd.load(memory, at))
    group = _first_equal(memory, queue.peaks, queue.size, best) - queue.peaks
    return (
        best != least(memory.dtype),
        group,
        _first_equal(memory, group * queue.group, (group + 1) * queue.group, best),
    )


@inline
def set_entry(memory: Any, queue: Queue, group: Vector, position: Vector, priority: Vector) -> None:
    start = group * queue.group
    peak = _peak(memory, start, start + queue.group, lambda at: _patched(memory, at, position, priority))
    _set_peak(memory, queue, group, peak)


@inline
def remove_entry(memory: Any, queue: Queue, group: Vector, position: Vector) -> None:
    set_entry(memory, queue, group, position, _gone(memory))


@inline
def rank(source: Any, memory: Any, queue: Queue, positions: Any) -> None:
    """Fill `positions` with those of the largest values in order. The first of equals leads, and NaN comes last."""

    def priorities(at: Vector, lanes: int = LANES) -> Vector:
        return ordered(simd.load(source, at, lanes)).astype(memory.dtype)

    def take(place: Vector, taken: Vector) -> Scalar:
        is_left, group, position = best_entry(memory, queue)
        remove_entry(memory, queue, group, position)
        positions[place] = position
        return taken + is_left.astype(np.int64)

    def take_least(at: Vector, place: Vector) -> Scalar:
        is_taken = (priorities(at, 0) == least(memory.dtype)) & (place < positions.size)
        with simd.when(is_taken):
            positions[place] = at
        return place + is_taken.astype(np.int64)

    fill_queue(memory, queue, priorities)
    taken = simd.loop(0, positions.size, 1, take, simd.constant(0, np.int64))
    # Values of the least priority look as if they were gone, so they are found in the source.
    with simd.when(taken < positions.size):
        simd.loop(0, queue.length, 1, take_least, taken)


@kernel
def top_k(part: Part, source: Array, values: Array, positions: Array, scratch: Array, queue: Queue, k: int) -> None:
    """The work range counts rows."""
    memory = scratch[part.worker]
    for row in range(part.start, part.stop):
        start = row * queue.length
        rank(simd.window(source, start, queue.length), memory, queue, simd.window(positions, row * k, k))
        for at in range(row * k, (row + 1) * k):
            values[at] = source[start + positions[at]]


@functools.cache
def top_few(columns: int) -> Kernel:
    """For short rows, where a pass for each place beats a queue. The work range counts blocks of rows."""
    key_type = np.dtype(np.int64)

    @inline
    def rank_block(source: Any, values: Any, positions: Any, layout: Layout, index: Scalar, k: Scalar) -> None:
        block, nothing = open_block(source, layout, index, columns), simd.constant(least(key_type), key_type)

        def key_below(x: Vector, at: Vector, limit: Vector) -> Vector:
            keys = rank_keys(x, at, key_type)
            return simd.where(keys <= limit, keys, nothing)

        def take(place: Vector, limits: Vector) -> Vector:
            keys = block.fold(simd.maximum, nothing, key_below, limits)

            def write(lane: Vector) -> None:
                row, position = block.first + lane, key_positions(keys[lane])
                positions[row * k + place], values[row * k + place] = position, source[row * layout.length + position]

            simd.loop(0, block.height, 1, write)
            return keys - 1

        simd.loop(0, k, 1, take, simd.splat(2**63 - 1, key_type))

    @kernel
    def rank_short_rows(part: Part, source: Array, values: Array, positions: Array, layout: Layout, k: int) -> None:
        for index in range(part.start, part.stop):
            rank_block(source, values, positions, layout, index, k)

    return rank_short_rows
