"""The time half of SVDF: each filter remembers its latest features, and each unit weighs its filters' memories."""

from typing import NamedTuple

import numpy as np

from ...jit import LANES, Array, Part, Scalar, Vector, inline, integer_simd, kernel, simd
from ..maths.fixed_point import rescale
from .activation import Activation, activate


class OutputScaling(NamedTuple):
    multiplier: np.int32
    shift: np.int32
    zero_point: int


@inline
def _push(features: Array, state: Array, batch: Scalar) -> None:
    """Move every memory one place towards its start, and end it with the new feature."""
    _, filters, length = state.shape
    size, lanes = filters * length, 4 * LANES // state.dtype.itemsize
    start = batch * size

    def shift(at: Vector) -> None:
        simd.store_first(state, start + at, simd.load(state, start + at + 1, lanes), size - at)

    def append(index: Vector) -> None:
        state[start + index * length + length - 1] = features[batch * features.shape[1] + index]

    simd.loop(0, size, lanes, shift)
    simd.loop(0, filters, 1, append)


def _lane_sums(vectors: list[Vector]) -> Vector:
    """The sum of each of `LANES` vectors, in its own lane."""
    while len(vectors) > 1:
        pairs = [simd.concatenate(*vectors[at : at + 2]) for at in range(0, len(vectors), 2)]
        vectors = [pair[0::2] + pair[1::2] for pair in pairs]
    return vectors[0]


@inline
def _weigh(
    state: Array,
    weights: Array,
    bias: Array,
    epilogue: Activation | OutputScaling,
    output: Array,
    batch: Scalar,
    first: Scalar,
) -> None:
    (units, span), lanes = weights.shape, 4 * LANES // state.dtype.itemsize
    starts = [simd.minimum(first + lane, units - 1) * span for lane in range(LANES)]

    def add_terms(at: Vector, totals: list[Vector]) -> list[Vector]:
        inside = simd.first_lanes(span - at, lanes)

        def added(total: Vector, start: Vector) -> Vector:
            values = simd.load(state, batch * weights.size + start + at, lanes)
            factors = simd.load(weights, start + at, lanes)
            if state.dtype == np.float32:
                return simd.where(inside, simd.fma(values, factors, total), total)
            return integer_simd.dot_pairs(total, simd.where(inside, values, 0), factors)

        return list(map(added, totals, starts))

    sums = _lane_sums(simd.loop(0, span, lanes, add_terms, [simd.splat(0, bias.dtype)] * LANES))
    sums += simd.load(bias, first)
    if isinstance(epilogue, OutputScaling):
        results = simd.saturate(rescale(sums, epilogue.multiplier, epilogue.shift) + epilogue.zero_point, np.int8)
    else:
        results = activate(epilogue, sums)
    simd.store_first(output, batch * units + first, results, units - first)


@kernel
def filter_in_time(
    part: Part,
    features: Array,
    state: Array,
    weights: Array,
    bias: Array,
    epilogue: Activation | OutputScaling,
    output: Array,
) -> None:
    """The work range counts batches. `state` is [batch, filter, time], and `weights` has a row for each unit."""
    for batch in range(part.start, part.stop):
        _push(features, state, batch)
        for first in range(0, weights.shape[0], LANES):
            _weigh(state, weights, bias, epilogue, output, batch, first)
