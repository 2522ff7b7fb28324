"""Lays weights out for the tiled product, and tables for any kernel."""

from typing import Any

import numpy as np

from ...jit import Array, ceil_div, padded_copy
from .tiles import Panels


def constant(values: Any, dtype: Any = None) -> Array:
    """An array that kernels read in place. Read-only like a tensor, so that both share their compiled code."""
    array = padded_copy(values, dtype)
    array.flags.writeable = False
    return array


def pack(matrices: Array, filler: int, panels: Panels, group: int) -> Array:
    """From [matrix, columns, taps, run] to [matrix, panel, taps, step, column, depth of one step]."""
    width, depth = panels.width, panels.fold * group
    values = matrices[:, panels.start : panels.stop]
    count, columns, taps, run = values.shape
    steps = ceil_div(run, depth)
    if (panels.total * width, steps * depth) != (columns, run):
        padded = np.full((count, panels.total * width, taps, steps * depth), filler, values.dtype)
        padded[:, :columns, :, :run] = values
        values = padded
    # Moving a whole step's depth at once is several times faster than moving its values.
    units = np.ascontiguousarray(values).view(f"V{depth * values.itemsize}")
    if units.itemsize <= 8:
        units = units.view(f"u{units.itemsize}")
    return padded_copy(units.reshape(count, panels.total, width, -1).swapaxes(2, 3)).view(values.dtype)
