"""A mixture of experts: tokens are sorted by expert, and each expert's tokens go through its weights together.

A route is one choice of an expert by one token. Routes are numbered in the order of the tokens.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...jit import LANES, Array, Kernel, Part, Vector, inline, kernel, simd
from ..elementwise.loops import Formula

WIDTH = 2 * LANES  # the columns of a panel
PANELS_AN_ITEM = 2  # of the work range
_TILES = (6, 1), (2, 2), (1, 2)  # rows and panels. A short tile takes two, so that it does not wait on its own sums.


class Matrices(NamedTuple):
    """One for each expert. In uint8, a byte holds the int4 weights of two columns that are half a panel apart."""

    weights: Any  # [expert, panel, depth, column]
    scales: Any  # [expert, panel, group, column], or None
    bounds: Any  # along the depth: where each group starts, and where the last ends
    panels: int  # of one expert: whole work items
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
        return [simd.load(weights, step * WIDTH + at).astype(np.float32) for at in (0, LANES)]
    pairs = simd.load(weights, step * LANES).view(np.int8).astype(np.int32)
    return [half.astype(np.float32) for half in (pairs << 28 >> 28, pairs >> 4)]


def _sums(x: Any, rows: Sequence[Vector], matrices: Matrices, panels: Sequence[Vector]) -> list[list[Vector]]:
    """Some rows of `x` times some panels, which are counted through all the experts."""
    bounds, groups = matrices.bounds, matrices.bounds.size - 1
    depth, zeros = bounds[groups], [[simd.splat(0, np.float32)] * 2 * len(panels)] * len(rows)
    lines = [simd.window(x, row * depth, depth) for row in rows]

    def add_step(at: Vector, sums: list[list[Vector]]) -> list[list[Vector]]:
        weights = [each for panel in panels for each in _step_weights(matrices.weights, panel * depth + at)]
        return [[simd.fma(w, line[at], total) for w, total in zip(weights, row)] for line, row in zip(lines, sums)]

    def add_group(group: Vector, totals: list[list[Vector]]) -> list[list[Vector]]:
        sums = simd.loop(bounds[group], bounds[group + 1], 1, add_step, zeros, at_least_once=True)
        scales = [each for panel in panels for each in _step_weights(matrices.scales, panel * groups + group)]
        return [[simd.fma(*each) for each in zip(row, scales, before)] for row, before in zip(sums, totals)]

    if matrices.scales is None:
        return simd.loop(0, depth, 1, add_step, zeros, at_least_once=True)
    return simd.loop(0, groups, 1, add_group, zeros, at_least_once=True)


def _multiply(
    part: Any, x: Any, matrices: Matrices, starts: Any, row_of: Callable[[Vector], Vector], store: Callable[..., None]
) -> None:
    """Calls `store(expert, place, panel, two vectors of sums)` for each place in the order of the routes."""

    def tile(height: int, count: int, expert: Vector, first: Vector, panel: Vector) -> None:
        places, panels = [first + row for row in range(height)], [panel + at for at in range(count)]
        sums = _sums(x, [*map(row_of, places)], matrices, [expert * matrices.panels + each for each in panels])
        for place, row in zip(places, sums):
            for at, each in enumerate(panels):
                store(expert, place, each, row[2 * at : 2 * at + 2])

    def tiles(height: int, count: int, expert: Vector, item: Vector, first: Vector) -> Vector:
        def down(panel: Vector) -> None:
            simd.loop(first, stop - height + 1, height, lambda at: tile(height, count, expert, at, panel))

        stop: Vector = starts[expert + 1]
        simd.loop(item * PANELS_AN_ITEM, (item + 1) * PANELS_AN_ITEM, count, down)
        return stop - (stop - first) % height

    def one_item(expert: Vector, item: Vector) -> None:
        first = starts[expert]
        for height, count in _TILES:
            first = tiles(height, count, expert, item, first)

    def one_expert(expert: Vector) -> None:
        with simd.when(starts[expert] < starts[expert + 1]):
            simd.loop(part.start, part.stop, 1, lambda item: one_item(expert, item))

    simd.loop(0, starts.size - 1, 1, one_expert)


@functools.cache
def gate_kernel(activation: Formula) -> Kernel:
    """The first half of a panel has gates, and the second half what they multiply."""

    @inline
    def gate_panels(part: Any, x: Any, matrices: Any, routes: Any, hidden: Any) -> None:
        def store(_: Vector, place: Vector, panel: Vector, sums: list[Vector]) -> None:
            gated, column = activation(sums[0]) * sums[1], panel * LANES
            simd.store_first(hidden, place * matrices.columns + column, gated, matrices.columns - column)

        _multiply(part, x, matrices, routes.starts, lambda place: routes.order[place] // routes.each, store)

    @kernel
    def gate(part: Part, x: Array, matrices: Matrices, routes: Routes, hidden: Array) -> None:
        gate_panels(part, x, matrices, routes, hidden)

    return gate


@inline
def _combine_panels(part: Any, hidden: Any, matrices: Any, routes: Any, shares: Any, gains: Any, out: Any) -> None:
    def store(expert: Vector, place: Vector, panel: Vector, sums: list[Vector]) -> None:
        route = routes.order[place]
        share, start = shares[route] * gains[expert], route // routes.each * matrices.columns
        for column, each in zip((panel * WIDTH, panel * WIDTH + LANES), sums):
            total = simd.fma(each, share, simd.load(out, start + column))
            simd.store_first(out, start + column, total, matrices.columns - column)

    _multiply(part, hidden, matrices, routes.starts, lambda place: place, store)


@kernel
def combine(
    part: Part, hidden: Array, matrices: Matrices, routes: Routes, shares: Array, gains: Array, out: Array
) -> None:
    """Adds each route's result, times its share and its expert's gain, to its token."""
    _combine_panels(part, hidden, matrices, routes, shares, gains, out)
