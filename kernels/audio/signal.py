"""The fixed-point stages of tflite-micro's audio front end, apart from its Fourier transform."""

from typing import Any, NamedTuple

import numpy as np

from ...jit import LANES, Array, Scalar, Vector, inline, kernel, simd

LOG_SEGMENT_BITS = 7
_LN2 = 45426  # with 16 fractional bits


class Smoothing(NamedTuple):
    """The pairs hold a weight for even channels and one for odd channels."""

    of_signal: tuple[int, int]
    of_estimate: tuple[int, int]
    extra_bits: int
    fraction_bits: int
    least_remaining: int
    clamping: bool


@inline
def _bit_length(value: Vector) -> Vector:
    return 32 - simd.leading_zeros(value)


@inline
def _windowed(samples: Vector, weights: Vector, shift: Scalar) -> Vector:
    return simd.saturate((samples.astype(np.int32) * weights.astype(np.int32)) >> shift, np.int16)


@kernel
def apply_window(samples: Array, weights: Array, shift: int, out: Array) -> None:
    for frame in range(0, samples.size, weights.size):
        for at in range(0, weights.size, LANES):
            windowed = _windowed(simd.load(samples, frame + at), simd.load(weights, at), shift)
            simd.store_first(out, frame + at, windowed, weights.size - at)


@inline
def _peak(samples: Array) -> Vector:
    def widen(at: Vector, peaks: Vector) -> Vector:
        return simd.maximum(peaks, simd.abs(simd.load_first(samples, at, samples.size - at).astype(np.int32)))

    def follow(at: Vector, peak: Vector) -> Vector:
        sample = samples[at].astype(np.int32)
        return simd.where(sample > peak, sample, simd.maximum(peak, -sample)).astype(np.int16).astype(np.int32)

    peak = simd.reduce_max(simd.loop(0, samples.size, LANES, widen, simd.splat(0, np.int32)))
    # tflite-micro keeps its running peak in 16 bits, so -32768 wraps it and the order of the samples matters.
    zero = simd.constant(0, np.int32)
    return simd.branch(peak < 1 << 15, lambda: peak, lambda: simd.loop(0, samples.size, 1, follow, zero))


@inline
def _scale_up(samples: Array, out: Array) -> Vector:
    peak = _peak(samples)
    bits = simd.where(peak > 0, 15 - _bit_length(peak), 0)
    simd.loop(0, out.size, LANES, lambda at: simd.store_first(out, at, simd.load(samples, at) << bits, out.size - at))
    return bits


@kernel
def auto_scale(samples: Array, out: Array, bits: Array) -> None:
    bits[0] = _scale_up(samples, out)


@inline
def _energy(spectrum: Array, at: Scalar, start: Scalar, stop: Scalar) -> Vector:
    parts = simd.load(spectrum, 2 * at, 2 * LANES).astype(np.int32)
    squares = (parts * parts).view(np.uint32)
    return simd.where(simd.first_lanes(stop - at) & ~simd.first_lanes(start - at), squares[::2] + squares[1::2], 0)


@kernel
def energy(spectrum: Array, start: int, stop: int, out: Array) -> None:
    for at in range(0, out.size, LANES):
        simd.store_first(out, at, _energy(spectrum, min(at, stop), start, stop), out.size - at)


@inline
def _band_sum(energies: Array, weights: Array, bands: Any, band: Scalar) -> Scalar:
    first, first_weight, width = (column[band].astype(np.int64) for column in bands)
    inside = (first >= 0) & (first + width <= energies.size) & (first_weight >= 0)
    simd.require((width <= 0) | inside & (first_weight + width <= weights.size), "a channel is outside the tables")
    lanes = LANES // 2

    def add(at: Vector, total: Vector) -> Vector:
        factors = simd.load_first(weights, first_weight + at, width - at, 0, lanes).astype(np.uint64)
        return total + factors * simd.load(energies, first + at, lanes).astype(np.uint64)

    return simd.reduce_sum(simd.loop(0, width, lanes, add, simd.splat(0, np.uint64, lanes)))


@kernel
def filter_bank(energies: Array, rising: Array, falling: Array, bands: tuple[Array, Array, Array], out: Array) -> None:
    """Each channel is a triangle over two neighbouring bands."""
    for at in range(out.size):
        out[at] = _band_sum(energies, rising, bands, at) + _band_sum(energies, falling, bands, at + 1)


@inline
def _rounded_root(square: Vector, shift: Vector) -> Vector:
    root = simd.minimum(simd.sqrt(square.astype(np.float64)), 2.0**32 - 1).astype(np.uint64)
    root = simd.where(root * root > square, root - 1, root)
    root = simd.where(square - root * root > 2 * root, root + 1, root)
    root = simd.where(square - root * root > root, root + 1, root)
    most = simd.where(square < 1 << 32, simd.splat(0xFFFF, np.uint64), 0xFFFFFFFF)
    return simd.minimum(root, most).astype(np.uint32) >> shift


@kernel
def square_root(squares: Array, bits: Array, out: Array) -> None:
    if not 0 <= bits[0] < 32:
        raise ValueError("the scale must be 0 to 31 bits")
    for at in range(0, out.size, LANES):
        simd.store_first(out, at, _rounded_root(simd.load(squares, at), bits[0]), out.size - at)


@inline
def _subtract_noise(signal: Vector, estimate: Vector, rule: Smoothing) -> tuple[Vector, Vector]:
    def weighted(values: Vector, pair: tuple[int, int]) -> Vector:
        return values.astype(np.uint64) * simd.where(simd.iota() & 1 == 0, *pair).astype(np.uint64)

    fine = signal << rule.extra_bits
    mixed = weighted(fine, rule.of_signal) + weighted(estimate, rule.of_estimate)
    estimate = (mixed >> rule.fraction_bits).astype(np.uint32)
    noise = simd.minimum(estimate, fine)
    least = ((signal.astype(np.uint64) * rule.least_remaining) >> rule.fraction_bits).astype(np.uint32)
    return simd.maximum((fine - noise) >> rule.extra_bits, least), simd.where(rule.clamping, noise, estimate)


@kernel
def subtract_noise(signal: Array, state: Array, rule: Smoothing, out: Array, noise: Array) -> None:
    for at in range(0, out.size, LANES):
        cleaned, estimate = _subtract_noise(simd.load(signal, at), simd.load(state, at), rule)
        simd.store_first(out, at, cleaned, out.size - at)
        simd.store_first(state, at, estimate, out.size - at)
        simd.store_first(noise, at, estimate, out.size - at)


@inline
def _gain(noise: Vector, table: Array) -> Vector:
    """The table holds the gains of 0, 1 and 2, and a parabola for each longer bit length."""
    length = _bit_length(noise)
    fraction = ((noise << ((32 - length) & 31)) >> 21).view(np.int32) & 0x3FF
    is_listed = noise <= 2
    at = simd.where(is_listed, noise, 4 * length - 6)
    level, slope, bend = (simd.gather(table, at + term).astype(np.int32) for term in range(3))
    rise = ((((bend * fraction) >> 5) + (slope << 5)) * fraction + (1 << 14)) >> 15
    return (level + simd.where(is_listed, 0, rise)).astype(np.int16).astype(np.uint32)


@inline
def _normalized(signal: Vector, gain: Vector, shift: Scalar) -> Vector:
    ratio = ((signal.astype(np.uint64) * gain.astype(np.uint64)) >> shift).astype(np.uint32)
    return simd.where(ratio < 1 << 13, (ratio * ratio) >> 20, (ratio >> 6) - 64)


@kernel
def normalize_channels(signal: Array, noise: Array, table: Array, shift: int, out: Array) -> None:
    for at in range(0, out.size, LANES):
        gain = _gain(simd.load(noise, at), table)
        simd.store_first(out, at, _normalized(simd.load(signal, at), gain, shift), out.size - at)


@inline
def _scaled_log(value: Vector, correction_bits: Scalar, bulge: Array, scale: Scalar) -> Vector:
    value = simd.maximum(value << correction_bits, 1)
    whole = _bit_length(value) - 1
    fraction = ((value << (31 - whole)) >> 15).view(np.int32) & 0xFFFF
    segment_bits = 16 - LOG_SEGMENT_BITS
    left, right = (simd.gather(bulge, (fraction >> segment_bits) + side) for side in range(2))
    fraction += left + (((right - left) * (fraction & ((1 << segment_bits) - 1))) >> 16)
    log2 = (whole << 16) + fraction.view(np.uint32)
    natural = ((log2.astype(np.uint64) * _LN2 + (1 << 15)) >> 16).astype(np.uint32)
    return simd.minimum((natural * scale + (1 << 15)) >> 16, 0x7FFF).astype(np.int16)


@kernel
def scaled_log(values: Array, correction_bits: int, bulge: Array, scale: int, out: Array) -> None:
    """`bulge` holds how far log2(1 + x) is above x at the ends of each segment, with 16 fractional bits."""
    for at in range(0, out.size, LANES):
        simd.store_first(out, at, _scaled_log(simd.load(values, at), correction_bits, bulge, scale), out.size - at)
