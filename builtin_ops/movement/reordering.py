"""Ops that reorder or repeat elements by a fixed rule."""

import math
from collections.abc import Sequence

from ...ir import Layout
from ...kernels.movement.gather import Sequences, reverse_sequences
from ...opkit import Node, Tensor, define
from .copies import take
from .operands import ANY, BYTES_PER_CYCLE, integers, positive_axis, require_integers, source_bytes, target_bytes


def permute(node: Node, x: Tensor, order: Sequence[int]) -> None:
    axes = [positive_axis(axis, x.ndim) for axis in order]
    if sorted(axes) != list(range(x.ndim)):
        raise ValueError(f"{list(order)} is not an order of the axes of {x!r}")
    take(node, x, Layout.dense(x.shape).transposed(axes), node.output)


def transpose(node: Node) -> None:
    x, order = node.require(2)
    permute(node, x, integers(order, x.ndim))


def reverse(node: Node) -> None:
    x, listed = node.require(2)
    axes = {positive_axis(axis, x.ndim) for axis in integers(listed)}
    if len(axes) != listed.size:
        raise ValueError(f"the axes {integers(listed)} name one twice")
    ranges = [range(size)[:: -1 if axis in axes else 1] for axis, size in enumerate(x.shape)]
    take(node, x, Layout.dense(x.shape).sliced(ranges), node.output)


def reverse_sequence(node: Node, time_axis: int, batch_axis: int) -> None:
    x, lengths = node.require(2)
    require_integers(lengths)
    first, second = sorted((time_axis, batch_axis))
    if not 0 <= first < second < x.ndim:
        raise ValueError(f"the sequence axis {time_axis} and the batch axis {batch_axis} must be two axes of {x!r}")
    lengths.require_shape((x.shape[batch_axis],))
    node.output.require_dtype(x.dtype)
    node.output.resize(x.shape)
    middle, width = math.prod(x.shape[first + 1 : second]), math.prod(x.shape[second + 1 :]) * x.dtype.itemsize
    job = Sequences(x.shape[first], middle, x.shape[second], width, time_axis == second)
    lines = math.prod(x.shape[:second]) if x.size else 0
    args = source_bytes(x), lengths.flat, target_bytes(node.output), job
    node.run_parallel(reverse_sequences, lines, *args, cycles=lines * job.columns * (2 + width / BYTES_PER_CYCLE))


def tile(node: Node) -> None:
    x, multiples = node.require(2)
    counts = integers(multiples, x.ndim)
    if min(counts, default=0) < 0:
        raise ValueError(f"the multiples {counts} must not be negative")
    shape = tuple(size for pair in zip(counts, x.shape) for size in pair)
    strides = tuple(each for stride in Layout.dense(x.shape).strides for each in (0, stride))
    take(node, x, Layout(shape, strides), node.output, [count * size for count, size in zip(counts, x.shape)])


def broadcast_to(node: Node) -> None:
    x, sizes = node.require(2)
    shape = tuple(integers(sizes))
    padded = (1,) * (len(shape) - x.ndim) + x.shape
    if x.ndim > len(shape) or any(size not in (1, wanted) for size, wanted in zip(padded, shape)):
        raise ValueError(f"cannot broadcast {x!r} to {list(shape)}")
    node.output.resize(shape)
    strides = tuple(stride * (size != 1) for size, stride in zip(padded, Layout.dense(padded).strides))
    take(node, x, Layout(shape, strides), node.output)


def _reverse_sequence(node: Node) -> None:
    reverse_sequence(node, node.options["seq_dim"], node.options["batch_dim"])


OPS = [
    define("TRANSPOSE", transpose, 9, ANY),
    define("REVERSE_V2", reverse, 4, ANY),
    define("REVERSE_SEQUENCE", _reverse_sequence, 1, "any number"),
    define("TILE", tile, 3, ANY),
    define("BROADCAST_TO", broadcast_to, 5, ANY),
]
