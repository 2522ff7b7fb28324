"""The FlatBuffers in which TensorFlow Text's fast tokenizers keep their vocabularies."""

import struct
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from ...opkit import Node, Tensor

T = TypeVar("T")


class Config:
    """A table, whose fields go by number. A read outside the bytes raises, and `configured` words the error."""

    def __init__(self, data: bytes, pointer: int = 0) -> None:
        self._data = data
        self._start = self._follow(pointer)
        self._vtable = self._start - self._read("i", self._start)

    def _read(self, code: str, at: int) -> Any:
        if at < 0:
            raise IndexError(at)
        return struct.unpack_from(f"<{code}", self._data, at)[0]

    def _follow(self, pointer: int) -> int:
        return pointer + int(self._read("I", pointer))

    def _find(self, field: int) -> int | None:
        slot = 4 + 2 * field
        offset = self._read("H", self._vtable + slot) if slot < self._read("H", self._vtable) else 0
        return self._start + offset if offset else None

    def _vector(self, pointer: int, itemsize: int) -> bytes:
        start = self._follow(pointer)
        vector: bytes = self._read(f"{self._read('I', start) * itemsize}s", start + 4)
        return vector

    def number(self, field: int, code: str, default: int = 0) -> Any:
        """`code` is its type, as `struct` spells it."""
        at = self._find(field)
        return default if at is None else self._read(code, at)

    def bytes(self, field: int, itemsize: int = 1) -> bytes:
        at = self._find(field)
        return b"" if at is None else self._vector(at, itemsize)

    def numbers(self, field: int, code: str, per_item: int = 1) -> Any:
        """A sequence of 32-bit values."""
        return memoryview(self.bytes(field, 4 * per_item)).cast(code)  # type: ignore[call-overload]

    def string(self, field: int, index: int) -> Any:
        """One of a vector of strings."""
        at = self._find(field)
        if at is None or not 0 <= index < self._read("I", start := self._follow(at)):
            raise ValueError(f"the id {index} is not in the vocabulary")
        return self._vector(start + 4 + 4 * index, 1)

    def table(self, field: int) -> "Config | None":
        at = self._find(field)
        return None if at is None else Config(self._data, at)


class Trie:
    """A double array in the format of darts-clone. A node is an index, and the root is 0."""

    def __init__(self, units: Any) -> None:
        self._units = units
        wide = np.asarray(units, np.uint32)
        # A node's children lie at its base, exclusive-ored with their bytes. Its value is in the child for byte 0.
        self._bases = (np.arange(wide.size, dtype=np.uint32) ^ (wide >> 10 << (wide >> 6 & 8))).data

    def __bool__(self) -> bool:
        return len(self._units) > 0

    def walk(self, node: int, path: bytes) -> int | None:
        for byte in path:
            node = self._bases[node] ^ byte
            if self._units[node] & 0x800000FF != byte:
                return None
        return node

    def value(self, node: int) -> int | None:
        return self._units[self._bases[node]] & 0x7FFFFFFF if self._units[node] & 0x100 else None

    def prefixes(self, text: bytes, start: int) -> Iterator[tuple[int, int]]:
        """The end and the value of each key that the text has at `start`, shortest first."""
        units, bases, node = self._units, self._bases, 0
        for at in range(start, len(text)):
            node = bases[node] ^ text[at]
            if node >= len(units) or units[node] & 0x800000FF != text[at]:
                return
            if units[node] & 0x100:
                yield at + 1, units[bases[node]] & 0x7FFFFFFF


def configured(node: Node, model: Tensor, load: Callable[[Config], T], use: Callable[[T], Any]) -> Callable[[], Any]:
    """A step that calls `use` on what `load` makes of the model, which it does once if that is constant."""

    def loaded() -> T:
        return load(Config(model.data.tobytes()))

    def step() -> Any:
        try:
            return use(node.memo("config", [model], loaded) if model.is_constant else loaded())
        except (IndexError, struct.error):
            raise ValueError(f"{model!r} is not a sound model for this op: an offset leads outside it") from None

    return step
