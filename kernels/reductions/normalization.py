"""L2 and local response normalisation, and rounding by blocks, along the last axis."""

from typing import Any, NamedTuple

import numpy as np

from ...jit import LANES, Array, Part, Scalar, Vector, inline, kernel, simd
from ..maths import vector_math
from ..maths.fixed_point import rescale
from ..maths.fixed_point_math import inverse_root
from .rows import Block, add
from .segments import fill


def l2_normalize(block: Block, target: Any, scratch: Any, least_norm: Vector) -> None:
    norms = simd.sqrt(block.fold(add, simd.constant(0, np.float32), lambda x, _: x * x))
    block.store(target, lambda x, _, share: x * share, 1.0 / simd.maximum(norms, least_norm))


def fake_quantize_int4(block: Block, target: Any, scratch: Any, most_steps: Vector) -> None:
    """A row's step is the least power of two that puts its values within `most_steps`. Halves round to even."""

    def rounded(x: Vector, _: Vector, step: Vector) -> Vector:
        return simd.clamp(simd.rint(x / step), -8, 7) * step + (x - x)  # the last term keeps NaN

    finest = block.fold(simd.maximum, simd.constant(0, np.float32), lambda x, _: simd.abs(x)) / most_steps
    exponents = (simd.maximum(finest.view(np.int32), 1) + 0x7FFFFF) & 0x7F800000
    block.store(target, rounded, exponents.view(np.float32))


def quantized_l2_normalize(block: Block, target: Any, scratch: Any, zero_point: Vector) -> None:
    """The output counts 128ths from the middle of its range."""

    def square(x: Vector, _: Vector) -> Vector:
        centred = x.astype(np.int32) - zero_point
        return (centred * centred).astype(np.int64)

    def result(x: Vector, _: Vector, multiplier: Vector, shift: Vector) -> Vector:
        centred = x.astype(np.int32) - zero_point
        if x.dtype == np.int8:  # LiteRT rounds the two types differently
            return simd.saturate(rescale(centred, multiplier, shift + 7), np.int8)
        return simd.saturate(rescale(centred << 7, multiplier, shift) + 128, np.uint8)

    block.store(target, result, *inverse_root(block.fold(add, simd.constant(0, np.int64), square)))


class Response(NamedTuple):
    depth: int
    radius: int
    bias: np.float32
    alpha: np.float32
    beta: np.float32


@inline
def _damp_row(source: Any, target: Any, start: Scalar, squares: Any, how: Response) -> None:
    def square(at: Vector) -> None:
        values = simd.load_first(source, start + at, how.depth - at)
        simd.store(squares, how.radius + at, values * values)

    def include(at: Vector, total: Vector) -> Vector:
        return total + simd.load(squares, at)

    def damp(at: Vector) -> None:
        total = simd.loop(at, at + 2 * how.radius + 1, 1, include, simd.splat(0, np.float32))
        base = simd.where(simd.first_lanes(how.depth - at), simd.fma(total, how.alpha, how.bias), 1.0)
        factor = simd.branch(
            simd.all((base > 0.0) & (base < np.inf)),
            lambda: vector_math.exp(vector_math.log(base) * -how.beta),
            lambda: simd.libm("pow", base, -how.beta),
        )
        simd.store_first(target, start + at, simd.load(source, start + at) * factor, how.depth - at)

    simd.loop(0, how.depth, LANES, square)
    simd.loop(0, how.depth, LANES, damp)


@kernel
def local_response(part: Part, source: Array, target: Array, scratch: Array, how: Response) -> None:
    """The work range counts rows. Each worker's scratch holds a row, a radius either side of it, and a vector."""
    squares = scratch[part.worker]
    fill(squares, 0, squares.size, 0)
    for row in range(part.start, part.stop):
        _damp_row(source, target, row * how.depth, squares, how)
