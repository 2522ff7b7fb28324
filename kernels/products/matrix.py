"""One tiled product for dense layers and convolutions.

    out[place(row) + column] = sum over taps and k of x[start(row) + tap + k] * weights[tap, k, column]

A dense layer has one tap. A convolution has one for each contiguous run of its window, over a padded input.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from ...jit import LANES, Array, Kernel, Part, Scalar, Vector, cpu, inline, kernel, simd
from . import neon_steps
from .arithmetic import Arithmetic, accumulate, as_operand, as_weights, repeated
from .epilogue import Epilogue, starting_sums, store_tile


class Tile(NamedTuple):
    """The sums that stay in registers.

    With `fold` above 1 a column has that many lanes, each summing its own share of the depth, so that a narrow layer
    fills its vectors. A tile of few rows would wait on its own results. So its vectors may come from several `panels`
    of weights, or several sets of sums (`ways`) may take the steps in turn, which must then divide among them.
    """

    rows: int
    vectors: int
    fold: int = 1
    ways: int = 1
    panels: int = 1

    @property
    def columns(self) -> int:
        return self.vectors * LANES // self.fold


class Strides(NamedTuple):
    """Of weights that are not packed."""

    matrix: int
    column: int
    vector: int
    step: int


class Rows(NamedTuple):
    total: int
    per_block: int  # a block of rows stays in cache while every panel passes over it
    start_stride: int
    place_stride: int
    table: Any  # (start, place) for each row, or empty if the strides say it all
    unpacked: Strides | None = None


# A panel is the weights of one tile's columns. Its row in the panel table holds:
X_OFFSET, WEIGHT_OFFSET, OUT_OFFSET, COLUMN, COUNT, ROW_OFFSET = range(6)
PANEL_WORDS = 6
SHARES = 16  # the first tiles that pass over a panel each prefetch this much of the next


def _unfolded(sums: list[list[Vector]], tile: Tile) -> list[list[Vector]]:
    """Add up each column's lanes."""
    vectors = [vector for row in sums for vector in row]
    for _ in range(tile.fold.bit_length() - 1):
        pairs = [(vectors[at], vectors[min(at + 1, len(vectors) - 1)]) for at in range(0, len(vectors), 2)]
        halves = range(0, 2 * LANES, 2), range(1, 2 * LANES, 2)
        vectors = [simd.shuffle(a, halves[0], b) + simd.shuffle(a, halves[1], b) for a, b in pairs]

    def taken_from(start: int) -> Vector:
        at, lane = divmod(start, LANES)
        return simd.shuffle(vectors[at], range(lane, lane + LANES), vectors[min(at + 1, len(vectors) - 1)])

    starts = range(0, tile.columns, LANES)
    return [[taken_from(row * tile.columns + start) for start in starts] for row in range(tile.rows)]


def sum_tile(
    arithmetic: Arithmetic,
    tile: Tile,
    lines: Sequence[Any],
    runs: Callable[[Callable[..., Any], Any], Any],
    weights: Any,
    position: Vector,
    biases: Callable[[], list[Vector]],
    strides: tuple[Sequence[Vector | int], Vector | int] | None = None,
    ahead: Vector | None = None,
) -> list[list[Vector]]:
    """The sums of one panel for each of `lines`, with a vector for every `LANES` columns.

    `runs(add_run, carry)` calls `carry = add_run(start, length, carry)` for each run of a line. The panel starts at
    `position` of the weights. Unless it is one packed panel, `strides` has each vector's place and a step's length.
    One of `SHARES` of a panel is prefetched on the way, from any position `ahead`.
    """
    depth_step, vector_size = tile.fold * arithmetic.group, LANES * arithmetic.group
    places, onward = strides or (range(0, tile.vectors * vector_size, vector_size), tile.vectors * vector_size)

    def add_step(at: Vector, position: Vector, sums: list[list[Vector]]) -> list[list[Vector]]:
        loaded = [simd.load(weights, position + place, vector_size) for place in places]
        columns = [as_weights(arithmetic, each) for each in loaded]
        updated = []
        for line, row in zip(lines, sums):
            operand = as_operand(arithmetic, repeated(simd.load(line, at, depth_step), vector_size))
            updated.append([accumulate(arithmetic, total, operand, each) for total, each in zip(row, columns)])
        return updated

    def add_by_lanes(count: int, at: Vector, position: Vector, ways: Any) -> Any:
        def load(step: int, vector: int, vectors: int) -> Vector:
            assert vectors == 1 or strides is None  # only a packed panel's vectors adjoin
            return simd.load(weights, position + step * onward + places[vector], vectors * vector_size)

        # Of a shorter load LLVM would make a broadcast, whose address takes an instruction of its own.
        size = max(count * depth_step, 8 // arithmetic.operand_bytes)
        offset = simd.opaque(at * lines[0].dtype.itemsize)  # or else each row gets a pointer of its own to advance
        rows = [as_operand(arithmetic, simd.opaque(simd.load_at_byte(line, offset, size))) for line in lines]
        return neon_steps.add_steps(arithmetic, tile.fold, rows, load, count, ways)

    def add_steps(count: int, at: Vector, carry: Any) -> Any:
        position, ways = carry
        if ahead is not None:
            simd.prefetch(weights, ahead + at * max(tile.columns // SHARES, 1))
        if cpu.NEON:
            ways = add_by_lanes(count, at, position, ways)
        else:
            ways = [add_step(at + way * depth_step, position + way * onward, sums) for way, sums in enumerate(ways)]
        return position + count * onward, ways

    def add_run(start: Vector, length: Vector, carry: Any) -> Any:
        stop, many = start + length, neon_steps.steps_per_load(arithmetic, tile.fold) if cpu.NEON else 1
        if many > tile.ways:
            rest = start + ((length + (depth_step - 1)) & -(many * depth_step))
            carry, start = simd.loop(start, rest, many * depth_step, partial(add_steps, many), carry), rest
        few = partial(add_steps, tile.ways)
        return simd.loop(start, stop, tile.ways * depth_step, few, carry, at_least_once=many <= tile.ways)

    if neon_steps.joins_rows(arithmetic, tile.rows, tile.fold):
        _, (sums,) = runs(add_run, (position, [neon_steps.start_joined(biases(), tile.rows, tile.vectors)]))
        return neon_steps.rows_apart(sums, tile.rows)
    zeros = [[simd.splat(0, arithmetic.total)] * tile.vectors] * tile.rows
    first = [biases()] * tile.rows if tile.fold == 1 else zeros
    _, (sums, *others) = runs(add_run, (position, [first, *[zeros] * (tile.ways - 1)]))
    for other in others:
        sums = _added(sums, other)
    return sums if tile.fold == 1 else _added(_unfolded(sums, tile), [biases()] * tile.rows)


def _added(left: list[list[Vector]], right: list[list[Vector]]) -> list[list[Vector]]:
    return [[a + b for a, b in zip(*rows)] for rows in zip(left, right)]


def _strides(
    arithmetic: Arithmetic, tile: Tile, unpacked: Any, taps: Vector, run: Vector
) -> tuple[Sequence[Vector | int], Vector | int] | None:
    if unpacked is not None:
        return [at * unpacked.vector for at in range(tile.vectors)], unpacked.step
    if tile.panels == 1:
        return None
    vector_size, across = LANES * arithmetic.group, tile.vectors // tile.panels
    panel_size = taps * ((run + (arithmetic.group - 1)) // arithmetic.group) * (across * vector_size)
    return [at // across * panel_size + at % across * vector_size for at in range(tile.vectors)], across * vector_size


def tile_product(
    arithmetic: Arithmetic, tile: Tile, epilogue: Epilogue, prefetches: bool = False
) -> Callable[..., None]:
    """A tile's `turn` counts those before it over the same panel, for one that `prefetches` the next."""

    @inline
    def compute_tile(
        x: Any, weights: Any, out: Any, rows: Any, taps: Any, run: Any, terms: Any, panel: Any, first: Any, turn: Any
    ) -> None:
        numbers = [first + row for row in range(tile.rows)]

        def offsets(side: int, stride: Vector) -> Any:
            return simd.branch(
                rows.table.size > 0,
                lambda: [rows.table[2 * row + side].astype("int64") for row in numbers],
                lambda: [row * stride for row in numbers],
            )

        def each_tap(add_run: Callable[..., Any], carry: Any) -> Any:
            def tap(index: Vector, carry: Any) -> Any:
                return add_run(taps[index] + panel[X_OFFSET], run, carry)

            return simd.loop(0, taps.size, 1, tap, carry, at_least_once=True)

        def biases() -> list[Vector]:
            columns = [panel[COLUMN] + at for at in range(0, tile.columns, LANES)]
            return [starting_sums(epilogue, terms, column, arithmetic.total, LANES) for column in columns]

        lines = [simd.window(x, start, x.size - start) for start in offsets(0, rows.start_stride)]
        strides = _strides(arithmetic, tile, rows.unpacked, taps.size, run)
        share = simd.minimum(turn, SHARES - 1) * max(tile.columns // SHARES, 1)
        ahead = panel[WEIGHT_OFFSET] + run * (tile.columns + share) if prefetches else None
        sums = sum_tile(arithmetic, tile, lines, each_tap, weights, panel[WEIGHT_OFFSET], biases, strides, ahead)
        places = [place + panel[OUT_OFFSET] for place in offsets(1, rows.place_stride)]
        numbers = [row + panel[ROW_OFFSET] for row in numbers]
        store_tile(epilogue, terms, sums, numbers, panel[COLUMN], panel[COUNT], out, places)

    return compute_tile


@cache
def product(arithmetic: Arithmetic, tile: Tile, epilogue: Epilogue, prefetches: bool = False) -> Kernel:
    compute_tile, height = tile_product(arithmetic, tile, epilogue, prefetches), tile.rows

    @kernel
    def multiply(
        part: Part, x: Array, weights: Array, out: Array, rows: Rows, taps: Array, run: int, terms: Any, panels: Array
    ) -> None:
        """A work item is one block of rows and one panel."""
        block = part.start // (panels.size // PANEL_WORDS) * rows.per_block
        at = part.start % (panels.size // PANEL_WORDS) * PANEL_WORDS
        for _ in range(part.start, part.stop):
            panel = _read_panel(panels, at)
            first, turn = block, 0
            while first < min(block + rows.per_block, rows.total):
                # The last tile steps back rather than run short, and writes some rows twice.
                compute_tile(x, weights, out, rows, taps, run, terms, panel, min(first, rows.total - height), turn)
                first, turn = first + height, turn + 1
            at += PANEL_WORDS
            if at == panels.size:
                at, block = 0, block + rows.per_block

    return multiply


@inline
def _read_panel(panels: Any, at: Scalar) -> Any:
    return tuple(panels[at + word] for word in range(PANEL_WORDS))
