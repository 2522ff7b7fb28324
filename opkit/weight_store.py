"""Constants and their packed forms, made once for all the nodes, plans and signatures of an interpreter."""

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from .. import schema
from ..jit import Array

T = TypeVar("T")


class WeightStore:
    def __init__(self) -> None:
        self._constants: dict[Hashable, Array] = {}
        self._packed: dict[Hashable, tuple[Any, object]] = {}

    def constant(self, tensor: schema.Tensor) -> Array:
        """Tensors that share a buffer get the same array, and so the same packed forms."""
        key = id(tensor.data), tensor.type, tensor.shape, id(tensor.sparsity)
        if key not in self._constants:
            self._constants[key] = tensor.array()
        return self._constants[key]

    def packed(self, constants: Sequence[Array], layout: Hashable, pack: Callable[[], T]) -> T:
        """`pack()`, which must depend on the constants and `layout` alone. It is kept for as long as they live."""
        key = *map(id, constants), layout
        if key not in self._packed:
            watchers = [weakref.ref(array, lambda _: self._packed.pop(key, None)) for array in constants]
            self._packed[key] = pack(), watchers
        result: T = self._packed[key][0]
        return result

    def clear(self) -> None:
        self._packed.clear()
        self._constants.clear()
