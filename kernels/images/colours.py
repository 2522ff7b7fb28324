"""Formulas on the three channels of a pixel. Hue counts whole turns."""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

from ...jit import LANES, Array, Kernel, Part, Scalar, Vector, inline, kernel, simd

Pixel: TypeAlias = list[Vector]
Formula: TypeAlias = Callable[[Pixel, Vector], Pixel]  # of a pixel, and an amount that it may ignore


def _value_and_chroma(rgb: Pixel) -> tuple[Vector, Vector]:
    value = functools.reduce(simd.maximum, rgb)
    return value, value - functools.reduce(simd.minimum, rgb)


def _hue(rgb: Pixel) -> Vector:
    (red, green, blue), (value, chroma) = rgb, _value_and_chroma(rgb)
    lead = simd.where(red == value, green - blue, simd.where(green == value, blue - red, red - green)) / (chroma * 6.0)
    hue = simd.where(red == value, lead, simd.where(green == value, lead + 1 / 3, lead + 2 / 3))
    return simd.where(chroma > 0.0, simd.where(hue < 0.0, hue + 1.0, hue), 0.0)


def _coloured(hue: Vector, value: Vector, chroma: Vector) -> Pixel:
    sixths = hue * 6.0
    shortfalls = 2.0 - simd.abs(sixths - 3.0), simd.abs(sixths - 2.0) - 1.0, simd.abs(sixths - 4.0) - 1.0
    return [value - chroma * simd.clamp(shortfall, 0.0, 1.0) for shortfall in shortfalls]


def to_hsv(rgb: Pixel, _: Vector) -> Pixel:
    value, chroma = _value_and_chroma(rgb)
    return [_hue(rgb), simd.where(value > 0.0, chroma / value, 0.0), value]


def to_rgb(hsv: Pixel, _: Vector) -> Pixel:
    hue, saturation, value = hsv
    return _coloured(hue, value, saturation * value)


def turn_hue(rgb: Pixel, turns: Vector) -> Pixel:
    hue = _hue(rgb) + turns
    return _coloured(hue - simd.floor(hue), *_value_and_chroma(rgb))


def scale_saturation(rgb: Pixel, factor: Vector) -> Pixel:
    hue, saturation, value = to_hsv(rgb, factor)
    return _coloured(hue, value, simd.clamp(saturation * factor, 0.0, 1.0) * value)


@functools.cache
def map_pixels(formula: Formula) -> Kernel:
    """The work range counts runs of `LANES` pixels."""

    @inline
    def map_run(source: Any, amount: Any, target: Any, at: Scalar) -> None:
        mixed = simd.concatenate(*(simd.load(source, at + third * LANES) for third in range(3)))
        channels = formula([mixed[channel::3] for channel in range(3)], amount[0])
        simd.store_first(target, at, simd.interleave(*channels), target.size - at)

    @kernel
    def recolour(part: Part, source: Array, amount: Array, target: Array) -> None:
        for run in range(part.start, part.stop):
            map_run(source, amount, target, 3 * LANES * run)

    return recolour
