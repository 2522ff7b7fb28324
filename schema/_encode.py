"""Dicts to FlatBuffer tables, following the layout."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ._layout import ENUMS, IDENTIFIER, NUMBERS, Field, fields
from ._types import type_of

_BUFFER_ALIGNMENT = 16


def encode(name: str, values: Mapping[str, Any]) -> bytes:
    """A file whose root is the table `name`. A missing or None field is left out; a union is a (table, dict) pair."""
    import flatbuffers

    builder = flatbuffers.Builder(1024)
    builder.Finish(_table(builder, name, values), IDENTIFIER)
    return bytes(builder.Output())


def _table(builder: Any, name: str, values: Mapping[str, Any]) -> int:
    present = [(field, values[field.name]) for field in fields(name) if values.get(field.name) is not None]
    # The builder works backwards, so whatever a table points to is written first.
    offsets = [(field, _child(builder, field, value)) for field, value in present if not _is_inline(field)]
    builder.StartObject(fields(name)[-1].slot + 1)
    for field, offset in offsets:
        builder.PrependUOffsetTRelativeSlot(field.slot, offset, 0)
    for field, value in present:
        if _is_inline(field):
            _inline(builder, field, value)
    return int(builder.EndObject())


def _is_inline(field: Field) -> bool:
    return field.kind in ("number", "enum")


def _inline(builder: Any, field: Field, value: Any) -> None:
    number, default = field.of, field.default
    if field.kind == "enum":
        number, value, default = ENUMS[field.of][0], _enum_code(field, value), _enum_code(field, default)
    prepend = getattr(builder, f"Prepend{np.dtype(NUMBERS[number]).name.capitalize()}Slot")
    if number not in ("f32", "bool") and value != int(value):
        raise ValueError(f"{field.name} must be an integer, not {value!r}")
    try:
        prepend(field.slot, type(default)(value), default)
    except (TypeError, OverflowError):
        raise ValueError(f"{field.name} cannot hold {value!r}") from None


def _enum_code(field: Field, value: Any) -> int:
    if isinstance(value, int | np.integer):
        return int(value)
    names = ENUMS[field.of][1]
    if field.of == "TensorType":
        value = type_of(value)
    if value not in names:
        raise ValueError(f"{field.name} must be one of {', '.join(names)}, not {value!r}")
    return names.index(value)


def _child(builder: Any, field: Field, value: Any) -> Any:
    match field.kind:
        case "table":
            return _table(builder, field.of, value)
        case "union":
            return _table(builder, *value)
        case "tables":
            offsets = [_table(builder, field.of, item) for item in value]
            builder.StartVector(4, len(offsets), 4)
            for offset in reversed(offsets):
                builder.PrependUOffsetTRelative(offset)
            return builder.EndVector()
        case "str":
            return builder.CreateString(value)
        case "bytes":
            return builder.CreateByteVector(bytes(value))
        case "view":
            builder.Prep(_BUFFER_ALIGNMENT, len(value))
            return builder.CreateByteVector(bytes(value))
    return builder.CreateNumpyVector(np.array(value, NUMBERS[field.of], ndmin=1))
