"""What the products over narrow weights have in common: their walk over panels and rows, and their stores."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...jit import LANES, Array, Kernel, Part, Vector, kernel, simd
from .epilogue import Epilogue, store_tile
from .narrow_layout import WIDTH, Format

Sums: TypeAlias = list[list[Vector]]  # for each row and each vector of columns

COLUMNS = range(0, WIDTH, LANES)
SPAN = 2  # panels that a lone row takes at once. They lie far apart, as two streams come faster from memory than one.


class Shape(NamedTuple):
    rows: int
    per_block: int  # rows that stay in cache while every panel passes over them
    columns: int
    groups: int  # of `SPAN` panels, which are this many apart
    depth: int  # of a row as the kernel reads it
    block: int
    blocks: int
    panel_words: int


def block_scales(form: Format, weights: Any, positions: list[Vector]) -> tuple[list[Vector], list[Vector]]:
    """The scales and any zero points that follow a block's words, in each of some panels."""

    def floats(offset: int) -> list[Vector]:
        return [simd.load(weights, at + offset + column).view(np.float32) for at in positions for column in COLUMNS]

    zero_points = floats(form.scale_words) if form.has_zero_points else []
    if not form.has_half_scales:
        return floats(0), zero_points
    halves = (simd.load(weights, at + column // 2, LANES // 2) for at in positions for column in COLUMNS)
    return [simd.from_float16(each.view(np.uint16)) for each in halves], zero_points


def spanned(panel: Vector, shape: Any, span: int) -> tuple[list[Vector], list[Vector]]:
    """The first column of each vector of some panels, and where each panel's weights start.

    A panel past the last takes the last one's weights, and stores nothing.
    """
    panels = [panel + at * shape.groups for at in range(span)]
    starts = [simd.minimum(each, (shape.columns - 1) // WIDTH) * shape.panel_words for each in panels]
    return [each * WIDTH + column for each in panels for column in COLUMNS], starts


def store_sums(epilogue: Epilogue, terms: Any, sums: Sums, rows: Any, columns: Any, shape: Any, out: Any) -> None:
    for at, column in enumerate(columns):
        with simd.when(column < shape.columns):
            own, places = [[row[at]] for row in sums], [row * shape.columns + column for row in rows]
            store_tile(epilogue, terms, own, rows, column, shape.columns - column, out, places)


def each_panel(group: Vector, shape: Any, body: Callable[[Vector], None]) -> None:
    simd.loop(group, (shape.columns + WIDTH - 1) // WIDTH, shape.groups, body)


def walking(multiply_rows: Callable[..., None]) -> Kernel:
    """`multiply_rows` takes one group of panels and a range of rows."""

    @kernel
    def multiply_narrow(part: Part, x: Any, weights: Array, more: Array, out: Array, shape: Shape, terms: Any) -> None:
        """A work item is one block of rows and one group of panels."""
        start, group = part.start // shape.groups * shape.per_block, part.start % shape.groups
        for _ in range(part.start, part.stop):
            rows = start, min(start + shape.per_block, shape.rows)
            multiply_rows(x, weights, more, out, shape, terms, group, rows, part.worker)
            group += 1
            if group == shape.groups:
                group, start = 0, start + shape.per_block

    return multiply_narrow
