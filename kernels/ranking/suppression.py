"""Greedy non-max suppression. Candidates leave a queue best first, and each meets the kept boxes a vector at a time.

A box is a vector of four: top, left, bottom and right. Kept boxes lie in planes, one for each side and one of labels.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...jit import LANES, Array, Part, Scalar, Vector, inline, kernel, simd
from ..reductions.folds import ordered
from ..reductions.segments import fill
from .top_k import Queue, best_entry, fill_queue, remove_entry, set_entry

PLANES = 5


def priorities_where(is_candidate: Vector, scores: Vector) -> Vector:
    return simd.where(is_candidate, ordered(scores), -(2**31))


@inline
def score_at(memory: Any, position: Vector) -> Scalar:
    """The score that a priority stands for."""
    priority = memory[position]
    return (priority ^ ((priority >> 31) & simd.constant(0x7FFFFFFF, np.int32))).astype(np.int32).view(np.float32)


@inline
def keep(kept: Any, count: Scalar, box: Vector, label: Scalar) -> None:
    for plane, value in enumerate([box[0], box[1], box[2], box[3], label]):
        kept[plane * kept.shape[1] + count] = value


def _fold_overlaps(kept: Any, first: Scalar, stop: Vector, box: Vector, step: Callable[..., Any], carry: Any) -> Any:
    """`carry = step(carry, is_real, intersection_over_union, labels)` for each vector of a range of kept boxes."""
    area = (box[2] - box[0]) * (box[3] - box[1])

    def meet(at: Vector, carry: Any) -> Any:
        top, left, bottom, right, labels = (simd.load(kept, plane * kept.shape[1] + at) for plane in range(PLANES))
        areas = (bottom - top) * (right - left)
        height = simd.maximum(simd.minimum(bottom, box[2]) - simd.maximum(top, box[0]), 0.0)
        shared = height * simd.maximum(simd.minimum(right, box[3]) - simd.maximum(left, box[1]), 0.0)
        overlaps = simd.where(simd.minimum(areas, area) <= 0.0, 0.0, shared / (areas + area - shared))
        return step(carry, simd.first_lanes(stop - at), overlaps, labels)

    return simd.loop(first, stop, LANES, meet, carry)


@inline
def is_welcome(kept: Any, count: Scalar, box: Vector, label: Scalar, most_overlap: Scalar, most: Scalar) -> Scalar:
    """Whether fewer than `most` kept boxes have its label, and none of those overlaps it too much."""

    def step(carry: Any, is_real: Vector, overlaps: Vector, labels: Vector) -> Any:
        is_rival = is_real & (labels == label)
        return carry[0] | (is_rival & (overlaps > most_overlap)), carry[1] + is_rival.astype(np.int32)

    hits, rivals = _fold_overlaps(kept, 0, count, box, step, (simd.splat(0, np.bool_), simd.splat(0, np.int32)))
    return ~simd.any(hits) & (simd.reduce_sum(rivals) < most)


@inline
def _queue_scores(memory: Any, queue: Queue, scores: Any, threshold: Vector) -> None:
    fill_queue(memory, queue, lambda at: priorities_where(simd.load(scores, at) > threshold, simd.load(scores, at)))


@inline
def _upright(boxes: Any, position: Vector) -> Vector:
    one, other = simd.split(simd.load(boxes, 4 * position, 4), 2)
    return simd.concatenate(simd.minimum(one, other), simd.maximum(one, other))


@inline
def _clipped(boxes: Any, position: Vector, low: Any, high: Any) -> Vector:
    return simd.clamp(simd.load(boxes, 4 * position, 4), low, high)


@inline
def _crowding(kept: Any, first: Scalar, stop: Scalar, box: Vector, limit: Vector) -> tuple[Vector, Vector]:
    """Whether an overlap reaches the limit, and the sum of their squares."""

    def step(carry: Any, is_real: Vector, overlaps: Vector, _: Vector) -> Any:
        return carry[0] | (is_real & (overlaps >= limit)), carry[1] + simd.where(is_real, overlaps * overlaps, 0.0)

    hits, squares = _fold_overlaps(kept, first, stop, box, step, (simd.splat(0, np.bool_), simd.splat(0, np.float32)))
    return simd.any(hits), simd.reduce_sum(squares)


@inline
def _requeue(memory: Any, queue: Queue, group: Vector, position: Vector, score: Vector, threshold: Vector) -> None:
    scores = simd.splat(score)
    set_entry(memory, queue, group, position, priorities_where(scores > threshold, scores))


@kernel
def suppress(
    boxes: Array,
    scores: Array,
    limits: tuple[Array, Array, Array],
    outputs: tuple[Array, Array, Array],
    scratch: tuple[Array, Array, Array],
    queue: Queue,
) -> None:
    """With a positive sigma, overlaps also lower a candidate's score, and it waits its turn again."""
    overlap_limit, threshold, sigma = limits[0][0], limits[1][0], limits[2][0]
    chosen, chosen_scores, total = outputs
    memory, kept, met = scratch  # `met` counts the kept boxes that each candidate has met
    if sigma < 0:
        raise ValueError("sigma is negative")
    _queue_scores(memory, queue, scores, threshold)
    fill(met, 0, met.size, 0)
    count = 0
    while count < chosen.size:
        is_left, group, position = best_entry(memory, queue)
        if not is_left:
            break
        box, score = _upright(boxes, position), score_at(memory, position)
        is_hit, squares = _crowding(kept, met[position], count, box, overlap_limit)
        met[position] = count
        lowered = score * np.float32(np.exp(-0.5 / sigma * squares)) if sigma > 0 and squares != 0 else score
        if lowered != score and not is_hit:
            _requeue(memory, queue, group, position, lowered, threshold)
            continue
        remove_entry(memory, queue, group, position)
        if not is_hit:
            keep(kept, count, box, 0)
            chosen[count], chosen_scores[count] = position, score
            count += 1
    fill(chosen, count, chosen.size, 0)
    fill(chosen_scores, count, chosen.size, 0)
    total[0] = count


@inline
def _drop_label(memory: Any, queue: Queue, label: Scalar, labels: Scalar) -> None:
    def drop(at: Vector) -> None:
        memory[at] = simd.constant(-(2**31), np.int32)

    simd.loop(label, queue.length, labels, drop)
    fill_queue(memory, queue, lambda at: simd.load(memory, at))


@kernel
def suppress_by_label(
    part: Part,
    boxes: Array,
    scores: Array,
    limits: tuple[Array, Array, int, np.float32, np.float32],
    outputs: tuple[Array, Array, Array, Array],
    scratch: tuple[Array, Array],
    queue: Queue,
) -> None:
    """The work range counts images. `boxes` is [images, boxes, 1 or labels, 4], and `scores` [images, boxes, labels].

    All labels share one queue, so the search ends as soon as the outputs are full. A label that has its fill
    leaves the queue at once, but only after enough refusals to pay for the pass that this takes.
    """
    most_overlap, threshold, most_of_a_label, low, high = limits
    out_boxes, out_scores, out_labels, totals = outputs
    memory, kept, room = scratch[0][part.worker], scratch[1][part.worker], out_scores.size // totals.size
    if not 0 <= most_overlap[0] <= 1:
        raise ValueError("the overlap threshold must be from 0 to 1")
    for image in range(part.start, part.stop):
        _queue_scores(memory, queue, scores[image], threshold[0])
        count, refusals, first = 0, 0, image * room
        while count < kept.shape[1]:
            is_left, group, position = best_entry(memory, queue)
            if not is_left:
                break
            index, label = divmod(position, scores.shape[2])
            at = position if boxes.shape[2] > 1 else index
            box = _upright(boxes[image], at)
            if is_welcome(kept, count, box, label, most_overlap[0], most_of_a_label):
                keep(kept, count, box, label)
                simd.store(out_boxes, 4 * (first + count), _clipped(boxes[image], at, low, high))
                out_scores[first + count], out_labels[first + count] = scores[image, index, label], label
                count += 1
            elif (refusals := refusals + 1) > queue.group // 4:
                refusals = 0
                if not is_welcome(kept, count, box, label, np.float32(np.inf), most_of_a_label):
                    _drop_label(memory, queue, label, scores.shape[2])
            remove_entry(memory, queue, group, position)
        fill(out_boxes, 4 * (first + count), 4 * (first + room), 0)
        fill(out_scores, first + count, first + room, 0)
        fill(out_labels, first + count, first + room, 0)
        totals[image] = count
