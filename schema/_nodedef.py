"""The attributes of a TensorFlow NodeDef, which is how a Flex node stores its options."""

import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._layout import TENSOR_TYPES
from ._protobuf import Message, fixed32_field, integer_field, integers, joined, last, parse, sized_field
from ._tensorproto import decode_shape, decode_tensor, encode_shape, encode_tensor, encode_text, type_code, type_name
from ._types import type_of

# Field numbers, a line for each message.
_NODE_NAME, _NODE_OP, _NODE_ATTR = 1, 2, 5
_ENTRY_KEY, _ENTRY_VALUE = 1, 2
_LIST, _STRING, _INT, _FLOAT, _BOOL, _TYPE, _SHAPE, _TENSOR, _PLACEHOLDER, _FUNCTION = range(1, 11)
_LIST_FUNCTION = 9
_FUNCTION_NAME = 1


def decode(node_def: bytes) -> dict[str, Any]:
    try:
        entries = map(parse, parse(node_def).get(_NODE_ATTR, ()))
        return {_text(last(entry, _ENTRY_KEY)): _attribute(parse(last(entry, _ENTRY_VALUE))) for entry in entries}
    except ValueError as error:
        raise ValueError(f"the options hold a damaged NodeDef: {error}") from None


def _attribute(value: Message) -> Any:
    if _LIST in value:
        items = parse(last(value, _LIST))
        return (*_values(items), *map(_function_name, items.get(_LIST_FUNCTION, ())))
    if _FUNCTION in value:
        return _function_name(last(value, _FUNCTION))
    if _PLACEHOLDER in value:
        return _text(last(value, _PLACEHOLDER))
    return next(reversed(_values(value)), None)


def _values(message: Message) -> list[Any]:
    """The values in an attribute or in its list, which number their fields alike."""
    return [
        *map(_text, message.get(_STRING, ())),
        *integers(joined(message, _INT)),
        *np.frombuffer(joined(message, _FLOAT), "<f4").tolist(),
        *map(bool, integers(joined(message, _BOOL))),
        *map(type_name, integers(joined(message, _TYPE))),
        *map(decode_shape, message.get(_SHAPE, ())),
        *map(decode_tensor, message.get(_TENSOR, ())),
    ]


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _function_name(data: bytes) -> str:
    return _text(last(parse(data), _FUNCTION_NAME))


def encode(op: str, attributes: Mapping[str, Any]) -> bytes:
    out = sized_field(_NODE_NAME, op.encode()) + sized_field(_NODE_OP, op.encode())
    for key, value in attributes.items():
        if isinstance(value, list | tuple):
            attribute = sized_field(_LIST, b"".join(map(_encode_value, value)))
        else:
            attribute = _encode_value(value)
        out += sized_field(_NODE_ATTR, sized_field(_ENTRY_KEY, key.encode()) + sized_field(_ENTRY_VALUE, attribute))
    return out


def _encode_value(value: Any) -> bytes:
    if isinstance(value, type | np.dtype) or (isinstance(value, str) and value in TENSOR_TYPES):
        return integer_field(_TYPE, type_code(type_of(value)))
    match value.item() if isinstance(value, np.generic) else value:
        case bool(flag):
            return integer_field(_BOOL, flag)
        case int(number):
            return integer_field(_INT, number)
        case float(number):
            return fixed32_field(_FLOAT, struct.pack("<f", number))
        case str() | bytes():
            return sized_field(_STRING, encode_text(value))
        case None | tuple() | list():
            return sized_field(_SHAPE, encode_shape(value))
        case np.ndarray():
            return sized_field(_TENSOR, encode_tensor(value))
    raise TypeError(f"a NodeDef cannot hold a {type(value).__name__}")
