"""Philox4x32-10 (Salmon et al., 2011), on one counter a lane. A block is the four words that a counter gives."""

from typing import NamedTuple

import numpy as np

from litejit.jit import Array, Vector, inline, kernel, simd
from litejit.kernels.random.runner import Stream

_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85
_ROUNDS = 10
_WORD = 0xFFFFFFFF
_SCRAMBLING_KEY = 0x02461E293EC8F720  # TensorFlow's


class Position(NamedTuple):
    """A stream's key and counter, as uint64 values."""

    key: Vector
    low: Vector
    high: Vector


@inline
def position_of(stream: Stream) -> Position:
    return Position(stream.key[0], stream.counter[0], stream.counter[1])


@inline
def blocks(position: Position, offsets: Vector) -> list[Vector]:
    """Word 0 to word 3 of the blocks that lie uint64 `offsets` past a position."""
    low = offsets + position.low
    high = (low < offsets).astype(np.uint64) + position.high
    # In 64-bit lanes a product is one instruction, and the rubbish in the upper halves never gets in the way.
    words = [low, low >> 32, high, high >> 32]
    keys = [position.key, position.key >> 32]
    for _ in range(_ROUNDS):
        left, right = ((word & _WORD) * factor for word, factor in zip(words[::2], _MULTIPLIERS))
        words = [(right >> 32) ^ (words[1] ^ keys[0]), right, (left >> 32) ^ (words[3] ^ keys[1]), left]
        keys = [key + step for key, step in zip(keys, _KEY_STEPS)]
    return [word.view(np.uint32)[::2] for word in words]


@inline
def consecutive_blocks(position: Position, first: Vector, count: int) -> list[Vector]:
    return blocks(position, simd.iota(np.uint64, count) + first)  # type: ignore[no-any-return]


@kernel
def skip(counter: Array, count: np.uint64) -> None:
    counter[0] += count
    counter[1] += np.uint64(counter[0] < count)


@inline
def _scramble(seed: Array, key: Array, counter: Array) -> None:
    position = Position(simd.constant(_SCRAMBLING_KEY, np.uint64), seed[0].astype(np.uint64), seed[1].astype(np.uint64))
    halves = simd.concatenate(*consecutive_blocks(position, 0, 1)).view(np.uint64)
    key[0], counter[0], counter[1] = halves[0], 0, halves[1]


@kernel
def seed_stream(seed: Array, key: Array, counter: Array) -> None:
    """TensorFlow's key and counter for a stateless seed of two signed integers."""
    _scramble(seed, key, counter)
