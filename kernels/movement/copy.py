"""Plain copies of bytes."""

from ...jit import LANES, Array, Part, kernel, simd

CHUNK = 4 * LANES


@kernel
def copy_bytes(part: Part, source: Array, target: Array) -> None:
    """The work range counts chunks of `CHUNK` bytes."""
    for at in range(part.start * CHUNK, part.stop * CHUNK, CHUNK):
        simd.store_first(target, at, simd.load(source, at, CHUNK), target.size - at)


def _move(source: Array, start: int, target: Array, place: int, count: int) -> None:
    for at in range(0, count, CHUNK):
        simd.store_first(target, place + at, simd.load(source, start + at, CHUNK), count - at)


@kernel
def replace_row(rows: Array, item: Array, out: Array, position: Array, count: int, row_bytes: int) -> None:
    """Copy `count` rows, with `item` in the place of one. The arrays are bytes."""
    if not 0 <= position[0] < count:
        raise ValueError("the position is outside the list")
    start = position[0] * row_bytes
    _move(rows, 0, out, 0, start)
    _move(item, 0, out, start, item.size)
    _move(rows, start + row_bytes, out, start + item.size, rows.size - start - row_bytes)
