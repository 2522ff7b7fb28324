"""The tiled product's inner steps on NEON, which multiplies by a lane: one load of a row serves several steps."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from ...jit import LANES, Vector, cpu, neon, simd
from .arithmetic import BYTES, WIDENS_BYTES, Arithmetic, accumulate, as_weights, repeated

Sums: TypeAlias = list[list[Vector]]  # for each row, or pair of rows, and each vector of columns
Weights: TypeAlias = Callable[[int, int, int], Vector]  # loads a step's weights, from a vector and for a number of them


def _widens(arithmetic: Arithmetic) -> bool:
    return arithmetic == BYTES and WIDENS_BYTES


def joins_rows(arithmetic: Arithmetic, rows: int, fold: int) -> bool:
    """Whether a register holds two rows by two columns, for `smmla`. Its weights are those of a fold of two."""
    return neon.HAS_MATRIX_PRODUCT and arithmetic == BYTES and fold == 2 and rows > 1


def steps_per_load(arithmetic: Arithmetic, fold: int) -> int:
    step_bytes = fold * arithmetic.group * arithmetic.operand_bytes
    if _widens(arithmetic):
        return max(2, 8 // step_bytes)
    return max(1, cpu.VECTOR_BYTES // step_bytes)


def most_rows(arithmetic: Arithmetic, vectors: int, fold: int) -> int:
    """Each row keeps its operands in a register, beside its sums."""
    if joins_rows(arithmetic, 2, fold):
        return (cpu.REGISTERS - 3) // (vectors + 3) * 2
    spare = vectors + 5 if _widens(arithmetic) else 3
    return (cpu.REGISTERS - spare) // (vectors + 1)


def instructions(arithmetic: Arithmetic, rows: int, vectors: int, fold: int) -> tuple[float, float]:
    """Roughly, of a tile's step, and of its start and end."""
    sums, loads = rows * vectors, (rows + 3) / steps_per_load(arithmetic, fold) + vectors / 2
    once = 40.0 + 4 * rows + 6 * rows * math.ceil(vectors / fold)
    if joins_rows(arithmetic, rows, fold):
        return math.ceil(rows / 2) * (vectors + 1) + loads, once + sums / 2
    once += 1.5 * sums * (fold > 1)
    if _widens(arithmetic):
        return 1.5 * sums + rows + loads - vectors / 4, once
    return sums + rows * (fold == 2) + loads + vectors / 4 * (arithmetic.operand == "int16"), once


def start_joined(biases: Sequence[Vector], rows: int, vectors: int) -> Sums:
    first = [simd.shuffle(biases[at // 2], [2 * (at % 2), 2 * (at % 2) + 1] * 2) for at in range(vectors)]
    return [first] * ((rows + 1) // 2)


def rows_apart(sums: Sums, rows: int) -> Sums:
    def row_of(joined: list[Vector], side: int) -> list[Vector]:
        order = [2 * side + lane + part for part in (0, LANES) for lane in (0, 1)]
        return [simd.shuffle(a, order, b) for a, b in zip(joined[::2], [*joined[1::2], joined[-1]])]

    return [row_of(sums[row // 2], row % 2) for row in range(rows)]


def _add_joined(rows: Sequence[Vector], weights: Weights, step: int, sums: Sums) -> Sums:
    parts = [row[8 * step : 8 * step + 8] for row in rows]
    pairs = [simd.concatenate(*both) for both in zip(parts[::2], [*parts[1::2], parts[-1]])]
    columns = [weights(step, at, 1) for at in range(len(sums[0]))]
    return _by_columns(sums, lambda row, at, total: neon.matrix_product(total, pairs[row], columns[at]))


def _add_widened(rows: Sequence[Vector], weights: Weights, fold: int, steps: range, sums: Sums) -> Sums:
    """The products of two steps meet in int16, and only then go to int32; see `pairs_fit_int16`."""
    vectors, depth = len(sums[0]), 2 * fold
    columns = [[half for at in range(0, vectors, 2) for half in simd.split(weights(s, at, 2), 8)] for s in steps]
    updated = []
    for row, totals in zip(rows, sums):
        operands = [simd.split(repeated(row, 16, step * depth, depth), 8) for step in steps]

        def add(at: int, total: Vector, operands: list[list[Vector]] = operands) -> Vector:
            first, *rest = (neon.wide_product(a[at % 2], b[at]) for a, b in zip(operands, columns))
            return simd.opaque(total + neon.pair_sums(sum(rest, first)), in_order=True)

        updated.append([add(at, total) for at, total in enumerate(totals)])
    return updated


def _add_by_lane(
    arithmetic: Arithmetic, rows: Sequence[Vector], weights: Weights, fold: int, step: int, sums: Sums
) -> Sums:
    depth, size, vectors = fold * arithmetic.group, LANES * arithmetic.group, len(sums[0])
    together = 2 if arithmetic.operand == "int16" else 1  # `smlal2` takes the upper half of a register
    loaded = [as_weights(arithmetic, weights(step, at, together)) for at in range(0, vectors, together)]
    columns = [part for each in loaded for part in simd.split(each, size)]
    operands = [repeated(row, size, step * depth, depth) for row in rows]
    return _by_columns(sums, lambda row, at, total: accumulate(arithmetic, total, operands[row], columns[at]))


def _by_columns(sums: Sums, add: Callable[[int, int, Vector], Vector]) -> Sums:
    """In this order, few weights are in registers at once."""
    columns = [[add(row, at, total) for row, total in enumerate(column)] for at, column in enumerate(zip(*sums))]
    return [list(row) for row in zip(*columns)]


def add_steps(
    arithmetic: Arithmetic, fold: int, rows: Sequence[Vector], weights: Weights, count: int, ways: Sequence[Sums]
) -> list[Sums]:
    """`rows` hold the operands of `count` steps, which the sets of sums in `ways` take in turn."""
    ways = list(ways)
    if _widens(arithmetic):
        for turn, step in enumerate(range(0, count, 2)):
            steps = range(step, min(step + 2, count))
            ways[turn % len(ways)] = _add_widened(rows, weights, fold, steps, ways[turn % len(ways)])
        return ways
    for step in range(count):
        sums = ways[step % len(ways)]
        if joins_rows(arithmetic, len(rows), fold):
            ways[step % len(ways)] = _add_joined(rows, weights, step, sums)
        else:
            ways[step % len(ways)] = _add_by_lane(arithmetic, rows, weights, fold, step, sums)
    return ways
