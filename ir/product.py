"""What dense layers, convolutions and matrix products all come down to."""

import math
from typing import NamedTuple

from ..jit import Array, Shape
from ..kernels.elementwise.loops import Formula
from .values import Blocks, Nodes, Value


class Axis(NamedTuple):
    """One spatial axis. Output `o` sums `x[o * stride + k * dilation - pad] * weights[k]` over the window.

    In a transposed product, that position is the output's and `o` is the input's.
    """

    size: int
    out_size: int
    window: int = 1
    stride: int = 1
    dilation: int = 1
    pad: int = 0


class Product(NamedTuple):
    """`x` is [batch, *axes, channels] and the output, which is not empty, is [batch, *axes, columns]."""

    x: Value
    weights: Value
    bias: Value | None
    output: Value
    batch: int
    channels: int
    columns: int
    weight_axes: tuple[int, ...]  # transposes the weights to [*matrices, columns, *window, channels of a group]
    axes: tuple[Axis, ...] = ()
    groups: int = 1
    transposed: bool = False
    blocks: Blocks | None = None  # of the weights

    # A batched product has stacks of matrices of these shapes, which broadcast. Each of x has `batch` rows.
    stacks: tuple[Shape, Shape] | None = None
    x_by_columns: bool = False

    # How LiteRT treats this op's numbers.
    rescales_in_double: bool = False
    wide_sums: bool = True  # of 16-bit activations, where no bias says
    quantizes_inputs: bool = True  # that are float, where the weights are not. Only `blocks` allow otherwise.
    symmetric_inputs: bool = False  # of a dynamic-range op, in its reference kernel

    # The epilogue: what happens to the sums, in this order.
    residual: Value | None = None  # [rows, up to `columns`]
    residual_repeats: bool = False  # it has one row for all
    clamp: tuple[float, float] | None = None  # in the output's stored numbers
    slopes: Value | None = None  # constant, for negative values: one, or one for each column
    function: Formula | None = None
    residual_gates: bool = False  # the residual is not added first; it multiplies the result, last

    nodes: Nodes = ()

    @property
    def inputs(self) -> tuple[Value, ...]:
        return tuple(filter(None, (self.x, self.weights, self.bias, self.residual, self.slopes)))

    @property
    def outputs(self) -> tuple[Value, ...]:
        return (self.output,)

    @property
    def is_depthwise(self) -> bool:
        return len(self.axes) == 2 and self.groups == self.channels > 1 and not self.transposed

    @property
    def pixels(self) -> int:
        """Of one image of the output."""
        return math.prod([axis.out_size for axis in self.axes])

    @property
    def rows(self) -> int:
        return self.batch * self.pixels

    @property
    def depth(self) -> int:
        return math.prod([axis.window for axis in self.axes]) * self.channels // self.groups

    @property
    def has_one_matrix(self) -> bool:
        return self.stacks is None or math.prod(self.stacks[0] + self.stacks[1]) == 1

    @property
    def column_axis(self) -> int:
        """Of the weights."""
        return self.weight_axes[0 if self.stacks is None else -2]

    def arranged(self, weights: Array) -> Array:
        """As [matrix, columns, *window, channels of a group]. A batched product takes any stack of its matrices."""
        if self.stacks is None:
            return weights.transpose(self.weight_axes)[None]
        matrices = weights.reshape(math.prod(weights.shape[:-2]), *weights.shape[-2:])
        return matrices if self.weight_axes[-2] < self.weight_axes[-1] else matrices.swapaxes(1, 2)
