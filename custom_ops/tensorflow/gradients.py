"""The gradients of activations, slices, paddings and resizes, and the losses. `slopes` is the output's gradient."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ...builtin_ops import resize
from ...builtin_ops.elementwise.common import (
    FLOATS,
    alike_inputs,
    apply,
    broadcast_shape,
    computed_number,
    forbid,
    mapping,
)
from ...builtin_ops.movement import shapes, slicing
from ...builtin_ops.movement.copies import fill, move
from ...builtin_ops.movement.operands import integer, integers, pairs, positive_axis, replaced
from ...ir import Layout, Value
from ...jit import LANES, Array, Vector, simd
from ...kernels.elementwise import formulas
from ...kernels.elementwise import special_functions as special
from ...kernels.reductions.window_gradients import Taps, add_taps
from ...opkit import Node, Tensor, define, value_of
from ...opkit.widening import widening
from ..attributes import choice, number
from .composing import computed, folded, gathered, require_floats, target
from .movement import slice_masks
from .resampling import bicubic_design, resize_grid

# For each tap of a resampling, the positions that it read along an axis and their weights.
_Reads = list[tuple[Array, Array | float]]


def _leaky_relu_slope(slope: Vector, x: Vector, alpha: Vector) -> Vector:
    return simd.where(x > 0.0, slope, slope * alpha)


def _leaky_relu(node: Node) -> None:
    inputs = alike_inputs(node, 2, FLOATS)
    apply(node, _leaky_relu_slope, inputs, computed_number(number(node.options, "alpha", 0.2), inputs[0]))


def _strided_slice(node: Node) -> None:
    (shape, begin, end, strides, slopes), output = node.require(5), node.output
    output.require_dtype(slopes.dtype)
    output.resize(integers(shape))
    placed, sliced_shape, shift = slicing.strided_box(output, begin, end, strides, slice_masks(node))
    slopes.require_shape(sliced_shape)
    if begin.is_constant or not shift.corners:
        placed = placed._replace(start=placed.start + shift.offset())
    fill(node, output)
    moved = None if begin.is_constant or not shift.corners else shift._replace(moves_target=True)
    move(node, slopes, Layout.dense(placed.shape), output, placed, moved)


def _concat_offset(node: Node) -> None:
    """Where each part starts in a concatenation."""
    listed, *given = node.require(max(len(node.inputs), 2), outputs=len(node.inputs) - 1)
    parts, start = [integers(shape) for shape in given], 0
    axis = positive_axis(integer(listed), len(parts[0]))
    for position, shape in enumerate(parts):
        if len(shape) != len(parts[0]) or replaced(shape, axis) != replaced(parts[0], axis):
            raise ValueError(f"cannot concatenate the shapes {parts[0]} and {shape} along the axis {axis}")
        shapes.set_integers(node, replaced([0] * len(shape), axis, start), position)
        start += shape[axis]


def _unsample(node: Node, slopes: Tensor, taps_of: Callable[[int], _Reads]) -> None:
    """Undoes a resampling into an output that has its shape."""
    output, sums = node.output, value_of(slopes)
    if not (slopes.size and output.size):
        return fill(node, output)
    axes = [axis for axis in range(slopes.ndim) if slopes.shape[axis] != output.shape[axis]]
    if not axes:
        return node.alias(slopes, output)
    for axis in axes:
        size, out_size, taps = sums.shape[axis], output.shape[axis], taps_of(axis)
        weights = np.concatenate([np.broadcast_to(each, size) for _, each in taps]).astype(slopes.dtype)
        table = Taps(
            size, out_size, np.tile(np.arange(size), len(taps)), np.concatenate([at for at, _ in taps]), weights
        )
        result = target(node, replaced(sums.shape, axis, out_size), slopes.dtype, output if axis == axes[-1] else None)
        outer, inner = math.prod(sums.shape[:axis]), math.prod(sums.shape[axis + 1 :])
        cycles = outer * weights.size * (4 + 2 * inner / LANES)
        node.run_parallel(add_taps, outer, sums.flat, result.target, table, inner, cycles=cycles)
        sums = result


def _mirror_pad(node: Node) -> None:
    slopes, paddings = node.require(2)
    require_floats(slopes, node.output)
    mode, amounts = choice(node.options, "mode", "REFLECT", "SYMMETRIC"), pairs(paddings, slopes.ndim)
    shape = [size - sum(pair) for size, pair in zip(slopes.shape, amounts)]
    if any(max(pair) > max(size - (mode == "REFLECT"), 0) for size, pair in zip(shape, amounts)):
        raise ValueError(f"{slopes!r} is too small to have been mirrored by {list(map(list, amounts))}")
    node.output.resize(shape)

    def taps_of(axis: int) -> _Reads:
        return [(np.pad(np.arange(shape[axis]), amounts[axis], "reflect" if mode == "REFLECT" else "symmetric"), 1)]

    _unsample(node, slopes, taps_of)


def _nearest_taps(old: int, new: int, grid: resize.Grid) -> _Reads:
    return [(resize.nearest_positions(old, new, grid), 1)]


def _bilinear_taps(old: int, new: int, grid: resize.Grid) -> _Reads:
    taps = resize.float_taps(old, new, grid)
    return [(taps.first, 1 - taps.weights), (taps.second, taps.weights)]


def _bicubic_taps(old: int, new: int, grid: resize.Grid) -> _Reads:
    firsts, span, weigh = bicubic_design(grid, old, new)
    positions = firsts[:, None].astype(np.int64) + np.arange(span)
    return list(zip(positions.clip(0, old - 1).T, weigh(positions).T))


def _resize(taps: Callable[[int, int, resize.Grid], _Reads], node: Node) -> None:
    """The second input is the images, or their size for a nearest resize."""
    (slopes, given), output, grid = node.require(2), node.output, resize_grid(node)
    require_floats(slopes, output)
    slopes.require_rank(4)
    if taps is not _nearest_taps:
        given.require_rank(4)
    size = integers(given, 2) if taps is _nearest_taps else given.shape[1:3]
    output.resize((slopes.shape[0], *size, slopes.shape[3]))
    _unsample(node, slopes, lambda axis: taps(output.shape[axis], slopes.shape[axis], grid))


def _half_square(x: Vector) -> Vector:
    return 0.5 * x * x


def _l2_loss(node: Node) -> None:
    (x,) = node.require(1)
    require_floats(x, node.output)
    node.output.resize(())
    if not x.size:
        return node.output.set_constant(0)
    folded(node, "sum", computed(node, _half_square, [value_of(x).reshaped((x.size,))]), [0], node.output)


def _shifted_exp(logit: Vector, highest: Vector) -> Vector:
    return formulas.exp(logit - highest)


def _surprise(logit: Vector, highest: Vector, log_total: Vector, label: Vector) -> Vector:
    return label * (log_total - (logit - highest))


def _labelled_surprise(logit: Vector, highest: Vector, log_total: Vector, label: Vector, column: Vector) -> Vector:
    return simd.where(label == column, log_total - (logit - highest), 0.0)


def _logit_slope(power: Vector, total: Vector, label: Vector) -> Vector:
    return power / total - label


def _labelled_slope(power: Vector, total: Vector, label: Vector, column: Vector) -> Vector:
    return power / total - (label == column).astype(power.dtype)


def _is_no_class(label: Vector, last: Vector) -> Vector:
    return (label < 0) | (label > last)


def _cross_entropy(is_sparse: bool, node: Node) -> None:
    """The outputs are the loss of each row, and its gradient. Sparse labels number the classes."""
    logits, labels = node.require(2, outputs=2)
    require_floats(logits, *node.outputs, *[labels] * (not is_sparse))
    shape = logits.shape if is_sparse else broadcast_shape([logits, labels])
    if len(shape) != 2 or not 0 < shape[1] < 2**31:
        raise ValueError(f"{logits!r} must have the shape [batch, classes], with at least one class")
    node.outputs[0].resize(shape[:1])
    node.outputs[1].resize(shape)
    wanted: list[Value] = [value_of(labels)]
    if is_sparse:
        labels.require_dtype(np.int32, np.int64)
        labels.require_shape(shape[:1])
        forbid(node, labels, _is_no_class, shape[1] - 1, "a label is not the number of a class")
        wanted = [wanted[0].reshaped((shape[0], 1)), value_of(np.arange(shape[1], dtype=labels.dtype))]
    if not shape[0]:
        return
    rows, columns = (1, 1, *logits.shape)[-2:]
    x = gathered(node, value_of(logits), Layout(shape, (columns * (rows > 1), int(columns > 1))))
    highest = folded(node, "max", x, [1])
    powers = computed(node, _shifted_exp, [x, highest], cost=12)
    total = folded(node, "sum", powers, [1])
    terms = [x, highest, computed(node, formulas.log, [total], cost=12), *wanted]
    folded(node, "sum", computed(node, _labelled_surprise if is_sparse else _surprise, terms), [1], node.outputs[0])
    computed(
        node, _labelled_slope if is_sparse else _logit_slope, [powers, total, *wanted], cost=6, into=node.outputs[1]
    )


_ACTIVATIONS = {
    "EluGrad": mapping(lambda slope, y: simd.where(y < 0.0, slope * (y + 1.0), slope), 2, FLOATS),
    "LeakyReluGrad": _leaky_relu,
    "Relu6Grad": mapping(lambda slope, x: slope * ((x > 0.0) & (x < 6.0)).astype(x.dtype), 2, FLOATS),
    "ReluGrad": mapping(lambda slope, x: slope * (x > 0.0).astype(x.dtype), 2, FLOATS),
    "RsqrtGrad": mapping(lambda y, slope: -0.5 * (slope * y) * (y * y), 2, FLOATS),
    "SeluGrad": mapping(special.selu_slope, 2, FLOATS),
    "SigmoidGrad": mapping(lambda y, slope: slope * y * (1.0 - y), 2, FLOATS),
    "SoftplusGrad": mapping(lambda slope, x: slope / (formulas.exp(-x) + 1.0), 2, FLOATS, cost=16),
    "SoftsignGrad": mapping(lambda slope, x: slope / formulas.square(simd.abs(x) + 1.0), 2, FLOATS, cost=6),
    "SqrtGrad": mapping(lambda y, slope: 0.5 * slope / y, 2, FLOATS, cost=6),
    "TanhGrad": mapping(lambda y, slope: slope * (1.0 - y * y), 2, FLOATS),
    **dict.fromkeys(("InvGrad", "ReciprocalGrad"), mapping(lambda y, slope: -slope * (y * y), 2, FLOATS)),
}
_WIDENED: dict[str, Callable[[Node], None]] = {
    "L2Loss": _l2_loss,
    "MirrorPadGrad": _mirror_pad,
    "ResizeBicubicGrad": partial(_resize, _bicubic_taps),
    "ResizeBilinearGrad": partial(_resize, _bilinear_taps),
    "ResizeNearestNeighborGrad": partial(_resize, _nearest_taps),
    "SoftmaxCrossEntropyWithLogits": partial(_cross_entropy, False),
    "SparseSoftmaxCrossEntropyWithLogits": partial(_cross_entropy, True),
}
OPS = [
    *(define(name, prepare, types="floats") for name, prepare in _ACTIVATIONS.items()),
    *(define(name, widening(prepare), types="float16, float32, float64") for name, prepare in _WIDENED.items()),
    define("ConcatOffset", _concat_offset, types="integers"),
    define("StridedSliceGrad", _strided_slice, types="any"),
]
