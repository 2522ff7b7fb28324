"""STABLEHLO_SORT. It is always stable. The keys give an order, in which each operand is then gathered."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ...ir import Elementwise, Layout, Term
from ...jit import LANES, Kernel, View, ceil_div
from ...kernels.movement.gather import Gathering, gather
from ...kernels.ranking import sort as kernels
from ...opkit import Node, define, describe, value_of
from ..elementwise.common import BOOLS, REALS, require_family
from ..movement.copies import move
from ..movement.operands import positive_axis, source_bytes, target_bytes
from .bodies import SortKey, sort_keys
from .operands import other_axes, reordered


def _permute(node: Node, rows: View, order: View, length: int, target: View | None = None) -> View:
    target = node.scratch(rows.size, rows.dtype) if target is None else target
    args = source_bytes(rows), order.readonly, target_bytes(target), Gathering(1, length, length, rows.dtype.itemsize)
    node.run_parallel(gather, rows.size, *args, cycles=3 * rows.size)
    return target


def _run(node: Node, kernel_for: Callable[[int], Kernel], rows: View, target: View, length: int, item: type) -> None:
    count, (block, room, cycles) = rows.size // length, kernels.choose_method(length, np.dtype(item).itemsize)
    scratch = node.scratch((node.threads if count > 1 else 1, room), item)
    node.run_parallel(kernel_for(block), count, rows.readonly, target, length, scratch, cycles=count * cycles)


def _argsort(node: Node, rows: View, key: SortKey, word: int, length: int) -> View:
    """The order of each row by one 32-bit word of its keys."""
    keys, order = node.scratch(rows.size, np.int32), node.scratch(rows.size, np.int32)
    term = Term(kernels.key_word(word, key.descending, key.is_total), (0,))
    describe(node, Elementwise((value_of(rows),), (term,), value_of(keys), 4, LANES))
    _run(node, kernels.argsort, keys, order, length, np.float64)
    return order


def _order(node: Node, operands: Sequence[View], keys: Sequence[SortKey], length: int) -> View:
    """Sorts by each word of each key in turn, from the one that counts least."""
    words = ((key, at) for key in keys[::-1] for at in range(ceil_div(operands[key.operand].dtype.itemsize, 4)))
    key, word = next(words)
    order = _argsort(node, operands[key.operand], key, word, length)
    for key, word in words:
        refined = _argsort(node, _permute(node, operands[key.operand], order, length), key, word, length)
        order = _permute(node, order, refined, length)
    return order


def _sort(node: Node) -> None:
    count = max(len(node.inputs), 1)
    inputs = node.require(count, outputs=count)
    keys, first = sort_keys(node, count), inputs[0]
    for key in keys:
        require_family(inputs[key.operand], REALS + BOOLS)
    for x, output in zip(inputs, node.outputs):
        x.require_shape(first.shape)
        output.require_dtype(x.dtype)
        output.resize(x.shape)
    axis = positive_axis(node.options["dimension"], first.ndim)
    if not first.size:
        return
    axes, length = [*other_axes([axis], first.ndim), axis], first.shape[axis]
    if length > kernels.MOST_KEYS:
        raise ValueError(f"it sorts at most {kernels.MOST_KEYS} values along an axis, and {first!r} has more")
    operands = [reordered(node, x.kernel_view(), axes) for x in inputs]
    layout = Layout.dense(first.shape).transposed(axes)
    targets = [output.flat if layout.is_dense else node.scratch(output.size, output.dtype) for output in node.outputs]
    if count == 1 and first.dtype in (np.float32, np.int32):
        _, descending, is_total = keys[0]
        _run(node, partial(kernels.sort_values, descending, is_total), operands[0], targets[0], length, np.int32)
    else:
        order = _order(node, operands, keys, length)
        for rows, target in zip(operands, targets):
            _permute(node, rows, order, length, target)
    for target, output in () if layout.is_dense else zip(targets, node.outputs):
        move(node, target, Layout.dense(layout.shape), output, layout)


OPS = [define("STABLEHLO_SORT", _sort, 1, "keys: floats, integers, bool; other operands: any number")]
