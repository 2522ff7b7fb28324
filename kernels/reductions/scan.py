"""Running sums and products along one axis.

Each is taken strictly in order, so floats round as LiteRT's and TensorFlow's do and a sum of weights never falls.
"""

import functools
from typing import Any

from ...jit import LANES, Array, Kernel, Part, Scalar, Vector, inline, kernel, simd
from .folds import FOLDS

SHARES = 64  # the work range, whatever the axis turns out to be
_ROWS_ABREAST = 4  # enough separate chains to hide the latency of each step
_VECTORS = 2


@functools.cache
def scan(name: str, exclusive: bool, reverse: bool) -> Kernel:
    fold, width = FOLDS[name], _VECTORS * LANES

    def run_chains(source: Any, write: Any, starts: list[Vector], length: Vector, stride: Scalar, lanes: int) -> None:
        def step(index: Vector, totals: list[Vector]) -> list[Vector]:
            offset = (length - 1 - index if reverse else index) * stride
            after = [fold.combine(total, simd.load(source, at + offset, lanes)) for at, total in zip(starts, totals)]
            for chain, result in enumerate(totals if exclusive else after):
                write(chain, starts[chain] + offset, result)
            return after

        simd.loop(0, length, 1, step, [simd.constant(fold.identity(source.dtype), source.dtype, lanes)] * len(starts))

    @inline
    def scan_rows(source: Any, target: Any, first: Vector, stop: Vector, length: Vector) -> None:
        def scan_abreast(row: Vector, count: int) -> None:
            starts = [(row + chain) * length for chain in range(count)]
            run_chains(source, lambda _, at, result: simd.store(target, at, result), starts, length, 1, 0)

        rest = stop - (stop - first) % _ROWS_ABREAST
        simd.loop(first, rest, _ROWS_ABREAST, lambda row: scan_abreast(row, _ROWS_ABREAST))
        simd.loop(rest, stop, 1, lambda row: scan_abreast(row, 1))

    @inline
    def scan_tile(source: Any, target: Any, outer: Vector, column: Vector, length: Vector, inner: Vector) -> None:
        def write(chain: int, at: Vector, result: Vector) -> None:
            simd.store_first(target, at, result, inner - column - chain * LANES)

        starts = [outer * length * inner + column + at for at in range(0, width, LANES)]
        run_chains(source, write, starts, length, inner, LANES)

    @kernel
    def scan_axis(part: Part, source: Array, target: Array, splits: Array, axis: Array) -> None:
        """`splits` holds the shape as `[outer, length, inner]` around each axis."""
        if not -len(splits) <= axis[0] < len(splits):
            raise ValueError("the axis is outside the input's rank")
        outer, length, inner = splits[axis[0], 0], splits[axis[0], 1], splits[axis[0], 2]
        tiles = (inner + width - 1) // width
        first, stop = outer * tiles * part.start // SHARES, outer * tiles * part.stop // SHARES
        if inner == 1:
            scan_rows(source, target, first, stop, length)
        else:
            for tile in range(first, stop):
                scan_tile(source, target, tile // tiles, tile % tiles * width, length, inner)

    return scan_axis
