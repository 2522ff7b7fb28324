"""Lowers attention and rotary embedding. Tables say where each row and head starts, so a kernel serves any layout."""

import functools
import math

import numpy as np

from ...ir import Attention, Layout, Rotary, Strided
from ...jit import LANES, Array, Kernel, View, ceil_div, round_up
from ...kernels.attention import few_rows, many_rows
from ...kernels.attention.operands import Job, Mask, Matrices, Rows, find_spans
from ...kernels.attention.rotary import rotary_kernel
from .builder import Builder


def _starts(layout: Layout, inner_axes: int) -> Array:
    starts = np.array([layout.start], np.int64)
    for size, stride in zip(layout.shape[:-inner_axes], layout.strides):
        if size > 1:
            starts = np.add.outer(starts, np.arange(size) * stride).ravel()
    return starts


@functools.lru_cache(16)  # a network's layers share their tables
def _row_table(layout: Layout, unit: int = 1) -> View:
    return View.of(_starts(layout, 1) // unit).readonly


@functools.lru_cache(16)
def _head_tables(key: Layout, value: Layout) -> tuple[View, View]:
    """Neighbouring heads with the same keys and values become one, with all their queries."""
    keys, values = _starts(key, 2), _starts(value, 2)
    changes = np.flatnonzero((keys[1:] != keys[:-1]) | (values[1:] != values[:-1])) + 1
    group = math.gcd(keys.size, *changes.tolist())
    return View.of(keys[::group].copy()).readonly, View.of(values[::group].copy()).readonly


def _rows(operand: Strided) -> Rows:
    return Rows(operand.value.flat, _row_table(operand.layout))


def _matrices(operand: Strided, starts: View) -> Matrices:
    shape, strides, _ = operand.layout
    down, along = (strides[-2], None) if strides[-1] == 1 else (None, strides[-1])
    return Matrices(operand.value.flat, starts, down, along, shape[-1])


def _mask(builder: Builder, mask: Strided, slots: int) -> Mask:
    rows = mask.value.size // slots
    spans = builder.scratch(3 * rows, np.int64)
    builder.run_parallel(find_spans, rows, mask.value.flat, slots, spans, cycles=mask.value.size / LANES)
    return Mask(mask.value.flat, _row_table(mask.layout, slots), spans.readonly)


def _room(job: Job, matrices: Matrices) -> int:
    """Slots that lie far apart evict each other from the cache, so those that many tiles read are gathered first."""
    is_worth = job.rows > 4 * many_rows.HEIGHT and job.slots <= 2 * job.rows
    is_spread = (matrices.slot_stride or 0) > matrices.columns
    return round_up(job.slots * matrices.columns, LANES) + LANES if is_worth and is_spread else 0


def _bind(builder: Builder, kernel: Kernel, job: Job, height: int, *scratch_sizes: int) -> None:
    units = job.key.starts.size * ceil_div(job.stop_row - job.first_row, height)
    cycles = units * height * job.slots * (job.key.columns + job.value.columns + 16) / (2 * LANES)
    scratches = [builder.scratch((builder.threads, size), np.float32) for size in scratch_sizes]
    builder.run_parallel(kernel, units, job, *scratches, cycles=cycles)


def _bind_many(builder: Builder, job: Job) -> None:
    size = many_rows.scratch_size(job.key.columns, job.value.columns)
    _bind(builder, many_rows.attend_many, job, many_rows.HEIGHT, size, _room(job, job.key), _room(job, job.value))


def _bind_few(builder: Builder, job: Job) -> None:
    rows = job.stop_row - job.first_row
    height = few_rows.MOST_ROWS if builder.open else ceil_div(rows, ceil_div(rows, few_rows.MOST_ROWS))
    size = 2 * height * few_rows.line_size(job.slots, job.key.columns, job.value.columns)
    _bind(builder, few_rows.attend_few(height), job, height, size)


def lower_attention(builder: Builder, work: Attention) -> None:
    key, value = map(_matrices, (work.key, work.value), _head_tables(work.key.layout, work.value.layout))
    query, output = _rows(work.query), Rows(work.output.value.target, _row_table(work.output.layout))
    heads, slots = key.starts.size, work.key.layout.shape[-2]
    rows, mask = query.starts.size // heads, work.mask and _mask(builder, work.mask, slots)
    cap = None if work.cap is None else np.float32(work.cap)
    job = Job(query, key, value, output, mask, rows, 0, rows, slots, np.float32(work.scale), cap)
    rest = rows % many_rows.HEIGHT  # a tile is wasted on a few, such as an image's class token
    if rows <= 2 * few_rows.MOST_ROWS:
        _bind_few(builder, job)
    elif builder.open or not 0 < rest <= many_rows.HEIGHT // 4:
        _bind_many(builder, job)
    else:
        _bind_many(builder, job._replace(stop_row=rows - rest))
        _bind_few(builder, job._replace(first_row=rows - rest))


def lower_rotary(builder: Builder, work: Rotary) -> None:
    width, size = work.x.layout.shape[-1], work.output.size
    kernel = rotary_kernel(work.interleaved, work.cos.layout.shape[-1] < width)
    arguments = *map(_rows, (work.x, work.cos, work.sin)), work.output.target, width
    builder.run_parallel(kernel, size // width, *arguments, cycles=2 * size / LANES)
