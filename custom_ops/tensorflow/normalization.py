"""Batch normalization and local response normalization, with their gradients."""

import itertools
from collections.abc import Callable
from functools import partial

import numpy as np

from ...builtin_ops.elementwise.common import FLOATS, alike_inputs, apply
from ...builtin_ops.movement.copies import fill
from ...builtin_ops.reductions.normalization import local_response
from ...ir import Value
from ...jit import Array, Vector, simd
from ...kernels.elementwise import formulas
from ...opkit import Node, Tensor, define, value_of
from ...opkit.widening import widening
from ..attributes import flag, integer, number
from .composing import computed, folded
from .in_numpy import in_numpy, widened
from .layers import along, channel_axis


def _normalized(x: Vector, scale: Vector, offset: Vector, mean: Vector, variance: Vector, epsilon: Vector) -> Vector:
    return simd.fma(x - mean, scale / simd.sqrt(variance + epsilon), offset)


def _over_deviation(x: Vector, variance: Vector, epsilon: Vector) -> Vector:
    return x / simd.sqrt(variance + epsilon)


def _blended(new: Vector, old: Vector, new_share: Vector, old_share: Vector) -> Vector:
    return new * new_share + old * old_share


def _times_centred(slope: Vector, x: Vector, mean: Vector) -> Vector:
    return slope * (x - mean)


def _input_slope(
    slope: Vector, x: Vector, mean: Vector, total: Vector, trend: Vector, gain: Vector, share: Vector
) -> Vector:
    return (slope - simd.fma(x - mean, trend, total) * share) * gain


def _channels(node: Node, x: Tensor, vectors: list[Tensor]) -> tuple[set[int], list[Value], np.float32]:
    """The other axes, the vectors in a shape that broadcasts along the channels, and epsilon."""
    for tensor in (x, *vectors, *node.outputs):
        tensor.require_dtype(np.float32)
    axis = channel_axis(node, x)
    for vector in vectors:
        vector.require_shape([x.shape[axis]])
    spread = [value_of(vector).reshaped(along(x, axis)) for vector in vectors]
    return set(range(x.ndim)) - {axis}, spread, np.float32(number(node.options, "epsilon", 1e-4))


def _batch_norm(outputs: int, node: Node) -> None:
    """The outputs are the result, the running mean and variance, and the mean and variance that it used."""
    x, *vectors = node.require(5, outputs=outputs)
    is_training, rate = flag(node.options, "is_training", True), number(node.options, "exponential_avg_factor", 1.0)
    others, (scale, offset, *running), epsilon = _channels(node, x, vectors[: 2 if is_training and rate == 1 else 4])
    for reserved in node.outputs[5:]:
        reserved.set_constant(0)
    if not is_training:
        apply(node, _normalized, [x, scale, offset, *running], epsilon, cost=12)
        for source, output in zip(itertools.cycle(vectors[2:]), node.outputs[1:5]):
            node.alias(source, output)
        return
    if not x.size:
        for output in node.outputs[1:5]:
            output.set_constant(np.full(scale.size, np.nan))
        return node.alias(x, node.output)
    for output in node.outputs[1:5]:
        output.resize([scale.size])
    mean = folded(node, "mean", value_of(x), others, node.outputs[3])
    squares = computed(node, formulas.squared_difference, [value_of(x), mean])
    variance = folded(node, "mean", squares, others, node.outputs[4])
    apply(node, _normalized, [x, scale, offset, mean, variance], epsilon, cost=12)
    count = x.size // scale.size
    shares = rate, rate * count / max(count - 1, 1)  # the running variance is unbiased
    for new, old, share, output in zip((mean, variance), running or (mean, variance), shares, node.outputs[1:]):
        computed(node, _blended, [new, old], np.float32(share), np.float32(1 - rate), into=output)


def _batch_norm_gradient(inputs: int, node: Node) -> None:
    """The outputs are the gradients of the input, the scale and the offset, and two that are empty."""
    slopes, x, *vectors = node.require(inputs, outputs=5)
    others, (scale, mean, variance), epsilon = _channels(node, x, vectors[:3])
    slopes.require_dtype(x.dtype)
    slopes.require_shape(x.shape)
    for unused in node.outputs[3:]:
        unused.set_constant(np.zeros(0))
    for output in node.outputs[1:3]:
        output.resize([scale.size])
    if not x.size:
        for output in node.outputs[1:3]:
            fill(node, output)
        return node.alias(x, node.output)
    operands = [value_of(slopes), value_of(x), mean]
    moment = folded(node, "sum", computed(node, _times_centred, operands), others)
    scale_slope = computed(node, _over_deviation, [moment, variance], epsilon, into=node.outputs[1])
    total = folded(node, "sum", value_of(slopes), others, node.outputs[2])
    gain = computed(node, _over_deviation, [scale, variance], epsilon)
    if not flag(node.options, "is_training", True):
        return apply(node, formulas.multiply, [slopes, gain])
    trend = computed(node, _over_deviation, [scale_slope, variance], epsilon)
    apply(node, _input_slope, [*operands, total, trend, gain], np.float32(scale.size / x.size), cost=4)


def _response(node: Node) -> tuple[int, float, float, float]:
    bias, alpha, beta = (number(node.options, *each) for each in (("bias", 1.0), ("alpha", 1.0), ("beta", 0.5)))
    return integer(node.options, "depth_radius", 0, default=5), bias, alpha, beta


def _local_response(node: Node) -> None:
    local_response(node, node.require(1)[0], node.output, *_response(node))


def _local_response_gradient(node: Node) -> None:
    slopes, x, y = alike_inputs(node, 3, FLOATS)
    x.require_rank(4)
    for tensor in (slopes, y):
        tensor.require_shape(x.shape)
    radius, bias, alpha, beta = _response(node)

    def nearby(values: Array) -> Array:
        sums = values.copy()
        for distance in range(1, min(radius + 1, x.shape[3])):
            sums[..., distance:] += values[..., :-distance]
            sums[..., :-distance] += values[..., distance:]
        return sums

    def compute(*arrays: Array) -> Array:
        slope, before, after = map(widened, arrays)
        norm = bias + alpha * nearby(before * before)
        return np.asarray(slope * norm**-beta - 2 * alpha * beta * before * nearby(slope * after / norm))

    in_numpy(node, x.shape, compute, slopes, x, y)


_PREPARES: dict[str, Callable[[Node], None]] = {
    "FusedBatchNorm": partial(_batch_norm, 5),
    "FusedBatchNormV2": partial(_batch_norm, 5),
    "FusedBatchNormV3": partial(_batch_norm, 6),
    "FusedBatchNormGrad": partial(_batch_norm_gradient, 5),
    "FusedBatchNormGradV2": partial(_batch_norm_gradient, 5),
    "FusedBatchNormGradV3": partial(_batch_norm_gradient, 6),
    "LRN": _local_response,
}
OPS = [
    *(define(name, widening(prepare), types="float16, float32") for name, prepare in _PREPARES.items()),
    define("LRNGrad", _local_response_gradient, types="floats", native=False),
]
