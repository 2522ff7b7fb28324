"""What every product op comes down to."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from ...jit import Array
from ...opkit import Output, Tensor


class Axis(NamedTuple):
    """One spatial axis. Output `o` sums `x[o * stride + k * dilation - pad] * weights[k]` over the window.

    In a transposed layer, that position is the output's and `o` is the input's.
    """

    size: int
    out_size: int
    window: int = 1
    stride: int = 1
    dilation: int = 1
    pad: int = 0


class Layer(NamedTuple):
    """`x` is [batch, *axes, channels] and the output is [batch, *axes, columns]."""

    x: Tensor
    weights: Tensor
    bias: Tensor | None
    output: Output
    batch: int
    channels: int
    columns: int
    arrange: Callable[[Array], Array]  # from the weights' own shape to [columns, *window, channels of a group]
    column_axis: int = 0  # of the weights, for their scales
    axes: tuple[Axis, ...] = ()
    groups: int = 1
    transposed: bool = False

    # A batched product multiplies `batch` rows of matrix `pairs[i, 0]` of x by matrix `pairs[i, 1]` of the weights.
    pairs: Array | None = None
    x_by_columns: bool = False

    # How LiteRT treats this op's numbers.
    rescales_in_double: bool = False
    wide_sums: bool = True  # of 16-bit activations, where no bias says
    symmetric_inputs: bool = False  # of a dynamic-range op

    # What happens to the sums, in this order. Rewrites add the rest to an op's own `activation`.
    residual: Tensor | None = None  # [rows, up to `columns`]
    residual_repeats: bool = False  # it has one row for all
    activation: str = "NONE"
    slopes: Array | None = None
    function: Callable[..., Any] | None = None

    @property
    def is_depthwise(self) -> bool:
        return len(self.axes) == 2 and self.groups == self.channels > 1

    @property
    def rows(self) -> int:
        return self.batch * self.pixels

    @property
    def pixels(self) -> int:
        """Of one image of the output."""
        return math.prod(axis.out_size for axis in self.axes)

    @property
    def depth(self) -> int:
        return math.prod(axis.window for axis in self.axes) * self.channels // self.groups
