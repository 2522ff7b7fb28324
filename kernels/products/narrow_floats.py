"""The dense product of float rows with int8, int4 or int2 weights, as if those were dequantized first.

A few rows decode the weights in registers. Many rows share one panel of floats, which stays in cache.
"""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...jit import Kernel, Vector, cpu, inline, simd
from .arithmetic import FLOAT32
from .epilogue import Epilogue
from .matrix import Tile, sum_tile
from .narrow_layout import VECTORS, WIDTH, Format
from .narrow_tiles import COLUMNS, SPAN, Sums, block_scales, each_panel, spanned, store_sums, walking

TALL = 8 if cpu.REGISTERS == 32 else 6
_FEW = 4


def _levels(form: Format, weights: Any, places: list[Vector], zero_points: list[Vector]) -> Iterator[list[Vector]]:
    """For each value of a word, a vector for each place."""
    words = [(simd.load(weights, place) ^ form.signs).view(np.int32) for place in places]
    for stop in range(form.bits, 33, form.bits):
        levels = [((word << 32 - stop) >> 32 - form.bits).astype(np.float32) for word in words]
        yield [level - zero for level, zero in zip(levels, zero_points)] if zero_points else levels


def _rows_from(first: Vector, count: int, stop: Vector) -> list[Vector]:
    """A short tile repeats its last row."""
    return [simd.minimum(first + row, stop - 1) for row in range(count)]


@functools.cache
def product(form: Format, epilogue: Epilogue) -> Kernel:
    per_word = 32 // form.bits

    def each_block(weights: Any, shape: Any, starts: list[Vector], add_block: Any, carry: Any) -> Any:
        """`add_block(each_word, scales, carry)`, where `each_word(add, carry)` calls `add(at, levels, carry)`."""
        words = shape.block // per_word

        def block(index: Vector, carry: Any) -> Any:
            firsts = [start + index * (words * WIDTH + form.block_words(0)) for start in starts]
            scales, zero_points = block_scales(form, weights, [first + words * WIDTH for first in firsts])

            def each_word(add: Any, carry: Any) -> Any:
                def word(number: Vector, carry: Any) -> Any:
                    places = [first + number * WIDTH + column for first in firsts for column in COLUMNS]
                    for at, levels in enumerate(_levels(form, weights, places, zero_points)):
                        carry = add(index * shape.block + number * per_word + at, levels, carry)
                    return carry

                return simd.loop(0, words, 1, word, carry, at_least_once=True)

            return add_block(each_word, scales, carry)

        return simd.loop(0, shape.blocks, 1, block, carry, at_least_once=True)

    def biases(terms: Any, shape: Any, columns: list[Vector]) -> list[Vector]:
        return [simd.load(terms.bias, simd.minimum(column, shape.columns)) for column in columns]

    def in_registers(x: Any, weights: Any, out: Any, shape: Any, terms: Any, panel: Any, span: int, rows: Any) -> None:
        columns, starts = spanned(panel, shape, span)

        def add(at: Vector, levels: list[Vector], totals: Sums) -> Sums:
            inputs = [x[row * shape.depth + at] for row in rows]
            return [[simd.fma(a, each, b) for a, b in zip(levels, own)] for each, own in zip(inputs, totals)]

        def add_block(each_word: Any, scales: list[Vector], sums: Sums) -> Sums:
            totals = each_word(add, [[simd.splat(0, np.float32)] * len(columns)] * len(rows))
            return [list(map(simd.fma, own, scales, before)) for own, before in zip(totals, sums)]

        sums = each_block(weights, shape, starts, add_block, [biases(terms, shape, columns)] * len(rows))
        store_sums(epilogue, terms, sums, rows, columns, shape, out)

    def in_memory(x: Any, weights: Any, out: Any, shape: Any, terms: Any, panel: Any, decoded: Any, rows: Any) -> None:
        columns, starts = spanned(panel, shape, 1)

        def decode_block(each_word: Any, scales: list[Vector], nothing: Any) -> Any:
            def put(at: Vector, levels: list[Vector], nothing: Any) -> Any:
                for column, level, scale in zip(COLUMNS, levels, scales):
                    simd.store(decoded, at * WIDTH + column, level * scale)
                return nothing

            return each_word(put, nothing)

        def whole_row(add_run: Any, carry: Any) -> Any:
            return add_run(0, shape.depth, carry)

        def tile(first: Vector) -> None:
            own, start = _rows_from(first, TALL, rows[1]), functools.partial(biases, terms, shape, columns)
            lines = [simd.window(x, row * shape.depth, shape.depth) for row in own]
            sums = sum_tile(FLOAT32, Tile(TALL, VECTORS), lines, whole_row, decoded, simd.constant(0, np.int64), start)
            store_sums(epilogue, terms, sums, own, columns, shape, out)

        each_block(weights, shape, starts, decode_block, ())
        simd.loop(rows[0], rows[1], TALL, tile)

    @inline
    def multiply_rows(
        x: Any, weights: Any, scratch: Any, out: Any, shape: Any, terms: Any, group: Any, rows: Any, worker: Any
    ) -> None:
        (start, stop), operands, size = rows, (x, weights, out, shape, terms), shape.depth * WIDTH

        def few_rows(panel: Vector, first: Vector) -> None:
            in_registers(*operands, panel, 1, _rows_from(first, _FEW, stop))

        def multiply_panel(panel: Vector) -> None:
            """The two ways round differently, so all the rows of a product go the same one."""
            simd.branch(
                shape.rows < TALL,
                lambda: simd.loop(start, stop, _FEW, functools.partial(few_rows, panel)),
                lambda: in_memory(*operands, panel, simd.window(scratch, worker * size, size), rows),
            )

        simd.branch(
            shape.rows == 1,
            lambda: in_registers(*operands, group, SPAN, [start]),
            lambda: each_panel(group, shape, multiply_panel),
        )

    return walking(multiply_rows)
