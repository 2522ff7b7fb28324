"""Non-max suppression in TensorFlow's forms. Unlike the builtins, they keep a box whose overlap equals the limit."""

from functools import partial

import numpy as np

from ...builtin_ops.movement.operands import integer, require_scalar
from ...builtin_ops.ranking import suppress
from ...jit import Array
from ...kernels.ranking import suppression
from ...kernels.ranking.top_k import lay_out_queue
from ...opkit import Node, Tensor, define
from ..attributes import flag
from .ragged_values import dynamic_results, operands

_REAL, _WHOLE = "FLOAT32", "INT32"


def _most_boxes(most: Tensor, scores: Tensor, limits: list[Tensor]) -> int:
    scores.require_rank(1)
    for tensor in limits:
        require_scalar(tensor, np.float32)
    if (room := integer(most)) < 0:
        raise ValueError(f"the most boxes to select is {room}; it must not be negative")
    return room


def _by_boxes(limit_count: int, outputs: list[str], node: Node) -> None:
    """The limits are of the overlap, the score and the sigma. Later versions have more of them, and more outputs."""
    boxes, scores, most, *given = operands(node, [_REAL, _REAL, _WHOLE] + [_REAL] * limit_count, outputs)
    room, is_padded = _most_boxes(most, scores, given), flag(node.options, "pad_to_max_output_size")
    boxes.require_shape((scores.size, 4))
    room = room if is_padded else min(room, scores.size)
    overlap, threshold, sigma = (node.scratch(1, np.float32) for _ in range(3))
    chosen, chosen_scores, total = node.scratch(room, np.int32), node.scratch(room, np.float32), node.scratch(1, "i4")

    def set_limits() -> None:
        limit, least, softness = [tensor.data.item() for tensor in given] + [0, -np.inf, 0][limit_count:]
        if not 0 <= limit <= 1:
            raise ValueError("the overlap threshold must be from 0 to 1")
        overlap.array()[0] = np.inf if softness > 0 else np.nextafter(np.float32(limit), np.float32(2))
        threshold.array()[0], sigma.array()[0] = least, softness

    def results() -> list[Array]:
        count = room if is_padded else total.array()[0]
        lists = [chosen.array()[:count], chosen_scores.array()[:count]]
        return [*lists[: len(outputs) - 1], total.array()[0]] if len(outputs) > 1 else lists[:1]

    node.run_python(set_limits)
    suppress(node, boxes, scores, (overlap, threshold, sigma), (chosen, chosen_scores, total))
    dynamic_results(node, results)


def _by_overlaps(node: Node) -> None:
    overlaps, scores, most, limit, threshold = operands(node, [_REAL, _REAL, _WHOLE, _REAL, _REAL], [_WHOLE])
    room = _most_boxes(most, scores, [limit, threshold])
    overlaps.require_shape(scores.shape * 2)

    def choose() -> list[list[int]]:
        order, chosen = (-scores.data).argsort(kind="stable"), list[int]()
        order = order[scores.data[order] > threshold.data.item()]
        while order.size and len(chosen) < room:
            chosen.append(order[0])
            order = order[1:][~(overlaps.data[order[1:], order[0]] > limit.data.item())]
        return [chosen]

    dynamic_results(node, choose)


def _combined_suppression(node: Node) -> None:
    boxes, scores, *counts, overlap, threshold = operands(
        node, [_REAL, _REAL, _WHOLE, _WHOLE, _REAL, _REAL], [_REAL] * 3 + [_WHOLE]
    )
    scores.require_rank(3)
    images, count, labels = scores.shape
    if boxes.shape not in ((images, count, 1, 4), (images, count, labels, 4)):
        raise ValueError(f"{boxes!r} must hold a box for each row of {scores!r}, or for each score")
    if labels > 1 << 24:
        raise ValueError(f"{scores!r} has more classes than float32 can count")
    for tensor in (overlap, threshold):
        require_scalar(tensor, np.float32)
    per_label, room = map(integer, counts)
    if min(per_label, room) < 1:
        raise ValueError(f"the most boxes for a class and in all are {per_label} and {room}; both must be positive")
    if flag(node.options, "pad_per_class"):
        room = min(room, per_label * labels)
    for output, shape in zip(node.outputs, [(room, 4), (room,), (room,), ()]):
        output.resize((images, *shape))
    bounds = (0, 1) if flag(node.options, "clip_boxes", True) else (-np.inf, np.inf)
    limits = overlap.flat, threshold.flat, per_label, *map(np.float32, bounds)
    queue, most = lay_out_queue(count * labels), min(room, min(per_label, count) * labels)
    kept = node.scratch((node.threads, suppression.PLANES, most), np.float32)
    scratch, outputs = (node.scratch((node.threads, queue.size), np.int32), kept), tuple(o.flat for o in node.outputs)
    cycles = scores.size / 4 + 200 * images * most
    node.run_parallel(
        suppression.suppress_by_label, images, boxes, scores, limits, outputs, scratch, queue, cycles=cycles
    )


_SEARCH = "float32; the search is native"
OPS = [
    define("CombinedNonMaxSuppression", _combined_suppression, types="float32"),
    define("NonMaxSuppressionV2", partial(_by_boxes, 1, [_WHOLE]), types=_SEARCH, native=False),
    define("NonMaxSuppressionV3", partial(_by_boxes, 2, [_WHOLE]), types=_SEARCH, native=False),
    define("NonMaxSuppressionV4", partial(_by_boxes, 2, [_WHOLE] * 2), types=_SEARCH, native=False),
    define("NonMaxSuppressionV5", partial(_by_boxes, 3, [_WHOLE, _REAL, _WHOLE]), types=_SEARCH, native=False),
    define("NonMaxSuppressionWithOverlaps", _by_overlaps, types="float32", native=False),
]
