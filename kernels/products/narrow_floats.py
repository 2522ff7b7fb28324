"""The dense product of float rows with int8, int4 or int2 weights, as if those were dequantized first.

A lone row decodes the weights in registers. Many rows share one panel of floats, which stays in cache.
"""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...jit import LANES, Kernel, Vector, cpu, inline, simd
from .arithmetic import FLOAT32
from .epilogue import Epilogue
from .matrix import Tile, sum_tile
from .narrow_layout import VECTORS, WIDTH, Format
from .narrow_tiles import COLUMNS, SPAN, block_scales, spanned, store_sums, walking

TALL = 8 if cpu.REGISTERS == 32 else 6


def _levels(form: Format, weights: Any, places: list[Vector], zero_points: list[Vector]) -> Iterator[list[Vector]]:
    """For each value of a word, a vector for each place."""
    words = [(simd.load(weights, place) ^ form.signs).view(np.int32) for place in places]
    for stop in range(form.bits, 33, form.bits):
        levels = [((word << 32 - stop) >> 32 - form.bits).astype(np.float32) for word in words]
        yield [level - zero for level, zero in zip(levels, zero_points)] if zero_points else levels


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

    @inline
    def single_row(x: Any, weights: Any, _: Any, out: Any, shape: Any, terms: Any, group: Any, row: Any) -> None:
        columns, starts = spanned(group, shape, SPAN)

        def add(at: Vector, levels: list[Vector], totals: list[Vector]) -> list[Vector]:
            return [simd.fma(level, x[row * shape.depth + at], total) for level, total in zip(levels, totals)]

        def add_block(each_word: Any, scales: list[Vector], sums: list[Vector]) -> list[Vector]:
            return list(map(simd.fma, each_word(add, [simd.splat(0, np.float32)] * len(sums)), scales, sums))

        sums = each_block(weights, shape, starts, add_block, biases(terms, shape, columns))
        store_sums(epilogue, terms, [sums], row, columns, shape, out)

    @inline
    def tall_tiles(
        x: Any, weights: Any, decoded: Any, out: Any, shape: Any, terms: Any, panel: Any, rows: Any, worker: Any
    ) -> None:
        (columns, starts), own = spanned(panel, shape, 1), worker * shape.depth * WIDTH

        def decode_block(each_word: Any, scales: list[Vector], nothing: Any) -> Any:
            def put(at: Vector, levels: list[Vector], nothing: Any) -> Any:
                for vector, (level, scale) in enumerate(zip(levels, scales)):
                    simd.store(decoded, own + at * WIDTH + vector * LANES, level * scale)
                return nothing

            return each_word(put, nothing)

        def tile(first: Vector) -> None:
            lines = [simd.window(x, (first + row) * shape.depth, shape.depth) for row in range(TALL)]
            sums = sum_tile(
                FLOAT32,
                Tile(TALL, VECTORS),
                lines,
                lambda add_run, carry: add_run(0, shape.depth, carry),
                decoded,
                own,
                lambda: biases(terms, shape, columns),
            )
            store_sums(epilogue, terms, sums, first, columns, shape, out)

        each_block(weights, shape, starts, decode_block, ())
        simd.loop(rows[0], rows[1], TALL, tile)

    return walking(TALL, tall_tiles, single_row)
