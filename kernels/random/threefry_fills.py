"""ThreeFry samplers, with XLA's rules. Values come in pairs, and the output's shape decides where each pair goes."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...jit import LANES, Array, Kernel, Part, Shape, Vector, View, ceil_div, inline, kernel, simd
from ..maths.vector_math import polynomial
from . import elementary, threefry, variates
from .floats import FLOAT32, FLOAT64, FORMATS, Format
from .runner import Runner, Stream
from .truncated import LIMIT

Convert: TypeAlias = Callable[[Vector], Vector]  # from unsigned bits to stored values

# sqrt(2) erfinv(x) / x as a polynomial in -log(1 - x^2) - 1.25, for |x| <= erf(sqrt(2)); Chebyshev interpolation.
_QUANTILE = (
    *(1.6822941156675835, 0.352874049527294, 0.0035520593025719933, -0.0031873242845271758, 0.00020306789101978242),
    *(4.4061092106550045e-05, -7.13499824957486e-06, -4.4208197610484867e-07, 1.8041082596065655e-07),
    *(-1.7589721000449929e-09, -3.848344871671844e-09, 2.746975504273089e-10, 6.913722515378435e-11),
    *(-1.0278781459887403e-11, -9.085534665889141e-13, 2.528302043810447e-13),
)


class _Layout(NamedTuple):
    """A shape as three axes. A pair fills two neighbours along the middle one."""

    outer: int
    length: int
    inner: int


def _halved_axis(shape: Shape) -> int:
    return next((axis for axis, size in enumerate(shape) if size % 2 == 0), shape.index(max(shape)))


def _layout_of(shape: Shape) -> _Layout:
    shape = shape or (1,)
    axis = _halved_axis(shape)
    outer, length, inner = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
    return _Layout(1, outer * length, inner) if length % 2 == 0 else _Layout(outer, length, inner)


def _places(group: int) -> list[list[int]]:
    """Where the firsts and the seconds of a vector of pairs go, if the inner axis has the length `group`."""
    return [[lane + (lane // group + side) * group for lane in range(LANES)] for side in (0, 1)]


def _place_pairs(part: Part, layout: _Layout, group: int, pairs: Callable[..., Sequence[Vector]], out: Any) -> None:
    """Store `pairs(number, at)` for each vector of pairs. `at` is their place if the middle axis is made even.

    With a `group`, the inner axis is that short, and a vector runs on along the middle one.
    """
    halves = (layout.length + 1) // 2
    width = halves * group if group else layout.inner
    vectors = (width + LANES - 1) // LANES

    def place(item: Vector) -> None:
        row, column = item // vectors, item % vectors * LANES
        number = row * width + column
        first, second = pairs(number, 2 * number if group else number + row * width)
        if group:
            values, size = simd.shuffle(first, np.argsort(_places(group), None).tolist(), second), layout.length * group
            simd.store_first(out, row * size + 2 * column, values, size - 2 * column)
        else:
            index = row % halves * 2
            at = (row // halves * layout.length + index) * width + column
            simd.store_first(out, at, first, width - column)
            simd.store_first(out, at + width, second, simd.where(index + 1 < layout.length, width - column, 0))

    simd.loop(part.start, part.stop, 1, place)


def _run_pairs(runner: Runner, sampler: Callable[[int], Kernel], out: View, *args: Any) -> None:
    outer, length, inner = layout = _layout_of(out.shape)
    halves, group = ceil_div(length, 2), inner if inner in (1, 2, 4) else 0
    count = outer * ceil_div(halves * group, LANES) if group else outer * halves * ceil_div(inner, LANES)
    runner.run_parallel(sampler(group), count, *args, layout, out.flat, cycles=60 * count)


def _words(stream: Stream, first: Vector) -> tuple[Vector, Vector]:
    return threefry.word_pairs(stream.key[0], simd.iota(np.uint64) + first + stream.counter[0])


@functools.cache
def _narrow_filler(converter: Callable[..., Convert], choice: Any, group: int) -> Kernel:
    @inline
    def fill_part(part: Part, stream: Stream, parameters: Any, layout: _Layout, out: Array) -> None:
        convert = converter(choice, *parameters or ())
        _place_pairs(part, layout, group, lambda number, _: list(map(convert, _words(stream, number))), out)

    @kernel
    def fill_pairs(part: Part, stream: Stream, parameters: Any, layout: _Layout, out: Array) -> None:
        fill_part(part, stream, parameters, layout, out)

    return fill_pairs


@functools.cache
def _wide_filler(converter: Callable[..., Convert], choice: Any) -> Kernel:
    @inline
    def fill_part(part: Part, stream: Stream, parameters: Any, out: Array) -> None:
        convert = converter(choice, *parameters or ())

        def fill_vector(at: Vector) -> None:
            simd.store_first(out, at, convert(simd.interleave(*_words(stream, at)).view(np.uint64)), out.size - at)

        simd.loop(part.start * LANES, part.stop * LANES, LANES, fill_vector)

    @kernel
    def fill_wide(part: Part, stream: Stream, parameters: Any, out: Array) -> None:
        fill_part(part, stream, parameters, out)

    return fill_wide


@functools.cache
def _normal_maker(form: Format, group: int) -> Kernel:
    @inline
    def make_part(part: Part, bits: Array, layout: _Layout, out: Array) -> None:
        def pairs(_: Vector, at: Vector) -> list[Vector]:
            if group:
                both = simd.load(bits, at, 2 * LANES)
                sources = [simd.shuffle(both, places) for places in _places(group)]
            else:
                sources = [simd.load(bits, at), simd.load(bits, at + layout.inner)]
            u, v = (_unit_interval(each, form) for each in sources)
            return list(map(form.narrow, variates.box_muller(u, v * math.tau)))

        _place_pairs(part, layout, group, pairs, out)

    @kernel
    def make_normals(part: Part, bits: Array, layout: _Layout, out: Array) -> None:
        make_part(part, bits, layout, out)

    return make_normals


def _fill(
    runner: Runner, stream: Stream, out: View, converter: Callable[..., Convert], choice: Any, parameters: Any = None
) -> None:
    if out.dtype.itemsize == 8:
        fill = _wide_filler(converter, choice)
        runner.run_parallel(fill, ceil_div(out.size, LANES), stream, parameters, out.flat, cycles=4 * out.size)
    elif out.size:
        _run_pairs(runner, functools.partial(_narrow_filler, converter, choice), out, stream, parameters)


def _unit_interval(bits: Vector, form: Format) -> Vector:
    """float16 takes the low bits, as with Philox. The others take the high bits, and bfloat16 as many as float32."""
    if form is FORMATS["float16"]:
        return variates.unit_interval(bits, form)
    form = FLOAT64 if form is FLOAT64 else FLOAT32
    return variates.unit_interval(bits >> 8 * bits.dtype.itemsize - form.fraction_bits, form)


def _uniform(form: Format) -> Convert:
    if form is FORMATS["bfloat16"]:  # rounding could give 1
        return lambda bits: (_unit_interval(bits, form).view(np.uint32) >> 16).astype(np.uint16)
    return lambda bits: form.narrow(_unit_interval(bits, form))


def _truncated(form: Format) -> Convert:
    def quantile(bits: Vector) -> Vector:
        x = simd.fma(_unit_interval(bits, form), 2.0, -1.0) * math.erf(LIMIT / math.sqrt(2))
        series = _QUANTILE if form is FLOAT64 else _QUANTILE[:11]
        z = x * polynomial(-1.25 - elementary.log((1.0 - x) * (1.0 + x)), series)
        return form.narrow(simd.clamp(z, -LIMIT, LIMIT))

    return quantile


def _bits(_: None) -> Convert:
    return lambda bits: bits


def _bounded(_: None, low: Array, high: Array) -> Convert:
    return variates.bounded(low[0], high[0])


def _unsigned(out: View) -> View:
    return out.retyped(f"u{out.dtype.itemsize}").reshape(out.shape)


def uniform(runner: Runner, stream: Stream, out: View) -> None:
    _fill(runner, stream, out, _uniform, FORMATS[out.dtype.name])


def truncated_normal(runner: Runner, stream: Stream, out: View) -> None:
    _fill(runner, stream, out, _truncated, FORMATS[out.dtype.name])


def bits(runner: Runner, stream: Stream, out: View) -> None:
    _fill(runner, stream, _unsigned(out), _bits, None)


def integers(runner: Runner, stream: Stream, out: View, low: View, high: View) -> None:
    _fill(runner, stream, _unsigned(out), _bounded, None, (low, high))


def normal(runner: Runner, stream: Stream, out: View) -> None:
    """The uniforms are drawn in a shape of their own, with an axis of 2 after the halved one."""
    if not out.size:
        return
    form, shape = FORMATS[out.dtype.name], out.shape or (1,)
    axis = _halved_axis(shape)
    paired = (*shape[:axis], ceil_div(shape[axis], 2), 2, *shape[axis + 1 :])
    sources = runner.scratch(math.prod(paired), f"u{form.working.itemsize}")
    bits(runner, stream, sources.reshape(paired))
    _run_pairs(runner, functools.partial(_normal_maker, form), out, sources)
