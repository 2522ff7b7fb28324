"""The ops that take tensors, or facts, out of a list."""

from collections.abc import Callable

import numpy as np

from ...jit import Array
from ...opkit import Node, Output, define
from ..attributes import INT32_MAX, integer
from .operands import (
    give_list,
    is_whole,
    list_in,
    require_integer,
    require_integers,
    require_lists,
    shape_in,
    shape_option,
    size_items,
    whole_shape,
    write_items,
)
from .value import PartialShape, TensorList, merged


def _write_item(output: Output, items: TensorList, index: int, wanted: Callable[[], PartialShape]) -> None:
    item = items.get(index)
    if item is not None:
        return output.assign(item)
    shape = merged(items.element_shape, wanted())
    others = () if is_whole(shape) else {other.shape for _, other in items.items()}
    write_items(output, whole_shape(shape, *others), ())


def write_rows(output: Output, count: int, rows: list[tuple[int, Array]], *shapes: PartialShape) -> None:
    write_items(output, (count, *whole_shape(*shapes, *{row.shape for _, row in rows})), rows)


def _get_item(node: Node) -> None:
    source, index, element_shape = node.require(3)
    require_lists(source)
    require_integer(index)
    shape, output = shape_in(element_shape), node.output
    size_items(output, element_shape)
    node.run_python(lambda: _write_item(output, list_in(source), index.data.item(), shape))


def _pop_back(node: Node) -> None:
    source, element_shape = node.require(2, outputs=2)
    require_lists(source)
    shape, last = shape_in(element_shape), node.outputs[1]
    size_items(last, element_shape)

    def compute() -> TensorList:
        items = list_in(source)
        if not items.length:
            raise ValueError("cannot pop from an empty list")
        _write_item(last, items, items.length - 1, shape)
        return items.resized(items.length - 1)

    give_list(node, compute)


def _stack(node: Node) -> None:
    source, element_shape = node.require(2)
    require_lists(source)
    shape, count = shape_in(element_shape), integer(node.options, "num_elements", -1, default=-1)
    size_items(node.output, element_shape, count)

    def step() -> None:
        items = list_in(source)
        if count not in (-1, items.length):
            raise ValueError(f"the list has {items.length} items, and the node expects {count}")
        write_rows(node.output, items.length, list(items.items()), items.element_shape, shape())

    node.run_python(step)


def _gather(node: Node) -> None:
    source, indices, element_shape = node.require(3)
    require_lists(source)
    require_integers(indices, 1)
    shape = shape_in(element_shape)
    size_items(node.output, element_shape, indices.size)

    def step() -> None:
        items = list_in(source)
        rows = [(at, row) for at, row in enumerate(map(items.get, indices.data.tolist())) if row is not None]
        write_rows(node.output, indices.size, rows, items.element_shape, shape())

    node.run_python(step)


def write_joined(node: Node, items: TensorList, wanted: PartialShape, unset_lengths: Array) -> None:
    """An item that is not set has the length that the element shape gives, or else the one in `unset_lengths`."""
    joined, lengths = node.outputs
    pieces, shape = list(items.items()), merged(items.element_shape, wanted)
    if shape == () or any(not piece.ndim for _, piece in pieces):
        raise ValueError("cannot concatenate scalars")
    trailing = whole_shape(shape and shape[1:], *{piece.shape[1:] for _, piece in pieces})
    lengths.resize((items.length,))
    counts = lengths.data
    seen = {len(piece) for _, piece in pieces}
    counts[...] = seen.pop() if len(seen) == 1 and not unset_lengths.size else -1
    counts[: unset_lengths.size] = unset_lengths[: items.length]
    if shape and shape[0] >= 0:
        counts[...] = shape[0]
    for at, piece in pieces:
        counts[at] = len(piece)
    if (unusable := (counts < 0) | (counts > INT32_MAX)).any():
        raise ValueError(f"item {unusable.argmax()} is not set, and nothing tells a usable length for it")
    ends = np.cumsum(counts)
    spans = ((slice(ends[at] - len(piece), ends[at]), piece) for at, piece in pieces)
    write_items(joined, (ends[-1] if ends.size else 0, *trailing), spans)


def prepare_joining(node: Node) -> None:
    node.outputs[1].require_dtype(np.int64)
    for output in node.outputs:
        output.set_dynamic()


def _concat(node: Node) -> None:
    (source,) = node.require(1, outputs=2)
    require_lists(source)
    prepare_joining(node)
    shape = shape_option(node, "element_shape")
    node.run_python(lambda: write_joined(node, list_in(source), shape, np.zeros(0, np.int64)))


def _concat_v2(node: Node) -> None:
    source, element_shape, unset_lengths = node.require(3, outputs=2)
    require_lists(source)
    require_integers(unset_lengths, 1)
    prepare_joining(node)
    shape = shape_in(element_shape)
    node.run_python(lambda: write_joined(node, list_in(source), shape(), unset_lengths.data))


def _length(node: Node) -> None:
    (source,) = node.require(1)
    require_lists(source)
    node.output.require_dtype(np.int32)
    node.output.resize(())
    node.run_python(lambda: node.output.data.fill(list_in(source).length))


def _element_shape(node: Node) -> None:
    (source,) = node.require(1)
    require_lists(source)
    node.output.require_dtype(np.int32, np.int64)
    node.output.set_dynamic()

    def step() -> None:
        shape = list_in(source).element_shape
        node.output.assign(np.array(-1 if shape is None else shape, node.output.dtype))

    node.run_python(step)


OPS = [
    define(name, prepare, types="any", native=False)
    for name, prepare in (
        ("TensorListGetItem", _get_item),
        ("TensorListPopBack", _pop_back),
        ("TensorListStack", _stack),
        ("TensorListGather", _gather),
        ("TensorListConcat", _concat),
        ("TensorListConcatV2", _concat_v2),
        ("TensorListLength", _length),
        ("TensorListElementShape", _element_shape),
    )
]
