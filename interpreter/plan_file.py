"""A model's plans and packed weights in the cache.

They are named records in a chain of files, called layers. A layer never changes. It has the arrays that neither the
model nor an earlier layer has, and then its records, in which an array is a *region* (the model, or a layer) and an
offset. So signatures and options that come later share the weights of the first.
"""

import io
import os
import pickle
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from ..compiler.plan import FIRST_KERNEL, Plan
from ..jit import Array, cache
from ..jit.memory import ALIGNMENT, BYTE, address_of

_MOST_LAYERS = 64
_LENGTH_BYTES = 8


class _Chain:
    def __init__(self, length: int, token: bytes, written: Mapping[tuple[int, int], tuple[int, int, Array]]) -> None:
        self.length = length
        self.token = token  # of its last layer. Another process may replace a layer, and later ones then fit no longer.
        self.written = written  # by address and size, what this process has put where


class _Region:
    def __init__(self, number: int) -> None:
        self.number = number


class _Reader(pickle.Unpickler):
    """Only the cache's owner could have written what it reads, as with the machine code."""

    def __init__(self, record: bytes, regions: Sequence[Array]) -> None:
        super().__init__(io.BytesIO(record))
        self._regions = regions

    def persistent_load(self, place: Any) -> Array:
        if isinstance(place, int):
            return self._regions[place]
        region, offset, shape, dtype = place
        return np.ndarray(shape, dtype, self._regions[region], offset)


class _Writer:
    def __init__(self, regions: Sequence[Array], chain: _Chain) -> None:
        self._spans = [(address_of(each), each.size) for each in regions]
        self._number, self._size = 1 + chain.length, 0
        self.written = dict(chain.written)
        self.parts: list[bytes | Array] = []

    def _place(self, array: Array) -> tuple[int, int]:
        array = np.ascontiguousarray(array)
        address = address_of(array)
        for region, (start, size) in enumerate(self._spans):
            if start <= address and address + array.nbytes <= start + size:
                return region, address - start
        if (address, array.nbytes) not in self.written:
            self.written[address, array.nbytes] = self._number, self._size, array
            self.parts += [array.ravel().view(BYTE), bytes(-array.nbytes % ALIGNMENT)]
            self._size += array.nbytes + -array.nbytes % ALIGNMENT
        return self.written[address, array.nbytes][:2]

    def _over_regions(self, plan: Plan) -> Plan:
        """With a few regions as its weights, a plan is linked in no time for each array."""
        regions, offsets = np.array([*map(self._place, plan.weights)], np.int64).reshape(-1, 2).T
        words, relocations, first = plan.words.copy(), plan.relocations.copy(), FIRST_KERNEL + len(plan.kernels)
        is_weight = relocations[1] >= first
        positions, numbers = relocations[0, is_weight], relocations[1, is_weight] - first
        words[positions] += offsets[numbers]
        relocations[1, is_weight] = first + regions[numbers]
        weights: list[Any] = [_Region(number) for number in range(self._number + 1)]
        return plan._replace(words=words, relocations=relocations, weights=weights)

    def pickled(self, record: object) -> bytes:
        writer = self

        class Pickler(pickle.Pickler):
            def persistent_id(self, item: object) -> object:
                if type(item) is np.ndarray:
                    return *writer._place(item), item.shape, item.dtype
                return item.number if type(item) is _Region else None

            def reducer_override(self, item: object) -> Any:
                return (Plan, (*writer._over_regions(item),)) if type(item) is Plan else NotImplemented

        Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(record)
        return file.getvalue()


class PlanFile:
    """With no `name`, nothing is found or stored."""

    def __init__(self, name: str | None, model: Array) -> None:
        self._name, self._regions = name, [model]
        self._layers: list[dict[Hashable, bytes]] = []
        token = b""
        while name and (layer := cache.map_data(self._key(len(self._layers)))) is not None:
            length = int.from_bytes(layer[-_LENGTH_BYTES:].tobytes(), "big")
            parent, own, records = pickle.loads(layer[-_LENGTH_BYTES - length : -_LENGTH_BYTES].data)
            if parent != token:
                break
            token = own
            self._regions.append(layer)
            self._layers.append(records)
        self._chain = _Chain(len(self._layers), token, {})

    def _key(self, number: int) -> str:
        return cache.key_for(f"{self._name} {number}")

    def find(self, name: Hashable) -> list[Any]:
        """The records of this name that were there at the start, oldest first. Their arrays are mapped."""
        return [_Reader(records[name], self._regions).load() for records in self._layers if name in records]

    def add(self, records: Mapping[Hashable, object]) -> None:
        chain = self._chain
        if not self._name or chain.length >= _MOST_LAYERS:
            return
        writer, token = _Writer(self._regions, chain), os.urandom(8)
        index = pickle.dumps((chain.token, token, {name: writer.pickled(each) for name, each in records.items()}))
        if cache.store_data(self._key(chain.length), [*writer.parts, index, len(index).to_bytes(_LENGTH_BYTES, "big")]):
            self._chain = _Chain(chain.length + 1, token, writer.written)
