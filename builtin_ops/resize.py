"""RESIZE_BILINEAR and RESIZE_NEAREST_NEIGHBOR."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..jit import LANES, Array
from ..kernels.images import resize as kernels
from ..kernels.maths.multipliers import round_half_away
from ..opkit import Node, Output, Tensor, define
from ..opkit.widening import widening

_ONE = 1 << kernels.WEIGHT_BITS


class Grid(NamedTuple):
    """How output positions fall on the input."""

    align_corners: bool = False
    half_pixel_centers: bool = False

    def spans(self, size: int, outputs: int) -> tuple[int, int]:
        return (size - 1, outputs - 1) if self.align_corners and outputs > 1 else (size, outputs)

    def centres(self, size: int, outputs: int) -> Array:
        """In float32, whose rounding decides which pixel is nearest."""
        span, steps = map(np.float32, self.spans(size, outputs))
        return (np.arange(outputs, dtype=np.float32) + np.float32(0.5 * self.half_pixel_centers)) * (span / steps)


def _taps(size: int, positions: Array) -> kernels.Taps:
    first, second = (np.clip(side(positions).astype(np.int64), 0, size - 1) for side in (np.floor, np.ceil))
    return kernels.Taps(size, first, second, positions - first.astype(positions.dtype))


def float_taps(size: int, outputs: int, grid: Grid) -> kernels.Taps:
    return _taps(size, grid.centres(size, outputs) - np.float32(0.5 * grid.half_pixel_centers))


def _fixed_point_taps(size: int, outputs: int, grid: Grid, whole_weights: bool) -> kernels.Taps:
    span, steps = grid.spans(size, outputs)
    step = (_ONE * span + steps // 2) // steps
    positions = np.arange(outputs) * step + (step // 2 - _ONE // 2) * grid.half_pixel_centers
    taps = _taps(size, np.clip(positions / _ONE, 0, size - 1))
    return taps._replace(weights=(taps.weights * _ONE).astype(np.int32)) if whole_weights else taps


def _size_output(node: Node, x: Tensor, output: Output, size: tuple[int, int], grid: Grid) -> bool:
    """Whether any work is left."""
    x.require_rank(4)
    output.require_dtype(x.dtype)
    output.resize((x.shape[0], *size, x.shape[3]))
    if output.size and not x.size:
        raise ValueError(f"{x!r} has no pixels to resize")
    if output.shape == x.shape and not all(grid):
        node.alias(x, output)
        return False
    return output.size > 0


def resize_bilinear(node: Node, x: Tensor, output: Output, size: tuple[int, int], grid: Grid) -> None:
    x.require_dtype(np.float32, np.int8, np.uint8, np.int16)
    if grid.align_corners:  # it overrides the other flag, as in XNNPACK
        grid = Grid(align_corners=True)
    if not _size_output(node, x, output, size, grid):
        return
    # Signed integers follow LiteRT's fixed-point grid. Their sums are exact: in int32 for int8, in float64 for int16.
    taps = functools.partial(_fixed_point_taps, whole_weights=x.dtype == np.int8) if x.dtype.kind == "i" else float_taps
    down, along = (taps(old, new, grid) for old, new in zip(x.shape[1:3], size))
    rows, depth = x.shape[0] * size[0], x.shape[3]
    cycles = output.size / 6 + rows * size[1]
    if node.reference and x.dtype == np.uint8:
        node.run_parallel(kernels.bilinear_by_corners, rows, x.flat, output.flat, down, along, depth, cycles=cycles)
    else:
        lines = node.scratch((node.threads, 2, (size[1] * depth // LANES + 2) * LANES), along.weights.dtype)
        node.run_parallel(kernels.bilinear, rows, x.flat, output.flat, lines, down, along, depth, cycles=cycles)


def nearest_positions(size: int, outputs: int, grid: Grid) -> Array:
    centres = grid.centres(size, outputs)
    return np.minimum((round_half_away(centres) if grid.align_corners else centres).astype(np.int64), size - 1)


def resize_nearest(node: Node, x: Tensor, output: Output, size: tuple[int, int], grid: Grid) -> None:
    if not _size_output(node, x, output, size, grid):
        return
    batch, height, width, depth = x.shape
    pixel = depth * x.dtype.itemsize
    offsets = nearest_positions(height, size[0], grid) * width * pixel, nearest_positions(width, size[1], grid) * pixel
    source, target = x.flat.retyped(np.uint8), output.flat.retyped(np.uint8)
    kernel, cycles = kernels.nearest(16 if pixel <= 16 else 4 * LANES), target.size / 24 + output.size / depth
    node.run_parallel(kernel, batch * size[0], source, target, *offsets, height * width * pixel, pixel, cycles=cycles)


def _prepare(resize: Callable[[Node, Tensor, Output, tuple[int, int], Grid], None], node: Node) -> None:
    x, size = node.require(2)
    size.require_dtype(np.int32)
    size.require_shape((2,))
    grid = Grid(node.options["align_corners"], node.options["half_pixel_centers"])
    resize(node, x, node.output, tuple(size.value.tolist()), grid)


_BLENDED = "float32, float16, int8, uint8, int16"
OPS = [
    define("RESIZE_BILINEAR", widening(functools.partial(_prepare, resize_bilinear)), 4, _BLENDED),
    define("RESIZE_NEAREST_NEIGHBOR", functools.partial(_prepare, resize_nearest), 4, "any number"),
]
