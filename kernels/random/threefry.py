"""Threefry2x32-20 (Salmon et al., 2011), on one counter a lane."""

import numpy as np

from ...jit import Vector, inline, simd

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_PARITY = 0x1BD11BDA
_INJECTIONS = 5  # of the key, each after four rounds


@inline
def word_pairs(key: Vector, counters: Vector) -> tuple[Vector, Vector]:
    """The two uint32 words for each uint64 counter, under a uint64 key."""
    keys = [key.astype(np.uint32), (key >> 32).astype(np.uint32)]
    keys.append(keys[0] ^ keys[1] ^ _PARITY)
    first, second = counters.astype(np.uint32) + keys[0], (counters >> 32).astype(np.uint32) + keys[1]
    for injection in range(1, _INJECTIONS + 1):
        for rotation in _ROTATIONS[(injection - 1) % 2]:
            first += second
            second = simd.rotate_left(second, rotation) ^ first
        first += keys[injection % 3]
        second += keys[(injection + 1) % 3] + injection
    return first, second
