"""3 x 3 float convolution by Winograd's F(2, 3): 16 products for each 2 x 2 patch of outputs, in place of 36.

A block of patches goes through all three phases while it is in cache: transform the inputs, multiply each of the 16
positions by its own weights, transform back. Larger patches would save more, and lose a digit of accuracy.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...jit import LANES, Array, Kernel, Part, Scalar, Vector, inline, kernel, simd
from .arithmetic import FLOAT32
from .epilogue import Epilogue, Terms, store_tile
from .matrix import Rows, Tile, tile_product

POSITIONS = 16
WEIGHT_TRANSFORM = ((1, 0, 0), (0.5, 0.5, 0.5), (0.5, -0.5, 0.5), (0, 0, 1))


class Patches(NamedTuple):
    height: int
    width: int
    channels: int
    out_height: int
    out_width: int
    columns: int
    pad_top: int
    pad_left: int
    total: int
    per_block: int
    # In a worker's scratch, each position has a matrix of inputs and one of products, with a row for each patch.
    input_row: int
    product_row: int
    position_stride: int


def _both_ways(transform: Callable[[Sequence[Vector]], list[Vector]], grid: list[list[Vector]]) -> list[list[Vector]]:
    return [transform(row) for row in zip(*map(transform, zip(*grid)))]


def _corner(shape: Any, patch: Vector) -> tuple[Vector, Vector, Vector]:
    """The image, row and column of a patch's first output."""
    across, down = (shape.out_width + 1) >> 1, (shape.out_height + 1) >> 1
    line = patch // across
    return line // down, line % down * 2, patch % across * 2


@inline
def _transform_input(x: Any, shape: Any, patch: Scalar, scratch: Any, target: Scalar) -> None:
    image, top, left = _corner(shape, patch)
    rows, columns = ([first + step for step in range(4)] for first in (top - shape.pad_top, left - shape.pad_left))

    def transform(at_edge: bool) -> None:
        def inside(place: Vector, size: Vector) -> tuple[Vector, Scalar]:
            return (simd.clamp(place, 0, size - 1), (place >= 0) & (place < size)) if at_edge else (place, True)

        def read(row: Vector, column: Vector, channel: Vector) -> Vector:
            (y, has_row), (at, has_column) = inside(row, shape.height), inside(column, shape.width)
            values = simd.load(x, ((image * shape.height + y) * shape.width + at) * shape.channels + channel)
            if at_edge:
                values = (values.view(np.int32) & -(has_row & has_column).astype(np.int32)).view(np.float32)
            return values

        def channel_block(channel: Vector) -> None:
            grid = [[read(row, column, channel) for column in columns] for row in rows]
            grid = _both_ways(lambda d: [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]], grid)
            for position, values in enumerate(value for row in grid for value in row):
                simd.store(scratch, target + position * shape.position_stride + channel, values)

        simd.loop(0, shape.channels, LANES, channel_block, at_least_once=True)

    is_inside = (rows[0] >= 0) & (rows[3] < shape.height) & (columns[0] >= 0) & (columns[3] < shape.width)
    simd.branch(is_inside, lambda: transform(False), lambda: transform(True))


@functools.cache
def winograd(tile: Tile, epilogue: Epilogue) -> Kernel:
    compute_tile, height, width = tile_product(FLOAT32, tile, Epilogue()), tile.rows, tile.columns

    @inline
    def multiply(scratch: Any, weights: Any, shape: Any, plain: Any, position: Any, column: Any, first: Any) -> None:
        inputs = position * shape.position_stride
        products = inputs + shape.per_block * shape.input_row + column
        panel = inputs, (position * shape.product_row + column) * shape.channels, products, 0, width, 0
        rows = Rows(shape.per_block, 0, shape.input_row, shape.product_row, simd.window(plain[0], 0, 0))
        taps = simd.window(plain[0], 0, 1)
        compute_tile(scratch, weights, scratch, rows, taps, shape.channels, Terms(plain[1]), panel, first, 0)

    @inline
    def transform_output(scratch: Any, source: Scalar, shape: Any, patch: Scalar, terms: Any, out: Any) -> None:
        image, top, left = _corner(shape, patch)
        has_below, has_right = top + 1 < shape.out_height, left + 1 < shape.out_width
        first = (image * shape.out_height + top) * shape.out_width + left
        below, right = simd.where(has_below, shape.out_width, 0), has_right.astype(np.int64)
        # A pixel past the edge takes its neighbour's place, and is stored first so that the neighbour overwrites it.
        pixels = [first + below + right, first + below, first + right, first]

        def column_block(column: Vector) -> None:
            values = [simd.load(scratch, source + at * shape.position_stride + column) for at in range(POSITIONS)]
            grid = _both_ways(lambda m: [m[0] + m[1] + m[2], m[1] - m[2] - m[3]], [values[at::4] for at in range(4)])
            bias = simd.load(terms.bias, column)
            sums = [[grid[across][down] + bias] for down in (1, 0) for across in (1, 0)]
            places = [pixel * shape.columns + column for pixel in pixels]
            store_tile(epilogue, terms, sums, pixels, column, shape.columns - column, out, places)

        simd.loop(0, shape.columns, LANES, column_block, at_least_once=True)

    @kernel
    def convolve_3x3(
        part: Part, x: Array, weights: Array, out: Array, shape: Patches, terms: Any, plain: Any, workspace: Array
    ) -> None:
        """A work item is one block. `plain` holds int64 zeros and float zeros, for a product with no taps or bias."""
        size = POSITIONS * shape.position_stride
        scratch = simd.window(workspace, part.worker * size, size)
        for block in range(part.start, part.stop):
            first = block * shape.per_block
            count = min(shape.per_block, shape.total - first)
            # Spare rows repeat the last patch, since rubbish could hold denormals, which are slow.
            for row in range((count + height - 1) // height * height):
                _transform_input(x, shape, first + min(row, count - 1), scratch, row * shape.input_row)
            for position in range(POSITIONS):
                for panel in range(shape.product_row // width):
                    for tile_index in range((count + height - 1) // height):
                        multiply(scratch, weights, shape, plain, position, panel * width, tile_index * height)
            for row in range(count):
                source = shape.per_block * shape.input_row + row * shape.product_row
                transform_output(scratch, source, shape, first + row, terms, out)

    return convolve_3x3
