"""Depthwise convolution: a tile is a few pixels of one row by one vector of channels.

Neighbouring pixels share the input columns that they overlap on. Integer rows are interleaved in groups, so that one
dot instruction sums a column of the window. The input is not padded: edge tiles test what lies outside it.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...jit import LANES, Array, Kernel, Operand, Part, Vector, inline, integer_simd, kernel, simd
from .arithmetic import INT16, Arithmetic, accumulate, as_operand
from .epilogue import Epilogue, starting_sums, store_tile


class Strip(NamedTuple):
    pixels: int
    lanes: int  # channels; more than a vector's worth makes interleaving cheaper
    window_width: int
    stride: int
    rows_together: int  # window rows in one group; fewer than the arithmetic's group if the window is shorter
    has_one_group: bool
    weight_terms: int  # int8 values that add up to each weight

    @property
    def span(self) -> int:
        """From the first input column that a tile reads to the last, in steps of the dilation."""
        return self.stride * (self.pixels - 1) + self.window_width - 1

    @property
    def schedule(self) -> list[tuple[int, int, int]]:
        """Each product's (column, tap, pixel), in the order that keeps fewer weights and inputs in registers."""
        products = [(self.stride * at + tap, tap, at) for tap in range(self.window_width) for at in range(self.pixels)]
        return sorted(products) if self.window_width * self.weight_terms <= self.pixels else products


class Image(NamedTuple):
    height: int
    width: int
    channels: int
    out_height: int
    out_width: int
    window_height: int
    row_stride: int
    row_dilation: int
    column_dilation: int
    pad_top: int
    pad_left: int


def _stepping(first: Vector, step: Vector) -> Callable[[int], Vector]:
    """`first + count * step`, each from an earlier one. LLVM would compute all of them ahead, and spill them."""
    known = {0: simd.opaque(first)}

    def at(count: int) -> Vector:
        if count not in known:
            before = max(each for each in known if each < count)
            known[count] = simd.opaque(known[before] + (count - before) * step)
        return known[count]

    return at


@functools.cache
def depthwise(arithmetic: Arithmetic, strip: Strip, epilogue: Epilogue) -> Kernel:
    group, lanes, width = arithmetic.group, strip.lanes, min(strip.lanes, LANES)
    group_weights = strip.window_width * strip.weight_terms * group * lanes

    @inline
    def compute_tile(
        x: Any, weights: Any, out: Any, image: Any, padding: Any, terms: Any, row: Any, pixel: Any
    ) -> None:
        row_size, itemsize = image.width * image.channels, x.dtype.itemsize
        top = row % image.out_height * image.row_stride - image.pad_top
        image_start = row // image.out_height * image.height * row_size
        left = pixel * strip.stride - image.pad_left
        groups = (image.window_height + strip.rows_together - 1) // strip.rows_together
        groups = 1 if strip.has_one_group else groups
        step = image.column_dilation * image.channels
        first_group: Operand = 0
        last_group = groups
        if not arithmetic.is_integer:  # rows of zeros can be skipped
            first_group = simd.maximum((image.row_dilation - 1 - top) // image.row_dilation, 0)
            last_group = simd.minimum((image.height - top + image.row_dilation - 1) // image.row_dilation, groups)

        def input_rows(index: Vector) -> list[Any]:
            lines = []
            for member in range(strip.rows_together):
                y = top + (index * strip.rows_together + member) * image.row_dilation
                inside = (y >= 0) & (y < image.height) if arithmetic.is_integer else True
                line = simd.window(x, image_start + simd.where(inside, y, 0) * row_size, row_size)
                lines.append(simd.either(inside, line, padding) if arithmetic.is_integer else line)
            return lines

        def operands(parts: list[Vector]) -> list[Vector]:
            if arithmetic == INT16:
                parts = [part.astype(np.int16) for part in parts]
            values = integer_simd.interleaved(parts + parts[-1:] * (group - len(parts)))
            return simd.split(as_operand(arithmetic, values), group * width)

        def read(lines: list[Any], at: Vector, at_edge: bool) -> list[Vector]:
            def inside() -> list[Vector]:
                return [simd.load_at_byte(line, at, lanes) for line in lines]

            def outside() -> list[Vector]:
                return [simd.splat(padding[0], x.dtype, lanes)] * len(lines)

            is_inside = at.view(np.uint64) < (row_size * itemsize).view(np.uint64)
            return operands(simd.branch(is_inside, inside, outside) if at_edge else inside())

        def channel_block(channel: Vector, at_edge: bool) -> None:
            def add_group(index: Vector, sums: Any) -> Any:
                lines, sums = input_rows(index), list(sums)
                position = (channel // lanes * groups + index) * group_weights
                place = _stepping((left * image.channels + channel) * itemsize, step * itemsize)

                @functools.cache
                def factors(number: int) -> list[Vector]:
                    return simd.split(
                        simd.load(weights, position + number * group * lanes, group * lanes), group * width
                    )

                values = functools.cache(lambda column: read(lines, place(column), at_edge))
                for column, tap, each in strip.schedule:
                    for term in range(strip.weight_terms):
                        triples = zip(sums[each], values(column), factors(tap * strip.weight_terms + term))
                        sums[each] = [accumulate(arithmetic, *three) for three in triples]
                return sums

            biases = [
                starting_sums(epilogue, terms, channel + at, arithmetic.total, width) for at in range(0, lanes, width)
            ]
            sums = simd.loop(first_group, last_group, 1, add_group, [biases] * strip.pixels)
            numbers = [row * image.out_width + pixel + each * image.column_dilation for each in range(strip.pixels)]
            places = list(map(_stepping(numbers[0] * image.channels + channel, step), range(strip.pixels)))
            store_tile(epilogue, terms, sums, numbers, channel, image.channels - channel, out, places)

        def all_channels(at_edge: bool) -> None:
            simd.loop(0, image.channels, lanes, lambda channel: channel_block(channel, at_edge), at_least_once=True)

        is_inside = (left >= 0) & (left + strip.span * image.column_dilation < image.width)
        simd.branch(is_inside, lambda: all_channels(False), lambda: all_channels(True))

    @kernel
    def convolve(
        part: Part, x: Array, weights: Array, out: Array, image: Image, padding: Array, terms: Any, pixels: Array
    ) -> None:
        """A work item is one output row. `pixels` holds where each of its tiles begins."""
        for row in range(part.start, part.stop):
            for tile in range(pixels.size):
                compute_tile(x, weights, out, image, padding, terms, row, pixels[tile])

    return convolve
