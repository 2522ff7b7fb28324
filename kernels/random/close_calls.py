"""Settles the rare accept-or-reject decisions that hang on a float32's last bits, as TensorFlow would.

One different decision shifts every later number, so these few lanes are worked out again with the C library.
"""

from collections.abc import Callable, Sequence

import numpy as np

from ...jit import Scalar, Vector, simd

MARGIN = 2.0**-20  # relative; several times the error of `elementary`


class Libm:
    """Stands in for the module `elementary`, on scalars."""

    @staticmethod
    def log(x: Vector) -> Vector:
        return simd.libm("log", x)

    @staticmethod
    def exp(x: Vector) -> Vector:
        return simd.libm("exp", x)

    @staticmethod
    def sin_cos(angle: Vector) -> tuple[Vector, Vector]:
        return simd.libm("sin", angle), simd.libm("cos", angle)


def is_close(value: Vector, limit: Scalar, slack: Vector | float = 1.0) -> Vector:
    return simd.abs(value - limit) < simd.abs(value) * (slack * MARGIN)


def settled(results: Sequence[Vector], close: Vector, exact: Callable[[Vector], Sequence[Vector]]) -> list[Vector]:
    """The results, with `exact(lane)` in each lane of the mask `close`."""
    if results[0].dtype != np.float32:
        return list(results)

    def settle_next(_: Vector, state: tuple[Vector, list[Vector]]) -> tuple[Vector, list[Vector]]:
        left, known = state
        lane = simd.trailing_zeros(left)
        chosen = simd.iota(np.int32, close.lanes) == lane
        return left & (left - 1), [simd.where(chosen, new, old) for new, old in zip(exact(lane), known)]

    lanes = simd.bitmask(close)
    return list(simd.loop(0, simd.count_ones(lanes), 1, settle_next, (lanes, list(results)))[1])
