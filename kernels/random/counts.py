"""Poisson and binomial variates, by counting arrivals or, for a large mean, by transformed rejection (Hörmann, 1993).

Either way a step spends one block. The short names are the papers'.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from ...jit import Vector, simd
from ..maths.vector_math import polynomial
from . import elementary, lockstep, philox
from .close_calls import Libm
from .floats import FORMATS
from .lockstep import STRETCH, Types, filled, only_if

_LARGE_MEAN = 10.0
_SHORT_STRETCH = 42  # blocks for a binomial with a small mean
_HALF_LOG_TAU = 0.5 * math.log(math.tau)


class _State(NamedTuple):
    pending: Vector
    offsets: Vector
    total: Vector  # of the waits so far: a product for Poisson, a sum for binomial
    value: Vector


class _Poisson(NamedTuple):
    is_large: Vector
    rate: Vector
    highest: Vector
    threshold: Vector  # exp(-rate)
    a: Vector
    b: Vector
    box: Vector  # a uniform below it accepts a central candidate at once


class _Binomial(NamedTuple):
    is_large: Vector
    is_random: Vector
    is_mirrored: Vector  # it counts failures, so that `p` is at most a half
    n: Vector
    p: Vector
    log_q: Vector
    deviation: Vector
    a: Vector
    b: Vector
    box: Vector


def _stirling_error(k: Vector) -> Vector:
    """`log(k!)` less `(k + 1/2) log(k + 1) - (k + 1) + log(2 pi) / 2`."""
    inverse = 1.0 / (k + 1.0)
    error = inverse * polynomial(inverse * inverse, (1 / 12, -1 / 360, 1 / 1260))

    def tabulated() -> Vector:
        known = error
        for whole in range(10):
            exact = math.lgamma(whole + 1) - (whole + 0.5) * math.log(whole + 1) + whole + 1 - _HALF_LOG_TAU
            known = simd.where(k >= whole, exact, known)
        return simd.where(k <= 9.0, known, error)

    return only_if(k <= 9.0, tabulated, error)


def _hat(law: Any, uniform: Vector) -> tuple[Vector, Vector]:
    """A candidate's distance from the centre, and its uniform's distance from the nearer end."""
    u = uniform - 0.5
    margin = 0.5 - simd.abs(u)
    return (2.0 * law.a / margin + law.b) * u, margin


def _step(count: Any, propose: Any, law: Any, position: philox.Position, state: _State) -> _State:
    uniforms = lockstep.uniform_pair(position, state.offsets)
    counting, rejecting = state.pending & ~law.is_large, state.pending & law.is_large

    def by_counting() -> tuple[Vector, Vector, Vector]:
        going, total, value = counting, state.total, state.value
        for u in uniforms:
            total, arrives = count(law, total, u)
            going &= arrives
            value = simd.where(going, value + 1.0, value)
        return going, total, value

    going, total, value = only_if(counting, by_counting, (counting, state.total, state.value))

    def by_rejection() -> tuple[Vector, Vector]:
        k, accepted = propose(law, rejecting, *uniforms)
        return going | (rejecting & ~accepted), simd.where(rejecting, k, value)

    pending, result = only_if(rejecting, by_rejection, (going, value))
    return _State(pending, state.offsets + 1, total, result)


def _highest(types: Types) -> float:
    if types.is_integral:
        return float(np.iinfo(types.out).max)
    return (2 - 2.0 ** -FORMATS[types.out].fraction_bits) * 2.0 ** {"float16": 15, "float64": 1023}.get(types.out, 127)


def _poisson_law(types: Types, rate: Vector) -> _Poisson:
    simd.require(simd.all(rate == rate), "a rate is NaN")
    fits = (rate <= _highest(types)) | ((rate == math.inf) & (not types.is_integral))
    simd.require(simd.all(fits), "a rate is above the largest value of the output's type")
    b = 0.931 + 2.53 * simd.sqrt(rate)
    threshold, box = elementary.exp(-simd.maximum(rate, 0.0)), 0.9277 - 3.6224 / (b - 2.0)
    return _Poisson(rate >= _LARGE_MEAN, rate, filled(_highest(types)), threshold, -0.059 + 0.02483 * b, b, box)


def _poisson_begin(law: _Poisson, numbers: Vector) -> _State:
    is_finite = law.rate < math.inf
    return _State(is_finite, numbers * STRETCH, filled(1), simd.where(is_finite, 0.0, law.rate))


def _poisson_count(law: _Poisson, product: Vector, u: Vector) -> tuple[Vector, Vector]:
    return product * u, product * u > law.threshold


def _poisson_propose(law: _Poisson, wanted: Vector, u: Vector, v: Vector) -> tuple[Vector, Vector]:
    distance, margin = _hat(law, u)
    k = simd.floor(distance + law.rate + 0.43)
    surely = (margin >= 0.07) & (v <= law.box)
    doubtful = wanted & ~surely & (k >= 0.0) & ((margin >= 0.013) | (v <= margin))

    def under_density() -> Vector:
        height = v * (1.1239 + 1.1328 / (law.b - 3.4)) / (law.a / (margin * margin) + law.b)
        log_factorial = (k + 0.5) * elementary.log(k + 1.0) - (k + 1.0) + _HALF_LOG_TAU + _stirling_error(k)
        gap = k * elementary.log(law.rate) - law.rate - log_factorial - elementary.log(height)

        def exactly() -> Vector:
            return k * Libm.log(law.rate) - law.rate - simd.libm("lgamma", k + 1.0) - Libm.log(height)

        # With a large rate the terms cancel, and the C library's rounding decides for TensorFlow.
        is_close = doubtful & (simd.abs(gap) < 1e-10 + 4e-15 * log_factorial)
        return surely | (doubtful & (only_if(is_close, exactly, gap) >= 0.0))

    return k, only_if(doubtful, under_density, surely) & (k <= law.highest)


def _poisson_finish(types: Types, law: _Poisson, position: philox.Position, state: _State) -> Vector:
    return state.value


def _binomial_law(types: Types, n: Vector, chance: Vector) -> _Binomial:
    simd.require(simd.all(n < math.inf), "a count is NaN or infinite")
    n = simd.maximum(n, 0.0)
    is_mirrored = chance > 0.5
    p = simd.where(n > 0.0, simd.where(is_mirrored, 1.0 - chance, chance), 0.0)
    if types.is_integral:
        simd.require(simd.all(p == p), "a probability is NaN, and the output is an integer")
    form, q = FORMATS[types.parameters], 1.0 - p
    is_large = form.rounded((n * p).astype(form.working)) >= _LARGE_MEAN  # TensorFlow decides in the parameters' type
    log_q = simd.where(q == 1.0, -p, elementary.log(q) * (p / (1.0 - q)))
    deviation = simd.sqrt(n * p * q)
    b = 1.15 + 2.53 * deviation
    a = -0.0873 + 0.0248 * b + 0.01 * p
    return _Binomial(is_large, p > 0.0, is_mirrored, n, p, log_q, deviation, a, b, 0.92 - 4.2 / b)


def _binomial_begin(law: _Binomial, numbers: Vector) -> _State:
    offsets = simd.where(law.is_large, numbers * STRETCH, numbers * _SHORT_STRETCH)
    return _State(law.is_random, offsets, filled(0), simd.where(law.p == law.p, 0.0, law.p))


def _binomial_count(law: _Binomial, trials: Vector, u: Vector) -> tuple[Vector, Vector]:
    trials += simd.ceil(elementary.log(u) / law.log_q)
    return trials, trials <= law.n


def _binomial_propose(law: _Binomial, wanted: Vector, u: Vector, v: Vector) -> tuple[Vector, Vector]:
    (distance, margin), n, log = _hat(law, u), law.n, elementary.log
    k = simd.floor(distance + (n * law.p + 0.5))
    surely = (margin >= 0.07) & (v <= law.box)
    doubtful = wanted & ~surely & (k >= 0.0) & (k <= n)

    def under_density() -> Vector:
        height = v * ((2.83 + 5.1 / law.b) * law.deviation) / (law.a / (margin * margin) + law.b)
        mode, odds = simd.floor((n + 1.0) * law.p), law.p / (1.0 - law.p)
        past_mode, past_k = n - mode + 1.0, n - k + 1.0
        log_ratio = (mode + 0.5) * log((mode + 1.0) / (odds * past_mode)) + (n + 1.0) * log(past_mode / past_k)
        log_ratio += (k + 0.5) * log(odds * past_k / (k + 1.0))
        log_ratio += _stirling_error(mode) + _stirling_error(n - mode) - _stirling_error(k) - _stirling_error(n - k)
        return surely | (doubtful & (log(height) <= log_ratio))

    return k, only_if(doubtful, under_density, surely)


def _binomial_finish(types: Types, law: _Binomial, position: philox.Position, state: _State) -> Vector:
    values = simd.where(law.is_mirrored, law.n - state.value, state.value)
    if types.is_integral:
        simd.require(simd.all(values <= _highest(types)), "a sample is above the largest value of the output's type")
    return values


def _poisson_step(law: _Poisson, position: philox.Position, state: _State) -> _State:
    return _step(_poisson_count, _poisson_propose, law, position, state)


def _binomial_step(law: _Binomial, position: philox.Position, state: _State) -> _State:
    return _step(_binomial_count, _binomial_propose, law, position, state)


poisson = functools.partial(
    lockstep.sample, lockstep.Method(_poisson_law, _poisson_begin, _poisson_step, _poisson_finish, cycles=40)
)
binomial = functools.partial(
    lockstep.sample, lockstep.Method(_binomial_law, _binomial_begin, _binomial_step, _binomial_finish, cycles=80)
)
