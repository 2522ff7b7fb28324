"""One tiled product for dense layers and convolutions.

    out[place(row) + column] = sum over taps and k of x[start(row) + tap + k] * weights[tap, k, column]

A dense layer has one tap. A convolution has one for each contiguous run of its window, over a padded input.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from ...jit import LANES, Array, Kernel, Part, Vector, inline, kernel, simd
from .arithmetic import Arithmetic, accumulate, as_operand, as_weights
from .epilogue import Epilogue, starting_sums, store_tile


class Tile(NamedTuple):
    """The sums that stay in registers. With `fold` above 1 a column has that many lanes, each summing its own share
    of the depth, so that a narrow layer fills its vectors."""

    rows: int
    vectors: int
    fold: int = 1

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


def _repeated(values: Vector, lanes: int) -> Vector:
    """Fill a vector with copies of a short one, through the widest scalar so that it is one broadcast load."""
    unit = min(8, values.lanes * values.dtype.itemsize)
    words = values.view(f"{'f' if values.dtype.kind == 'f' else 'i'}{unit}")
    copies = lanes // values.lanes
    return simd.shuffle(words, list(range(words.lanes)) * copies).view(values.dtype)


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


def tile_product(arithmetic: Arithmetic, tile: Tile, epilogue: Epilogue) -> Callable[..., None]:
    depth_step, vector_size = tile.fold * arithmetic.group, LANES * arithmetic.group

    @inline
    def compute_tile(
        x: Any, weights: Any, out: Any, rows: Any, taps: Any, run: Any, terms: Any, panel: Any, first: Any
    ) -> None:
        numbers = [first + row for row in range(tile.rows)]
        apart, onward = (vector_size, tile.vectors * vector_size) if rows.unpacked is None else rows.unpacked[2:]

        def offsets(side: int, stride: Vector) -> Any:
            return simd.branch(
                rows.table.size > 0,
                lambda: [rows.table[2 * row + side].astype("int64") for row in numbers],
                lambda: [row * stride for row in numbers],
            )

        def step(at: Vector, carry: Any) -> Any:
            position, sums = carry
            loaded = [simd.load(weights, position + v * apart, vector_size) for v in range(tile.vectors)]
            columns = [as_weights(arithmetic, each) for each in loaded]
            updated = []
            for line, row in zip(lines, sums):
                operand = as_operand(arithmetic, _repeated(simd.load(line, at, depth_step), vector_size))
                updated.append([accumulate(arithmetic, total, operand, each) for total, each in zip(row, columns)])
            return position + onward, updated

        def tap(index: Vector, carry: Any) -> Any:
            start = taps[index] + panel[X_OFFSET]
            return simd.loop(start, start + run, depth_step, step, carry, at_least_once=True)

        def biases() -> list[Vector]:
            columns = [panel[COLUMN] + at for at in range(0, tile.columns, LANES)]
            return [starting_sums(epilogue, terms, column, arithmetic.total, LANES) for column in columns]

        lines = [simd.window(x, start, x.size - start) for start in offsets(0, rows.start_stride)]
        initial = biases() if tile.fold == 1 else [simd.splat(0, arithmetic.total)] * tile.vectors
        _, sums = simd.loop(0, taps.size, 1, tap, (panel[WEIGHT_OFFSET], [initial] * tile.rows), at_least_once=True)
        if tile.fold > 1:
            added = biases()
            sums = [[total + bias for total, bias in zip(row, added)] for row in _unfolded(sums, tile)]
        places = [place + panel[OUT_OFFSET] for place in offsets(1, rows.place_stride)]
        numbers = [row + panel[ROW_OFFSET] for row in numbers]
        store_tile(epilogue, terms, sums, numbers, panel[COLUMN], panel[COUNT], out, places)

    return compute_tile


@functools.cache
def product(arithmetic: Arithmetic, tile: Tile, epilogue: Epilogue) -> Kernel:
    compute_tile, height = tile_product(arithmetic, tile, epilogue), tile.rows

    @kernel
    def multiply(
        part: Part, x: Array, weights: Array, out: Array, rows: Rows, taps: Array, run: int, terms: Any, panels: Array
    ) -> None:
        """A work item is one block of rows and one panel."""
        block = part.start // (panels.size // PANEL_WORDS) * rows.per_block
        at = part.start % (panels.size // PANEL_WORDS) * PANEL_WORDS
        for _ in range(part.start, part.stop):
            panel = _read_panel(panels, at)
            first = block
            while first < min(block + rows.per_block, rows.total):
                # The last tile steps back rather than run short, and writes some rows twice.
                compute_tile(x, weights, out, rows, taps, run, terms, panel, min(first, rows.total - height))
                first += height
            at += PANEL_WORDS
            if at == panels.size:
                at, block = 0, block + rows.per_block

    return multiply


@inline
def _read_panel(panels: Any, at: Vector) -> Any:
    return tuple(panels[at + word] for word in range(PANEL_WORDS))
