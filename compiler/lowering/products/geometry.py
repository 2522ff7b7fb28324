"""Where each pass of the tiled product reads and writes."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ....ir import Axis, Product
from ....jit import Array
from ....kernels.products.matrix import Rows
from ....kernels.products.packing import constant


class Sweep(NamedTuple):
    """Along one axis, output `first + j * spacing` sums `x[j * stride + offset] * weights[tap]` over the taps."""

    outputs: int
    first: int
    spacing: int
    stride: int
    taps: tuple[int, ...]
    offsets: tuple[int, ...]


def sweeps_along(axis: Axis, transposed: bool) -> list[Sweep]:
    """A transposed product is an ordinary one for each remainder of the output position by the stride."""
    sweeps = []
    taps_of: dict[int, list[int]] = {}
    for tap in range(axis.window if transposed else 0):
        taps_of.setdefault((tap * axis.dilation - axis.pad) % axis.stride, []).append(tap)
    for first in range(min(axis.stride, axis.out_size)) if transposed else [0]:
        if transposed:
            count, spacing, stride = len(range(first, axis.out_size, axis.stride)), axis.stride, 1
            taps = reversed(taps_of.get(first, ()))
            pairs = [((first + axis.pad - tap * axis.dilation) // axis.stride, tap) for tap in taps]
        else:
            count, spacing, stride = axis.out_size, 1, axis.stride
            pairs = [(tap * axis.dilation - axis.pad, tap) for tap in range(axis.window)]
        # Taps that only ever see padding would make a large dilation cost memory.
        pairs = [(offset, tap) for offset, tap in pairs if -(count - 1) * stride <= offset < axis.size]
        sweeps.append(Sweep(count, first, spacing, stride, tuple(p[1] for p in pairs), tuple(p[0] for p in pairs)))
    return sweeps


def edges_apart(axis: Axis, sweep: Sweep) -> list[Sweep]:
    """Split an ordinary sweep where its window meets the padding, so that no part reads outside the input."""
    cuts = {0, sweep.outputs}
    for offset in sweep.offsets:
        cuts |= {-(offset // sweep.stride), -((offset - axis.size) // sweep.stride)}
    parts = []
    for first, stop in itertools.pairwise(sorted(cut for cut in cuts if 0 <= cut <= sweep.outputs)):
        shifted = [(tap, offset + first * sweep.stride) for tap, offset in zip(sweep.taps, sweep.offsets)]
        inside = [pair for pair in shifted if 0 <= pair[1] < axis.size]
        taps, offsets = tuple(tap for tap, _ in inside), tuple(offset for _, offset in inside)
        parts.append(Sweep(stop - first, first, 1, sweep.stride, taps, offsets))
    return parts


def padding_for(axis: Axis, sweeps: list[Sweep]) -> tuple[int, int]:
    before = max((-sweep.offsets[0] for sweep in sweeps if sweep.taps), default=0)
    reach = max(
        ((sweep.outputs - 1) * sweep.stride + sweep.offsets[-1] + 1 for sweep in sweeps if sweep.taps), default=0
    )
    return max(before, 0), max(reach - axis.size, 0)


def _grid(*axes: Any) -> Array:
    return np.ravel(functools.reduce(np.add.outer, (np.asarray(axis, np.int64) for axis in axes)))


def _steps(sizes: Sequence[int], unit: int) -> list[int]:
    """How far one step along the batch and along each axis goes."""
    return [unit * math.prod(sizes[at:]) for at in range(len(sizes) + 1)]


class Walk(NamedTuple):
    """Where one pass of the product reads and writes."""

    rows: Rows
    taps: Array
    run: int


def walk_of(product: Product, sweeps: Sequence[Sweep], pads: Sequence[tuple[int, int]]) -> Walk:
    steps = _steps([axis.size + sum(pad) for axis, pad in zip(product.axes, pads)], product.channels)
    out_steps = _steps([axis.out_size for axis in product.axes], product.columns)
    offsets = [
        [(offset + pad[0]) * step for offset in sweep.offsets] for sweep, pad, step in zip(sweeps, pads, steps[1:])
    ]
    run = product.channels // product.groups
    for along in reversed(offsets):
        if any(later - earlier != run for earlier, later in itertools.pairwise(along)):
            break
        run *= len(along)
        del along[1:]
    counts = [product.batch, *(sweep.outputs for sweep in sweeps)]
    strides = [steps[0], *(sweep.stride * step for sweep, step in zip(sweeps, steps[1:]))]
    spacings = [out_steps[0], *(sweep.spacing * step for sweep, step in zip(sweeps, out_steps[1:]))]
    moving = [each for each in zip(counts, strides, spacings) if each[0] > 1] or [(1, 0, 0)]
    table = np.zeros(0, np.int32)
    if any((a[1], a[2]) != (b[0] * b[1], b[0] * b[2]) for a, b in itertools.pairwise(moving)):
        table = np.stack([_grid(*(np.arange(each[0]) * each[side] for each in moving)) for side in (1, 2)], 1)
    table = constant(table.ravel(), np.int32 if table.max(initial=0) < 2**31 else np.int64)
    return Walk(Rows(math.prod(counts), 0, *moving[-1][1:], table), constant(_grid([0], *offsets)), run)


def bases_of(product: Product, sweeps: Sequence[Sweep]) -> Array:
    """Each matrix's (x offset, index of its weights, output offset, first column, first row)."""
    if product.stacks is not None:
        numbered = (np.arange(math.prod(shape)).reshape(shape) for shape in product.stacks)
        left, right = map(np.ravel, np.broadcast_arrays(*numbered))
        out = np.arange(len(left)) * product.batch * product.columns
        return np.stack([left * product.batch * product.channels, right, out, 0 * left, left * product.batch], 1)
    out_steps = _steps([axis.out_size for axis in product.axes], product.columns)
    first = sum(sweep.first * step for sweep, step in zip(sweeps, out_steps[1:]))
    width = product.columns // product.groups
    bases: Array = np.arange(product.groups)[:, None] * [product.channels // product.groups, 1, width, width, 0]
    bases[:, 2] += first
    return bases
