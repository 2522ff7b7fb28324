"""Plain words from a state of key, counter and perhaps an upper counter. The counter wraps and never carries."""

import functools

import numpy as np

from ...jit import LANES, Array, Kernel, Part, Scalar, View, ceil_div, inline, kernel, simd
from . import philox, threefry
from .runner import Runner


@functools.cache
def _filler(is_threefry: bool) -> Kernel:
    @inline
    def fill_vector(state: Array, first: Scalar, out: Array) -> None:
        counters = simd.iota(np.uint64) + first + state[1]
        if is_threefry:
            words = simd.interleave(*threefry.word_pairs(state[0], counters))
        else:
            upper = state[simd.where(state.size == 3, 2, 0)]  # a short state's key serves twice
            words = simd.interleave(*philox.blocks_at(philox.Position(state[0], counters, upper), 0))
        at = first * (words.lanes // LANES)
        simd.store_first(out, at, words, out.size - at)

    @kernel
    def generate_bits(part: Part, state: Array, out: Array) -> None:
        for first in range(part.start * LANES, part.stop * LANES, LANES):
            fill_vector(state, first, out)

    return generate_bits


@kernel
def _advance(state: Array, blocks: np.uint64, following: Array) -> None:
    for at in range(state.size):
        following[at] = state[at]
    following[1] += blocks


def generate(runner: Runner, state: View, following: View, out: View, is_threefry: bool) -> None:
    words = out.retyped(np.uint32)
    blocks = ceil_div(words.size, 2 if is_threefry else 4)
    runner.run_parallel(_filler(is_threefry), ceil_div(blocks, LANES), state, words, cycles=5 * blocks)
    runner.run(_advance, state, np.uint64(blocks), following)
