"""The attributes of a TensorFlow NodeDef, which is how a Flex node stores its options."""

import math
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._layout import TENSOR_TYPES
from ._protobuf import Message, fixed32_field, integer, integer_field, integers, last, parse, sized_field
from ._types import Array, dtype_of, type_of

# Field numbers, a line for each message.
_NODE_NAME, _NODE_OP, _NODE_ATTR = 1, 2, 5
_ENTRY_KEY, _ENTRY_VALUE = 1, 2
_LIST, _STRING, _INT, _FLOAT, _BOOL, _TYPE, _SHAPE, _TENSOR, _PLACEHOLDER, _FUNCTION = range(1, 11)
_LIST_FUNCTION = 9
_FUNCTION_NAME = 1
_SHAPE_DIM, _SHAPE_UNKNOWN = 2, 3
_DIM_SIZE = 1
_TENSOR_TYPE, _TENSOR_SHAPE, _TENSOR_CONTENT, _TENSOR_STRINGS = 1, 2, 4, 8

# TensorFlow's code for each type, and the field of a tensor that lists values of it.
_TYPES = {
    "FLOAT32": (1, 5),
    "FLOAT64": (2, 6),
    "INT32": (3, 7),
    "UINT8": (4, 7),
    "INT16": (5, 7),
    "INT8": (6, 7),
    "STRING": (7, _TENSOR_STRINGS),
    "COMPLEX64": (8, 9),
    "INT64": (9, 10),
    "BOOL": (10, 11),
    "BFLOAT16": (14, 13),
    "UINT16": (17, 7),
    "COMPLEX128": (18, 12),
    "FLOAT16": (19, 13),
    "RESOURCE": (20, None),
    "VARIANT": (21, None),
    "UINT32": (22, 16),
    "UINT64": (23, 17),
    "FLOAT8_E5M2": (24, None),
    "FLOAT8_E4M3FN": (25, None),
    "INT4": (29, None),
    "UINT4": (30, None),
    "INT2": (31, None),
}
_TYPE_NAMES = {code: name for name, (code, _) in _TYPES.items()}

# A tensor may leave out a tail of equal values. This bounds how much memory that makes us fill.
_MAX_GROWTH = 1024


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
        *integers(_joined(message, _INT)),
        *np.frombuffer(_joined(message, _FLOAT), "<f4").tolist(),
        *map(bool, integers(_joined(message, _BOOL))),
        *map(_type_name, integers(_joined(message, _TYPE))),
        *map(_shape, message.get(_SHAPE, ())),
        *map(_tensor, message.get(_TENSOR, ())),
    ]


def _joined(message: Message, number: int) -> bytes:
    return b"".join(message.get(number, ()))


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _type_name(code: int) -> str:
    return _TYPE_NAMES.get(code, f"DT_{code}")


def _function_name(data: bytes) -> str:
    return _text(last(parse(data), _FUNCTION_NAME))


def _shape(data: bytes) -> tuple[int, ...] | None:
    shape = parse(data)
    if integer(last(shape, _SHAPE_UNKNOWN)):
        return None
    return tuple(integer(last(parse(dim), _DIM_SIZE)) for dim in shape.get(_SHAPE_DIM, ()))


def _tensor(data: bytes) -> Array | None:
    """A read-only array, or None for a tensor that is not plain numbers or strings, or is too costly to expand."""
    tensor = parse(data)
    shape = _shape(last(tensor, _TENSOR_SHAPE))
    values = _tensor_values(tensor)
    if values is None or shape is None:
        return None
    if len(shape) > 32 or min(shape, default=0) < 0:
        raise ValueError("a tensor has an impossible shape")
    count = math.prod(shape)
    if len(values) == 0:
        values = np.array([b"" if values.dtype.hasobject else 0], values.dtype)
    if len(values) == 1:
        return np.broadcast_to(values.reshape(()), shape)
    if count > _MAX_GROWTH * len(data):
        return None
    values = np.concatenate([values, values[-1:].repeat(count - len(values))]) if count > len(values) else values
    values.flags.writeable = False
    return values.reshape(shape)


def _tensor_values(tensor: Message) -> Array | None:
    name = _type_name(integer(last(tensor, _TENSOR_TYPE)))
    _, field = _TYPES.get(name, (None, None))
    content = last(tensor, _TENSOR_CONTENT)
    if field is None:
        return None
    if name == "STRING":
        return None if content else np.array(tensor.get(field, []), object)
    dtype = dtype_of(name)
    if content or name in ("FLOAT32", "FLOAT64", "COMPLEX64", "COMPLEX128"):
        return np.frombuffer(content or _joined(tensor, field), dtype)
    # Integers list their values as varints, and 16-bit floats their bits.
    return np.array(integers(_joined(tensor, field)), np.int64).astype(f"u{dtype.itemsize}").view(dtype)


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
        return integer_field(_TYPE, _TYPES[type_of(value)][0])
    match value.item() if isinstance(value, np.generic) else value:
        case bool(flag):
            return integer_field(_BOOL, flag)
        case int(number):
            return integer_field(_INT, number)
        case float(number):
            return fixed32_field(_FLOAT, struct.pack("<f", number))
        case str() | bytes():
            return sized_field(_STRING, _encode_text(value))
        case None | tuple() | list():
            return sized_field(_SHAPE, _encode_shape(value))
        case np.ndarray():
            return sized_field(_TENSOR, _encode_tensor(value))
    raise TypeError(f"a NodeDef cannot hold a {type(value).__name__}")


def _encode_text(text: str | bytes) -> bytes:
    return text.encode(errors="surrogateescape") if isinstance(text, str) else text


def _encode_shape(shape: tuple[int, ...] | None) -> bytes:
    if shape is None:
        return integer_field(_SHAPE_UNKNOWN, 1)
    return b"".join(sized_field(_SHAPE_DIM, integer_field(_DIM_SIZE, int(size))) for size in shape)


def _encode_tensor(array: Array) -> bytes:
    name = type_of(array.dtype)
    head = integer_field(_TENSOR_TYPE, _TYPES[name][0]) + sized_field(_TENSOR_SHAPE, _encode_shape(array.shape))
    if name == "STRING":
        return head + b"".join(sized_field(_TENSOR_STRINGS, _encode_text(text)) for text in array.flat)
    return head + sized_field(_TENSOR_CONTENT, array.tobytes())
