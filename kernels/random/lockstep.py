"""Rejection sampling in float64, where each output has a stretch of the stream to itself and a lane to run in.

TensorFlow numbers the stretches law by law, although the output holds the laws side by side.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ...jit import LANES, Array, Kernel, Part, Scalar, Vector, View, ceil_div, inline, kernel, simd
from . import batches, philox, variates
from .floats import FLOAT64, FORMATS, Format
from .runner import Runner, Stream

STRETCH = 256  # blocks
_Nest = TypeVar("_Nest")


class Types(NamedTuple):
    """The names of the parameters' type and the output's."""

    parameters: str
    out: str

    @property
    def is_integral(self) -> bool:
        return self.out not in FORMATS


class Method(NamedTuple):
    """A sampler, as traced functions. Its state is a tuple whose first item masks the lanes that are not done."""

    law: Callable[..., Any]  # (types, *parameters) to whatever all samples of a law share
    begin: Callable[..., Any]  # (law, the outputs' numbers) to a state
    step: Callable[..., Any]  # (law, position, state) to the next state
    finish: Callable[..., Vector]  # (types, law, position, state) to the values
    cycles: int  # for an output


class _Places(NamedTuple):
    law: Vector
    sample: Vector


def filled(value: float) -> Vector:
    return simd.splat(value, np.float64)


def uniform_pair(position: philox.Position, offsets: Vector) -> list[Vector]:
    """The two uniforms of each block, in the order in which TensorFlow spends them: the last first."""
    bits = variates.bit_pairs(philox.blocks_at(position, offsets), FLOAT64)
    return [variates.unit_interval(each, FLOAT64) for each in reversed(bits)]


def only_if(mask: Vector, compute: Callable[[], _Nest], otherwise: _Nest) -> _Nest:
    """Skip work that no lane needs."""
    return simd.branch(simd.any(mask), compute, lambda: otherwise)


def _widened(values: Vector, form: Format | None) -> Vector:
    return (form.widen(values) if form else values).astype(np.float64)


def _stored(values: Vector, dtype: str) -> Vector:
    form = FORMATS.get(dtype)
    return form.narrow(values.astype(form.working)) if form else simd.saturate(values, dtype)


@functools.cache
def _sampler(method: Method, types: Types) -> Kernel:
    @inline
    def places_from(first: Scalar, laws: Scalar) -> _Places:
        at = simd.iota(np.int64) + first % laws
        rows = (at.astype(np.float64) / laws).astype(np.int64)  # exact at any size that fits in memory
        return _Places(at - rows * laws, rows + first // laws)

    @inline
    def moved(places: _Places, by_laws: Scalar, by_samples: Scalar, laws: Scalar) -> _Places:
        law = places.law + by_laws
        wraps = law >= laws
        return _Places(simd.where(wraps, law - laws, law), places.sample + by_samples + wraps.astype(np.int64))

    @inline
    def law_at(places: _Places, parameters: tuple[Array, ...]) -> Any:
        gathered = (simd.gather(each, simd.minimum(places.law, each.size - 1)) for each in parameters)
        return method.law(types, *(_widened(each, FORMATS.get(types.parameters)) for each in gathered))

    @inline
    def begin(law: Any, places: _Places, samples: Scalar) -> Any:
        return method.begin(law, (places.law * samples + places.sample).astype(np.uint64))

    step = inline(method.step)

    @inline
    def store(law: Any, position: philox.Position, state: Any, out: Array, at: Scalar) -> None:
        simd.store_first(out, at, _stored(method.finish(types, law, position, state), types.out), out.size - at)

    @kernel
    def sample_in_lockstep(part: Part, stream: Stream, parameters: Any, laws: int, out: Array) -> None:
        position, samples = philox.position_of(stream), out.size // laws
        by_samples, by_laws = divmod(LANES, laws)
        places, at, stop = places_from(part.start * LANES, laws), part.start * LANES, part.stop * LANES
        while at < stop:
            law = law_at(places, parameters)
            end = at + LANES if by_laws else stop  # if the laws divide a vector, each lane keeps its law
            while at < end:
                state = begin(law, places, samples)
                while simd.any(state[0]):
                    state = step(law, position, state)
                store(law, position, state, out, at)
                places, at = moved(places, by_laws, by_samples, laws), at + LANES

    return sample_in_lockstep


def sample(method: Method, runner: Runner, stream: Stream, out: View, *parameters: View) -> None:
    """The parameters have one type, and the output's shape ends with the shape that they broadcast to."""
    batch = batches.batch_shape(out.shape, parameters)
    if out.size:
        flat = tuple(batches.one_for_each_law(runner, parameter, batch) for parameter in parameters)
        sampler = _sampler(method, Types(parameters[0].dtype.name, out.dtype.name))
        count = ceil_div(out.size, LANES)
        runner.run_parallel(sampler, count, stream, flat, math.prod(batch), out.flat, cycles=method.cycles * out.size)
