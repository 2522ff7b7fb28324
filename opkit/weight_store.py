"""Constants and their packed forms, made once for all the nodes, plans and interpreters of a model."""

import dataclasses
import hashlib
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from .. import schema
from ..jit import Array, View, cache
from ..jit.lazy import cached_property
from ..jit.memory import address_of

T = TypeVar("T")


class WeightStore:
    """What comes of a model's own constants lives as long as the store, and has a name that every process agrees on.

    `stored` has packed forms from the cache by that name, and `unsaved` gets those that it lacked.
    """

    def __init__(self, model: schema.Model | None = None, stored: Mapping[str, Any] | None = None) -> None:
        tensors = [tensor for graph in (model.subgraphs if model else ()) for tensor in graph.tensors]
        self._numbers = {id(part): at for at, each in enumerate(tensors) for part in (each.data, each.sparsity)}
        self._graphs = model.subgraphs if model else ()
        self._stored = stored or {}
        self.unsaved: dict[str, Any] = {}
        self._constants: dict[Hashable, Array] = {}
        self._packed: dict[Hashable, tuple[Any, object]] = {}
        self._names: dict[int, tuple[Hashable, Array]] = {}  # holding the array keeps its id from being reused
        self._addresses: set[int] = set()

    def constant(self, tensor: schema.Tensor) -> Array:
        """Tensors that share a buffer get the same array, and so the same packed forms."""
        key = id(tensor.data), id(tensor.sparsity), tensor.type, tensor.shape
        if key not in self._constants:
            array = self._constants.setdefault(key, tensor.array())
            if key[0] in self._numbers and key[1] in self._numbers:
                self._name((self._numbers[key[0]], self._numbers[key[1]], *key[2:]), array)
        return self._constants[key]

    def stored_bytes(self, tensor: schema.Tensor) -> Array:
        """Of a dense constant, as the file has them."""
        assert tensor.data is not None
        return self.constant(dataclasses.replace(tensor, type="UINT8", shape=tensor.data.shape))

    def digest(self, table: Array | None) -> int | None:
        """For a layout that depends on scales, of which each signature may have its own copy."""
        if table is None:
            return None
        return self.packed([table], "digest", lambda: _digest(table))

    @cached_property
    def _dense_weights(self) -> dict[int, list[tuple[schema.Tensor, Sequence[schema.Tensor]]]]:
        """Of the plain dense layers with float inputs, by buffer. Each comes with the tensors of its graph."""
        found: dict[int, list[tuple[schema.Tensor, Sequence[schema.Tensor]]]] = {}
        for graph in self._graphs:
            for op in graph.operators:
                if op.name == "FULLY_CONNECTED" and not op.is_custom and len(op.inputs) > 1 and min(op.inputs[:2]) >= 0:
                    x, weights = (graph.tensors[at] for at in op.inputs[:2])
                    if x.type == "FLOAT32" and weights.data is not None and not op.options["quant_spec"]:
                        found.setdefault(id(weights.data), []).append((weights, graph.tensors))
        return found

    def is_tied(self, subgraph: int, index: int) -> bool:
        """Whether a dense layer of any subgraph has this quantized tensor, or its equal on one buffer, as weights."""

        def reading(tensor: schema.Tensor, tensors: Sequence[schema.Tensor]) -> Hashable:
            if (how := tensor.quantization) is None or tensor.sparsity:
                return None
            if not (block := how.block):
                return tensor.type, tensor.shape, self.digest(how.scales)
            tables = [tensors[at] for at in (block.scales_tensor, block.zero_points_tensor) if 0 <= at < len(tensors)]
            digests = [self.digest(self.constant(each)) for each in tables if each.data is not None]
            return tensor.type, tensor.shape, block.block_size, block.shape, *digests

        tensors = self._graphs[subgraph].tensors if self._graphs else ()
        layers = self._dense_weights.get(id(tensors[index].data), ()) if index < len(tensors) else ()
        own = reading(tensors[index], tensors) if layers else None
        return own is not None and any(reading(*layer) == own for layer in layers)

    def lasts(self, array: Array) -> bool:
        return id(array) in self._names

    def holds(self, array: Array) -> bool:
        """Whether it views an array that lasts."""
        return address_of(array) in self._addresses

    def known(self, constants: Sequence[Array], layout: Hashable) -> Any:
        """What `packed` has made, or None."""
        return self._packed.get((*map(id, constants), layout), (None,))[0]

    def packed(self, constants: Sequence[Array], layout: Hashable, pack: Callable[[], T], save: bool = True) -> T:
        """`pack()`, which must depend on the constants and `layout` alone. It is kept for as long as they live.

        The layout's `repr` must tell it from any other. The result is shared, so nobody may write to it.
        """
        key = *map(id, constants), layout
        if (entry := self._packed.get(key)) is None:
            if all(map(self.lasts, constants)) and " at 0x" not in (text := repr(layout)):
                name = cache.key_for(f"{[self._names[id(array)][0] for array in constants]} {text}")
                made = self._stored[name] if name in self._stored else pack()
                for part in _parts(made):  # before another thread sees it, as a plan takes writable memory for state
                    if isinstance(part, np.ndarray):
                        part.flags.writeable = False
                entry = self._packed.setdefault(key, (made, None))  # where threads race, all take the first result
                self._adopt(name, entry[0], save and name not in self._stored)
            else:
                watchers = [weakref.ref(array, lambda _: self._packed.pop(key, None)) for array in constants]
                entry = self._packed[key] = pack(), watchers
        result: T = entry[0]
        return result

    def _adopt(self, name: str, result: object, save: bool) -> None:
        parts = list(_parts(result))
        for number, part in enumerate(parts):
            if isinstance(part, np.ndarray):
                self._name((name, number), part)
        if save and all(map(_can_be_stored, parts)):
            self.unsaved[name] = result

    def _name(self, name: Hashable, array: Array) -> None:
        self._names.setdefault(id(array), (name, array))
        self._addresses.add(address_of(array))

    def clear(self) -> None:
        self._packed.clear()


def _digest(table: Array) -> int:
    return int.from_bytes(hashlib.sha256(table.dtype.name.encode() + table.tobytes()).digest(), "big")


def _parts(value: object) -> Iterator[object]:
    if isinstance(value, View):
        yield value.block.bytes
    elif isinstance(value, tuple | list):
        for item in value:
            yield from _parts(item)
    else:
        yield value


def _can_be_stored(part: object) -> bool:
    return not part.dtype.hasobject if isinstance(part, np.ndarray) else part is None or type(part) in (bool, int)
