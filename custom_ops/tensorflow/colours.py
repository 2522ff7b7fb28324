"""Colour spaces and colour adjustments."""

from functools import partial

import numpy as np

from ...builtin_ops.elementwise.common import apply
from ...builtin_ops.movement.operands import require_scalar
from ...ir import Reduce
from ...jit import LANES, Vector, ceil_div
from ...kernels.images import colours
from ...kernels.reductions.folds import Quotient
from ...opkit import Node, define, describe, value_of
from ...opkit.widening import widening


def _recolour(formula: colours.Formula, inputs: int, node: Node) -> None:
    images, *amounts = node.require(inputs)
    images.require_dtype(np.float32, *([] if amounts else [np.float64]))
    if images.shape[-1:] != (3,):
        raise ValueError(f"{images!r} must have 3 channels")
    for amount in amounts:
        require_scalar(amount, np.float32)
    node.output.require_dtype(images.dtype)
    node.output.resize(images.shape)
    arrays = images.flat, amounts[0].flat if amounts else np.zeros(1, np.float32), node.output.flat
    node.run_parallel(colours.map_pixels(formula), ceil_div(images.size, 3 * LANES), *arrays, cycles=images.size * 2)


def _stretched(x: Vector, mean: Vector, factor: Vector) -> Vector:
    return (x - mean) * factor + mean


def _adjust_contrast(node: Node) -> None:
    images, factor = node.require(2)
    for tensor in (images, node.output):
        tensor.require_dtype(np.float32)
    require_scalar(factor, np.float32)
    if images.ndim < 3:
        raise ValueError(f"{images!r} must have at least three axes")
    *batch, height, width, depth = images.shape
    if not images.size or height * width == 1:
        return node.alias(images, node.output)
    means, axes = value_of(node.scratch((*batch, 1, 1, depth), np.float32)), (len(batch), len(batch) + 1)
    describe(node, Reduce("sum", value_of(images), means, axes, np.dtype(np.float32), Quotient(height * width)))
    apply(node, _stretched, [images, means, value_of(factor).reshaped(())])


_SINGLE, _ANY_WIDTH = "float32, float16", "float32, float16, float64"
OPS = [
    define("AdjustContrastv2", widening(_adjust_contrast), types=_SINGLE),
    define("AdjustHue", widening(partial(_recolour, colours.turn_hue, 2)), types=_SINGLE),
    define("AdjustSaturation", widening(partial(_recolour, colours.scale_saturation, 2)), types=_SINGLE),
    define("HSVToRGB", widening(partial(_recolour, colours.to_rgb, 1)), types=_ANY_WIDTH),
    define("RGBToHSV", widening(partial(_recolour, colours.to_hsv, 1)), types=_ANY_WIDTH),
]
