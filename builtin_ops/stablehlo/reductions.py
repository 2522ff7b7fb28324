"""STABLEHLO_REDUCE_WINDOW and STABLEHLO_REDUCE."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...ir import Elementwise, Reduce, Term
from ...jit import LANES, View
from ...kernels.reductions import scan
from ...kernels.reductions.folds import FOLDS
from ...opkit import Node, Output, Tensor, define, describe, value_of
from ..movement.copies import fill
from ..movement.operands import require_scalar
from ..reductions.reduce_window import TYPES, check_operands, reduce_window
from ..reductions.reduction import foldable, split_at
from .bodies import folds_of
from .elementwise import FORMULAS
from .movement import Padding, pad, padded_shape
from .operands import distinct_axes, other_axes, per_axis


def _operands(node: Node) -> Iterator[tuple[str, Tensor, Tensor, Output]]:
    """The fold, input, initial value and output of each operand."""
    count = max(len(node.outputs), 1)
    inputs = node.require(2 * count, outputs=count)
    return zip(folds_of(node, "body_subgraph_index", count), inputs, inputs[count:], node.outputs)


def _include(node: Node, fold: str, totals: View, initial: Tensor, output: Output) -> None:
    """The output is the totals, with the initial value folded into each."""
    term = Term(FORMULAS[fold][output.dtype == np.bool_], (0, 1))
    inputs = value_of(initial).reshaped(()), value_of(totals.retyped(output.dtype).reshape(output.shape))
    describe(node, Elementwise(inputs, (term,), value_of(output), 2, LANES))


def _scanned_axis(x: Tensor, windows: Sequence[tuple[int, int, int]], paddings: Sequence[Padding]) -> int | None:
    """JAX writes a running total as a window of a whole axis, with padding on one side."""
    axes = [axis for axis in range(x.ndim) if (windows[axis], paddings[axis]) != ((1, 1, 1), (0, 0, 0))]
    if len(axes) != 1 or not x.size:
        return None
    size = x.shape[axis := axes[0]]
    return axis if windows[axis] == (size, 1, 1) and paddings[axis] in ((size - 1, 0, 0), (0, size - 1, 0)) else None


def _ignores_padding(fold: str, initial: Tensor) -> bool:
    """Whether it makes no difference how many times the initial value is folded in."""
    if fold in ("sum", "product") and initial.is_constant and initial.dtype != np.bool_:
        return bool(initial.value.item() == FOLDS[fold].identity(initial.dtype))
    return fold in ("max", "min")


def _scan(node: Node, fold: str, x: Tensor, initial: Tensor, output: Output, axis: int, reverse: bool) -> None:
    output.resize(x.shape)
    source, splits = foldable(x), np.array([split_at(x.shape, axis)], np.int64)
    totals = node.scratch(x.size, source.dtype)
    args = source, totals, splits, np.zeros(1, np.int32)
    node.run_parallel(scan.scan(fold, False, reverse), scan.SHARES, *args, cycles=x.size / 2)
    _include(node, fold, totals, initial, output)


def _reduce_window(node: Node) -> None:
    for fold, x, initial, output in _operands(node):
        sizes, edges = per_axis(node, "window_dimensions", x.ndim), per_axis(node, "padding", 2 * x.ndim, 0)
        strides, gaps, spreads = (
            per_axis(node, option, x.ndim, 1) for option in ("window_strides", "window_dilations", "base_dilations")
        )
        if min(spreads, default=1) < 1:
            raise ValueError(f"the base dilations {list(spreads)} must be positive")
        windows = list(zip(sizes, strides, gaps))
        paddings = [Padding(low, high, spread - 1) for low, high, spread in zip(edges[::2], edges[1::2], spreads)]
        check_operands(x, initial, output)
        if (axis := _scanned_axis(x, windows, paddings)) is not None and _ignores_padding(fold, initial):
            _scan(node, fold, x, initial, output, axis, paddings[axis].high > 0)
            continue
        source = x.kernel_view()
        if any(map(any, paddings)):
            source = node.scratch(padded_shape(x, paddings), x.dtype)
            if source.size:
                pad(node, x, paddings, initial, source)
        reduce_window(node, fold, source, initial, output, windows)


def _reduce(node: Node) -> None:
    for fold, x, initial, output in _operands(node):
        check_operands(x, initial, output)
        require_scalar(initial, np.bool_ if fold in ("all", "any") else x.dtype)
        axes = distinct_axes(node, "dimensions", x.ndim)
        output.resize(x.shape[axis] for axis in other_axes(axes, x.ndim))
        if x.size == output.size:
            _include(node, fold, x.flat, initial, output)
        elif not x.size:
            fill(node, output, initial)
        else:
            dtype, totals = foldable(x).dtype, node.scratch(output.shape, x.dtype)
            if x.dtype == np.bool_:
                fold = "min" if fold in ("all", "product", "min") else "max"
            describe(node, Reduce(fold, value_of(x), value_of(totals), tuple(sorted(axes)), dtype, None))
            _include(node, fold, totals, initial, output)


OPS = [
    define("STABLEHLO_REDUCE_WINDOW", _reduce_window, 1, TYPES),
    define("STABLEHLO_REDUCE", _reduce, 1, TYPES),
]
