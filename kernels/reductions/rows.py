"""Blocks of up to `LANES` rows, for kernels that fold or normalise along the last axis.

What a fold finds for each row comes back in one vector, a lane a row, so the work between passes is vector work too.
The passes take the whole block in turn, which lets the CPU overlap short rows.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from ...jit import LANES, Array, Kernel, Part, Scalar, Vector, ceil_div, inline, kernel, simd

Combine: TypeAlias = Callable[[Vector, Vector], Vector]
# Called with values, their int32 positions in the row, and the row's lane of each further argument.
Term: TypeAlias = Callable[..., Vector]

_BLOCK_ELEMENTS = 2048  # a block and its scratch stay in the first-level cache
_FEW_COLUMNS = 4  # these lie within a few vectors, and are cheap to pick apart
_MANY_ROWS = 512  # worth a kernel for their very length


class Layout(NamedTuple):
    rows: int
    length: int
    block: int  # rows in a block

    @property
    def blocks(self) -> int:
        return ceil_div(self.rows, self.block)

    @property
    def scratch_size(self) -> int:
        """The elements that one worker needs for `keep_and_sum`."""
        return self.block * (self.length + -self.length % LANES)


def lay_out(
    rows: int, length: int, itemsize: int, open_rows: bool = False, open_length: bool = False
) -> tuple[Layout, int]:
    """The layout, and the compile-time `columns` for `open_block`, which depends on no size that is open."""
    most = 0 if open_length else 2 * LANES if rows >= _MANY_ROWS or open_rows else _FEW_COLUMNS if rows >= LANES else 0
    columns = length if length <= most and itemsize <= 4 else 0
    return Layout(rows, length, max(1, min(LANES, rows, _BLOCK_ELEMENTS // length))), columns


def across(combine: Combine, vector: Vector) -> Vector:
    """Combine a power of two of lanes into a scalar."""
    while vector.lanes > 1:
        vector = combine(vector[: vector.lanes // 2], vector[vector.lanes // 2 :])
    return vector[0]


def add(left: Vector, right: Vector) -> Vector:
    return left + right


def transposed(vectors: list[Vector]) -> list[Vector]:
    """Up to `LANES` vectors as a square, whose blocks swap across the diagonal at each size in turn."""
    vectors = [vectors[at % len(vectors)] for at in range(LANES)]
    for side in (1 << bit for bit in reversed(range(LANES.bit_length() - 1))):
        low = [lane + LANES - side if lane & side else lane for lane in range(LANES)]
        high = [lane + side for lane in low]
        vectors = [
            simd.shuffle(vectors[at & ~side], high if at & side else low, vectors[at | side]) for at in range(LANES)
        ]
    return vectors


def _row_starts(first: Vector, height: Vector, length: int) -> list[Vector]:
    """A short block repeats its last row."""
    return [first * length + simd.minimum((height - 1) * length, row * length) for row in range(LANES)]


class Columns(NamedTuple):
    """Rows so short that they are turned on their side and held in registers."""

    first: Vector
    height: Vector
    columns: list[Vector]

    def _terms(self, term: Term, per_row: tuple[Vector, ...]) -> list[Vector]:
        return [term(column, simd.splat(at, "int32"), *per_row) for at, column in enumerate(self.columns)]

    def fold(self, combine: Combine, identity: Vector, term: Term, *per_row: Vector) -> Vector:
        terms, nothing = self._terms(term, per_row), simd.splat(identity)
        return functools.reduce(combine, [functools.reduce(combine, terms[at::4], nothing) for at in range(4)])

    def keep_and_sum(self, scratch: Any, zero: Vector, term: Term, *per_row: Vector) -> tuple["Columns", Vector]:
        terms = self._terms(term, per_row)
        return self._replace(columns=terms), functools.reduce(add, [each.astype(zero.dtype) for each in terms])

    def store(self, target: Any, term: Term, *per_row: Vector) -> None:
        length, terms = len(self.columns), self._terms(term, per_row)
        if length <= _FEW_COLUMNS:
            for at, vector in enumerate(simd.split(simd.interleave(*terms))):
                simd.store_first(target, self.first * length + at * LANES, vector, self.height * length - at * LANES)
            return
        starts = _row_starts(self.first, self.height, length)
        for at in range(0, length, LANES):
            for start, vector in zip(starts, transposed(terms[at : at + LANES])):
                simd.store_first(target, start + at, vector, length - at)


class Rows(NamedTuple):
    first: Vector
    height: Vector
    length: Scalar
    source: Any
    start: Scalar
    stride: Scalar
    lanes: int

    def _reader(self, row: Vector, term: Term, per_row: tuple[Vector, ...]) -> Callable[[Vector], Vector]:
        start, arguments = self.start + row * self.stride, [simd.splat(each[row], lanes=self.lanes) for each in per_row]
        positions = simd.iota(lanes=self.lanes)
        return lambda at: term(simd.load(self.source, start + at, self.lanes), positions + at, *arguments)

    def _last(self) -> Scalar:
        """Where a row's last vector starts."""
        return (self.length - 1) & -self.lanes

    def _fold(self, combine: Combine, identity: Vector, reader: Callable[[Vector], Any], chains: int) -> Vector:
        lanes, last, nothing = self.lanes, self._last(), simd.splat(identity, lanes=self.lanes)
        inside, unrolled = simd.first_lanes(self.length - last, lanes), last & -(chains * lanes)

        def fold_row(row: Vector, results: Vector) -> Vector:
            read = reader(row)

            def step(at: Vector, totals: list[Vector]) -> list[Vector]:
                return [combine(total, read(at + chain * lanes)) for chain, total in enumerate(totals)]

            def long_part() -> Vector:
                return functools.reduce(combine, simd.loop(0, unrolled, chains * lanes, step, [nothing] * chains))

            total = simd.branch(unrolled > 0, long_part, lambda: nothing) if chains > 1 else nothing
            (total,) = simd.loop(unrolled if chains > 1 else 0, last, lanes, step, [total])
            total = simd.where(inside, combine(total, read(last)), total)
            return simd.where(simd.iota() == row, across(combine, total), results)

        return simd.loop(0, self.height, 1, fold_row, simd.splat(identity))

    def fold(self, combine: Combine, identity: Vector, term: Term, *per_row: Vector) -> Vector:
        """Combine the terms of each row, in no set order."""
        return self._fold(combine, identity, lambda row: self._reader(row, term, per_row), chains=4)

    def keep_and_sum(self, scratch: Any, zero: Vector, term: Term, *per_row: Vector) -> tuple["Rows", Vector]:
        """The block of terms that are too dear to work out twice, and their sums in the type of `zero`."""
        stride = self._last() + self.lanes

        def reader(row: Vector) -> Callable[[Vector], Vector]:
            read = self._reader(row, term, per_row)

            def keep(at: Vector) -> Vector:
                terms = read(at)
                # This pass is all arithmetic, so memory can fetch the next block meanwhile.
                simd.prefetch(self.source, self.start + (self.height + row) * self.stride + at)
                simd.store(scratch, row * stride + at, terms)
                return terms.astype(zero.dtype)

            return keep

        return self._replace(source=scratch, start=0, stride=stride), self._fold(add, zero, reader, chains=1)

    def store(self, target: Any, term: Term, *per_row: Vector) -> None:
        """Write each term where its value lay in the input."""
        last = self._last()

        def store_row(row: Vector) -> None:
            read, start = self._reader(row, term, per_row), (self.first + row) * self.length
            simd.loop(0, last, self.lanes, lambda at: simd.store(target, start + at, read(at)))
            simd.store_first(target, start + last, read(last), self.length - last)

        simd.loop(0, self.height, 1, store_row)


Block: TypeAlias = Rows | Columns


def open_block(source: Any, layout: Layout, index: Vector, columns: int, lanes: int = LANES) -> Block:
    """Block number `index` of a flat array. Lanes past its height hold rubbish."""
    first = index * layout.block
    height = simd.minimum(layout.rows - first, layout.block)
    if not columns:
        return Rows(first, height, layout.length, source, first * layout.length, layout.length, lanes)
    if columns > _FEW_COLUMNS:
        starts = _row_starts(first, height, columns)
        squares = [transposed([simd.load(source, start + at) for start in starts]) for at in range(0, columns, LANES)]
        return Columns(first, height, [column for square in squares for column in square][:columns])
    values = simd.load(source, first * columns, columns * LANES)
    return Columns(first, height, [values[at::columns] for at in range(columns)])


@functools.cache
def row_kernel(transform: Callable[[Block, Any, Any, Any], None], columns: int) -> Kernel:
    """A kernel that calls `transform(block, target, scratch, how)`. The work range counts blocks."""

    @inline
    def transform_block(source: Any, target: Any, scratch: Any, layout: Layout, index: Scalar, how: Any) -> None:
        transform(open_block(source, layout, index, columns), target, scratch, how)

    @kernel
    def transform_rows(part: Part, source: Array, target: Array, scratch: Array, layout: Layout, how: Any) -> None:
        own = simd.window(scratch, part.worker * scratch.shape[1], scratch.shape[1])
        for index in range(part.start, part.stop):
            transform_block(source, target, own, layout, index, how)

    return transform_rows
