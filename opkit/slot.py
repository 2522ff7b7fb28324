"""The run-time state of one tensor of a graph. Ops see it through `Tensor` and `Output`."""

import math
import operator
from collections.abc import Iterable
from typing import Protocol

import numpy as np

from .. import schema
from ..jit import Array, Shape, View, padded_zeros
from .ledger import Ledger


class SlotWatcher(Protocol):
    limits: schema.Limits
    ledger: Ledger
    preparing: int | None  # the node whose Prepare is running

    def value_for_prepare(self, slot: "Slot") -> Array: ...

    def dynamic_shape_changed(self) -> None: ...


class Slot:
    __slots__ = (
        "_array",
        "_constant",
        "_view",
        "dtype",
        "exposed",
        "index",
        "is_constant",
        "is_dynamic",
        "is_mutable",
        "shape",
        "spec",
        "watcher",
    )

    def __init__(self, index: int, spec: schema.Tensor, watcher: SlotWatcher) -> None:
        self.index, self.spec, self.watcher = index, spec, watcher
        self.dtype = spec.dtype
        self.exposed = False  # the user reads it after an invoke
        self.clear()
        self.is_constant = spec.data is not None

    def clear(self) -> None:
        """Go back to the file's shape, with no memory."""
        self.shape: Shape = self.spec.shape
        self.is_constant = self.is_dynamic = False
        self.is_mutable = self.spec.is_variable
        self._constant: Array | None = None
        self._view: View | None = None
        self._array: Array | None = None

    def checked_shape(self, shape: Iterable[int]) -> Shape:
        shape, limits, name = tuple(map(operator.index, shape)), self.watcher.limits, self.spec.name
        if len(shape) > limits.rank:
            raise ValueError(f"{name!r} would have rank {len(shape)}, over the limit `rank` of {limits.rank}")
        if shape and min(shape) < 0:
            raise ValueError(f"{name!r} cannot have the shape {list(shape)}: a size is negative")
        # Empty tensors count too, as a kernel may loop over their other axes.
        nbytes = math.prod(filter(None, shape)) * self.dtype.itemsize
        if nbytes > limits.tensor_bytes:
            raise ValueError(f"{name!r} {list(shape)} is over the limit `tensor_bytes` of {limits.tensor_bytes}")
        # Waiting for the arena's plan would let later nodes build tables of this size.
        if nbytes > limits.arena_bytes and nbytes > limits.arena_bytes + self.watcher.ledger.allowance:
            raise ValueError(f"{name!r} {list(shape)} is over the limit `arena_bytes` of {limits.arena_bytes}")
        return shape

    @property
    def has_memory(self) -> bool:
        return self._view is not None or self._array is not None

    @property
    def is_placed(self) -> bool:
        if self.is_constant or self._array is not None:
            return True
        return self._view is not None and self._view.block.bytes is not None

    def release(self) -> None:
        self._view = self._array = None

    def reserve(self) -> None:
        """Count memory that the tensor is about to take outside any arena."""
        self.watcher.ledger.hold(id(self), math.prod(self.shape) * self.dtype.itemsize, self.watcher.limits)

    def allocate(self) -> None:
        """Give the tensor zeroed memory of its own, outside any arena."""
        self.reserve()
        self._view = None
        if self.dtype.hasobject:
            self._array = np.full(self.shape, b"" if self.spec.type == "STRING" else None, object)
        else:
            self._array = padded_zeros(self.shape, self.dtype)

    def set_constant(self, values: Array) -> None:
        if self.spec.is_variable:
            raise ValueError(f"{self.spec.name!r} is a variable, so it cannot stand for a constant")
        self.release()
        self.shape, self.is_constant, self._constant = values.shape, True, values

    def set_view(self, view: View) -> None:
        self.shape, self._view, self._array = view.shape, view, None

    def share(self, other: "Slot") -> None:
        """Become another name for a tensor of the calling graph."""
        self.clear()
        if other.is_constant:
            self.set_constant(other.array)
        elif other.dtype.hasobject:
            self.shape, self._array = other.shape, other.array
        else:
            self.set_view(other.view)
        self.is_mutable = other.is_mutable

    @property
    def view(self) -> View:
        if self._view is None:
            if self.dtype.hasobject:
                raise ValueError(f"{self.spec.name!r} is {self.spec.type}, and this op takes numbers")
            known = self.is_constant or self._array is not None
            self._view = View.of(self.array) if known else View.unplaced(self.shape, self.dtype)
        return self._view

    @property
    def array(self) -> Array:
        if self.is_constant:
            if self._constant is None:
                if self.spec.sparsity:
                    self.reserve()
                self._constant = self.spec.array()
            return self._constant
        if self._array is None:
            if self.dtype.hasobject:
                self.allocate()
                return self.array
            self._array = self.view.array()
        return self._array
