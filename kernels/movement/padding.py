"""Fills, and copies that fill whatever they skip. Everything is in bytes; `value` holds one element."""

from ...jit import Array, Part, kernel
from .runs import Rows, fill_rows, move_rows
from .strided_copy import BLOCK


@kernel
def fill(part: Part, target: Array, value: Array) -> None:
    """The work range counts blocks of `BLOCK` bytes."""
    start = part.start * BLOCK
    fill_rows(target, start, min(part.stop * BLOCK, target.size) - start, 1, 0, value)


def _plane_start(plane: int, planes: Array) -> int:
    at = 0
    for axis in range(planes.shape[0]):
        plane, index = divmod(plane, planes[axis, 0])
        at += index * planes[axis, 1]
    return at


@kernel
def pad(
    part: Part, source: Array, target: Array, value: Array, start: int, rows: Rows, block: int, planes: Array
) -> None:
    """Lay a dense source out in rising order from `start`, and write `value` everywhere else.

    `planes` has a size and a target stride for each axis round the rows, innermost first. The work range counts
    blocks of rows; each fills the gap that follows it.
    """
    width, height, _, step = rows
    blocks = (height + block - 1) // block
    plane, row = divmod(part.start, blocks)
    row *= block
    at = start + _plane_start(plane, planes) + row * step
    for index in range(part.start, part.stop):
        taken = min(block, height - row)
        source_at = (plane * height + row) * width
        row += taken
        following = at + taken * step
        if source_at + taken * width == source.size:
            following = target.size
        elif row == height:
            plane, row = plane + 1, 0
            following = start + _plane_start(plane, planes)
        end = at + (taken - 1) * step + width
        for gap_at, gap, gaps in (
            (0, start, int(index == 0)),
            (at + width, step - width, taken - 1),
            (end, following - end, 1),
        ):
            fill_rows(target, gap_at, gap, gaps, step, value)
        move_rows(source, source_at, target, at, Rows(width, taken, width, step))
        at = following
