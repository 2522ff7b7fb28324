"""Lowers the copies that need no strided kernel: of one run of bytes, or of objects."""

import numpy as np

from ... import ir
from ...jit import View, ceil_div
from ...jit.steps import Host
from ...kernels.movement.copy import CHUNK, copy_bytes
from .builder import Builder

BYTES_PER_CYCLE = 16


def copy_run(builder: Builder, source: View, target: View) -> None:
    """Of bytes."""
    builder.run_parallel(copy_bytes, ceil_div(source.size, CHUNK), source, target, cycles=source.size / BYTES_PER_CYCLE)


def _run_of(view: View, layout: ir.Layout) -> View:
    return view.window(layout.start, layout.size).retyped(np.uint8)


def is_plain_copy(copy: ir.Copy) -> bool:
    is_one_run = not (copy.shift or copy.filler) and copy.taken.is_dense and copy.placed.is_dense
    return is_one_run or copy.output.dtype.hasobject


def lower_plain_copy(builder: Builder, copy: ir.Copy) -> None:
    if copy.output.dtype.hasobject:
        indices = [copy.shift.indices.flat] if copy.shift else []
        builder.steps.append(Host(builder.owner, lambda: _copy_objects(copy), indices))
    else:
        copy_run(builder, _run_of(copy.source.flat, copy.taken), _run_of(copy.output.target, copy.placed))


def _copy_objects(copy: ir.Copy) -> None:
    source, target, taken, placed = copy.source.data, copy.output.data, copy.taken, copy.placed
    if copy.shift:
        taken, placed = copy.shift.applied(taken, placed, copy.shift.offset())
    if copy.filler:
        target.fill(copy.filler.data.item())
    if taken == placed == ((source.size,), (1,), 0) and source.size == target.size:
        target[...] = source.reshape(target.shape)
    else:
        target.flat[placed.of(np.arange(target.size))] = source.flat[taken.of(np.arange(source.size))]
