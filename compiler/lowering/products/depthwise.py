"""Binds a product to the depthwise kernel."""

import numpy as np

from ....ir import Axis, Product
from ....jit import LANES, Array, ceil_div, cpu
from ....kernels.products import staging
from ....kernels.products.arithmetic import BYTES, FLOAT32, Arithmetic
from ....kernels.products.depthwise import Image, Strip, depthwise
from ....kernels.products.packing import constant
from ..builder import Builder
from . import operands
from .numerics import Numerics, corrected_bias
from .weights import stored_weights

# The kernel unrolls the window's width and the channel multiplier.
_WIDEST_WINDOW = 32
_LARGEST_MULTIPLIER = 8
_USUAL_WIDTH = 56


def suits(product: Product) -> bool:
    if not (product.is_depthwise and product.x.size):
        return False
    return product.axes[1].window <= _WIDEST_WINDOW and product.columns <= _LARGEST_MULTIPLIER * product.channels


def _tile_starts(across: Axis, pixels: int) -> list[int]:
    """A tile's pixels are a dilation apart. The last of a run steps back rather than run short."""
    starts = []
    for phase in range(min(across.dilation, across.out_size)):
        count = len(range(phase, across.out_size, across.dilation))
        starts += [phase + across.dilation * min(first, count - pixels) for first in range(0, count, pixels)]
    return sorted(starts)


def _takes_two_vectors(arithmetic: Arithmetic, channels: int, window: int) -> bool:
    vectors = ceil_div(channels, LANES)
    if arithmetic.is_integer:  # the two are narrowed and stored as one, so the second may be empty
        return window < 5 and (vectors % 2 == 0 or vectors > 6)
    return cpu.NEON and arithmetic == FLOAT32 and vectors % 2 == 0  # it loads a pair with one instruction


def _pixels(across: Axis, numerics: Numerics, lanes: int) -> int:
    registers = cpu.REGISTERS * 4 // np.dtype(numerics.arithmetic.total).itemsize
    shortest, longer = divmod(across.out_size, across.dilation)
    tallest = max(1, min(shortest, (registers - 4) // 2, 10 if lanes <= LANES else registers // 4))

    def cycles(pixels: int) -> float:
        tiles = longer * ceil_div(shortest + 1, pixels) + (across.dilation - longer) * ceil_div(shortest, pixels)
        return tiles * (max(pixels, 4) + 2) * (1 if pixels in (7, 8) else 1.06)  # usual tiles are already compiled

    return min(range(tallest, 0, -1), key=cycles)


def _open_pixels(across: Axis, numerics: Numerics, lanes: int) -> list[int]:
    """For a width that will change: a usual tile, or else one pixel. The one for this width comes first."""
    usual = _pixels(across._replace(out_size=_USUAL_WIDTH, dilation=1), numerics, lanes)
    return [usual, 1] if across.out_size // across.dilation >= usual else [1, usual]


def _int8_terms(values: Array, count: int) -> Array:
    terms = []
    for _ in range(count):
        terms.append(np.clip(values, -128, 127))
        values = values - terms[-1]
    return np.stack(terms, -1)


def bind_depthwise(builder: Builder, product: Product, numerics: Numerics) -> None:
    (down, across), channels, arithmetic = product.axes, product.columns, numerics.arithmetic
    if (
        across == Axis(1, 1, stride=across.stride, dilation=across.dilation)
        and (down.out_size >= 4 or builder.has_open_images)
        and down.window <= _WIDEST_WINDOW
    ):
        down, across = Axis(1, 1), down  # a column of pixels is laid out like a row
    x, terms = operands.staged_input(builder, product, numerics)
    if channels > product.channels:
        repeated = builder.scratch(x.size * channels // product.channels, x.dtype)
        kernel = staging.repeat_channels(channels // product.channels)
        builder.run_parallel(kernel, ceil_div(x.size, LANES), x, repeated, cycles=repeated.size / 8)
        x = repeated.readonly

    weight_terms, zero_point = 1, product.x.zero_point if arithmetic.is_integer else 0
    if arithmetic.is_integer:
        values = stored_weights(product).reshape(channels, -1)
        terms = terms._replace(bias=corrected_bias(product, numerics, values.sum(1, np.int64), values.shape[1]))
        if arithmetic == BYTES:
            lowest, highest = (int(extreme) - numerics.weight_zero_point for extreme in (values.min(), values.max()))
            weight_terms = max(1, ceil_div(highest, 127), -(lowest // 128))
    groups = ceil_div(down.window, arithmetic.group)
    together = ceil_div(down.window, groups)
    lanes = LANES // 2 if arithmetic == FLOAT32 and 2 * channels <= LANES > 4 else LANES
    if _takes_two_vectors(arithmetic, channels, across.window):
        lanes = 2 * LANES
    widths = _open_pixels(across, numerics, lanes) if builder.has_open_images else [_pixels(across, numerics, lanes)]
    strips = [Strip(each, lanes, across.window, across.stride, together, groups == 1, weight_terms) for each in widths]

    def pack(values: Array, filler: int) -> Array:
        """To [channel block, row group, window column, term, lane, row of the group]."""
        blocks = ceil_div(channels, lanes)
        padded = np.full((blocks * lanes, groups * together, across.window), filler, values.dtype)
        padded[:channels, : down.window] = values.reshape(channels, down.window, across.window)
        split = _int8_terms(padded, weight_terms) if weight_terms > 1 else padded
        split = split.reshape(blocks, lanes, groups, together, across.window, weight_terms).transpose(0, 2, 4, 5, 1, 3)
        packed = np.zeros((*split.shape[:-1], arithmetic.group), values.dtype)
        packed[..., :together] = split
        return packed

    weights = operands.packed_weights(builder, product, numerics, ("depthwise", lanes, down.window), pack)
    padding = constant(np.full(across.size * channels if arithmetic.is_integer else 1, zero_point), x.dtype)
    sizes = down.size, across.size, channels, down.out_size, across.out_size, down.window
    image = Image(*sizes, down.stride, down.dilation, across.dilation, down.pad, across.pad)
    starts = constant(_tile_starts(across, widths[0]))
    cycles = product.rows * ceil_div(channels, lanes) * (groups * across.window + 4)
    arguments = x, weights, product.output.target, image, padding, terms, starts
    kernels = [depthwise(arithmetic, strip, numerics.epilogue) for strip in strips]
    builder.run_any(kernels, product.batch * down.out_size, *arguments, cycles=cycles)
