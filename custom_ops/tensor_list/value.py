"""The value inside a variant tensor: a list that never changes, and shares nearly all of itself with its successors."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from ...jit import Array, Shape

PartialShape: TypeAlias = Shape | None  # -1 for an unknown size, and None for an unknown rank

# The items are the leaves of a tree with 32 branches at each fork, so a change copies a few short lists.
_Tree: TypeAlias = Any
_BITS = 5
_BRANCHES = 1 << _BITS
_LONGEST = (1 << 31) - 1


def merged(first: PartialShape, second: PartialShape) -> PartialShape:
    if first is None or first == second:
        return second
    if second is None:
        return first
    if len(first) != len(second) or any(a != b and a >= 0 and b >= 0 for a, b in zip(first, second)):
        raise ValueError(f"the element shapes {list(first)} and {list(second)} do not agree")
    return tuple(map(max, first, second))


class TensorList:
    """An item that was never set is None, and reads as zeros."""

    __slots__ = ("_shift", "_tree", "capacity", "element_shape", "length")

    def __init__(
        self, element_shape: PartialShape, length: int, capacity: int = _LONGEST, tree: _Tree = None, shift: int = 0
    ) -> None:
        if not 0 <= length <= capacity:
            raise ValueError(f"the list would have {length} items, and can have 0 to {capacity}")
        while length > _BRANCHES << shift:
            tree, shift = tree and [tree, *[None] * (_BRANCHES - 1)], shift + _BITS
        self.element_shape, self.length, self.capacity = element_shape, length, capacity
        self._tree, self._shift = tree, shift

    def __repr__(self) -> str:
        return f"<a list of {self.length} tensors>"

    def get(self, index: int) -> Array | None:
        self._check(index)
        tree, shift = self._tree, self._shift
        while tree is not None and shift >= 0:
            tree, shift = tree[(index >> shift) % _BRANCHES], shift - _BITS
        item: Array | None = tree
        return item

    def items(self) -> Iterator[tuple[int, Array]]:
        """The items that are set, in order."""
        return _leaves(self._tree, self._shift, 0)

    def with_item(self, index: int, item: Array | None) -> "TensorList":
        """The list keeps `item`, so nothing may write to it afterwards."""
        self._check(index)
        if item is not None:
            merged(self.element_shape, item.shape)
        tree = _replaced(self._tree, self._shift, index, item)
        return TensorList(self.element_shape, self.length, self.capacity, tree, self._shift)

    def with_items(self, items: Iterable[tuple[int, Array]]) -> "TensorList":
        result = self
        for index, item in items:
            result = result.with_item(index, item)
        return result

    def resized(self, length: int) -> "TensorList":
        tree = _cut(self._tree, self._shift, length) if 0 <= length < self.length else self._tree
        return TensorList(self.element_shape, length, self.capacity, tree, self._shift)

    def _check(self, index: int) -> None:
        if not 0 <= index < self.length:
            raise ValueError(f"index {index} is outside a list of {self.length} items")


def _replaced(tree: _Tree, shift: int, index: int, item: Array | None) -> _Tree:
    fork, branch = tree.copy() if tree else [None] * _BRANCHES, (index >> shift) % _BRANCHES
    fork[branch] = _replaced(fork[branch], shift - _BITS, index, item) if shift else item
    return fork


def _cut(tree: _Tree, shift: int, length: int) -> _Tree:
    if tree is None or not length:
        return None
    branch, rest = divmod(length, 1 << shift)
    return [*tree[:branch], _cut(tree[branch], shift - _BITS, rest), *[None] * (_BRANCHES - 1 - branch)]


def _leaves(tree: _Tree, shift: int, first: int) -> Iterator[tuple[int, Array]]:
    for branch, child in enumerate(tree or ()):
        if shift and child:
            yield from _leaves(child, shift - _BITS, first + (branch << shift))
        elif child is not None:
            yield first + branch, child
