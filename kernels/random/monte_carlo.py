"""The steps that let one native run draw many samples: seed a stream, keep a result, go on to the next."""

import numpy as np

from ...jit import Array, kernel, simd
from ..movement.copy import CHUNK

# A cursor's words: the sample's number, its row in the results, and the number of rows to fill.
SAMPLE, ROW, ROWS = range(3)

# SplitMix64's step and mixer (Steele, Lea and Flood, 2014), which are one-to-one: no two samples share a key.
_STEP, _FIRST, _SECOND = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


def _mixed(words: Array) -> Array:
    words = (words ^ (words >> np.uint64(30))) * _FIRST
    words = (words ^ (words >> np.uint64(27))) * _SECOND
    mixed: Array = words ^ (words >> np.uint64(31))
    return mixed


def seed_words(origin: Array, sample: int, shift: int = 0) -> Array:
    """What `seed_for_sample` stores, in NumPy."""
    return _mixed(origin + np.uint64(sample * int(_STEP) % 2**64)) >> np.uint64(shift)


@kernel
def seed_for_sample(origin: Array, cursor: Array, shift: int, target: Array) -> None:
    for at in range(origin.size):
        target[at] = _mixed(origin[at] + np.uint64(cursor[SAMPLE]) * _STEP) >> np.uint64(shift)


@kernel
def keep_row(source: Array, cursor: Array, rows: Array) -> None:
    start = cursor[ROW] * source.size
    for at in range(0, source.size, CHUNK):
        simd.store_first(rows, start + at, simd.load(source, at, CHUNK), source.size - at)


@kernel
def next_sample(cursor: Array, has_more: Array) -> None:
    cursor[SAMPLE] += 1
    cursor[ROW] += 1
    has_more[0] = cursor[ROW] < cursor[ROWS]
