"""A bitonic sorting network on vectors.

Every comparator puts the smaller value first. So the length need not be a power of two: the missing values would be
the greatest and would never move, and their comparators are left out.
"""

from collections.abc import Callable
from typing import Any

from ...jit import LANES, Scalar, Vector, simd


def _mirrored(vector: Vector) -> Vector:
    return simd.shuffle(vector, range(vector.lanes)[::-1])


def _exchange(low: Vector, high: Vector, mirror: bool) -> tuple[Vector, Vector]:
    arrange = _mirrored if mirror else lambda vector: vector
    return simd.minimum(low, arrange(high)), arrange(simd.maximum(arrange(high), low))


def _stage(vectors: list[Vector], bits: int) -> list[Vector]:
    """Orders each value of a block with the one whose position differs in these bits."""
    lanes, vectors = vectors[0].lanes, vectors.copy()
    for at, vector in enumerate(vectors):
        if bits < lanes:
            partners = simd.shuffle(vector, [lane ^ bits for lane in range(lanes)])
            choice = [lane + lanes * (lane > lane ^ bits) for lane in range(lanes)]
            vectors[at] = simd.shuffle(simd.minimum(vector, partners), choice, simd.maximum(vector, partners))
        elif at < (other := at ^ bits // lanes):
            vectors[at], vectors[other] = _exchange(vector, vectors[other], bits % lanes > 0)
    return vectors


def _cleaned(vectors: list[Vector], size: int) -> list[Vector]:
    """Sorts each bitonic run of `size` values."""
    while size := size // 2:
        vectors = _stage(vectors, size)
    return vectors


def sort(items: Any, count: Scalar, read: Callable[[Vector], Vector], block: int) -> None:
    """For an inline function: fills `items` with `count` values in order, where `read(at)` gives a register of them.

    It reads and writes whole blocks, of 2 to 8 registers. It goes depth first, so most of the work is in the cache.
    """
    lanes = LANES * 4 // items.dtype.itemsize
    end = (count + block - 1) & -block

    def store(start: Vector, vectors: list[Vector]) -> None:
        for at, vector in enumerate(vectors):
            simd.store(items, start + at * lanes, vector)

    def exchange_halves(middle: Vector, half: Vector, mirror: bool) -> None:
        def exchange(offset: Vector) -> None:
            for at in (offset + each for each in range(0, block // 2, lanes)):
                places = middle - lanes - at if mirror else middle - half + at, middle + at
                low, high = (simd.load(items, place, lanes) for place in places)
                for place, vector in zip(places, _exchange(low, high, mirror)):
                    simd.store(items, place, vector)

        simd.loop(0, simd.minimum(half, end - middle), block // 2, exchange)

    def merge(first: Vector, half: Vector) -> None:
        def clean(start: Vector) -> None:
            def split(_: Vector, size: Vector) -> Vector:
                exchange_halves(start + (size >> 1), size >> 1, False)
                return size >> 1

            longest = simd.minimum(half, simd.where(start == 0, half, start & -start))  # of the runs that start here
            simd.loop(block.bit_length() - 1, simd.trailing_zeros(longest), 1, split, longest)
            store(start, _cleaned([simd.load(items, start + at, lanes) for at in range(0, block, lanes)], block))

        exchange_halves(first + half, half, True)
        simd.loop(first, simd.minimum(first + 2 * half, end), block, clean)

    def add_block(start: Vector) -> None:
        vectors = [read(start + at) for at in range(0, block, lanes)]
        for level in range(1, block.bit_length()):
            vectors = _cleaned(_stage(vectors, (1 << level) - 1), 1 << level - 1)
        store(start, vectors)

        def merge_level(level: Vector) -> None:
            half = 1 << level
            with simd.when((start & half) != 0):
                merge(start & -(2 * half), half)

        # Merges the runs that this block completes. The last block completes them all.
        levels = simd.where(start + block == end, 64 - simd.leading_zeros(start), simd.trailing_zeros(start + block))
        simd.loop(block.bit_length() - 1, levels, 1, merge_level)

    simd.loop(0, end, block, add_block)
