"""A mixture of experts: tokens are sorted by expert, and each expert's tokens go through its weights together.

A route is one choice of an expert by one token. Routes are numbered in the order of the tokens.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...jit import LANES, Array, Kernel, Part, Vector, cpu, inline, kernel, simd
from ..elementwise.loops import Formula

VECTORS = 4
WIDTH = VECTORS * LANES  # the columns of a panel
_HEIGHTS = (6 if cpu.REGISTERS > 16 else 3), 2, 1


class Matrices(NamedTuple):
    """One for each expert. In uint8, a byte holds the int4 weights of two columns that are half a panel apart."""

    weights: Any  # [expert, panel, depth, column]
    scales: Any  # [expert, panel, group, column], or None
    bounds: Any  # along the depth: where each group starts, and where the last ends
    panels: int
    columns: int  # of the result


class Routes(NamedTuple):
    starts: Any  # where each expert's routes start in `order`, and where the last one's end
    order: Any
    each: int  # how many a token has


@kernel
def sort_routes(choices: Array, starts: Array, order: Array) -> None:
    """A counting sort. A negative choice counts from the last expert."""
    experts = starts.size - 1
    for expert in range(starts.size):
        starts[expert] = 0
    for route in range(choices.size):
        if not -experts <= choices[route] < experts:
            raise ValueError("an expert index is out of range")
        starts[choices[route] + experts * (choices[route] < 0)] += 1
    for expert in range(experts):
        starts[expert + 1] += starts[expert]
    for route in range(choices.size - 1, -1, -1):
        expert = choices[route] + experts * (choices[route] < 0)
        starts[expert] -= 1
        order[starts[expert]] = route


def _step_weights(weights: Any, step: Vector) -> list[Vector]:
    if weights.dtype != np.uint8:
        return [simd.load(weights, step * WIDTH + at).astype(np.float32) for at in range(0, WIDTH, LANES)]
    pairs = [simd.load(weights, step * (WIDTH // 2) + at) for at in range(0, WIDTH // 2, LANES)]
    pairs = [pair.view(np.int8).astype(np.int32) for pair in pairs]
    return [half.astype(np.float32) for half in (*(p << 28 >> 28 for p in pairs), *(p >> 4 for p in pairs))]


def _sums(x: Any, rows: Sequence[Vector], matrices: Matrices, panel: Vector) -> list[list[Vector]]:
    """Some rows of `x` times one panel, counted through all the experts."""
    bounds, groups = matrices.bounds, matrices.bounds.size - 1
    depth, zeros = bounds[groups], [[simd.splat(0, np.float32)] * VECTORS] * len(rows)
    lines = [simd.window(x, row * depth, depth) for row in rows]

    def add_step(at: Vector, sums: list[list[Vector]]) -> list[list[Vector]]:
        weights = _step_weights(matrices.weights, panel * depth + at)
        return [[simd.fma(w, line[at], total) for w, total in zip(weights, row)] for line, row in zip(lines, sums)]

    def add_group(group: Vector, totals: list[list[Vector]]) -> list[list[Vector]]:
        sums = simd.loop(bounds[group], bounds[group + 1], 1, add_step, zeros, at_least_once=True)
        scales = [simd.load(matrices.scales, (panel * groups + group) * WIDTH + at) for at in range(0, WIDTH, LANES)]
        return [[simd.fma(*each) for each in zip(row, scales, before)] for row, before in zip(sums, totals)]

    if matrices.scales is None:
        return simd.loop(0, depth, 1, add_step, zeros, at_least_once=True)
    return simd.loop(0, groups, 1, add_group, zeros, at_least_once=True)


def _each_tile(part: Any, starts: Any, tile: Callable[[Vector, Vector, list[Vector]], None]) -> None:
    """Calls `tile(expert, panel, places in the order)` for the part's panels."""

    def one_panel(expert: Vector, panel: Vector) -> None:
        first, stop = starts[expert], starts[expert + 1]
        for height in _HEIGHTS:

            def rows_from(at: Vector, height: int = height) -> None:
                tile(expert, panel, [at + row for row in range(height)])

            simd.loop(first, stop - height + 1, height, rows_from)
            first = stop - (stop - first) % height

    def one_expert(expert: Vector) -> None:
        with simd.when(starts[expert] < starts[expert + 1]):
            simd.loop(part.start, part.stop, 1, lambda panel: one_panel(expert, panel))

    simd.loop(0, starts.size - 1, 1, one_expert)


@functools.cache
def gate_kernel(activation: Formula) -> Kernel:
    """The first half of a panel has gates, and the second half what they multiply. A work item is a panel."""

    @inline
    def gate_panels(part: Any, x: Any, matrices: Any, routes: Any, hidden: Any) -> None:
        def tile(expert: Vector, panel: Vector, places: list[Vector]) -> None:
            tokens = [routes.order[place] // routes.each for place in places]
            for place, sums in zip(places, _sums(x, tokens, matrices, expert * matrices.panels + panel)):
                for at, (gates, values) in enumerate(zip(sums, sums[VECTORS // 2 :])):
                    column = panel * (WIDTH // 2) + at * LANES
                    gated = activation(gates) * values
                    simd.store_first(hidden, place * matrices.columns + column, gated, matrices.columns - column)

        _each_tile(part, routes.starts, tile)

    @kernel
    def gate(part: Part, x: Array, matrices: Matrices, routes: Routes, hidden: Array) -> None:
        gate_panels(part, x, matrices, routes, hidden)

    return gate


@inline
def _combine_panels(part: Any, hidden: Any, matrices: Any, routes: Any, shares: Any, gains: Any, out: Any) -> None:
    def tile(expert: Vector, panel: Vector, places: list[Vector]) -> None:
        for place, sums in zip(places, _sums(hidden, places, matrices, expert * matrices.panels + panel)):
            route = routes.order[place]
            share, start = shares[route] * gains[expert], route // routes.each * matrices.columns + panel * WIDTH
            for at, each in zip(range(0, WIDTH, LANES), sums):
                total = simd.fma(each, share, simd.load(out, start + at))
                simd.store_first(out, start + at, total, matrices.columns - panel * WIDTH - at)

    _each_tile(part, routes.starts, tile)


@kernel
def combine(
    part: Part, hidden: Array, matrices: Matrices, routes: Routes, shares: Array, gains: Array, out: Array
) -> None:
    """Adds each route's result, times its share and its expert's gain, to its token. A work item is a panel."""
    _combine_panels(part, hidden, matrices, routes, shares, gains, out)
