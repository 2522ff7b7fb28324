"""The ops that make a list, or a changed copy of one."""

from collections.abc import Iterator

import numpy as np

from ...jit import Array
from ...opkit import Node, Tensor, define
from ..attributes import flag
from .operands import give_list, list_in, require_integer, require_integers, require_lists, shape_in
from .value import TensorList, merged


def require_rows(tensor: Tensor, indices: Tensor | None = None) -> None:
    if not tensor.ndim:
        raise ValueError(f"{tensor!r} must have at least one axis")
    if indices is not None:
        require_integers(indices, 1)
        indices.require_shape(tensor.shape[:1])


def rows_of(tensor: Tensor) -> Iterator[Array]:
    copy = tensor.data.copy()
    return (copy[at, ...] for at in range(len(copy)))


def pieces_of(tensor: Tensor, lengths: Tensor) -> list[Array]:
    counts = lengths.data.tolist()
    if min(counts, default=0) < 0 or sum(counts) != tensor.shape[0]:
        raise ValueError(f"cannot split {tensor!r} into the lengths {counts}")
    return np.split(tensor.data.copy(), np.cumsum(counts))[:-1]


def _scattered(into: TensorList, tensor: Tensor, indices: Tensor) -> TensorList:
    positions = indices.data.tolist()
    return into.resized(max(into.length, max(positions, default=-1) + 1)).with_items(zip(positions, rows_of(tensor)))


def _empty(node: Node) -> None:
    element_shape, capacity = node.require(2)
    shape = shape_in(element_shape)
    require_integer(capacity)

    def compute() -> TensorList:
        most = capacity.data.item()
        return TensorList(shape(), 0) if most == -1 else TensorList(shape(), 0, most)

    give_list(node, compute)


def _reserve(node: Node) -> None:
    element_shape, length = node.require(2)
    shape = shape_in(element_shape)
    require_integer(length)
    give_list(node, lambda: TensorList(shape(), length.data.item()))


def _from_tensor(node: Node) -> None:
    tensor, element_shape = node.require(2)
    shape = shape_in(element_shape)
    require_rows(tensor)
    give_list(node, lambda: TensorList(shape(), tensor.shape[0]).with_items(enumerate(rows_of(tensor))))


def _scatter(node: Node) -> None:
    tensor, indices, element_shape = node.require(3, optional=1)
    shape, length = shape_in(element_shape), node.optional(3)
    require_rows(tensor, indices)
    if length is not None:
        require_integer(length)

    def compute() -> TensorList:
        if length is None or length.data.item() == -1:
            return _scattered(TensorList(shape(), 0), tensor, indices)
        return TensorList(shape(), length.data.item()).with_items(zip(indices.data.tolist(), rows_of(tensor)))

    give_list(node, compute)


def _scatter_into(node: Node) -> None:
    source, tensor, indices = node.require(3)
    require_lists(source)
    require_rows(tensor, indices)
    give_list(node, lambda: _scattered(list_in(source), tensor, indices))


def _split(node: Node) -> None:
    tensor, element_shape, lengths = node.require(3)
    shape = shape_in(element_shape)
    require_rows(tensor)
    require_integers(lengths, 1)
    give_list(node, lambda: TensorList(shape(), lengths.size).with_items(enumerate(pieces_of(tensor, lengths))))


def _set_item(node: Node) -> None:
    source, index, item = node.require(3)
    require_lists(source)
    require_integer(index)
    # LiteRT's own form of the op has no options, and always grows the list.
    grows = flag(node.options, "resize_if_index_out_of_bounds", default=not node.options)

    def compute() -> TensorList:
        items, at = list_in(source), index.data.item()
        return (items.resized(at + 1) if grows and at >= items.length else items).with_item(at, item.data.copy())

    give_list(node, compute)


def _push_back(node: Node) -> None:
    source, item = node.require(2)
    require_lists(source)

    def compute() -> TensorList:
        items = list_in(source)
        return items.resized(items.length + 1).with_item(items.length, item.data.copy())

    give_list(node, compute)


def _resize(node: Node) -> None:
    source, length = node.require(2)
    require_lists(source)
    require_integer(length)
    give_list(node, lambda: list_in(source).resized(length.data.item()))


def zeros_like_list(node: Node) -> None:
    (source,) = node.require(1)
    require_lists(source)

    def compute() -> TensorList:
        items = list_in(source)
        return items.with_items((at, np.zeros_like(item)) for at, item in items.items())

    give_list(node, compute)


def add_lists(node: Node) -> None:
    first, *others = sources = node.require(max(len(node.inputs), 1))
    require_lists(*sources)

    def compute() -> TensorList:
        total = list_in(first)
        for term in map(list_in, others):
            if term.length != total.length:
                raise ValueError(f"cannot add lists of {total.length} and {term.length} items")
            for at, item in term.items():
                if (known := total.get(at)) is not None:
                    merged(known.shape, item.shape)
                total = total.with_item(at, item if known is None else np.asarray(known + item))
        return total

    give_list(node, compute)


OPS = [
    define(name, prepare, types="any", native=False)
    for name, prepare in (
        ("EmptyTensorList", _empty),
        ("TensorListReserve", _reserve),
        ("TensorListFromTensor", _from_tensor),
        ("TensorListScatter", _scatter),
        ("TensorListScatterV2", _scatter),
        ("TensorListScatterIntoExistingList", _scatter_into),
        ("TensorListSplit", _split),
        ("TensorListSetItem", _set_item),
        ("TensorListPushBack", _push_back),
        ("TensorListResize", _resize),
        ("VariantZerosLike", zeros_like_list),
        ("VariantAddN", add_lists),
    )
]
