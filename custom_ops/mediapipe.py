"""MediaPipe's pooling with indices, and the transforms of its attention models."""

import dataclasses
import math
import struct

import numpy as np

from ..builtin_ops.windows import window
from ..kernels.images import mediapipe_pooling as pooling
from ..kernels.images import mediapipe_transforms as transforms
from ..opkit import Node, Tensor, define
from .attributes import integer, integers, number

_POOL_OPTIONS = struct.Struct("<6i")  # the start of LiteRT's TfLitePoolParams
_PADDINGS = {1: "SAME", 2: "VALID"}
_LARGEST = float(np.finfo(np.float32).max)
_ACTIVATIONS = {1: (0.0, _LARGEST), 2: (-1.0, 1.0), 3: (0.0, 6.0)}
_MOST_TAPS = 1 << 20  # an index is stored as a float32 with a fraction


def _float_inputs(node: Node, *ranks: int, outputs: int = 1) -> list[Tensor]:
    inputs = node.require(len(ranks), outputs=outputs)
    for tensor in (*inputs, *node.outputs):
        tensor.require_dtype(np.float32)
    for tensor, rank in zip(inputs, ranks):
        tensor.require_rank(rank)
    return inputs


def _pool_options(node: Node) -> tuple[str, list[pooling.Axis], tuple[float, float]]:
    if len(node.options.raw) < _POOL_OPTIONS.size:
        raise ValueError(f"its options have {len(node.options.raw)} bytes and need at least {_POOL_OPTIONS.size}")
    padding, stride_x, stride_y, width, height, activation = _POOL_OPTIONS.unpack_from(node.options.raw)
    if min(stride_x, stride_y, width, height) < 1 or width * height > _MOST_TAPS:
        raise ValueError(f"cannot pool windows of {height} by {width} with strides of {stride_y} and {stride_x}")
    axes = [pooling.Axis(height, stride_y, 0), pooling.Axis(width, stride_x, 0)]
    return _PADDINGS.get(padding, "unknown"), axes, _ACTIVATIONS.get(activation, (-_LARGEST, _LARGEST))


def _pool_with_argmax(node: Node) -> None:
    (images,) = _float_inputs(node, 4, outputs=2)
    padding, axes, limits = _pool_options(node)
    sizes, pads = zip(
        *(window(size, axis.filter, axis.stride, 1, padding) for size, axis in zip(images.shape[1:], axes))
    )
    for output in node.outputs:
        output.resize((images.shape[0], *sizes, images.shape[3]))
    rows, columns = (axis._replace(before=pad) for axis, pad in zip(axes, pads))
    count, cycles = images.shape[0] * sizes[0], node.output.size * rows.filter * columns.filter / 4
    node.run_parallel(pooling.pool_with_argmax, count, images, rows, columns, limits, *node.outputs, cycles=cycles)


def _unpool(node: Node) -> None:
    values, taps = _float_inputs(node, 4, 4)
    taps.require_shape(values.shape)
    _, (rows, columns), _ = _pool_options(node)
    if rows.stride > rows.filter or columns.stride > columns.filter:
        raise ValueError("a stride is longer than the window, which would put values outside the output")
    batch, height, width, depth = values.shape
    node.output.resize((batch, height * rows.filter, width * columns.filter, depth))
    count, group = (batch * height, 1) if rows.stride == rows.filter else (batch, height)
    arguments = values, taps, rows, columns, group, node.output
    node.run_parallel(pooling.unpool, count, *arguments, cycles=node.output.size / 3)


def _crop_matrix(node: Node) -> None:
    (landmarks,) = _float_inputs(node, 3)
    batch, count, _ = landmarks.shape
    landmarks.require_shape((batch, count, 3))
    options = node.options
    crop = transforms.Crop(
        left=integer(options, "left_rotation_idx", 0, count - 1),
        right=integer(options, "right_rotation_idx", 0, count - 1),
        angle=number(options, "target_rotation_radians", 0.0),
        scale_x=number(options, "scale_x"),
        scale_y=number(options, "scale_y"),
        width=integer(options, "output_width", 1),
        height=integer(options, "output_height", 1),
    )
    if not (0 < crop.scale_x < math.inf and 0 < crop.scale_y < math.inf):
        raise ValueError(f"the scales are {crop.scale_x} and {crop.scale_y}; they must be positive and finite")
    subset = np.array(integers(options, "subset_idxs", 0, count - 1), np.int64)
    if not subset.size:
        raise ValueError("the option 'subset_idxs' names no landmark")
    node.output.resize((batch, 4, 4))
    node.run(transforms.crop_matrix, landmarks, subset, crop, node.output)


def _transform_landmarks(node: Node) -> None:
    points, matrices = _float_inputs(node, 3, 3)
    matrices.require_shape((points.shape[0], 4, 4))
    if points.shape[2] not in (2, 3):
        raise ValueError(f"{points!r} must hold points of 2 or 3 coordinates")
    node.output.resize(points.shape)
    node.run(transforms.move_points, points, matrices, node.output)


def _transform_tensor(node: Node) -> None:
    images, matrices = _float_inputs(node, 4, 3)
    batch, *sizes, depth = images.shape
    matrices.require_shape((batch, 4, 4))
    if max(sizes) > 1 << 24:
        raise ValueError(f"{images!r} is too large for float32 coordinates")
    height, width = (integer(node.options, name, 1) for name in ("output_height", "output_width"))
    node.output.resize((batch, height, width, depth))
    cycles = batch * height * width * (20 + depth / 4)
    node.run_parallel(transforms.sample_bilinear, batch * height, images, matrices, node.output, cycles=cycles)


OPS = [
    define("MaxPoolingWithArgmax2D", _pool_with_argmax, types="float32"),
    define("MaxUnpooling2D", _unpool, types="float32"),
    # Version 1 of these has other options and other geometry, and MediaPipe itself no longer resolves it.
    *(
        dataclasses.replace(define(name, prepare, types="float32"), versions=range(2, 3))
        for name, prepare in (
            ("Landmarks2TransformMatrix", _crop_matrix),
            ("TransformLandmarks", _transform_landmarks),
            ("TransformTensorBilinear", _transform_tensor),
        )
    ),
]
