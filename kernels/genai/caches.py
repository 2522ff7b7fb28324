"""Writes to key and value caches. The arrays are bytes, and an entry holds all the heads of one position."""

from ...jit import Array, kernel
from ..movement.runs import Rows, move_rows


@kernel
def write_entries(positions: Array, entries: Array, cache: Array, slots: int, width: int) -> None:
    """A position below the one before it ends the entries, as a padded prompt's does."""
    last = -1
    for at in range(positions.size):
        if positions[at] < last:
            break
        last = positions[at]
        if last >= slots:
            raise ValueError("a position is beyond the end of the cache")
        if last >= 0:
            move_rows(entries, at * width, cache, last * width, Rows(width, 1, 0, 0))


@kernel
def append_entries(positions: Array, entries: Array, cache: Array, origin: Array, slots: int, width: int) -> None:
    """Write from the first position on. `origin[0]` is the position of the first slot, and rises to make room."""
    if positions[0] < origin[0]:
        raise ValueError("the position is before the oldest entry that the cache still holds")
    slot = min(positions[0] - origin[0], slots - positions.size)
    shift = positions[0] - origin[0] - slot
    if 0 < shift < slots:
        move_rows(cache, shift * width, cache, 0, Rows(width, slots - shift, width, width))
    origin[0] += shift
    move_rows(entries, 0, cache, slot * width, Rows(entries.size, 1, 0, 0))
