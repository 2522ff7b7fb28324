"""FlatBuffer tables to dicts, following the layout and trusting no offset."""

import struct
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ._layout import ENUMS, NUMBERS, Field, defaults, fields
from ._types import Array

Table = dict[str, Any]

_Unpack = Callable[[memoryview, int], tuple[Any, ...]]
_Convert = Callable[["Decoder", Field, int, int], Any]
# For each field that a vtable has: its offset, its name, how to load it and how to make the value from that.
_Plan = list[tuple[int, str, _Unpack, _Convert | None, Field]]

_UNPACK = {name: struct.Struct("<" + code).unpack_from for name, code in NUMBERS.items()}
_DTYPES = {name: np.dtype("<" + code) for name, code in NUMBERS.items()}
_SIZES = {name: dtype.itemsize for name, dtype in _DTYPES.items()}
_u16, _i32, _u32 = _UNPACK["u16"], _UNPACK["i32"], _UNPACK["u32"]

# A table takes at least its own header and the offset that leads to it.
_TABLE_BYTES = 8


class MalformedError(ValueError):
    """The bytes are no FlatBuffer of a model, whatever such a model might say."""


class Decoder:
    """Reads one file. Many offsets may lead to one place, so all reading is paid from a budget linear in its size."""

    def __init__(self, data: Array) -> None:
        self._array = data
        self._memory = data.data
        self._size = len(data)
        self._budget = 4 * len(data) + (1 << 16)
        self._plans: dict[tuple[str, int], _Plan] = {}
        self._views: dict[tuple[int, int], Array] = {}

    def root(self, name: str) -> Table:
        return self.table(name, _u32(self._memory, 0)[0])

    def table(self, name: str, at: int) -> Table:
        """Every field of the table at `at`. A union gives the position of its table, for the caller to follow."""
        self.spend(_TABLE_BYTES)
        memory = self._memory
        values = defaults(name).copy()
        try:
            vtable = at - _i32(memory, at)[0]
            plan = self._plans.get((name, vtable))
            if plan is None:
                plan = self._plans[name, vtable] = self._plan(name, vtable)
            for offset, key, unpack, convert, field in plan:
                (value,) = unpack(memory, at + offset)
                values[key] = value if convert is None else convert(self, field, at + offset, value)
        except struct.error:
            raise self._outside(f"part of a {name} table") from None
        return values

    def view(self, what: str, start: int, size: int) -> Array:
        """Bytes of the file, not copied. Equal ranges give the same object, and are paid for once."""
        view = self._views.get((start, size))
        if view is None:
            if start + size > self._size:
                raise self._outside(what)
            self.spend(size)
            view = self._views[start, size] = self._array[start : start + size]
        return view

    def copy(self, view: Array) -> bytes:
        self.spend(len(view))
        return view.tobytes()

    def spend(self, size: int) -> None:
        self._budget -= size
        if self._budget < 0:
            raise ValueError(f"the model is damaged: it describes far more data than its {self._size} bytes can hold")

    def _outside(self, what: str) -> ValueError:
        return MalformedError(f"the model is truncated or damaged: {what} lies outside its {self._size} bytes")

    def _plan(self, name: str, vtable: int) -> _Plan:
        if vtable < 0 or vtable + (size := _u16(self._memory, vtable)[0]) > self._size:
            raise self._outside(f"the field list of a {name} table")
        if size < 4 or size % 2:
            raise MalformedError(f"the model is damaged: the field list of a {name} table is {size} bytes long")
        loaders = _loaders(name)
        count = min(size // 2 - 2, loaders[-1][-1].slot + 1)
        offsets = struct.unpack_from(f"<{count}H", self._memory, vtable + 4)
        return [
            (offsets[field.slot], field.name, unpack, convert, field)
            for unpack, convert, field in loaders
            if field.slot < count and offsets[field.slot]
        ]

    def _vector(self, field: Field, at: int, item_size: int) -> tuple[int, int]:
        """The start and length of the vector at `at`."""
        (count,) = _u32(self._memory, at)
        if at + 4 + count * item_size > self._size:
            raise self._outside(f"a {field.name!r} field")
        self.spend(count * item_size)
        return at + 4, count

    def _enum(self, field: Field, at: int, code: int) -> str:
        names = ENUMS[field.of][1]
        if not 0 <= code < len(names):
            raise ValueError(f"the model has an unknown {field.of} code {code} in a {field.name!r} field")
        return names[code]

    def _union(self, field: Field, at: int, offset: int) -> int:
        return at + offset

    def _table(self, field: Field, at: int, offset: int) -> Table:
        return self.table(field.of, at + offset)

    def _tables(self, field: Field, at: int, offset: int) -> list[Table]:
        start, count = self._vector(field, at + offset, 4)
        offsets = struct.unpack_from(f"<{count}I", self._memory, start)
        return [self.table(field.of, start + 4 * i + item) for i, item in enumerate(offsets)]

    def _numbers(self, field: Field, at: int, offset: int) -> tuple[Any, ...]:
        start, count = self._vector(field, at + offset, _SIZES[field.of])
        return struct.unpack_from(f"<{count}{NUMBERS[field.of]}", self._memory, start)

    def _ndarray(self, field: Field, at: int, offset: int) -> Array:
        size = _SIZES[field.of]
        start, count = self._vector(field, at + offset, size)
        # Copied, as the file need not align it.
        return np.frombuffer(self._memory[start : start + count * size].tobytes(), _DTYPES[field.of])

    def _bytes(self, field: Field, at: int, offset: int) -> bytes:
        start, count = self._vector(field, at + offset, 1)
        return self._memory[start : start + count].tobytes()

    def _str(self, field: Field, at: int, offset: int) -> str:
        start, count = self._vector(field, at + offset, 1)
        return str(self._memory[start : start + count], "utf-8", "backslashreplace")

    def _view(self, field: Field, at: int, offset: int) -> Array:
        return self.view("a buffer", at + offset + 4, _u32(self._memory, at + offset)[0])


_FOLLOW: dict[str, _Convert] = {
    "union": Decoder._union,
    "table": Decoder._table,
    "tables": Decoder._tables,
    "numbers": Decoder._numbers,
    "array": Decoder._ndarray,
    "bytes": Decoder._bytes,
    "str": Decoder._str,
    "view": Decoder._view,
}


@cache
def _loaders(table: str) -> list[tuple[_Unpack, _Convert | None, Field]]:
    return [(*_loader(field), field) for field in fields(table)]


def _loader(field: Field) -> tuple[_Unpack, _Convert | None]:
    if field.kind == "number":
        return _UNPACK[field.of], None
    if field.kind == "enum":
        return _UNPACK[ENUMS[field.of][0]], Decoder._enum
    return _u32, _FOLLOW[field.kind]
