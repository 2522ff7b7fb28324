"""The FlatBuffers in which TensorFlow Text's fast tokenizers keep their vocabularies."""

import itertools
import struct
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from ...jit import Array, padded_copy, padded_zeros
from ...kernels.lookup import tries
from ...opkit import Node, Tensor
from ..budget import Budget
from ..tensorflow.ragged_values import coordinates, splits_of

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

    def numbers(self, field: int, code: str, per_item: int = 1) -> Array:
        """A vector of 32-bit values."""
        return padded_copy(np.frombuffer(self.bytes(field, 4 * per_item), code))

    def string(self, field: int, index: int) -> Any:
        """One of a vector of strings."""
        at = self._find(field)
        if at is None or not 0 <= index < self._read("I", start := self._follow(at)):
            raise ValueError(f"the id {index} is not in the vocabulary")
        return self._vector(start + 4 + 4 * index, 1)

    def table(self, field: int) -> "Config | None":
        at = self._find(field)
        return None if at is None else Config(self._data, at)


def joined(lines: Sequence[bytes]) -> tuple[Array, Array]:
    """The bytes and the edges of lines, as kernels take them."""
    return padded_copy(np.frombuffer(b"".join(lines), np.uint8)), padded_copy(splits_of(lines), np.int64)


class Rules:
    """Replaces keys of a trie, longest first. `spans` turns their values into places and lengths in the pool."""

    def __init__(self, trie: Array, pool: bytes, spans: Callable[[Array], tuple[Array, Array]], mask: int = 0) -> None:
        self._trie, self._pool, self._spans, self._mask = trie, np.frombuffer(pool, np.uint8), spans, mask

    def apply(self, lines: Sequence[bytes], budget: Budget, value_of_zero: int = 0) -> tuple[list[bytes], Array]:
        """The new lines, and the place in its old line that each new byte comes from."""
        text, edges = joined(lines)
        values = padded_zeros(text.size, np.int64)
        tries.match_longest(self._trie, self._mask, text, edges, values)
        if value_of_zero & self._mask:  # no trie can hold that key
            values[text == 0] = value_of_zero
        starts, lengths, found = np.arange(-text.size, 0), (values == tries.KEPT).astype(np.int64), values >= 0
        starts[found], lengths[found] = self._spans(values[found])
        if (starts + lengths > self._pool.size).any():
            raise IndexError
        budget.spend(int(lengths.sum()))
        origins, columns = coordinates(lengths)
        new = np.concatenate([self._pool, text])[starts[origins] + columns].tobytes()
        splits = origins.searchsorted(edges)
        origins -= edges[:-1].repeat(np.diff(splits))
        return [new[first:stop] for first, stop in itertools.pairwise(splits.tolist())], origins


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
