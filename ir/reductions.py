"""Instructions that combine many values: along axes, in windows, or along rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .product import Axis
from .values import Nodes, Value


class Reduce(NamedTuple):
    """Folds an input that is not empty over some axes. `fold` is a key of the kernels' `FOLDS`."""

    fold: str
    x: Value
    output: Value
    axes: tuple[int, ...]
    total: np.dtype[Any]
    epilogue: Any  # what turns a total into a result
    nodes: Nodes = ()

    @property
    def inputs(self) -> tuple[Value, ...]:
        return (self.x,)

    @property
    def outputs(self) -> tuple[Value, ...]:
        return (self.output,)


class Pool(NamedTuple):
    """Folds each window of some images, whose channels come last."""

    fold: str
    x: Value
    output: Value
    axes: tuple[Axis, Axis]
    total: np.dtype[Any]
    epilogue: Any
    nodes: Nodes = ()

    @property
    def inputs(self) -> tuple[Value, ...]:
        return (self.x,)

    @property
    def outputs(self) -> tuple[Value, ...]:
        return (self.output,)


class RowOp(NamedTuple):
    """Transforms each row along the last axis, as softmax and the norms do."""

    transform: Callable[..., None]
    x: Value
    output: Value
    parameters: Any
    kept: np.dtype[Any] | None  # the type of any terms that it keeps between its passes over a row
    nodes: Nodes = ()

    @property
    def is_float_softmax(self) -> bool:
        """Its parameters then have a `beta`."""
        return self.transform.__name__ == "softmax" and self.x.dtype == self.output.dtype == np.float32

    @property
    def inputs(self) -> tuple[Value, ...]:
        return (self.x,)

    @property
    def outputs(self) -> tuple[Value, ...]:
        return (self.output,)


class Norm(NamedTuple):
    """Divides each row by the root of its mean square plus `epsilon`, after taking its mean away if it `centres`.

    `plain` is that times `gain`, and `output` is `plain * scales + offsets`. Converters fold the last step into the
    products that follow, but not into a residual, so both may be needed.
    """

    x: Value
    length: int  # of a row
    centres: bool
    epsilon: float
    gain: float
    scales: Value | None
    offsets: Value | None
    output: Value
    plain: Value | None = None
    nodes: Nodes = ()

    @property
    def inputs(self) -> tuple[Value, ...]:
        return tuple(filter(None, (self.x, self.scales, self.offsets)))

    @property
    def outputs(self) -> tuple[Value, ...]:
        return (self.output, self.plain) if self.plain else (self.output,)
