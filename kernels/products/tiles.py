"""Picks the register tile for a product's shape, by a rough count of cycles."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...jit import LANES, ceil_div, cpu
from .arithmetic import Arithmetic
from .matrix import Tile

_MOST_ROWS = 8  # each takes a general register
_SUMS_IN_FLIGHT = 6  # fewer independent sums than this leave the multipliers waiting
_STEP_OVERHEAD = 60


class Slab(NamedTuple):
    """Columns that one kernel computes. Its last panel may be narrower than the tile, by less than a vector."""

    tile: Tile
    start: int
    stop: int
    cycles: float


def _tiles(arithmetic: Arithmetic, rows: int, columns: int, run: int) -> Iterator[Tile]:
    registers = cpu.REGISTERS * 4 // np.dtype(arithmetic.total).itemsize
    fold = 1
    while fold <= LANES:
        # A float past the end of the run may be NaN, which a zero weight does not cancel.
        if arithmetic.group > 1 or run % fold == 0:
            needed = -(-columns * fold // LANES)
            for vectors in range(1, min(needed, 8 if rows < 4 else 5, (registers - 1) // 2) + 1):
                spare = registers - 1 - (arithmetic.group > 1) - (vectors if rows > 1 else 1)
                tallest = max(1, min(spare // vectors, _MOST_ROWS, rows))
                if fold == 1 or vectors == needed or rows < 4:
                    yield Tile(tallest, vectors, fold)
                    if 2 < tallest < rows < 8 * tallest:
                        yield Tile(ceil_div(rows, ceil_div(rows, tallest)), vectors, fold)
        fold *= 2


def _cycles(arithmetic: Arithmetic, tile: Tile, rows: int, taps: int, run: int) -> float:
    """For one panel."""
    sums = tile.rows * tile.vectors
    steps = taps * ceil_div(run, tile.fold * arithmetic.group)
    row_loads = tile.rows * (0.6 if 4 * tile.fold < LANES else 1.2)
    row_cost = 0.5 if arithmetic.group == 4 else 0.25  # bytes may need their sign flipped
    vector_cost = 0.5 if arithmetic.group == 2 else 0.25  # weights for pairs are widened as they are loaded
    step = max(
        sums + row_cost * tile.rows + vector_cost * tile.vectors,
        row_loads + tile.vectors,
        2 * tile.vectors,
        _SUMS_IN_FLIGHT,
    )
    epilogue = 2.5 * tile.rows * ceil_div(tile.columns, LANES) + (2 * sums + tile.rows) * (tile.fold > 1)
    return ceil_div(rows, tile.rows) * (steps * step + 2 * taps + epilogue + 20)


@functools.lru_cache(4096)
def padded_slab(arithmetic: Arithmetic, rows: int, columns: int, run: int) -> Slab:
    """The best single tile, with no fold, for a product whose columns are padded to whole panels."""
    tiles = [tile for tile in _tiles(arithmetic, rows, columns, run) if tile.fold == 1]
    costs = [_cycles(arithmetic, tile, rows, 1, run) * ceil_div(columns, tile.columns) for tile in tiles]
    return Slab(tiles[costs.index(min(costs))], 0, columns, min(costs))


@functools.lru_cache(4096)
def slabs(
    arithmetic: Arithmetic, rows: int, columns: int, taps: int, run: int, may_fold: bool = True, may_split: bool = True
) -> list[Slab]:
    """Cover the columns with one kind of tile, or with two where the last panel would be mostly empty."""
    choices = []
    for tile in _tiles(arithmetic, rows, columns, run):
        if tile.fold > 1 and not may_fold:
            break
        cycles = _cycles(arithmetic, tile, rows, taps, run)
        whole, rest = divmod(columns, tile.columns)
        if not rest or ceil_div(rest, LANES) == ceil_div(tile.columns, LANES):
            choices.append([Slab(tile, 0, columns, cycles * (whole + (rest > 0)))])
        if rest and whole and may_split and tile.fold == 1:
            last, split = slabs(arithmetic, rows, rest, taps, run, may_fold, False)[0], columns - rest
            second_read = rows * run / (4 * arithmetic.group) + _STEP_OVERHEAD
            choices.append(
                [Slab(tile, 0, split, cycles * whole), Slab(last.tile, split, columns, last.cycles + second_read)]
            )
    # A second kernel is also a second compile, so it has to gain something.
    return min(choices, key=lambda choice: sum(slab.cycles for slab in choice) * (1 + 0.03 * len(choice)))
