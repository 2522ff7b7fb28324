"""REDUCE_WINDOW, as one pass for each axis along which the window slides."""

import math
from collections.abc import Sequence

import numpy as np

from ...jit import LANES, View, ceil_div
from ...kernels.reductions.reduce_window import Slide, slide
from ...opkit import Node, Output, Tensor, define
from .reduction import foldable, split_at

TYPES = "float32, float64, int8, uint8, int16, int32, int64, bool"
_FOLDS = {"ADD": "sum", "MUL": "product", "MINIMUM": "min", "MAXIMUM": "max", "ALL": "all", "ANY": "any"}
_ON_BOOLS = {"sum": "any", "product": "all"}


def _slide_along(shape: Sequence[int], axis: int, outputs: int, taps: int, stride: int, dilation: int) -> Slide:
    outer, size, inner = split_at(tuple(shape), axis)
    runs, run = (1, outputs * inner) if stride == 1 else (outputs, inner)
    starts = np.add.outer(np.arange(outer) * size, np.arange(runs) * min(stride, size)).ravel() * inner
    if run < 4:  # too short for a vector each
        starts, run = np.add.outer(starts, np.arange(run)).ravel(), 1
    return Slide(starts, run, taps, min(dilation, size) * inner)


def check_operands(x: Tensor, initial: Tensor, output: Output) -> None:
    x.require_dtype(np.float32, np.float64, np.int8, np.uint8, np.int16, np.int32, np.int64, np.bool_)
    initial.require_dtype(x.dtype)
    output.require_dtype(x.dtype)
    if initial.size != 1:
        raise ValueError(f"{initial!r} must hold one value")


def reduce_window(
    node: Node, fold: str, x: View, initial: Tensor, output: Output, windows: Sequence[tuple[int, int, int]]
) -> None:
    """Size the output and bind the fold. `windows` holds the size, stride and dilation along each axis."""
    if not windows or min(map(min, windows)) < 1:
        raise ValueError(f"the window's sizes, strides and dilations are {list(windows)}; they must be positive")
    output.resize(max((n - (taps - 1) * gap - 1) // step + 1, 0) for n, (taps, step, gap) in zip(x.shape, windows))
    if not output.size:
        return
    fold = _ON_BOOLS.get(fold, fold) if x.dtype == np.bool_ else fold
    source, shape = x.flat.retyped(foldable(output).dtype).readonly, list(x.shape)
    axes = [axis for axis, size in enumerate(shape) if size != output.shape[axis]] or [0]
    for axis in axes:
        how = _slide_along(shape, axis, output.shape[axis], *windows[axis])
        shape[axis], is_last = output.shape[axis], axis == axes[-1]
        target = foldable(output) if is_last else node.scratch(math.prod(shape), source.dtype)
        vectors = ceil_div(target.size, LANES) if how.run == 1 else how.starts.size * ceil_div(how.run, LANES)
        kernel, first = slide(fold, how.run == 1), foldable(initial) if is_last else None
        node.run_parallel(kernel, vectors, source, target, how, first, cycles=vectors * (how.taps + 3))
        source = target.readonly


def _prepare(node: Node) -> None:
    x, initial, *geometry = node.require(5)
    function = node.options["reduce_function"]
    if function not in _FOLDS:
        raise ValueError(f"the reduce function is {function}; it must be one of {', '.join(_FOLDS)}")
    for tensor in geometry:
        tensor.require_dtype(np.int64)
        tensor.require_shape((x.ndim,))
    windows = list(zip(*(tensor.value.tolist() for tensor in geometry)))
    check_operands(x, initial, node.output)
    reduce_window(node, _FOLDS[function], x.kernel_view(), initial, node.output, windows)


OPS = [define("REDUCE_WINDOW", _prepare, 1, TYPES)]
