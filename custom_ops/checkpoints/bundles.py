"""A checkpoint as SaveV2 writes it: files of tensors' bytes, and a table that says where each lies in them."""

import itertools
import math
import os
from collections.abc import Mapping
from typing import BinaryIO

import numpy as np

from ...jit import Array
from ...schema import dtype_of, protobuf, tensorproto, type_of
from . import table
from .tensors import checked_shape, require_known_version, versions

INDEX_SUFFIX = ".index"

# Field numbers of the header, and of a tensor's entry.
_SHARD_COUNT, _IS_BIG_ENDIAN, _VERSIONS = 1, 2, 3
_TYPE, _SHAPE, _SHARD, _OFFSET, _SIZE, _CHECKSUM, _SLICES = range(1, 8)


def data_suffix(shard: int = 0, count: int = 1) -> str:
    return f".data-{shard:05}-of-{count:05}"


def _integers(fields: Mapping[int, int]) -> bytes:
    return b"".join(protobuf.integer_field(number, value) for number, value in fields.items() if value)


def _stored(array: Array) -> tuple[bytes, bytes]:
    """Its bytes and their checksum. Strings follow their lengths, which are varints but are summed as uint32."""
    if not array.dtype.hasobject:
        return (data := array.tobytes()), table.checksum(data)
    lengths = list(map(len, array.flat))
    words = np.array(lengths, "<u4").tobytes()
    rest = table.checksum(words) + b"".join(array.flat)
    return table.varints(*lengths) + rest, table.checksum(words + rest)


def encode(tensors: Mapping[bytes, Array]) -> tuple[bytes, bytes]:
    """The one file of data, and the index."""
    if b"" in tensors:
        raise ValueError("a tensor's name must not be empty")
    out, entries = bytearray(), [(b"", _integers({_SHARD_COUNT: 1}) + protobuf.sized_field(_VERSIONS, versions()))]
    for name, array in tensors.items():
        data, checksum = _stored(array)
        entry = _integers({_TYPE: tensorproto.type_code(type_of(array.dtype))})
        entry += protobuf.sized_field(_SHAPE, tensorproto.encode_shape(array.shape))
        entry += _integers({_OFFSET: len(out), _SIZE: len(data)}) + protobuf.fixed32_field(_CHECKSUM, checksum)
        entries.append((name, entry))
        out += data
    return bytes(out), table.encode(entries)


def _number(message: protobuf.Message, field: int) -> int:
    return protobuf.integer(protobuf.last(message, field))


def _strings(data: bytes, count: int) -> Array:
    lengths, start = table.read_varints(data, 0, count)
    if start + 4 + sum(lengths) != len(data):
        raise ValueError("its strings do not fill their place")
    edges = np.cumsum([start + 4, *lengths]).tolist()
    return np.array([data[first:stop] for first, stop in itertools.pairwise(edges)], object)


class Index:
    def __init__(self, file: BinaryIO) -> None:
        self._entries = dict(table.entries_in(file))
        header = protobuf.parse(self._entries.pop(b"", b""))
        if _VERSIONS not in header:
            raise ValueError("it lists no tensors in the way that SaveV2 does")
        require_known_version(protobuf.last(header, _VERSIONS))
        if _number(header, _IS_BIG_ENDIAN):
            raise ValueError("it is big-endian, which is not supported")
        self._shards = _number(header, _SHARD_COUNT)

    def _entry(self, name: bytes) -> protobuf.Message:
        if name not in self._entries:
            raise ValueError(f"it has no tensor named {name!r}")
        return protobuf.parse(self._entries[name])

    def suffix(self, name: bytes) -> str:
        """Of the file that holds a tensor."""
        return data_suffix(_number(self._entry(name), _SHARD), self._shards)

    def read(self, name: bytes, file: BinaryIO) -> Array:
        entry = self._entry(name)
        type_name, shape = tensorproto.type_name(_number(entry, _TYPE)), checked_shape(name, entry, _SHAPE)
        if _SLICES in entry:
            raise ValueError(f"{name!r} is held in slices, which are not supported")
        if tensorproto.listed_values({}, type_name) is None:
            raise ValueError(f"{name!r} has the type {type_name}, which is not supported")
        dtype, count = dtype_of(type_name), math.prod(shape)
        offset, size = _number(entry, _OFFSET), _number(entry, _SIZE)
        if not (size >= count if dtype.hasobject else size == count * dtype.itemsize):
            raise ValueError(f"{name!r} has {size} bytes for the shape {list(shape)}")
        if not 0 <= offset <= file.seek(0, os.SEEK_END) - size:
            raise ValueError(f"{name!r} lies outside its file, which may be cut short")
        file.seek(offset)
        data = file.read(size)
        array = _strings(data, count) if dtype.hasobject else np.frombuffer(data, dtype)
        if _stored(array)[1] != protobuf.last(entry, _CHECKSUM):
            raise ValueError(f"the checksum of {name!r} does not match: it is damaged, or is from another checkpoint")
        return array.reshape(shape)
