"""How a buffer stores a flat run of values: plain, several to a byte, or as a table of strings."""

from itertools import pairwise
from typing import Any

import numpy as np

from ._types import PACKED_BITS, Array, dtype_of


def stored_bytes(type_name: str, count: int) -> int:
    """The bytes that `count` numbers take in a buffer."""
    bits = PACKED_BITS.get(type_name) or 8 * dtype_of(type_name).itemsize
    return (count * bits + 7) // 8


def string_offsets(data: Array) -> Array:
    """Where each string of a buffer starts, and where the last one ends."""
    count = int.from_bytes(data[:4].tobytes(), "little")
    header = 4 * (count + 2)
    if header > len(data):
        raise ValueError(f"a string buffer of {len(data)} bytes is too short for its table of offsets")
    offsets = data[4:header].view("<u4")
    if offsets[0] < header or offsets[-1] > len(data) or (offsets[1:] < offsets[:-1]).any():
        raise ValueError("its string offsets are out of order or outside the buffer")
    return offsets


def unpack(type_name: str, data: Array, count: int) -> Array:
    """The first `count` values of a buffer, as a flat array: a view where that is safe to compute on."""
    dtype = dtype_of(type_name)
    if type_name == "STRING":
        text = data.tobytes()
        return np.array([text[start:end] for start, end in pairwise(string_offsets(data).tolist())], object)
    if dtype.hasobject:
        raise ValueError(f"a {type_name} tensor has no value to read")
    data = data[: stored_bytes(type_name, count)]
    if bits := PACKED_BITS.get(type_name):
        # Moving a field to the top of its byte and back extends its sign.
        raised: Array = data[:, None] << np.arange(8 - bits, -1, -bits, dtype=np.uint8)
        return np.asarray(raised.view(dtype) >> (8 - bits)).reshape(-1)[:count]
    if type_name == "BOOL" and data.max(initial=0) > 1:
        return data.astype(bool)
    values = data.view(dtype)
    return values if values.flags.aligned else values.copy()


def pack(type_name: str, values: Any) -> Array:
    """The read-only uint8 buffer that stores `values` as the given tensor type."""
    flat = np.asarray(values, dtype_of(type_name)).reshape(-1)
    if type_name == "STRING":
        return np.frombuffer(_pack_strings(flat), np.uint8)
    if flat.dtype.hasobject:
        raise ValueError(f"a {type_name} tensor cannot hold data")
    if type_name in PACKED_BITS:
        flat = _pack_bits(type_name, flat)
    return np.frombuffer(flat.tobytes(), np.uint8)


def _pack_strings(values: Array) -> bytes:
    strings = [value.encode() if isinstance(value, str) else value for value in values]
    offsets = np.cumsum([4 * (len(strings) + 2), *map(len, strings)])
    return np.array([len(strings), *offsets], "<i4").tobytes() + b"".join(strings)


def _pack_bits(type_name: str, values: Array) -> Array:
    bits = PACKED_BITS[type_name]
    if ((values << (8 - bits)) >> (8 - bits) != values).any():
        raise ValueError(f"values from {values.min()} to {values.max()} do not fit {type_name}")
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    padded = np.pad(values.view(np.uint8) & ((1 << bits) - 1), (0, -len(values) % len(shifts)))
    return np.asarray((padded.reshape(-1, len(shifts)) << shifts).sum(axis=1), np.uint8)
