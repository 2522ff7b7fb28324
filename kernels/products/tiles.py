"""Picks the layout of a product's weights and its register tile, by a rough count of cycles.

The layout depends on the weights alone, so one packed copy serves any number of rows. The tile fits it to the rows.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from ...jit import LANES, ceil_div, cpu
from . import neon_steps
from .arithmetic import INT16, Arithmetic
from .matrix import Tile

_MOST_ROWS = 8  # each takes a general register
_MOST_VECTORS, _MOST_SPANNED = (8, 0) if cpu.NEON else (5, 8)  # of a panel, and of a tile over several
_SUMS_IN_FLIGHT = 6  # fewer independent sums than this leave the multipliers waiting
_STEP_OVERHEAD = 60

_Mix: TypeAlias = tuple[tuple[int, int], ...]  # numbers of rows, each with its weight
_LONG_RUN = 840
_USUAL_ROWS: _Mix = (_LONG_RUN, 1), (49, 3), (1, 16)  # a long run, a small image, and one row


class Panels(NamedTuple):
    """Columns that are packed in panels of one width. The last may be narrower, by less than a vector."""

    vectors: int
    fold: int
    start: int
    stop: int

    @property
    def width(self) -> int:
        return self.vectors * LANES // self.fold

    @property
    def total(self) -> int:
        return ceil_div(self.stop - self.start, self.width)


class Slab(NamedTuple):
    """Columns that one kernel computes."""

    tile: Tile
    start: int
    stop: int
    cycles: float
    relatives: tuple[Tile, ...] = ()  # that take its place at other sizes


def _registers(arithmetic: Arithmetic) -> int:
    return cpu.REGISTERS * 4 // np.dtype(arithmetic.total).itemsize


def _tiles(arithmetic: Arithmetic, vectors: int, fold: int, rows: int, most_ways: int) -> Iterator[Tile]:
    spare = _registers(arithmetic) - 1 - (arithmetic.group > 1) - vectors
    fitting = neon_steps.most_rows(arithmetic, vectors, fold) if cpu.NEON else spare // vectors
    tallest = max(1, min(fitting, _MOST_ROWS, rows))
    yield Tile(tallest, vectors, fold)
    if 2 < tallest < rows < 8 * tallest:
        yield Tile(ceil_div(rows, ceil_div(rows, tallest)), vectors, fold)
    if neon_steps.joins_rows(arithmetic, tallest, fold):
        return
    for ways in (2, 4) if tallest * vectors < _SUMS_IN_FLIGHT else ():
        if ways <= most_ways and ways * tallest * vectors <= spare:
            yield Tile(tallest, vectors, fold, ways)


def _rates(arithmetic: Arithmetic, tile: Tile, rows: int) -> tuple[float, float, float]:
    """The cycles, or on NEON the instructions, that one panel takes for each step, for each tap, and once."""
    sums, tiles = tile.rows * tile.vectors, ceil_div(rows, tile.rows)
    if cpu.NEON:
        step, once = neon_steps.instructions(arithmetic, tile.rows, tile.vectors, tile.fold)
        return tiles * max(step, _SUMS_IN_FLIGHT / tile.ways), tiles * (8 + 2 * tile.rows), tiles * once
    row_loads = tile.rows * (0.6 if 4 * tile.fold < LANES else 1.2)
    row_cost = 0.5 if arithmetic.group == 4 else 0.25  # bytes may need their sign flipped
    vector_cost = 0.5 if arithmetic == INT16 else 0.25  # weights for pairs are widened as they are loaded
    step = max(
        sums + row_cost * tile.rows + vector_cost * tile.vectors,
        row_loads + tile.vectors,
        2 * tile.vectors,
        _SUMS_IN_FLIGHT / tile.ways,
    )
    epilogue = 2.5 * tile.rows * ceil_div(tile.columns, LANES) + (2 * sums + tile.rows) * (tile.fold > 1)
    return tiles * step, tiles * 2, tiles * (epilogue + sums * (tile.ways - 1) + 20)


def _cycles(rates: Sequence[float], arithmetic: Arithmetic, panels: Panels, taps: int, run: int) -> float:
    return panels.total * (taps * (ceil_div(run, panels.fold * arithmetic.group) * rates[0] + rates[1]) + rates[2])


@functools.lru_cache(4096)
def slab(arithmetic: Arithmetic, panels: Panels, rows: int, taps: int, run: int, in_order: bool = False) -> Slab:
    """The best tile for some rows. With `in_order`, each lane sums its terms one after another."""
    most_ways = 1 if in_order else math.gcd(ceil_div(run, panels.fold * arithmetic.group), 4)
    tiles = list(_tiles(arithmetic, panels.vectors, panels.fold, rows, most_ways))
    if rows < 4 and panels.fold == 1:
        most = min(_MOST_SPANNED, (_registers(arithmetic) - 3) // (rows + (rows > 1)))
        spans = [span for span in (2, 3, 4) if panels.total % span == 0 and span * panels.vectors <= most]
        tiles += [Tile(rows, span * panels.vectors, panels=span) for span in spans]
    costs = (_cycles(_rates(arithmetic, each, rows), arithmetic, panels, taps, run) / each.panels for each in tiles)
    cycles, tile = min(zip(costs, tiles))
    return Slab(tile, panels.start, panels.stop, cycles)


@functools.lru_cache(4096)
def _extremes(arithmetic: Arithmetic, panels: Panels, taps: int, run: int, in_order: bool) -> tuple[Slab, Slab]:
    return slab(arithmetic, panels, 1, taps, run, in_order), slab(arithmetic, panels, _LONG_RUN, taps, run, in_order)


def open_slab(arithmetic: Arithmetic, panels: Panels, rows: int, taps: int, run: int, in_order: bool = False) -> Slab:
    """For a number of rows that will change: a tall tile, or one of a single row for fewer rows than that has."""
    single, tall = _extremes(arithmetic, panels, taps, run, in_order)
    if rows < tall.tile.rows:
        return Slab(single.tile, panels.start, panels.stop, single.cycles * rows, (tall.tile,))
    return Slab(tall.tile, panels.start, panels.stop, tall.cycles * rows / _LONG_RUN, (single.tile,))


def open_columns(arithmetic: Arithmetic, columns: int, rows: int, run: int) -> list[tuple[Panels, Slab]]:
    """For weights whose sizes will change too: panels of two vectors, and perhaps a last of one. Four tiles in all."""
    heights = [next(_tiles(arithmetic, vectors, 1, _LONG_RUN, 1)).rows for vectors in (2, 1)]
    family = (Tile(heights[0], 2), Tile(heights[1], 1), Tile(1, 2), Tile(1, 1))
    split = columns if columns % (2 * LANES) > LANES else columns - columns % (2 * LANES)
    found = []
    for panels, tall in zip((Panels(2, 1, 0, split), Panels(1, 1, split, columns)), family):
        if panels.stop > panels.start:
            cycles = rows * panels.total * panels.vectors * (run / arithmetic.group + 4)
            tile = tall if rows >= tall.rows else Tile(1, tall.vectors)
            found.append((panels, Slab(tile, panels.start, panels.stop, cycles, family)))
    return found


@functools.lru_cache(4096)
def _mean_rates(arithmetic: Arithmetic, vectors: int, fold: int, mix: _Mix) -> list[float]:
    best = [
        min(_rates(arithmetic, tile, rows) for tile in _tiles(arithmetic, vectors, fold, rows, 2)) for rows, _ in mix
    ]
    return [sum(rate * weight for rate, (_, weight) in zip(rates, mix)) for rates in zip(*best)]


def _widths(arithmetic: Arithmetic, columns: int, run: int, may_fold: bool) -> Iterator[Panels]:
    most = min(_MOST_VECTORS, (_registers(arithmetic) - 1) // 2)
    for vectors in range(1, min(ceil_div(columns, LANES), most) + 1):
        yield Panels(vectors, 1, 0, columns)
    for fold in (1 << power for power in range(1, LANES.bit_length() if may_fold else 0)):
        # A float past the end of the run may be NaN, which a zero weight does not cancel.
        is_safe = arithmetic.is_integer or run % (fold * arithmetic.group) == 0
        if is_safe and (vectors := ceil_div(columns * fold, LANES)) <= most:
            yield Panels(vectors, fold, 0, columns)
    if may_fold and neon_steps.joins_rows(arithmetic, rows=2, fold=2):
        yield from (Panels(vectors, 2, 0, columns) for vectors in (4, 6, 8) if 2 * vectors < columns)


def _cost(arithmetic: Arithmetic, panels: Panels, taps: int, run: int, mix: _Mix) -> float:
    return _cycles(_mean_rates(arithmetic, panels.vectors, panels.fold, mix), arithmetic, panels, taps, run)


@functools.lru_cache(4096)
def padded_layout(arithmetic: Arithmetic, columns: int, run: int, rows: int | None = None) -> Panels:
    """One width, with no fold, for a product whose columns are padded to whole panels."""
    mix = _USUAL_ROWS if rows is None else ((rows, 1),)
    return min(_widths(arithmetic, columns, run, False), key=lambda each: _cost(arithmetic, each, 1, run, mix))


@functools.lru_cache(4096)
def layout(
    arithmetic: Arithmetic, columns: int, taps: int, run: int, may_fold: bool = True, rows: int | None = None
) -> tuple[Panels, ...]:
    """Cover the columns with one width of panel, or with two where the last panel would be mostly empty.

    `rows` is for weights that are packed anew on every invoke.
    """
    mix = _USUAL_ROWS if rows is None else ((rows, 1),)
    second_read = sum(weight * (count * run / (4 * arithmetic.group) + _STEP_OVERHEAD) for count, weight in mix)

    def best_single(count: int) -> tuple[float, Panels]:
        widths = _widths(arithmetic, count, run, may_fold)
        return min((_cost(arithmetic, each, taps, run, mix), each) for each in widths if _fills_last_panel(each))

    cost, single = best_single(columns)
    choices: list[tuple[float, tuple[Panels, ...]]] = [(cost, (single,))]
    for panels in _widths(arithmetic, columns, run, may_fold):
        if 0 < (rest := columns % panels.width) < columns:
            first, (cost, last) = panels._replace(stop=columns - rest), best_single(rest)
            cost += _cost(arithmetic, first, taps, run, mix) + second_read
            # A second kernel is also a second compile, so it has to gain something.
            choices.append((1.03 * cost, (first, last._replace(start=first.stop, stop=columns))))
    return min(choices)[1]


def _fills_last_panel(panels: Panels) -> bool:
    return ceil_div(panels.stop % panels.width or panels.width, LANES) == ceil_div(panels.width, LANES)
