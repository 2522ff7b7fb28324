"""From an SSD's raw boxes and class scores to its detections. A box is decoded only when its turn comes."""

from typing import Any, NamedTuple

import numpy as np

from ...jit import LANES, Array, Part, Scalar, Vector, inline, kernel, simd
from ..reductions.folds import lanes_for, least
from ..reductions.rows import Layout, Rows
from ..reductions.segments import fill
from .suppression import is_welcome, keep, priorities_where, score_at
from .top_k import Queue, best_entry, fill_queue, rank, remove_entry


class Table(NamedTuple):
    """A row of float or quantized values for each box."""

    data: Any
    stride: int
    first: int  # the first column in use
    scale: np.float32
    zero_point: np.float32


class Rules(NamedTuple):
    boxes: int
    scales: tuple[float, float, float, float]  # of y, x, height and width
    least_score: np.float32
    most_overlap: np.float32
    most_of_a_label: int


class Detections(NamedTuple):
    boxes: Any
    labels: Any
    scores: Any
    total: Any


@inline
def _real(table: Table, values: Vector) -> Vector:
    return (values.astype(np.float32) - table.zero_point) * table.scale


@inline
def _best_of_block(scores: Table, best: Any, layout: Layout, index: Scalar) -> None:
    first, dtype = index * layout.block, best.dtype
    height, start = simd.minimum(layout.rows - first, layout.block), first * scores.stride + scores.first
    block = Rows(first, height, layout.length, scores.data, start, scores.stride, lanes_for(dtype))
    simd.store_first(best, first, block.fold(simd.maximum, simd.constant(least(dtype), dtype), lambda x, _: x), height)


@kernel
def best_scores(part: Part, scores: Table, best: Array, layout: Layout) -> None:
    """The highest score of each box. The work range counts blocks."""
    for index in range(part.start, part.stop):
        _best_of_block(scores, best, layout, index)


@kernel
def scores_by_label(part: Part, scores: Table, by_label: Array, boxes: int, labels: int) -> None:
    """The work range counts runs of `LANES` boxes."""
    for first in range(part.start * LANES, part.stop * LANES, LANES):
        starts = simd.minimum(simd.iota(np.int64) + first, boxes - 1) * scores.stride + scores.first
        for label in range(labels):
            simd.store_first(by_label, label * boxes + first, simd.gather(scores.data, starts + label), boxes - first)


@inline
def _queue_scores(memory: Any, queue: Queue, scores: Table, threshold: Scalar) -> None:
    def priorities(at: Vector) -> Vector:
        real = _real(scores, simd.load(scores.data, at))
        return priorities_where(real >= threshold, real)

    fill_queue(memory, queue, priorities)


@inline
def _decoded(encodings: Table, anchors: Table, index: Scalar, rules: Rules) -> Vector:
    encoding, anchor = (
        _real(table, simd.load(table.data, index * table.stride, 4)).astype(np.float64)
        for table in (encodings, anchors)
    )
    shift, growth = simd.split(encoding / simd.from_lanes(rules.scales), 2)
    simd.require(~simd.any(anchor[2:] < 0.0), "an anchor has a negative size")
    centre = (shift * anchor[2:] + anchor[:2]).astype(np.float32)
    half = (simd.libm("exp", growth) * 0.5 * anchor[2:]).astype(np.float32)
    return simd.concatenate(centre - half, centre + half)


@kernel
def detect(
    tables: tuple[Table, Table, Table], rules: Rules, out: Detections, scratch: tuple[Array, Array, Array], queue: Queue
) -> None:
    """The candidates' scores lie label by label, and boxes suppress only those of their own label.

    The detections are packed at the front of the outputs, and `chosen` gets the index of each one's box.
    """
    encodings, anchors, candidates = tables
    memory, kept, chosen = scratch
    for output in (out.boxes, out.labels, out.scores):
        fill(output, 0, output.size, 0)
    _queue_scores(memory, queue, candidates, rules.least_score)
    count = 0
    while count < chosen.size:
        is_left, group, position = best_entry(memory, queue)
        if not is_left:
            break
        label, index = divmod(position, rules.boxes)
        box = _decoded(encodings, anchors, index, rules)
        if is_welcome(kept, count, box, label, rules.most_overlap, rules.most_of_a_label):
            keep(kept, count, box, label)
            simd.store(out.boxes, 4 * count, box)
            out.labels[count], out.scores[count], chosen[count] = label, score_at(memory, position), index
            count += 1
        remove_entry(memory, queue, group, position)
    out.total[0] = count


@kernel
def label_detections(
    scores: Table, chosen: Array, out: Detections, slots: int, scratch: tuple[Array, Array], queue: Queue
) -> None:
    """Spread packed detections over `slots` places each, for their best labels. Going backwards loses none."""
    memory, labels = scratch
    for detection in range(np.int64(out.total[0]) - 1, -1, -1):
        row = simd.window(scores.data, chosen[detection] * scores.stride + scores.first, queue.length)
        rank(row, memory, queue, labels)
        box = simd.load(out.boxes, 4 * detection, 4)
        for slot in range(slots):
            at, is_used = detection * slots + slot, slot < labels.size
            simd.store(out.boxes, 4 * at, simd.where(is_used, box, 0.0))
            out.labels[at] = labels[slot] if is_used else 0
            out.scores[at] = _real(scores, row[labels[slot]]) if is_used else 0
