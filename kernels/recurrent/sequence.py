"""The walk through time that LSTMs and RNNs share. The products of the inputs are already in `gates`."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from ...jit import LANES, Array, Kernel, Part, Scalar, Vector, inline, kernel, simd
from .product import Matrix, multiply_panel, stage_row

# `advance(cell, gates, start, batch, emit)` turns one row of gates into `emit(position, vector)` calls.
Advance = Callable[..., None]


class Walk(NamedTuple):
    """Step `t` of batch `b` is row `first + t * time_stride + b * batch_stride` of the gates and of the output."""

    steps: int
    first: int
    time_stride: int
    batch_stride: int
    output_column: int
    block: int  # batches in one unit of work


class Projection(NamedTuple):
    """The product that follows the cell. Its results have `offset` added and are clamped."""

    matrix: Matrix
    hidden: Array
    results: Array
    offset: Any
    low: Any
    high: Any


def _multiply(
    matrix: Matrix, time: Vector, source: Array, batches: tuple[Vector, Vector], target: Array, *placement: Scalar
) -> None:
    panels = matrix.weights.shape[0]

    def multiply(number: Vector) -> None:
        # Going to and fro starts each step on the weights that are still in the cache.
        panel = simd.where((time & 1) == 0, number, panels - 1 - number)
        multiply_panel(matrix, source, batches, panel, target, *placement)

    simd.loop(*batches, 1, lambda batch: stage_row(matrix, source, batch))
    simd.loop(0, panels, 1, multiply)


def add_elementwise(
    gates: Array,
    start: Vector,
    weights: Array,
    weights_start: Vector,
    state: Array,
    batch: Vector,
    multiply_add: Callable[..., Vector] = simd.fma,
) -> None:
    """Add to one gate the weights times a row of the state."""

    def add(at: Vector) -> None:
        values, factors = simd.load(state, batch * state.shape[1] + at), simd.load(weights, weights_start + at)
        simd.store(gates, start + at, multiply_add(values, factors, simd.load(gates, start + at)))

    simd.loop(0, state.shape[1], LANES, add)


@functools.cache
def sequence_kernel(advance: Advance) -> Kernel:
    @inline
    def step(
        walk: Walk,
        time: Scalar,
        batches: tuple[Scalar, Scalar],
        gates: Array,
        recurrent: Matrix | None,
        diagonal: Array | None,
        cell: Any,
        projection: Projection | None,
        state: Array,
        output: Array,
    ) -> None:
        width, outputs = gates.shape[1], state.shape[1]
        first_row = walk.first + time * walk.time_stride

        def publish(batch: Vector, at: Vector, values: Vector) -> None:
            row = first_row + batch * walk.batch_stride
            simd.store_first(state, batch * outputs + at, values, outputs - at)
            simd.store_first(output, row * output.shape[1] + walk.output_column + at, values, outputs - at)

        def hold(batch: Vector, at: Vector, values: Vector) -> None:
            assert projection is not None
            simd.store(projection.hidden, batch * projection.hidden.shape[1] + at, values)

        def run_cell(batch: Vector) -> None:
            start = (first_row + batch * walk.batch_stride) * width
            if diagonal is not None:
                simd.loop(
                    0,
                    diagonal.size,
                    diagonal.shape[1],
                    lambda at: add_elementwise(gates, start + at, diagonal, at, state, batch),
                )
            advance(cell, gates, start, batch, functools.partial(publish if projection is None else hold, batch))

        def publish_projected(batch: Vector, at: Vector) -> None:
            assert projection is not None
            values = simd.load(projection.results, batch * projection.results.shape[1] + at) + projection.offset
            publish(batch, at, simd.clamp(values, projection.low, projection.high).astype(state.dtype))

        if recurrent is not None:
            _multiply(recurrent, time, state, batches, gates, first_row * width, walk.batch_stride * width, True)
        simd.loop(*batches, 1, run_cell)
        if projection is not None:
            results = projection.results
            _multiply(projection.matrix, time, projection.hidden, batches, results, 0, results.shape[1], False)
            simd.loop(*batches, 1, lambda b: simd.loop(0, outputs, LANES, lambda at: publish_projected(b, at)))

    @kernel
    def run_sequence(
        part: Part,
        walk: Walk,
        gates: Array,
        recurrent: Matrix | None,
        diagonal: Array | None,
        cell: Any,
        projection: Projection | None,
        state: Array,
        output: Array,
    ) -> None:
        batches = part.start * walk.block, min(part.stop * walk.block, state.shape[0])
        for time in range(walk.steps):
            step(walk, time, batches, gates, recurrent, diagonal, cell, projection, state, output)

    return run_sequence
