"""TensorFlow's rules for turning random words into values. Lists hold one vector for each place in a block."""

from collections.abc import Callable, Sequence

import numpy as np

from litejit.jit import Vector, simd
from litejit.kernels.random import elementary
from litejit.kernels.random.floats import FLOAT32, FLOAT64, Format

_SMALLEST_UNIFORM = 1e-7  # keeps the logarithm finite


def in_order(places: Sequence[Vector]) -> Vector:
    """Interleave one, two or four vectors. It goes in pairs, which LLVM turns into the fewest shuffles."""
    if len(places) == 1:
        return places[0]
    if len(places) == 2 or places[0].dtype.itemsize == 8:
        return simd.interleave(*places)
    pair = np.dtype(f"u{2 * places[0].dtype.itemsize}")
    return simd.interleave(*(simd.interleave(*places[at : at + 2]).view(pair) for at in (0, 2))).view(places[0].dtype)


def joined(low: Vector, high: Vector) -> Vector:
    return simd.interleave(low, high).view(np.uint64)


def unit_interval(bits: Vector, form: Format) -> Vector:
    """The low bits of each word, as the fraction of a number in [0, 1)."""
    spare = np.finfo(form.working).nmant - form.fraction_bits
    one = int(np.ones((), form.working).view(bits.dtype))
    return (((bits & (1 << form.fraction_bits) - 1) << spare) | one).view(form.working) - 1.0


def uniforms(block: Sequence[Vector], form: Format) -> list[Vector]:
    words = block if form.per_block == 4 else [joined(block[1], block[0]), joined(block[3], block[2])]
    return [unit_interval(word, form) for word in words]


def normal_sources(block: Sequence[Vector], form: Format) -> list[Vector]:
    """The uniforms behind a block's normals. A 16-bit normal is a float32 one, rounded."""
    return uniforms(block, FLOAT32 if form.per_block == 4 else FLOAT64)


def box_muller(u: Vector, v: Vector) -> list[Vector]:
    radius = simd.sqrt(elementary.log(simd.maximum(u, _SMALLEST_UNIFORM)) * -2.0)
    return [wave * radius for wave in elementary.sin_cos(elementary.angle_of(v))]


def _box_muller_of_libm(u: Vector, v: Vector) -> list[Vector]:
    radius = simd.sqrt(simd.libm("log", simd.maximum(u, _SMALLEST_UNIFORM)) * -2.0)
    return [simd.libm(wave, elementary.angle_of(v)) * radius for wave in ("sin", "cos")]


def settled_box_muller(u: Vector, v: Vector, is_close_call: Callable[[Vector], Vector]) -> list[Vector]:
    """For rejection samplers: where the last bits of a normal would decide, they come from the C library."""
    pair = box_muller(u, v)
    close = is_close_call(pair[0]) | is_close_call(pair[1])

    def settle() -> list[Vector]:
        exact = elementary.lane_by_lane(_box_muller_of_libm, u, v)
        return [simd.where(close, new, old) for new, old in zip(exact, pair)]

    return simd.branch(simd.any(close), settle, lambda: pair)  # type: ignore[no-any-return]


def normals(block: Sequence[Vector], form: Format) -> list[Vector]:
    sources = normal_sources(block, form)
    return [normal for at in range(0, len(sources), 2) for normal in box_muller(*sources[at : at + 2])]


def integers(block: Sequence[Vector], itemsize: int) -> list[Vector]:
    return list(block) if itemsize == 4 else [joined(*block[:2]), joined(*block[2:])]


def _high_product(left: Vector, right: Vector) -> Vector:
    """The upper half of the full product of unsigned numbers."""
    if left.dtype == np.uint32:
        return (left.astype(np.uint64) * right.astype(np.uint64)).view(np.uint32)[1::2]
    (left_low, left_high), (right_low, right_high) = ((x & 0xFFFFFFFF, x >> 32) for x in (left, right))
    middle = left_high * right_low + ((left_low * right_low) >> 32)
    return left_high * right_high + (middle >> 32) + ((left_low * right_high + (middle & 0xFFFFFFFF)) >> 32)


def bounded(low: Vector, high: Vector) -> Callable[[Vector], Vector]:
    """The map from unsigned words to `low + word % (high - low)`, also unsigned. It divides once, here."""
    simd.require(low < high, "minval must be less than maxval")
    unsigned = np.dtype(f"u{low.dtype.itemsize}")
    span = (high - low).astype(unsigned)
    reciprocal = simd.constant(-1, unsigned) // span

    def apply(word: Vector) -> Vector:
        rest = word - _high_product(word, reciprocal) * span  # the quotient may be one short
        return simd.minimum(rest, rest - span) + low

    return apply
