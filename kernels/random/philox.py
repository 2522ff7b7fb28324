"""Philox4x32-10 (Salmon et al., 2011), on one counter a lane. A block is the four words that a counter gives."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...jit import Array, Scalar, Vector, cpu, inline, kernel, simd
from .runner import Stream

MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
KEY_STEPS = 0x9E3779B9, 0xBB67AE85
ROUNDS = 10
_WORD = 0xFFFFFFFF
# x86 multiplies the lower halves of 64-bit lanes, and rubbish in the upper ones does no harm. NEON widens as it does.
_LANE = np.uint32 if cpu.NEON else np.uint64
_SCRAMBLING_KEY = 0x02461E293EC8F720  # TensorFlow's


class Position(NamedTuple):
    """A stream's key and counter, as uint64 values."""

    key: Vector
    low: Vector
    high: Vector

    def moved(self, offset: Vector) -> "Position":
        low = self.low + offset
        return Position(self.key, low, self.high + (low < self.low).astype(np.uint64))


class Blocks(NamedTuple):
    """Two uint32 lanes a block. Interleaved, they are the words in order."""

    even: Vector  # words 0 and 2
    odd: Vector  # words 1 and 3


@inline
def position_of(stream: Stream) -> Position:
    return Position(stream.key[0], stream.counter[0], stream.counter[1])


def _product(word: Vector, factor: int) -> tuple[Vector, Vector]:
    """Its lower word and its upper one."""
    product = (word.astype(np.uint64) & _WORD) * factor
    return product.astype(_LANE), (product >> 32).astype(_LANE)


def _encrypt(key: Vector, words: list[Vector]) -> Blocks:
    keys, words = ([each.astype(_LANE) for each in given] for given in ([key, key >> 32], words))
    for _ in range(ROUNDS):
        (left, carried), (right, crossed) = map(_product, words[::2], MULTIPLIERS)
        words = [crossed ^ (words[1] ^ keys[0]), right, carried ^ (words[3] ^ keys[1]), left]
        keys = [key + step for key, step in zip(keys, KEY_STEPS)]
    if cpu.NEON:
        return Blocks(simd.interleave(*words[::2]), simd.interleave(*words[1::2]))
    halves, lanes = [word.view(np.uint32) for word in words], 2 * words[0].lanes
    lower_halves = [lane + side for lane in range(0, lanes, 2) for side in (0, lanes)]
    return Blocks(*(simd.shuffle(halves[at], lower_halves, halves[at + 2]) for at in (0, 1)))


@inline
def blocks_at(position: Position, offsets: Scalar) -> Blocks:
    """The blocks that lie a vector of uint64 `offsets` past a position."""
    key, low, high = position.moved(offsets)
    return _encrypt(key, [low, low >> 32, high, high >> 32])


def for_each_run(
    position: Position, start: Scalar, stop: Scalar, width: int, body: Callable[[Vector, Blocks], None]
) -> None:
    """Call `body(first, blocks)` on runs of `width` blocks that cover the offsets from `start` to `stop`.

    A run varies the counter's lowest word alone, which makes the first rounds cheap. Where that word wraps, the rest
    of the run is rubbish, and the next run starts again from the wrap.
    """

    def between_wraps(wrap: Vector) -> None:
        key, low, high = position.moved(simd.maximum(wrap, start).astype(np.uint64))

        def run(first: Vector) -> None:
            lowest = simd.iota(np.uint64, width) + (first - wrap)
            body(first, _encrypt(key, [lowest, low >> 32, high, high >> 32]))

        simd.loop(simd.maximum(wrap, start), simd.minimum(wrap + (1 << 32), stop), width, run)

    simd.loop(start - ((position.low + start) & _WORD), stop, 1 << 32, between_wraps)


@kernel
def skip(counter: Array, count: np.uint64) -> None:
    counter[0] += count
    counter[1] += np.uint64(counter[0] < count)


@inline
def _scramble(seed: Array, key: Array, counter: Array) -> None:
    position = Position(simd.constant(_SCRAMBLING_KEY, np.uint64), seed[0].astype(np.uint64), seed[1].astype(np.uint64))
    halves = simd.interleave(*blocks_at(position, simd.iota(np.uint64, 1))).view(np.uint64)
    key[0], counter[0], counter[1] = halves[0], 0, halves[1]


@kernel
def seed_stream(seed: Array, key: Array, counter: Array) -> None:
    """TensorFlow's key and counter for a stateless seed of two signed integers."""
    _scramble(seed, key, counter)
