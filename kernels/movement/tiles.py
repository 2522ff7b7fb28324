"""The innermost pieces of a strided copy that reorder elements in registers.

Each has the arguments of `runs.move_rows`. `unit` is the bytes in an element.
"""

from collections.abc import Callable, Iterable
from typing import TypeAlias

from ...jit import Array, Vector, simd
from .copy import CHUNK
from .runs import Rows

Tile: TypeAlias = Callable[[Array, Vector, Array, Vector, Rows], None]

_SEGMENT = 16  # x86 shuffles are cheapest when bytes stay in their 16-byte segment


def _picked(value: Vector, unit: int, order: Iterable[int], second: Vector | None = None) -> Vector:
    return simd.shuffle(value, [element * unit + byte for element in order for byte in range(unit)], second)


def _transposed(rows: list[Vector], unit: int) -> list[Vector]:
    """Transpose each square of `len(rows)` elements a side, in rounds that zip a row with the one half way on."""
    side, half, elements = len(rows), len(rows) // 2, rows[0].lanes // unit
    low = [square + at // 2 + at % 2 * elements for square in range(0, elements, side) for at in range(side)]
    orders = low, [at + half for at in low]
    for _ in range(half.bit_length()):
        rows = [_picked(rows[at], unit, order, rows[at + half]) for at in range(half) for order in orders]
    return rows


def square(unit: int, side: int) -> Tile:
    def tile(source: Array, source_at: Vector, target: Array, target_at: Vector, rows: Rows) -> None:
        loaded = [simd.load(source, source_at + row * rows.source_step, side * unit) for row in range(side)]
        small = min(side, _SEGMENT // unit)
        bands = [_transposed(loaded[at : at + small], unit) for at in range(0, side, small)]
        for row in range(small):
            for band, value in enumerate(_transposed([band[row] for band in bands], small * unit)):
                simd.store(target, target_at + (band * small + row) * rows.target_step, value)

    return tile


def interleaved(parts: list[Vector], unit: int) -> Vector:
    elements = CHUNK // unit
    order = (part * elements + at for at in range(elements) for part in range(len(parts)))
    return _picked(_words(simd.concatenate(*parts), unit), 1, order).view("u1")


def deinterleaved(value: Vector, unit: int, ways: int) -> list[Vector]:
    words = _words(value, unit)
    return [words[way::ways].view("u1") for way in range(ways)]


def _words(value: Vector, unit: int) -> Vector:
    return value.view(f"u{unit}")


def interleave(unit: int, ways: int) -> Tile:
    """A vector from each of a few rows becomes one dense run."""

    def tile(source: Array, source_at: Vector, target: Array, target_at: Vector, rows: Rows) -> None:
        parts = [simd.load(source, source_at + way * rows.source_step, CHUNK) for way in range(ways)]
        simd.store(target, target_at, interleaved(parts, unit))

    return tile


def deinterleave(unit: int, ways: int, kept: int) -> Tile:
    """One dense run is dealt out to a few rows, of which the first `kept` are stored."""

    def tile(source: Array, source_at: Vector, target: Array, target_at: Vector, rows: Rows) -> None:
        for way, part in enumerate(deinterleaved(simd.load(source, source_at, ways * CHUNK), unit, ways)[:kept]):
            simd.store(target, target_at + way * rows.target_step, part)

    return tile


def repack(unit: int, ways: int, first: int, kept: int, step: int) -> Tile:
    """Keep `kept` channels of each pixel of `ways`, from `first` in steps of `step`, as in RGBA to BGR."""
    order = [pixel * ways + first + at * step for pixel in range(CHUNK // unit) for at in range(kept)]

    def tile(source: Array, source_at: Vector, target: Array, target_at: Vector, rows: Rows) -> None:
        pixels = _words(simd.load(source, source_at - first * unit, ways * CHUNK), unit)
        simd.store(target, target_at, simd.shuffle(pixels, order).view("u1"))

    return tile


def reverse(unit: int) -> Tile:
    def tile(source: Array, source_at: Vector, target: Array, target_at: Vector, rows: Rows) -> None:
        value = simd.load(source, source_at + unit - CHUNK, CHUNK)
        simd.store(target, target_at, _words(value, unit)[::-1].view("u1"))

    return tile


def spread(unit: int) -> Tile:
    """One element fills a vector."""

    def tile(source: Array, source_at: Vector, target: Array, target_at: Vector, rows: Rows) -> None:
        simd.store(target, target_at, _picked(simd.load(source, source_at, unit), unit, [0] * (CHUNK // unit)))

    return tile
