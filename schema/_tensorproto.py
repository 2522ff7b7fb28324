"""TensorFlow's types, shapes and tensors, as its protobuf messages hold them."""

import math

import numpy as np

from ._protobuf import Message, encode_varint, integer, integer_field, integers, joined, last, parse, sized_field
from ._types import Array, dtype_of, type_of

# Field numbers, a line for each message.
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
_LISTED_AS_BYTES = "FLOAT32", "FLOAT64", "COMPLEX64", "COMPLEX128"

# A tensor may leave out a tail of equal values. This bounds how much memory that makes us fill.
_MAX_GROWTH = 1024


def type_name(code: int) -> str:
    return _TYPE_NAMES.get(code, f"DT_{code}")


def type_code(name: str) -> int:
    return _TYPES[name][0]


def decode_shape(data: bytes) -> tuple[int, ...] | None:
    shape = parse(data)
    if integer(last(shape, _SHAPE_UNKNOWN)):
        return None
    return tuple(integer(last(parse(dim), _DIM_SIZE)) for dim in shape.get(_SHAPE_DIM, ()))


def decode_tensor(data: bytes) -> Array | None:
    """A read-only array, or None for a tensor that is not plain numbers or strings, or is too costly to expand."""
    tensor = parse(data)
    shape = decode_shape(last(tensor, _TENSOR_SHAPE))
    values = listed_values(tensor, type_name(integer(last(tensor, _TENSOR_TYPE))))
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


def listed_values(tensor: Message, name: str) -> Array | None:
    """The flat values of a tensor whose type has this name."""
    _, field = _TYPES.get(name, (None, None))
    content = last(tensor, _TENSOR_CONTENT)
    if field is None:
        return None
    if name == "STRING":
        return None if content else np.array(tensor.get(field, []), object)
    dtype = dtype_of(name)
    if content or name in _LISTED_AS_BYTES:
        return np.frombuffer(content or joined(tensor, field), dtype)
    # Integers list their values as varints, and 16-bit floats their bits.
    return np.array(integers(joined(tensor, field)), np.int64).astype(f"u{dtype.itemsize}").view(dtype)


def encode_text(text: str | bytes) -> bytes:
    return text.encode(errors="surrogateescape") if isinstance(text, str) else text


def encode_shape(shape: tuple[int, ...] | None) -> bytes:
    if shape is None:
        return integer_field(_SHAPE_UNKNOWN, 1)
    return b"".join(sized_field(_SHAPE_DIM, integer_field(_DIM_SIZE, int(size)) if size else b"") for size in shape)


def encode_tensor(array: Array) -> bytes:
    name = type_of(array.dtype)
    head = integer_field(_TENSOR_TYPE, type_code(name)) + sized_field(_TENSOR_SHAPE, encode_shape(array.shape))
    if name == "STRING":
        return head + b"".join(sized_field(_TENSOR_STRINGS, encode_text(text)) for text in array.flat)
    return head + sized_field(_TENSOR_CONTENT, array.tobytes())


def encode_listed(array: Array) -> bytes:
    """A tensor that has nothing but the list of its values."""
    name = type_of(array.dtype)
    _, field = _TYPES.get(name, (None, None))
    if field is None:
        raise ValueError(f"TensorFlow cannot list values of the type {name.lower()}")
    if name == "STRING":
        return b"".join(sized_field(field, text) for text in array.flat)
    if name in _LISTED_AS_BYTES:
        payload = array.tobytes()
    else:
        numbers = array.view(np.uint16) if name.endswith("FLOAT16") else array
        payload = b"".join(map(encode_varint, numbers.ravel().tolist()))
    return sized_field(field, payload) if payload else b""
