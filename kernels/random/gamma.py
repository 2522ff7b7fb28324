"""Gamma variates, by Marsaglia and Tsang's method (2000). An alpha of 1 gives a plain exponential."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...jit import Vector, simd
from . import elementary, lockstep, philox, variates
from .floats import FLOAT64
from .lockstep import STRETCH, Types, filled, only_if


class _Law(NamedTuple):
    alpha: Vector
    d: Vector  # as in the paper, like `c`
    c: Vector


class _Spare(NamedTuple):
    """A block makes two variates. The second waits here until a lane wants another of that kind."""

    value: Vector
    is_there: Vector


class _State(NamedTuple):
    pending: Vector
    offsets: Vector
    normal: _Spare
    uniform: _Spare
    cube: Vector


def _normal_pair(position: philox.Position, offsets: Vector) -> list[Vector]:
    return variates.normal_pair(*variates.bit_pairs(philox.blocks_at(position, offsets), FLOAT64))[::-1]


def _take(
    pair_at: Callable[..., list[Vector]], position: philox.Position, offsets: Vector, spare: _Spare, wanted: Vector
) -> tuple[Vector, Vector, _Spare]:
    """A variate for the lanes that want one, with the offsets and the spare that are left."""
    needs_block = wanted & ~spare.is_there
    now, later = only_if(needs_block, lambda: pair_at(position, offsets), [spare.value] * 2)
    left = _Spare(simd.where(needs_block, later, spare.value), spare.is_there ^ wanted)
    return simd.where(needs_block, now, spare.value), offsets + needs_block.astype(np.uint64), left


def _law(_: Types, alpha: Vector) -> _Law:
    simd.require(~simd.any(alpha < 0.0), "an alpha is negative")
    d = alpha + simd.where(alpha < 1.0, filled(2 / 3), -1 / 3)
    return _Law(simd.abs(alpha), d, (1 / 3) / simd.sqrt(d))


def _begin(law: _Law, numbers: Vector) -> _State:
    nothing = _Spare(filled(0), simd.splat(False))
    return _State((law.alpha < 1.0) | (law.alpha > 1.0), numbers * STRETCH, nothing, nothing, filled(1))


def _step(law: _Law, position: philox.Position, state: _State) -> _State:
    x, offsets, normal = _take(_normal_pair, position, state.offsets, state.normal, state.pending)
    root = 1.0 + law.c * x
    judged, cube, square = state.pending & (root > 0.0), root * root * root, x * x
    u, offsets, uniform = _take(lockstep.uniform_pair, position, offsets, state.uniform, judged)
    surely = u < 1.0 - 0.0331 * square * square

    def under_density() -> Vector:
        return surely | (elementary.log(u) < 0.5 * square + law.d * (1.0 - cube + elementary.log(cube)))

    accepted = judged & only_if(judged & ~surely, under_density, surely)
    return _State(state.pending & ~accepted, offsets, normal, uniform, simd.where(accepted, cube, state.cube))


def _finish(types: Types, law: _Law, position: philox.Position, state: _State) -> Vector:
    values, is_small, is_one = law.d * state.cube, law.alpha < 1.0, law.alpha == 1.0
    u, _, _ = _take(lockstep.uniform_pair, position, state.offsets, state.uniform, is_small | is_one)

    def shrunk() -> Vector:
        if types.out == "float64":  # exp would magnify the rounding of a large logarithm
            return simd.where(is_small, values * simd.libm("pow", u, 1.0 / law.alpha), values)
        return simd.where(is_small, values * elementary.exp(elementary.log(u) / law.alpha), values)

    result = only_if(is_small, shrunk, values)
    return only_if(is_one, lambda: simd.where(is_one, 0.0 - elementary.log(1.0 - u), result), result)


gamma = functools.partial(lockstep.sample, lockstep.Method(_law, _begin, _step, _finish, cycles=40))
