"""Mel-frequency cepstral coefficients, with one frame in each lane."""

import math
from typing import NamedTuple

import numpy as np

from ...jit import LANES, Array, Part, Scalar, Vector, inline, kernel, simd
from ..maths import vector_math
from .fft import store_lanes, transposed

_LEAST_ENERGY = 1e-12


class Filterbank(NamedTuple):
    """Overlapping triangles. A bin gives a share of its magnitude to its band, and the rest to the next band.

    The bands that count are 1 to `bands`. The two beside them take what falls off the ends.
    """

    bands: int
    lowest: float
    highest: float
    rate: Array  # that the rest was worked out for, or 0
    used: Array  # the first bin in range, and the one after the last
    band_of: Array
    shares: Array


def _mel(hertz: float) -> float:
    return 1127 * math.log1p(hertz / 700)


@kernel
def design_filterbank(bank: Filterbank, rate: Array) -> None:
    if rate[0] <= 0:
        raise ValueError("the sample rate must be positive")
    if rate[0] == bank.rate[0]:
        return
    spacing = 0.5 * rate[0] / (bank.shares.size - 1)
    if bank.highest / spacing >= bank.shares.size:
        raise ValueError("the upper frequency limit is above half of the sample rate")
    first, stop = int(1.5 + bank.lowest / spacing), int(bank.highest / spacing) + 1
    step = (_mel(bank.highest) - _mel(bank.lowest)) / (bank.bands + 1)
    for index in range(first, stop):
        place = (_mel(index * spacing) - _mel(bank.lowest)) / step
        band = min(max(int(place), 0), bank.bands)
        bank.band_of[index], bank.shares[index] = band, band + 1 - place
    bank.rate[0], bank.used[0], bank.used[1] = rate[0], first, stop


@inline
def _cepstra_block(bank: Filterbank, powers: Array, cosines: Array, work: Array, cepstra: Array, first: Scalar) -> None:
    (frames, bins), energies = powers.shape, simd.window(work, LANES * LANES, (bank.bands + 2) * LANES)
    starts = [simd.minimum(first + lane, frames - 1) * bins for lane in range(LANES)]

    def spread(at: Vector) -> None:
        for n, values in enumerate(transposed([simd.sqrt(simd.load(powers, start + at)) for start in starts])):
            simd.store(work, n * LANES, values)

        def add(index: Vector) -> None:
            size, place, share = simd.load(work, (index - at) * LANES), bank.band_of[index] * LANES, bank.shares[index]
            simd.store(energies, place, simd.fma(size, share, simd.load(energies, place)))
            simd.store(energies, place + LANES, simd.fma(size, 1 - share, simd.load(energies, place + LANES)))

        simd.loop(at, simd.minimum(at + LANES, bank.used[1]), 1, add)

    def compress(at: Vector) -> None:
        simd.store(energies, at, vector_math.log(simd.maximum(simd.load(energies, at), _LEAST_ENERGY)))

    def decorrelate(at: Vector) -> None:
        def add(band: Vector, totals: list[Vector]) -> list[Vector]:
            level, row = simd.load(energies, (band + 1) * LANES), band * cosines.shape[1] + at
            return [simd.fma(level, cosines[row + n], total) for n, total in enumerate(totals)]

        store_lanes(simd.loop(0, bank.bands, 1, add, [zeros] * LANES), cepstra, first, at)

    zeros = simd.splat(0, np.float32)
    simd.loop(0, energies.size, LANES, lambda at: simd.store(energies, at, zeros))
    simd.loop(bank.used[0], bank.used[1], LANES, spread)
    simd.loop(LANES, energies.size - LANES, LANES, compress)
    simd.loop(0, cepstra.shape[1], LANES, decorrelate)


def work_size(bands: int) -> int:
    return (LANES + bands + 2) * LANES


@kernel
def mfcc(part: Part, bank: Filterbank, powers: Array, cosines: Array, work: Array, cepstra: Array) -> None:
    """The work range counts vectors of frames. `cosines` has a row of whole vectors for each band."""
    for block in range(part.start, part.stop):
        _cepstra_block(bank, powers, cosines, work[part.worker], cepstra, block * LANES)
