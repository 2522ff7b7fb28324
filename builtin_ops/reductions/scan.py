"""CUMSUM."""

import numpy as np

from ...kernels.reductions import scan as kernels
from ...opkit import Node, Output, Tensor, define
from .reduction import resolve_axis, split_at


def scan(node: Node, operation: str, x: Tensor, output: Output, axis: Tensor, exclusive: bool, reverse: bool) -> None:
    """Size the output and bind a running "sum" or "product". The axis may change from one invoke to the next."""
    x.require_dtype(np.float32, np.float64, np.int8, np.uint8, np.int16, np.int32, np.int64)
    output.require_dtype(x.dtype)
    axis.require_dtype(np.int32, np.int64)
    if axis.size != 1:
        raise ValueError(f"{axis!r} must hold one value")
    resolve_axis(axis.value.item() if axis.is_constant else 0, x)
    output.resize(x.shape)
    splits = np.array([split_at(x.shape, each) if x.size else (0, 0, 0) for each in range(x.ndim)], np.int64)
    kernel = kernels.scan(operation, bool(exclusive), bool(reverse))
    node.run_parallel(kernel, kernels.SHARES, x.flat, output.flat, splits, axis.flat, cycles=x.size / 2)


def _prepare(node: Node) -> None:
    x, axis = node.require(2)
    scan(node, "sum", x, node.output, axis, node.options["exclusive"], node.options["reverse"])


OPS = [define("CUMSUM", _prepare, 1, "float32, float64, int8, uint8, int16, int32, int64")]
