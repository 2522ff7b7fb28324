"""The one strided copy: a nest of loops round a tile, and the choice of that tile. Everything is in bytes."""

import functools
import math
from collections.abc import Callable, Container, Iterable
from typing import NamedTuple

import numpy as np

from ...jit import Array, Kernel, Part, View, ceil_div, inline, kernel
from . import tiles
from .copy import CHUNK
from .runs import Rows, move_rows

BLOCK = 8192  # bytes in a piece of work: it fits the first cache, and there are enough to share among threads
UNITS = (1, 2, 4, 8)  # element sizes that are shuffled in registers
MOST_WAYS = 8
WORTH_SHUFFLING = 256  # elements; for fewer, a kernel of their own is not worth compiling


class Axis(NamedTuple):
    size: int
    source_stride: int
    target_stride: int


class Loop(NamedTuple):
    """Tile `i` starts at index `min(i * step, last)`, so the last one overlaps its neighbour and none is partial."""

    tiles: int
    step: int
    last: int
    source_stride: int
    target_stride: int


_NO_LOOPS = View.of(np.zeros((0, len(Loop._fields)), np.int64))


class Plan(NamedTuple):
    """Call `kernel(part, source, target, starts, *args)` over `tiles`; `starts` holds an offset for each side."""

    kernel: Kernel
    tiles: int
    args: tuple[Rows, Loop, Loop, View]


@functools.cache
def _nest(make_tile: Callable[..., tiles.Tile] | None, *parameters: int) -> Kernel:
    tile = move_rows if make_tile is None else inline(make_tile(*parameters))

    @kernel
    def strided_copy(
        part: Part, source: Array, target: Array, starts: Array, rows: Rows, inner: Loop, middle: Loop, outer: Array
    ) -> None:
        done = part.start
        while done < part.stop:
            rest = first = line = 0
            if done:
                rest, first = divmod(done, inner.tiles)
                rest, line = divmod(rest, middle.tiles)
            source_base, target_base = starts[0], starts[1]
            for loop in range(outer.shape[0]):
                rest, index = divmod(rest, outer[loop, 0])
                index = min(index * outer[loop, 1], outer[loop, 2])
                source_base += index * outer[loop, 3]
                target_base += index * outer[loop, 4]
            while line < middle.tiles and done < part.stop:
                index = min(line * middle.step, middle.last)
                source_at = source_base + index * middle.source_stride
                target_at = target_base + index * middle.target_stride
                stop = min(inner.tiles, first + part.stop - done)
                for each in range(first, stop):
                    at = min(each * inner.step, inner.last)
                    tile(
                        source, source_at + at * inner.source_stride, target, target_at + at * inner.target_stride, rows
                    )
                done += stop - first
                first, line = 0, line + 1

    return strided_copy


def folded(axes: Iterable[Axis], unit: int) -> tuple[int, list[Axis]]:
    """The bytes in a run that is dense on both sides, and the fewest axes round it, innermost in the target first."""
    merged = [Axis(unit, 1, 1)]
    for axis in sorted((axis for axis in axes if axis.size != 1), key=lambda axis: abs(axis.target_stride)):
        size, source_stride, target_stride = merged[-1]
        if axis[1:] == (size * source_stride, size * target_stride):
            merged[-1] = Axis(size * axis.size, source_stride, target_stride)
        else:
            merged.append(axis)
    return merged[0].size, merged[1:]


def _loop(axis: Axis, step: int = 1) -> Loop:
    return Loop(ceil_div(axis.size, step), step, axis.size - step, axis.source_stride, axis.target_stride)


def _even_step(size: int, most: int) -> int:
    return ceil_div(size, ceil_div(size, max(most, 1)))


def _plan(nest: Kernel, rows: Rows, loops: Iterable[Loop]) -> Plan:
    real = [loop for loop in loops if loop.tiles > 1]
    inner, middle, *outer = real + [Loop(1, 1, 0, 0, 0)] * (2 - len(real))
    table = View.of(np.array(outer, np.int64)) if outer else _NO_LOOPS
    return Plan(nest, math.prod(loop.tiles for loop in real), (rows, inner, middle, table))


def _shuffled(unit: int, axes: list[Axis], is_fixed: Callable[[int], bool]) -> Plan | None:
    """A plan that reorders whole vectors, if the target's innermost axis is dense and the source suits one."""
    across, *others = axes
    if across.target_stride != unit:
        return None
    elements = CHUNK // unit
    ways, uneven = divmod(across.source_stride, unit)
    along = next((axis for axis in others if axis.source_stride == unit), None)
    if along is not None:
        rest = [_loop(axis) for axis in others if axis is not along]
        rows = Rows(0, 0, across.source_stride, along.target_stride)
        is_few = across.size <= MOST_WAYS and is_fixed(across.size)
        if is_few and along.target_stride == across.size * unit and along.size >= elements:
            return _plan(_nest(tiles.interleave, unit, across.size), rows, [_loop(along, elements), *rest])
        # What is loaded beyond the kept rows must stay inside an array's slack, and it is under one step.
        is_few = along.size <= ways <= MOST_WAYS and is_fixed(along.size) and is_fixed(ways)
        if is_few and not uneven and across.size >= elements:
            return _plan(_nest(tiles.deinterleave, unit, ways, along.size), rows, [_loop(across, elements), *rest])
        side = 1 << (min(elements, 16, *filter(is_fixed, (across.size, along.size))).bit_length() - 1)
        if min(4, elements) <= side <= min(across.size, along.size) and ways:
            return _plan(_nest(tiles.square, unit, side), rows, [_loop(across, side), _loop(along, side), *rest])
    if across.size < elements or uneven or not -1 <= ways <= 4 or (ways > 1 and not is_fixed(ways)):
        return None
    nest = (
        _nest(tiles.deinterleave, unit, ways, 1) if ways > 0 else _nest(tiles.reverse if ways else tiles.spread, unit)
    )
    return _plan(nest, Rows(0, 0, 0, 0), [_loop(across, elements), *map(_loop, others)])


def _repacked(unit: int, axes: list[Axis], is_fixed: Callable[[int], bool]) -> Plan | None:
    """A plan for a few channels, forwards or backwards, out of pixels that have at most four."""
    channels, pixels, *others = axes
    ways, uneven = divmod(pixels.source_stride, unit)
    is_dense = (channels.target_stride, pixels.target_stride) == (unit, channels.size * unit)
    if not is_dense or abs(channels.source_stride) != unit or uneven or not channels.size <= ways <= 4:
        return None
    if unit not in UNITS or pixels.size < CHUNK // unit or not (is_fixed(ways) and is_fixed(channels.size)):
        return None
    step = channels.source_stride // unit
    nest = _nest(tiles.repack, unit, ways, (channels.size - 1) * (step < 0), channels.size, step)
    return _plan(nest, Rows(0, 0, 0, 0), [_loop(pixels, CHUNK // unit), *map(_loop, others)])


def plain_kernel() -> Kernel:
    return _nest(None)


def plan(width: int, axes: list[Axis], fixed: Container[int] | None = None) -> Plan:
    """Plan the copy of what `folded` gave. No axis may be empty. Only `fixed` sizes, if given, shape the kernel."""

    def is_fixed(size: int) -> bool:
        return fixed is None or size in fixed

    many = math.prod(axis.size for axis in axes) >= WORTH_SHUFFLING
    if many and width in UNITS and (shuffled := _shuffled(width, axes, is_fixed)):
        return shuffled
    if many and len(axes) > 1 and (repacked := _repacked(width, axes, is_fixed)):
        return repacked
    if (
        many
        and width % 3 == 0
        and (repacked := _repacked(width // 3, [Axis(3, width // 3, width // 3), *axes], is_fixed))
    ):
        return repacked
    axes = list(axes) or [Axis(1, 0, 0)]
    # The tile loops over the innermost axis, unless that is too short to pay for starting a loop.
    long_enough = (at for at, axis in enumerate(axes) if axis.size >= 8 or axis.size * width >= 4 * CHUNK)
    chosen = next(long_enough, max(range(len(axes)), key=lambda at: axes[at].size))
    down = axes.pop(chosen)
    inside = axes[:chosen]
    height = BLOCK // (width * math.prod(axis.size for axis in inside))
    if width < 64:
        # Finish with the source's cache lines while they are at hand.
        nearer = [axis for axis in axes[chosen:] if 0 < abs(axis.source_stride) < min(64, abs(down.source_stride))]
        inside += nearer
        height = min(height, 64) if nearer else height
    piece, height = _even_step(width, 4 * BLOCK), _even_step(down.size, height)
    beyond = [_loop(axis) for axis in axes if axis not in inside]
    loops = [_loop(Axis(width, 1, 1), piece), *map(_loop, inside), _loop(down, height), *beyond]
    return _plan(_nest(None), Rows(piece, height, down.source_stride, down.target_stride), loops)
