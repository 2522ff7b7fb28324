"""Depthwise convolution: a tile is a few pixels of one row by one vector of channels.

Neighbouring pixels share the input columns that they overlap on. Integer rows are interleaved in groups, so that one
dot instruction sums a column of the window. The input is not padded: edge tiles mask what lies outside it.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from ...jit import LANES, Array, Kernel, Operand, Part, Vector, inline, kernel, simd
from .arithmetic import Arithmetic, accumulate, as_operand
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
    def columns(self) -> list[int]:
        """The input columns that a tile reads, in steps of the dilation."""
        return sorted({self.stride * pixel + tap for pixel in range(self.pixels) for tap in range(self.window_width)})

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


@functools.cache
def depthwise(arithmetic: Arithmetic, strip: Strip, epilogue: Epilogue) -> Kernel:
    group, lanes, width = arithmetic.group, strip.lanes, min(strip.lanes, LANES)
    group_weights = strip.window_width * strip.weight_terms * group * lanes

    @inline
    def compute_tile(
        x: Any, weights: Any, out: Any, image: Any, padding: Any, terms: Any, row: Any, pixel: Any
    ) -> None:
        row_size = image.width * image.channels
        top = row % image.out_height * image.row_stride - image.pad_top
        image_start = row // image.out_height * image.height * row_size
        left = pixel * strip.stride - image.pad_left
        groups = (image.window_height + strip.rows_together - 1) // strip.rows_together
        groups = 1 if strip.has_one_group else groups
        columns = [left + column * image.column_dilation for column in strip.columns]
        first_group: Operand = 0
        last_group = groups
        if group == 1:  # rows of zeros can be skipped
            first_group = simd.maximum((image.row_dilation - 1 - top) // image.row_dilation, 0)
            last_group = simd.minimum((image.height - top + image.row_dilation - 1) // image.row_dilation, groups)

        def input_rows(index: Vector, channel: Vector) -> list[Any]:
            lines = []
            for member in range(strip.rows_together):
                y = top + (index * strip.rows_together + member) * image.row_dilation
                if group == 1:
                    lines.append(simd.window(x, image_start + y * row_size + channel, row_size - channel))
                else:
                    inside = (y >= 0) & (y < image.height)
                    line = simd.window(x, image_start + simd.where(inside, y, 0) * row_size, row_size)
                    lines.append(simd.window(simd.either(inside, line, padding), channel, row_size - channel))
            return lines

        def read(lines: list[Any], column: Vector, at_edge: bool) -> list[Vector]:
            at = (simd.clamp(column, 0, image.width - 1) if at_edge else column) * image.channels
            parts = [simd.load(line, at, lanes) for line in lines]
            if group == 2:
                parts = [part.astype(np.int16) for part in parts]
            values = simd.interleave(*parts, *parts[-1:] * (group - len(parts))) if group > 1 else parts[0]
            if at_edge:
                word = f"i{values.dtype.itemsize * group}"
                keep = -((column >= 0) & (column < image.width)).astype(word)
                fill = simd.splat(padding[0], values.dtype, values.lanes).view(word) if group > 1 else 0
                values = ((values.view(word) & keep) | (fill & ~keep)).view(values.dtype)
            return simd.split(as_operand(arithmetic, values), group * width)

        def channel_block(channel: Vector, at_edge: bool) -> None:
            def add_group(index: Vector, sums: Any) -> Any:
                lines, sums = input_rows(index, channel), list(sums)
                position = (channel // lanes * groups + index) * group_weights

                @functools.cache
                def factors(number: int) -> list[Vector]:
                    return simd.split(
                        simd.load(weights, position + number * group * lanes, group * lanes), group * width
                    )

                @functools.cache
                def values(column: int) -> Any:
                    return read(lines, columns[strip.columns.index(column)], at_edge)

                for column, tap, each in strip.schedule:
                    for term in range(strip.weight_terms):
                        operands = zip(sums[each], values(column), factors(tap * strip.weight_terms + term))
                        sums[each] = [accumulate(arithmetic, *three) for three in operands]
                return sums

            biases = [
                starting_sums(epilogue, terms, channel + at, arithmetic.total, width) for at in range(0, lanes, width)
            ]
            sums = simd.loop(first_group, last_group, 1, add_group, [biases] * strip.pixels)
            numbers = [row * image.out_width + pixel + each * image.column_dilation for each in range(strip.pixels)]
            places = [number * image.channels + channel for number in numbers]
            store_tile(epilogue, terms, sums, numbers, channel, image.channels - channel, out, places)

        def all_channels(at_edge: bool) -> None:
            simd.loop(0, image.channels, lanes, lambda channel: channel_block(channel, at_edge), at_least_once=True)

        is_inside = (columns[0] >= 0) & (columns[-1] < image.width)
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
