"""Lowers joins and splits."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...ir import Join, Layout, Split
from ...jit import View, ceil_div
from ...kernels.movement import joining
from ...kernels.movement.copy import CHUNK
from ...kernels.movement.joining import PIECES
from ...kernels.movement.strided_copy import BLOCK, MOST_WAYS, UNITS, WORTH_SHUFFLING
from .builder import Builder
from .copies import BYTES_PER_CYCLE
from .strided import move


def lower_columns(builder: Builder, work: Join | Split) -> None:
    sources = [value.flat.retyped(np.uint8) for value in work.inputs]
    targets = [value.target.retyped(np.uint8) for value in work.outputs]
    parts, (whole,) = (sources, targets) if isinstance(work, Join) else (targets, sources)
    _move_columns(builder, parts, whole, work.height)


def _move_columns(builder: Builder, parts: Sequence[View], whole: View, height: int) -> None:
    """Copy between the bytes of parts and of their whole, towards whichever side is writable."""
    parts = [part for part in parts if part.size]
    joins, step, unit = whole.writable, whole.size // height, parts[0].size // height
    few_and_even = 1 < len(parts) <= MOST_WAYS and all(part.size == parts[0].size for part in parts)
    cycles = whole.size / BYTES_PER_CYCLE
    if few_and_even and unit in UNITS and height >= WORTH_SHUFFLING:
        words, joined = tuple(part.retyped(f"u{unit}") for part in parts), whole.retyped(f"u{unit}")
        kernel, sides = (joining.interleave, (words, joined)) if joins else (joining.deinterleave, (joined, words))
        return builder.run_parallel(kernel, ceil_div(parts[0].size, CHUNK), *sides, cycles=cycles)
    pieces: list[Any] = []
    for part, column in zip(parts, Layout.columns(height, [part.size for part in parts])):
        width, rest = column.shape[1], whole.window(column.start, whole.size - column.start)
        if width > 4 * BLOCK:  # threads can share one row
            dense = Layout.dense(column.shape)
            move(builder, *((part, dense, whole, column) if joins else (whole, column, part, dense)))
        else:
            pieces.append((part, rest, width, width, step) if joins else (rest, part, width, step, width))
    block = max(1, BLOCK // step)
    for first in range(0, len(pieces), PIECES):
        used = pieces[first : first + PIECES]
        group = (*used, *used[:1] * (PIECES - len(used)))
        cycles = height * sum(1 + piece[2] / BYTES_PER_CYCLE for piece in used)
        builder.run_parallel(
            joining.move_pieces, ceil_div(height, block), group, len(used), height, block, cycles=cycles
        )
