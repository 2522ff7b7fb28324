"""Binds a NumPy function, for the ops and types that are too rare to have a kernel."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import ArrayLike

from ...jit import Array
from ...opkit import Node, Tensor


def in_numpy(node: Node, shape: Iterable[int], function: Callable[..., ArrayLike], *inputs: Tensor) -> None:
    """The output is `function` of the inputs' data, converted to the output's type."""
    output = node.output
    output.resize(shape)

    @np.errstate(all="ignore")
    def step() -> None:
        if output.size:
            np.copyto(output.data, function(*(tensor.data for tensor in inputs)), "unsafe")

    node.run_python(step)


def widened(values: Array) -> Array:
    """16-bit floats are computed in float32."""
    return values.astype(np.float32) if values.dtype.name.endswith("float16") else values
