"""The dense product of rows of bytes with int4 or int2 weights, which are unpacked in registers.

A field is the level plus `middle`, as x86 multiplies unsigned by signed bytes. The sums of a block start from what
takes that off again. They are exact, and then each block is scaled and added in float32.
"""

import functools
import math
from typing import Any

import numpy as np

from ...jit import LANES, Kernel, Scalar, Vector, cpu, inline, integer_simd, simd
from ...jit.trace import call_function
from .arithmetic import repeated
from .epilogue import Epilogue
from .narrow_layout import WIDTH, Format
from .narrow_tiles import COLUMNS, SPAN, Sums, block_scales, each_panel, spanned, store_sums, walking

_HAS_DOT = integer_simd.HAS_BYTE_DOT
TALL = 8 if cpu.REGISTERS == 32 and cpu.X86 else 6 if cpu.NEON and _HAS_DOT else 4 if cpu.AVX2 or cpu.NEON else 2


def _multiply_add(partial: Vector, fields: Vector, levels: Vector) -> Vector:
    """With no dot instruction a chunk is summed in int16, which takes half the work of int8 weights."""
    if _HAS_DOT:
        operands = (levels, fields.view(np.int8)) if cpu.NEON else (fields, levels)
        return integer_simd.dot_bytes(partial, *operands)
    if not cpu.AVX2:
        return partial + fields.view(np.int8).astype(np.int16) * levels.astype(np.int16)
    name = "llvm.x86.avx512.pmaddubs.w.512" if cpu.AVX512 else "llvm.x86.avx2.pmadd.ub.sw"
    return partial + partial.like(call_function(name, partial.ir.type, fields.ir, levels.ir))


def _widened(total: Vector, partial: Vector) -> Vector:
    if not cpu.AVX2:
        partial = partial[0::2] + partial[1::2]
    return integer_simd.dot_pairs(total, partial, simd.splat(1, np.int16, 2 * LANES))


def _add_words(bits: int, words: int, lines: Any, at: Vector, weights: Any, places: list[Vector], totals: Sums) -> Sums:
    fields = 8 // bits
    together = math.gcd(words, 4 // fields) if cpu.NEON else 1  # NEON multiplies by a lane of one load

    def add_words(first: Any, partials: Sums) -> Sums:
        start, steps = at + 4 * fields * first, together * fields
        loaded = [simd.opaque(simd.load(line, start, 4 * steps)) for line in lines] if cpu.NEON else []
        for step in range(steps):
            word, field = divmod(step, fields)
            held = [simd.load(weights, place + (first + word) * WIDTH).view(np.uint8) for place in places]
            columns = [(each >> field * bits) & (1 << bits) - 1 for each in held]
            if cpu.NEON:
                levels = [repeated(row, 4 * LANES, 4 * step, 4) for row in loaded]
            else:
                levels = [repeated(simd.load(line, start + 4 * step, 4), 4 * LANES) for line in lines]
            partials = [
                [_multiply_add(partial, each, operand) for partial, each in zip(row, columns)]
                for row, operand in zip(partials, levels)
            ]
        return partials

    if _HAS_DOT:
        return simd.loop(0, words, together, add_words, totals, at_least_once=True)
    zeros = [[simd.splat(0, np.int16, (2 if cpu.AVX2 else 4) * LANES)] * len(places)] * len(lines)
    # Unrolled, LLVM would put the multiplications first and run out of registers.
    partials = simd.loop(0, words, together, add_words, zeros, at_least_once=True)
    return [list(map(_widened, *rows)) for rows in zip(totals, partials)]


def _tile(form: Format, chunk: int, is_one_chunk: bool, epilogue: Epilogue, height: int, span: int) -> Any:
    words = chunk * form.bits // 32

    def compute_tile(
        x: Any, weights: Any, weight_sums: Any, out: Any, shape: Any, terms: Any, panel: Scalar, first: Scalar
    ) -> None:
        rows, (columns, starts) = [first + row for row in range(height)], spanned(panel, shape, span)
        lines = [simd.window(x.levels, row * shape.depth, shape.depth) for row in rows]

        def add_chunk(at: Vector, carry: Any) -> Any:
            position, totals = carry
            places = [start + position + column for start in starts for column in COLUMNS]
            return position + words * WIDTH, _add_words(form.bits, words, lines, at, weights, places, totals)

        def add_block(block: Vector, carry: Any) -> Any:
            position, sums = carry
            offsets = [simd.splat(x.sums[row * shape.blocks + block]) for row in rows]
            carry = position, [[offset] * len(columns) for offset in offsets]
            if is_one_chunk:
                position, totals = add_chunk(block * chunk, carry)
            else:
                at = block * shape.block
                position, totals = simd.loop(at, at + shape.block, chunk, add_chunk, carry, at_least_once=True)
            scales, zero_points = block_scales(form, weights, [start + position for start in starts])
            reals = [[total.astype(np.float32) for total in row] for row in totals]
            if zero_points:
                negated = [offset.astype(np.float32) * (1 / form.middle) for offset in offsets]
                reals = [[simd.fma(a, b, c) for b, c in zip(zero_points, row)] for a, row in zip(negated, reals)]
            sums = [list(map(simd.fma, row, scales, before)) for row, before in zip(reals, sums)]
            return position + form.block_words(0), sums

        totals = [simd.load(weight_sums, simd.minimum(column, shape.columns)) for column in columns]
        sums = [[each * -x.zero_points[row] for each in totals] for row in rows]
        _, sums = simd.loop(0, shape.blocks, 1, add_block, (0, sums), at_least_once=True)
        store_sums(epilogue, terms, sums, rows, columns, shape, out)

    return compute_tile


@functools.cache
def product(form: Format, chunk: int, is_one_chunk: bool, epilogue: Epilogue) -> Kernel:
    """A block is one or more chunks of `chunk` values."""
    tall, single = (_tile(form, chunk, is_one_chunk, epilogue, *size) for size in ((TALL, 1), (1, SPAN)))

    @inline
    def multiply_rows(
        x: Any, weights: Any, sums: Any, out: Any, shape: Any, terms: Any, group: Any, rows: Any, _: Any
    ) -> None:
        (start, stop), operands = rows, (x, weights, sums, out, shape, terms)
        rest = stop - (stop - start) % TALL
        each_panel(group, shape, lambda panel: simd.loop(start, rest, TALL, lambda row: tall(*operands, panel, row)))
        simd.loop(rest, stop, 1, lambda row: single(*operands, group, row))

    return walking(multiply_rows)
