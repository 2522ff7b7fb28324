"""From sums in registers to stored outputs: rescaling, the residual, the activation, narrowing."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...jit import LANES, Vector, cpu, integer_simd, neon, simd
from ..maths import fixed_point
from .arithmetic import BYTE_OFFSET


class Epilogue(NamedTuple):
    """The compile-time half. The run-time half is `Terms`, whose absent members are None."""

    # "none"; "hybrid" (to float, by row and column); "float" or NEON's "fraction" (fast, within a step); or one of
    # LiteRT's exact forms: "fixed", "wide" (fixed point on 64-bit sums) and "double".
    rescale: str = "none"
    activation: Callable[..., Any] | None = None  # an inline function of a float vector, after the clamp
    gates: bool = False  # the residual multiplies the result instead


class Terms(NamedTuple):
    bias: Any  # by column, in the type of the sums; for "hybrid" it is added after scaling
    scales: Any = None  # by column: floats, or fixed-point multipliers
    shifts: Any = None
    zero_point: Any = None
    low: Any = None
    high: Any = None
    row_excess: Any = None  # by row: what a zero point in the weights added to each sum
    row_scales: Any = None  # "hybrid": one for every `rows_per_scale` rows
    rows_per_scale: Any = None  # None means 1
    row_zero_points: Any = None  # "hybrid" on bytes: each adds itself times a column's sum of weights
    weight_sums: Any = None
    residual: Any = None  # added before the clamp; its missing columns count as zero
    residual_stride: Any = None
    residual_columns: Any = None
    slopes: Any = None  # by column, for negative values


def starting_sums(epilogue: Epilogue, terms: Any, column: Vector, total: str, lanes: int) -> Vector:
    if epilogue.rescale == "hybrid":
        return simd.splat(0, total, lanes)
    return simd.load(terms.bias, column, lanes).astype(total)


def _floats(epilogue: Epilogue, terms: Any, sums: Vector, row: Vector, column: Vector) -> Vector:
    def by_column(array: Any) -> Vector:
        return simd.load(array, column, sums.lanes)

    if epilogue.rescale == "hybrid":
        entry = row if terms.rows_per_scale is None else row // terms.rows_per_scale
        if terms.weight_sums is not None:
            sums -= by_column(terms.weight_sums) * (terms.row_zero_points[entry].astype(np.int32) + BYTE_OFFSET)
        scales = terms.row_scales[entry] if terms.scales is None else by_column(terms.scales) * terms.row_scales[entry]
        sums = simd.fma(sums.astype(np.float32), scales, by_column(terms.bias))
    if terms.residual is not None:
        present = terms.residual_columns - column
        at = row * terms.residual_stride + simd.minimum(column, terms.residual_columns)
        residual = simd.load_first(terms.residual, at, present, 0, sums.lanes)
        sums = sums if epilogue.gates else sums + residual
    if terms.low is not None:
        sums = simd.clamp(sums, terms.low, terms.high)
    if terms.slopes is not None:
        sums = simd.where(sums < 0, sums * by_column(terms.slopes), sums)
    sums = epilogue.activation(sums) if epilogue.activation else sums
    return sums * residual if epilogue.gates else sums


def _integers(epilogue: Epilogue, terms: Any, sums: Vector, row: Vector, column: Vector) -> Any:
    """The output in int32, not yet clamped."""
    if terms.row_excess is not None:
        sums -= terms.row_excess[row]
    if epilogue.rescale == "none":
        return sums
    scales = simd.load(terms.scales, column, sums.lanes)
    if epilogue.rescale == "float":
        return simd.round_to_int32(simd.fma(sums.astype(np.float32), scales, terms.zero_point))
    if epilogue.rescale == "fraction":  # its zero point is added as it narrows, to twice the lanes at once
        return neon.times_fraction(sums.astype(np.int32), scales)
    if epilogue.rescale == "double":
        scaled = simd.round_away(simd.clamp(sums.astype(np.float64) * scales, -(2.0**30), 2.0**30)).astype(np.int32)
    else:
        rescale, dtype = (
            (fixed_point.rescale, "int32") if epilogue.rescale == "fixed" else (fixed_point.rescale_wide, "int64")
        )
        scaled = rescale(sums.astype(dtype), scales, simd.load(terms.shifts, column, sums.lanes))
    return scaled + terms.zero_point


def _narrow(epilogue: Epilogue, vectors: Sequence[Vector], terms: Any, dtype: np.dtype[Any]) -> Vector:
    """Clamp up to four int32 vectors, and join them in the output's type."""
    offset = terms.zero_point if epilogue.rescale == "fraction" else None
    is_worth_packing = vectors[0].lanes == LANES and (len(vectors) > 1 or cpu.NEON)
    if dtype.itemsize > 1 or not (integer_simd.HAS_PACKS and is_worth_packing):
        assert offset is None
        return simd.concatenate(*(simd.clamp(each, terms.low, terms.high).astype(dtype) for each in vectors))
    packed = integer_simd.saturated_bytes(([*vectors] * 4)[:4], dtype, offset)
    return simd.clamp(packed, terms.low, terms.high)[: len(vectors) * LANES]


def store_tile(
    epilogue: Epilogue,
    terms: Any,
    sums: Sequence[Sequence[Vector]],
    rows: Sequence[Vector],
    column: Vector,
    count: Vector,
    out: Any,
    places: Sequence[Vector],
) -> None:
    """Store `count` columns of each row of sums at its place. Only a row's last vector may be partly used."""
    lanes, width = sums[0][0].lanes, len(sums[0])
    convert = _floats if out.dtype.kind == "f" else _integers
    narrows = out.dtype.kind != "f" and epilogue.rescale != "none"

    def store(whole: bool) -> None:
        def put(at: int, place: Vector, value: Vector) -> None:
            if whole or at + value.lanes < width * lanes:
                simd.store(out, place + at, value)
            else:
                simd.store_partial(out, place + at, value, count - at)

        together = max(1, 4 // width) if narrows else 1
        for first in range(0, len(sums), together):
            results = values[first : first + together]
            if not narrows:
                for at, value in enumerate(results[0]):
                    put(at * lanes, places[first], value)
            elif together == 1:
                for at in range(0, width, 4):
                    put(at * lanes, places[first], _narrow(epilogue, results[0][at : at + 4], terms, out.dtype))
            else:
                joined = _narrow(epilogue, [value for result in results for value in result], terms, out.dtype)
                for place, value in zip(places[first:], simd.split(joined, width * lanes)):
                    put(0, place, value)

    # Every load comes before the first store, so that LLVM shares the loads among the rows.
    values = [
        [convert(epilogue, terms, each, row, column + at * lanes) for at, each in enumerate(vectors)]
        for row, vectors in zip(rows, sums)
    ]
    simd.branch(count >= width * lanes, lambda: store(True), lambda: store(False))
