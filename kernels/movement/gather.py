"""Copies runs of bytes from places that come from data."""

from typing import Any, NamedTuple

import numpy as np

from ...jit import Array, Part, Scalar, Vector, inline, kernel, simd
from .runs import move_runs

OUT_OF_RANGE = "an index is out of range"


class Gathering(NamedTuple):
    """The source is [batches, tables, size, width], the indices [batches, picks], the target [.., picks, width]."""

    tables: int
    size: int
    picks: int
    width: int


@inline
def checked_index(indices: Array, at: Scalar, size: Scalar) -> Scalar:
    index = indices[at].astype(np.int64)
    simd.require(index.astype(np.uint64) < size.astype(np.uint64), OUT_OF_RANGE)
    return index


@inline
def _gather_runs(
    source: Array,
    table: Scalar,
    indices: Array,
    first: Scalar,
    target: Array,
    row: Scalar,
    count: Scalar,
    job: Gathering,
) -> None:
    def places(at: Vector) -> Any:
        return (table * job.size + checked_index(indices, first + at, job.size)) * job.width, (row + at) * job.width

    move_runs(source, target, job.width, count, places)


@kernel
def gather(part: Part, source: Array, indices: Array, target: Array, job: Gathering) -> None:
    """The work range counts the target's runs."""
    row = part.start
    table = pick = batch = in_batch = 0
    if row:
        table, pick = divmod(row, job.picks)
        batch, in_batch = divmod(table, job.tables)
    while row < part.stop:
        count = min(job.picks - pick, part.stop - row)
        _gather_runs(source, table, indices, batch * job.picks + pick, target, row, count, job)
        row, table, pick, in_batch = row + count, table + 1, 0, in_batch + 1
        if in_batch == job.tables:
            batch, in_batch = batch + 1, 0


@inline
def flat_index(indices: Array, row: Scalar, sizes: Array) -> Vector:
    """The flat position that one row of coordinates names, in an array whose leading axes have these sizes."""

    def add_axis(axis: Vector, flat: Vector) -> Scalar:
        return flat * sizes[axis] + checked_index(indices, row * sizes.size + axis, sizes[axis])

    return simd.loop(0, sizes.size, 1, add_axis, 0)


@inline
def _gather_nd_runs(part: Part, source: Array, indices: Array, sizes: Array, target: Array, width: Scalar) -> None:
    def places(at: Vector) -> Any:
        return flat_index(indices, part.start + at, sizes) * width, (part.start + at) * width

    move_runs(source, target, width, part.stop - part.start, places)


@kernel
def gather_nd(part: Part, source: Array, indices: Array, sizes: Array, target: Array, width: int) -> None:
    _gather_nd_runs(part, source, indices, sizes, target, width)


@kernel
def find_corner(indices: Array, corners: Array, clamp: bool, side: int, fixed: Array, starts: Array) -> None:
    """Work out the `starts` of a strided copy: `fixed`, with one side moved by the indices.

    Each row of `corners` holds the fields of an `ir.Corner`.
    """
    offset = 0
    for axis in range(corners.shape[0]):
        index = np.int64(indices[corners[axis, 0]])
        index += corners[axis, 3] * (index < 0)
        inside = min(max(index, corners[axis, 1]), corners[axis, 2])
        if inside != index and not clamp:
            raise ValueError("the slice reaches outside its input")
        offset += inside * corners[axis, 4]
    starts[0], starts[1] = fixed[0] + offset * (1 - side), fixed[1] + offset * side


class Sequences(NamedTuple):
    """Both sides are [outer, rows, middle, columns, width]. One of rows and columns is time, the other the batch."""

    rows: int
    middle: int
    columns: int
    width: int
    time_is_columns: bool


@inline
def _reverse_line(source: Array, lengths: Array, target: Array, line: Scalar, job: Sequences) -> None:
    row = line // job.middle % job.rows
    step = simd.where(job.time_is_columns, job.width, job.middle * job.columns * job.width)

    def places(column: Vector) -> Any:
        time = simd.where(job.time_is_columns, column, row)
        length = lengths[row + column - time].astype(np.int64)
        at = (line * job.columns + column) * job.width
        return at + simd.where(time < length, length - 1 - 2 * time, 0) * step, at

    move_runs(source, target, job.width, job.columns, places)


@kernel
def reverse_sequences(part: Part, source: Array, lengths: Array, target: Array, job: Sequences) -> None:
    """The work range counts lines of columns."""
    for length in lengths:
        if not 0 <= length <= (job.columns if job.time_is_columns else job.rows):
            raise ValueError("a length is negative or longer than its sequence")
    for line in range(part.start, part.stop):
        _reverse_line(source, lengths, target, line, job)
