"""Where each pass of the tiled product reads and writes."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ....ir import Axis, Product
from ....jit import Array, Shape, View
from ....kernels.products.matrix import Rows
from ....kernels.products.packing import constant

_NEAR_PADDING = 512
_MOST_KEPT_TAPS = 256

# Each matrix's x offset, the index of its weights, its output offset, its first column and its first row.
Bases: TypeAlias = tuple[tuple[int, ...], ...]
ONE_MATRIX: Bases = ((0, 0, 0, 0, 0),)

_NO_TABLE = View.of(constant([], np.int32))


class Sweep(NamedTuple):
    """Along one axis, output `first + j * spacing` sums `x[j * stride + offset] * weights[tap]` over the taps."""

    outputs: int
    first: int
    spacing: int
    stride: int
    taps: tuple[int, ...]
    offsets: tuple[int, ...]


def sweeps_along(axis: Axis, transposed: bool, is_open: bool = False) -> list[Sweep]:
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
        # Where the size will change, the near ones stay, so that one packing of the weights serves every size.
        margin = _NEAR_PADDING if is_open else 0
        pairs = [pair for pair in pairs if -(count - 1) * stride - margin <= pair[0] < axis.size + margin]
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
    taps: View
    tap_count: int
    run: int
    is_dense: bool = False


@functools.lru_cache(256)
def _taps(*offsets: tuple[int, ...]) -> View:
    return View.of(constant(_grid([0], *offsets)))


def dense_walk(product: Product) -> Walk:
    rows = Rows(product.batch, 0, product.channels, product.columns, _NO_TABLE)
    return Walk(rows, _taps(), 1, product.channels // product.groups, is_dense=True)


def walk_of(product: Product, sweeps: Sequence[Sweep], pads: Sequence[tuple[int, int]], is_open: bool = False) -> Walk:
    steps = _steps([axis.size + sum(pad) for axis, pad in zip(product.axes, pads)], product.channels)
    out_steps = _steps([axis.out_size for axis in product.axes], product.columns)
    offsets = [
        [(offset + pad[0]) * step for offset in sweep.offsets] for sweep, pad, step in zip(sweeps, pads, steps[1:])
    ]
    run = product.channels // product.groups
    for along in reversed(offsets):
        if any(later - earlier != run for earlier, later in itertools.pairwise(along)):
            break
        count = len(along)
        run *= count
        del along[1:]
        if is_open and count > 1:  # the rows of a window join only in an image that happens to be as narrow
            break
    counts = [product.batch, *(sweep.outputs for sweep in sweeps)]
    strides = [steps[0], *(sweep.stride * step for sweep, step in zip(sweeps, steps[1:]))]
    spacings = [out_steps[0], *(sweep.spacing * step for sweep, step in zip(sweeps, out_steps[1:]))]
    moving = [each for each in zip(counts, strides, spacings) if each[0] > 1] or [(1, 0, 0)]
    table = _NO_TABLE
    if any((a[1], a[2]) != (b[0] * b[1], b[0] * b[2]) for a, b in itertools.pairwise(moving)):
        pairs = np.stack([_grid(*(np.arange(each[0]) * each[side] for each in moving)) for side in (1, 2)], 1)
        table = View.of(constant(pairs.ravel(), np.int32 if pairs.max(initial=0) < 2**31 else np.int64))
    tap_count = math.prod(map(len, offsets))
    taps = (_taps if tap_count <= _MOST_KEPT_TAPS else _taps.__wrapped__)(*map(tuple, offsets))
    return Walk(Rows(math.prod(counts), 0, *moving[-1][1:], table), taps, tap_count, run)


@functools.lru_cache(16)
def _pairs(left: Shape, right: Shape) -> list[tuple[int, int]]:
    """The matrices that meet as two stacks broadcast."""
    numbered = np.broadcast_arrays(*(np.arange(math.prod(shape)).reshape(shape) for shape in (left, right)))
    return list(zip(*(each.ravel().tolist() for each in numbered)))


def bases_of(product: Product, sweeps: Sequence[Sweep]) -> Bases:
    if product.stacks is not None:
        rows, x_size, out_size = product.batch, product.batch * product.channels, product.batch * product.columns
        pairs = enumerate(_pairs(*product.stacks))
        return tuple([(left * x_size, right, at * out_size, 0, left * rows) for at, (left, right) in pairs])
    first = 0
    if sweeps:
        out_steps = _steps([axis.out_size for axis in product.axes], product.columns)
        first = sum(sweep.first * step for sweep, step in zip(sweeps, out_steps[1:]))
    depth, width = product.channels // product.groups, product.columns // product.groups
    return tuple([(at * depth, at, first + at * width, at * width, 0) for at in range(product.groups)])
