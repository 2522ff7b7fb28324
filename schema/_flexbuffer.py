"""FlexBuffers, the encoding of custom options. The reader is ours because the library's trusts its input."""

import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._layout import TENSOR_TYPES
from ._types import type_of

_NULL, _INT, _UINT, _FLOAT, _KEY, _STRING, _INDIRECT_INT, _INDIRECT_UINT, _INDIRECT_FLOAT, _MAP, _VECTOR = range(11)
_BLOB, _BOOL = 25, 26

# The element type of each typed vector, and its length if the type fixes that.
_TYPED_VECTORS: dict[int, tuple[int, int | None]] = {
    11: (_INT, None),
    12: (_UINT, None),
    13: (_FLOAT, None),
    14: (_KEY, None),
    15: (_KEY, None),  # Strings whose length prefix has no known width, so only their terminator can be used.
    **{16 + n: (_INT + n % 3, 2 + n // 3) for n in range(9)},
    36: (_BOOL, None),
}
_WIDTHS = (1, 2, 4, 8)


def decode(data: bytes, depth: int) -> Any:
    """The root value, with maps as dicts and vectors as tuples, nested at most `depth` deep."""
    if len(data) < 3 or data[-1] not in _WIDTHS:
        raise ValueError("the bytes do not end in a root")
    width = data[-1]
    return _Decoder(data, depth).value(len(data) - 2 - width, width, data[-2], 0)


class _Decoder:
    def __init__(self, data: bytes, max_depth: int) -> None:
        self._data = data
        self._max_depth = max_depth
        # Writers share keys and strings, so each is paid for once. Anything else shared runs the budget down.
        self._budget = 4 * len(data)
        self._texts: dict[tuple[int, int, int], str | bytes] = {}

    def value(self, at: int, width: int, packed_type: int, depth: int) -> Any:
        kind, child_width = packed_type >> 2, _WIDTHS[packed_type & 3]
        if kind == _NULL:
            return None
        if kind in (_INT, _UINT, _FLOAT, _BOOL):
            return self._number(at, width, kind)
        target = at - self._uint(at, width)
        if kind in (_INDIRECT_INT, _INDIRECT_UINT, _INDIRECT_FLOAT):
            return self._number(target, child_width, kind - _INDIRECT_INT + _INT)
        if kind in (_KEY, _STRING, _BLOB):
            return self._text(target, child_width, kind)
        if depth >= self._max_depth:
            raise ValueError(f"nesting is over the option_depth limit of {self._max_depth}")
        if kind == _MAP:
            return self._map(target, child_width, depth + 1)
        if kind == _VECTOR:
            return self._vector(target, child_width, depth + 1)
        if kind in _TYPED_VECTORS:
            return self._typed_vector(target, child_width, *_TYPED_VECTORS[kind])
        raise ValueError(f"unknown value type {kind}")

    def _map(self, at: int, width: int, depth: int) -> dict[str, Any]:
        keys_at = at - 3 * width - self._uint(at - 3 * width, width)
        keys_width = self._uint(at - 2 * width, width)
        if keys_width not in _WIDTHS:
            raise ValueError(f"map keys are {keys_width} bytes wide")
        keys, values = self._typed_vector(keys_at, keys_width, _KEY, None), self._vector(at, width, depth)
        if len(keys) != len(values):
            raise ValueError(f"a map has {len(keys)} keys and {len(values)} values")
        return dict(zip(keys, values))

    def _vector(self, at: int, width: int, depth: int) -> tuple[Any, ...]:
        count = self._uint(at - width, width)
        types = self._slice(at + count * width, count)
        self._spend(count)
        return tuple(self.value(at + i * width, width, packed, depth) for i, packed in enumerate(types))

    def _typed_vector(self, at: int, width: int, kind: int, count: int | None) -> tuple[Any, ...]:
        if count is None:
            count = self._uint(at - width, width)
        self._spend(count)
        return tuple(self.value(at + i * width, width, kind << 2, 0) for i in range(count))

    def _text(self, at: int, width: int, kind: int) -> str | bytes:
        text = self._texts.get((at, width, kind))
        if text is None:
            size = self._data.find(0, at) - at if kind == _KEY else self._uint(at - width, width)
            data = self._slice(at, size)
            self._spend(size)
            text = self._texts[at, width, kind] = data if kind == _BLOB else data.decode(errors="surrogateescape")
        return text

    def _number(self, at: int, width: int, kind: int) -> Any:
        data = self._slice(at, width)
        if kind != _FLOAT:
            number = int.from_bytes(data, "little", signed=kind == _INT)
            return bool(number) if kind == _BOOL else number
        if width < 4:
            raise ValueError(f"a float is {width} bytes wide")
        return struct.unpack("<f" if width == 4 else "<d", data)[0]

    def _uint(self, at: int, width: int) -> int:
        return int.from_bytes(self._slice(at, width), "little")

    def _slice(self, at: int, size: int) -> bytes:
        if not 0 <= at <= at + size <= len(self._data):
            raise ValueError("an offset points outside the bytes")
        return self._data[at : at + size]

    def _spend(self, amount: int) -> None:
        self._budget -= amount
        if self._budget < 0:
            raise ValueError("there are more values than the bytes can hold")


def encode_map(values: Mapping[str, Any]) -> bytes:
    from flatbuffers import flexbuffers

    return bytes(flexbuffers.Dumps(_plain(values)))


class _Text(str):
    """The library's own encoding refuses the escapes that stand for bytes outside UTF-8."""

    def encode(self, encoding: str = "utf-8", errors: str = "surrogateescape") -> bytes:
        return super().encode(encoding, errors)


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        return _Text(value)
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, type | np.dtype):
        return TENSOR_TYPES.index(type_of(value))
    return value


def encode_strings(*strings: bytes) -> bytes:
    """A vector of strings. The library takes only text, and a NodeDef is binary."""
    out = bytearray()
    starts = []
    for string in strings:
        starts.append(len(out) + 4)
        out += struct.pack("<I", len(string)) + string + bytes(4 - len(string) % 4)
    out += struct.pack("<I", len(strings))
    vector = len(out)
    for start in starts:
        out += struct.pack("<I", len(out) - start)
    four_wide = _WIDTHS.index(4)
    out += bytes([_STRING << 2 | four_wide] * len(strings)) + bytes(-len(strings) % 4)
    return bytes(out + struct.pack("<IBB", len(out) - vector, _VECTOR << 2 | four_wide, 4))
