"""The two integer arithmetics of an LSTM. Gates are int16 values with 3 integer bits, held as int32."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...jit import LANES, Array, Vector, kernel, padded_zeros, simd
from ..maths.fixed_point import rescale, rounding_shift_right
from ..maths.fixed_point_math import inverse_root
from . import fixed_math
from .fixed_math import ONE, SHORTS
from .lstm import CELL, FORGET, INPUT, Arithmetic, LstmCell, rewrite_gate, total_of


class GateScaling(NamedTuple):
    """One entry for each gate."""

    multipliers: Array
    shifts: Array


class NormScaling(NamedTuple):
    multipliers: Array
    shifts: Array
    least_variances: Array


class HiddenScaling(NamedTuple):
    multiplier: np.int32
    shift: np.int32
    zero_point: int


def _product(left: Vector, right: Vector) -> Vector:
    return left.astype(np.int32) * right.astype(np.int32)


def _short(values: Vector) -> Vector:
    return simd.clamp(values, -ONE - 1, ONE)


def _mixed(memory: Vector, memory_bits: int, forget: Vector, admit: Vector, candidate: Vector) -> Vector:
    kept = rounding_shift_right(_product(forget, memory), 15)
    added = rounding_shift_right(_product(admit, candidate), 15 + memory_bits)
    return simd.saturating_add(kept.astype(np.int16), added.astype(np.int16))


# 8x8 to 16 bits


def _add_peephole(scaling: GateScaling, gate: Vector, memory: Vector, weights: Vector, sums: Vector) -> Vector:
    return _short(sums + rescale(_product(memory, weights), scaling.multipliers[gate], scaling.shifts[gate]))


def _normalize(cell: LstmCell, gate: Vector, gates: Array, start: Vector) -> None:
    assert cell.norm is not None
    cells, (multiplier, shift, least_variance) = cell.memory.shape[1], (table[gate] for table in cell.norm.scaling)
    mean = total_of(gates, start, cells, lambda x: x, np.int64) * 1024 // cells
    squares = total_of(gates, start, cells, lambda x: x * x, np.int64)
    variance = ((squares * (2**20 // cells) - mean * mean) // 2**20).astype(np.int32)
    inverse = inverse_root(simd.where(variance < 1, least_variance, variance).astype(np.int64))

    def normalized(values: Vector, weights: Vector, bias: Vector) -> Vector:
        weighted = rescale(values * 1024 - mean, *inverse) * weights.astype(np.int32) + bias
        return _short(rescale(rounding_shift_right(weighted, 10), multiplier, shift))

    rewrite_gate(cell, gate, gates, start, normalized)


@functools.cache
def fixed_point(memory_bits: int) -> Arithmetic:
    """For a memory with so many integer bits. The cell's settings are a `HiddenScaling`."""

    def remember(cell: LstmCell, read: Callable[[int], Vector], memory: Vector) -> Vector:
        forget = fixed_math.sigmoid(read(FORGET).astype(np.int16))
        admit = simd.branch(
            cell.gates > INPUT, lambda: fixed_math.sigmoid(read(INPUT).astype(np.int16)), lambda: ONE - forget
        )
        return _mixed(memory, memory_bits, forget, admit, fixed_math.tanh(read(CELL).astype(np.int16)))

    def reveal(cell: LstmCell, gate: Vector, memory: Vector) -> Vector:
        multiplier, shift, zero_point = cell.settings
        squashed = fixed_math.tanh(memory.astype(np.int16), memory_bits)
        hidden = rescale(_product(fixed_math.sigmoid(gate.astype(np.int16)), squashed), multiplier, shift)
        return simd.saturate(hidden + zero_point, np.int8)

    return Arithmetic(SHORTS, _add_peephole, _normalize, remember, reveal)


# 8x8 to 8 bits, which normalizes and squashes in float32


class Tables(NamedTuple):
    """Indexed by an int16 plus 2^15."""

    sigmoid: Array
    tanh: Array
    memory_tanh: Array


@kernel
def _fill_tables(tables: Tables) -> None:
    one, scale = np.float32(1), np.float32(2**15)
    for at in range(2**16):
        x = np.float32((at - 2**15) / 2**12)
        tables.sigmoid[at] = simd.saturate(one / (one + simd.libm("exp", -x)) * scale, np.int16)
        tables.tanh[at] = simd.saturate(simd.libm("tanh", x) * scale, np.int16)
        tables.memory_tanh[at] = simd.saturate(simd.libm("tanh", x / np.float32(8)) * scale, np.int16)


@functools.cache
def squashing_tables() -> Tables:
    """They come from the C library, as LiteRT's values do: the last bit of a float can show after truncation."""
    tables = Tables(*(padded_zeros(2**16, np.int16) for _ in Tables._fields))
    _fill_tables(tables)
    return tables


def _look_up(table: Array, values: Vector) -> Vector:
    return simd.gather(table, values.astype(np.int16).astype(np.int32) + 2**15)


def _normalize_in_float(cell: LstmCell, gate: Vector, gates: Array, start: Vector) -> None:
    assert cell.norm is not None
    cells: Vector = cell.memory.shape[1]
    scale, count = cell.norm.scaling[gate], cells.astype(np.float32)

    def add(at: Vector, totals: tuple[Vector, Vector]) -> tuple[Vector, Vector]:
        value = gates[start + at].astype(np.float32)
        return totals[0] + value, totals[1] + value * value

    # One at a time, as the order of these sums shows in the result.
    total, squares = simd.loop(0, cells, 1, add, (simd.constant(0, np.float32), simd.constant(0, np.float32)))
    mean = total / count
    variance = squares / count - mean * mean
    inverse = 1 / simd.sqrt(simd.where(variance == 0, 1e-8, variance))

    def normalized(*operands: Vector) -> Vector:
        values, weights, bias = (operand.astype(np.float32) for operand in operands)
        real = (values - mean) * inverse * weights * scale + bias * (scale / 1024)
        return simd.saturate(simd.round_away(real * 4096), np.int16).astype(np.int32)

    rewrite_gate(cell, gate, gates, start, normalized)


def _remember_by_table(cell: LstmCell, read: Callable[[int], Vector], memory: Vector) -> Vector:
    forget = _look_up(cell.settings.sigmoid, read(FORGET))
    return _mixed(memory, 0, forget, ONE - forget, _look_up(cell.settings.tanh, read(CELL)))


def _reveal_by_table(cell: LstmCell, gate: Vector, memory: Vector) -> Vector:
    product = _product(_look_up(cell.settings.sigmoid, gate), _look_up(cell.settings.memory_tanh, memory))
    return rounding_shift_right(product, 15).astype(np.int16)


BY_TABLE = Arithmetic(LANES, _add_peephole, _normalize_in_float, _remember_by_table, _reveal_by_table)
