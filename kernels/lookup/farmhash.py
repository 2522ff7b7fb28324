"""FarmHash's Fingerprint64 in NumPy, over many keys of one length at once."""

import numpy as np

from ...jit import Array

_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F


def _rotated(words: Array, bits: int) -> Array:
    return np.asarray(words >> np.uint64(bits) | words << np.uint64(64 - bits))


def _folded(words: Array) -> Array:
    return np.asarray(words ^ words >> np.uint64(47))


def _mixed(first: Array, second: Array, multiplier: Array) -> Array:
    return np.asarray(_folded((second ^ _folded((first ^ second) * multiplier)) * multiplier) * multiplier)


def fingerprints(keys: Array) -> Array:
    """A uint64 for each row of a uint8 matrix."""
    count, length = keys.shape

    def word(at: int, size: int = 8) -> Array:
        start = at % length
        return np.ascontiguousarray(keys[:, start : start + size]).view(f"<u{size}")[:, 0].astype(np.uint64)

    def every(value: int) -> Array:
        return np.full(count, value % (1 << 64), np.uint64)

    k0, k1, k2, multiplier = every(_K0), every(_K1), every(_K2), every(_K2 + 2 * length)
    if not length:
        return k2
    if length < 4:
        y, z = word(0, 1) + word(length // 2, 1) * every(256), every(length) + word(-1, 1) * every(4)
        return np.asarray(_folded(y * k2 ^ z * k0) * k2)
    if length < 8:
        return _mixed(every(length) + word(0, 4) * every(8), word(-4, 4), multiplier)
    if length <= 16:
        head, tail = word(0) + k2, word(-8)
        return _mixed(_rotated(tail, 37) * multiplier + head, (_rotated(head, 25) + tail) * multiplier, multiplier)

    def ends(a: Array, b: Array, c: Array, d: Array, salt: Array) -> tuple[Array, Array]:
        first = _rotated(a + b, 43) + _rotated(c, 30) + d
        return first, _mixed(first, a + _rotated(b + salt, 18) + c, multiplier)

    if length <= 64:
        head = word(0) * (k1 if length <= 32 else k2)
        y, z = ends(head, word(8), word(-8) * multiplier, word(-16) * k2, k2)
        if length <= 32:
            return z
        return ends(word(16) * multiplier, word(24), (y + word(-32)) * multiplier, (z + word(-24)) * multiplier, head)[
            1
        ]

    def absorb(at: int, a: Array, b: Array) -> list[Array]:
        a = a + word(at)
        total = a + word(at + 8) + word(at + 16)
        return [total + word(at + 24), _rotated(b + a + word(at + 24), 21) + _rotated(total, 44) + a]

    y = every(81 * _K1 + 113)
    x, z = every(81 * _K2) + word(0), _folded(y * k2 + every(113)) * k2
    v, w = [every(0)] * 2, [every(0)] * 2
    multiplier, weight = k1, every(1)
    for at in (*range(0, (length - 1) // 64 * 64, 64), -64):
        if at < 0:  # the last block overlaps the one before it, and is mixed in harder
            multiplier, weight = k1 + (z & every(0xFF)) * every(2), every(9)
            w[0] = w[0] + every((length - 1) % 64)
            v[0] = v[0] + w[0]
            w[0] = w[0] + v[0]
        x = _rotated(x + y + v[0] + word(at + 8), 37) * multiplier ^ w[1] * weight
        y = _rotated(y + v[1] + word(at + 48), 42) * multiplier + v[0] * weight + word(at + 40)
        z = _rotated(z + w[0], 33) * multiplier
        v, w = absorb(at, v[1] * multiplier, x + w[0]), absorb(at + 32, z + w[1], y + word(at + 16))
        x, z = z, x
    low, high = (_mixed(first, second, multiplier) for first, second in zip(v, w))
    return _mixed(low + _folded(y) * k0 + z, high + x, multiplier)
