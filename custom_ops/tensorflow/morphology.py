"""Grey dilation. TensorFlow spells an erosion as a dilation between two negations."""

import itertools
from collections.abc import Iterator

import numpy as np

from ...builtin_ops.windows import window
from ...jit import Array, ceil_div
from ...opkit import Node, define
from ..attributes import choice
from .in_numpy import in_numpy
from .ragged_values import operands
from .windows import spatial

_TYPES = "FLOAT16 FLOAT32 FLOAT64 INT8 INT16 INT32 INT64 UINT8 UINT16"


def _taps(size: int, extent: int, stride: int, rate: int, count: int, pad: int) -> Iterator[tuple[int, slice, slice]]:
    """Each place in the window that reaches the image, the outputs for which it does, and what they read."""
    for tap in range(extent):
        shift = tap * rate - pad
        first, stop = max(ceil_div(-shift, stride), 0), min(ceil_div(size - shift, stride), count)
        if first < stop:
            yield tap, slice(first, stop), slice(first * stride + shift, (stop - 1) * stride + shift + 1, stride)


def _dilate(node: Node) -> None:
    images, heights = operands(node, [_TYPES] * 2, [_TYPES])
    for tensor in (heights, node.output):
        tensor.require_dtype(images.dtype)
    images.require_rank(4)
    heights.require_shape((*heights.shape[:2], images.shape[3]))
    heights.require_rank(3)
    padding = choice(node.options, "padding", "SAME", "VALID")
    axes = list(zip(images.shape[1:3], heights.shape, spatial(node, "strides"), spatial(node, "rates")))
    places = [window(*axis, padding) for axis in axes]
    shape = images.shape[0], *(count for count, _ in places), images.shape[3]

    def dilate(x: Array, added: Array) -> Array:
        peaks = np.full(shape, np.finfo(x.dtype).min if x.dtype.kind == "f" else np.iinfo(x.dtype).min, x.dtype)
        taps = (_taps(*axis, *place) for axis, place in zip(axes, places))
        for (row, ys, from_ys), (column, xs, from_xs) in itertools.product(*taps):
            line = np.tile(added[row, column], (xs.stop - xs.start, 1))  # so NumPy's inner loop is a row, not a pixel
            np.fmax(peaks[:, ys, xs], x[:, from_ys, from_xs] + line, out=peaks[:, ys, xs])
        return peaks

    in_numpy(node, shape, dilate, images, heights)


OPS = [define("Dilation2D", _dilate, types="float16, float32, float64, most integers", native=False)]
