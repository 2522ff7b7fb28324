"""A checkpoint as Save writes it: a table whose first entry lists the tensors, and whose others hold one each."""

import math
from collections.abc import Mapping
from typing import BinaryIO

from ...jit import Array, Shape
from ...schema import protobuf, tensorproto, type_of
from . import table

# Field numbers, a line for each message.
_CATALOGUE, _DATA = 1, 2
_CATALOGUE_TENSOR, _CATALOGUE_VERSIONS = 1, 2
_PRODUCER, _OLDEST_READER = 1, 2
_NAME, _SHAPE, _TYPE, _SLICES = 1, 2, 3, 4
_DATA_NAME, _DATA_SLICE, _DATA_TENSOR = 1, 2, 3
_EXTENT = 1

_VERSION = 1
_LARGEST_ENTRY = (1 << 31) - 1  # protobuf's limit


def _message(fields: Mapping[int, bytes]) -> bytes:
    return b"".join(protobuf.sized_field(number, payload) for number, payload in fields.items())


def versions() -> bytes:
    return protobuf.integer_field(_PRODUCER, _VERSION)


def require_known_version(versions: bytes) -> None:
    if protobuf.integer(protobuf.last(protobuf.parse(versions), _OLDEST_READER)) > _VERSION:
        raise ValueError(f"its format is newer than version {_VERSION}")


def checked_shape(name: bytes, message: protobuf.Message, field: int) -> Shape:
    shape = tensorproto.decode_shape(protobuf.last(message, field))
    if shape is None or len(shape) > 32 or min(shape, default=0) < 0:
        raise ValueError(f"{name!r} has an impossible shape")
    return shape


def _key(name: bytes, rank: int) -> bytes:
    """TensorFlow's ordered code of 0, the name, the rank, and a start of 0 and a length of -1 for each axis."""
    escaped = b"\0\xff".join(part.replace(b"\xff", b"\xff\0") for part in name.split(b"\0"))
    return b"\0" + escaped + b"\0\1" + (bytes([1, rank]) if rank else b"\0") + b"\x80\x7f" * rank


def encode(tensors: Mapping[bytes, Array]) -> bytes:
    listed, entries = [], []
    for name, array in sorted(tensors.items()):
        whole = _message({_EXTENT: b""}) * array.ndim
        data = _message({_DATA_NAME: name, _DATA_SLICE: whole, _DATA_TENSOR: tensorproto.encode_listed(array)})
        if len(data) > _LARGEST_ENTRY:
            raise ValueError(f"{name!r} takes more than the 2 GiB that a checkpoint allows a tensor")
        entries.append((_key(name, array.ndim), _message({_DATA: data})))
        described = _message({_NAME: name, _SHAPE: tensorproto.encode_shape(array.shape)})
        described += protobuf.integer_field(_TYPE, tensorproto.type_code(type_of(array.dtype)))
        listed.append(_message({_CATALOGUE_TENSOR: described + _message({_SLICES: whole})}))
    listed.append(_message({_CATALOGUE_VERSIONS: versions()}))
    return table.encode([(b"", _message({_CATALOGUE: b"".join(listed)})), *entries])


def _inner(message: protobuf.Message, number: int) -> protobuf.Message:
    return protobuf.parse(protobuf.last(message, number))


def _array(name: bytes, described: protobuf.Message, data: protobuf.Message) -> Array:
    type_name = tensorproto.type_name(protobuf.integer(protobuf.last(described, _TYPE)))
    values = tensorproto.listed_values(_inner(data, _DATA_TENSOR), type_name)
    shape = checked_shape(name, described, _SHAPE)
    if values is None:
        raise ValueError(f"{name!r} has the type {type_name}, which is not supported")
    if values.size != math.prod(shape):
        raise ValueError(f"{name!r} has {values.size} values for the shape {list(shape)}; slices are not supported")
    return values.reshape(shape)


def read(file: BinaryIO) -> dict[bytes, Array]:
    entries = (protobuf.parse(value) for _, value in table.entries_in(file))
    catalogue = _inner(next(entries, {}), _CATALOGUE)
    if not catalogue:
        raise ValueError("it lists no tensors in the way that Save does")
    require_known_version(protobuf.last(catalogue, _CATALOGUE_VERSIONS))
    listed = {protobuf.last(each, _NAME): each for each in map(protobuf.parse, catalogue.get(_CATALOGUE_TENSOR, ()))}
    tensors = {}
    for data in (_inner(entry, _DATA) for entry in entries):
        if (name := protobuf.last(data, _DATA_NAME)) not in listed:
            raise ValueError(f"{name!r} is held more often than it is listed")
        tensors[name] = _array(name, listed.pop(name), data)
    return tensors
