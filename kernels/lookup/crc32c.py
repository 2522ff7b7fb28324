"""The CRC-32C checksum, eight bytes at a time."""

import functools

import numpy as np

from ...jit import Array, kernel, padded_copy

_POLYNOMIAL = 0x82F63B78


@functools.cache
def _tables() -> Array:
    """Row `n` has what each byte adds when `n` more follow it."""
    rows, values = [], np.arange(256, dtype=np.int64)
    for _ in range(64):
        values = values >> 1 ^ (values & 1) * _POLYNOMIAL
        rows.append(values)
    return padded_copy(rows[7::8])


@kernel
def _update(data: Array, tables: Array, state: Array) -> None:
    crc, whole = state[0], data.size // 8 * 8
    for start in range(0, whole, 8):
        mixed = 0
        for at in range(8):
            mixed ^= tables[7 - at, (data[start + at] ^ crc >> 8 * at) & 255]
        crc = mixed
    for at in range(whole, data.size):
        crc = tables[0, (data[at] ^ crc) & 255] ^ crc >> 8
    state[0] = crc


def crc32c(data: bytes) -> int:
    state = padded_copy([0xFFFFFFFF], np.int64)
    _update(np.frombuffer(data, np.uint8), _tables(), state)
    return int(state[0]) ^ 0xFFFFFFFF
