"""TFLite_Detection_PostProcess, which ends SSD models."""

import math

import numpy as np

from ..ir.values import scale_or_zero
from ..jit import LANES
from ..kernels.ranking import detection as kernels
from ..kernels.ranking.suppression import PLANES
from ..kernels.ranking.top_k import lay_out_queue
from ..kernels.reductions.rows import Layout
from ..opkit import Node, Options, Tensor, define
from . import attributes


def _table(tensor: Tensor, first: int = 0) -> kernels.Table:
    tensor.require_dtype(np.float32, np.uint8, np.int8)
    scale, zero_point = (1.0, 0) if tensor.dtype == np.float32 else (scale_or_zero(tensor), tensor.zero_point)
    return kernels.Table(tensor.flat, tensor.shape[-1], first, np.float32(scale), np.float32(zero_point))


def _tables(node: Node, labels: int) -> tuple[int, kernels.Table, kernels.Table, kernels.Table]:
    """The number of boxes; their encodings, scores and anchors."""
    encodings, scores, anchors = node.require(3, outputs=4)
    if encodings.ndim != 3 or encodings.shape[0] != 1 or encodings.shape[2] < 4:
        raise ValueError(f"{encodings!r} must have the shape [1, boxes, 4 or more]")
    boxes = encodings.shape[1]
    if scores.shape not in ((1, boxes, labels), (1, boxes, labels + 1)):
        raise ValueError(
            f"{scores!r} must have the shape [1, {boxes}, {labels}], or one more column for the background"
        )
    if anchors.ndim != 2 or anchors.shape[0] < boxes or anchors.shape[1] != 4:
        raise ValueError(f"{anchors!r} must have the shape [{boxes}, 4]")
    return boxes, _table(encodings), _table(scores, scores.shape[2] - labels), _table(anchors)


def _single(options: Options, name: str) -> np.float32:
    with np.errstate(over="ignore"):
        return np.float32(attributes.number(options, name, 0.0))


def _rules(options: Options, boxes: int, most_of_a_label: int) -> kernels.Rules:
    y, x, height, width = scales = [float(_single(options, f"{name}_scale")) for name in "yxhw"]
    if not all(scale and math.isfinite(scale) for scale in scales):
        raise ValueError(f"y_scale, x_scale, h_scale and w_scale are {scales}; each must be finite and not 0")
    overlap = _single(options, "nms_iou_threshold")
    if not 0 < overlap <= 1:
        raise ValueError(f"nms_iou_threshold is {overlap}; it must be above 0 and at most 1")
    least_score = _single(options, "nms_score_threshold")
    return kernels.Rules(boxes, (y, x, height, width), least_score, overlap, most_of_a_label)


def _prepare(node: Node) -> None:
    options = node.options
    labels = attributes.integer(options, "num_classes", 1, 1 << 24)  # the outputs count in float32
    most = attributes.integer(options, "max_detections", 0, 1 << 24)
    slots = attributes.integer(options, "max_classes_per_detection", 1)
    is_regular = attributes.flag(options, "use_regular_nms")
    boxes, encodings, scores, anchors = _tables(node, labels)
    per_label = attributes.integer(options, "detections_per_class", 1, default=100) if is_regular else most
    rules = _rules(options, boxes, per_label)
    for output, shape in zip(node.outputs, [(1, most * slots, 4), (1, most * slots), (1, most * slots), (1,)]):
        output.require_dtype(np.float32)
        output.resize(shape)
    out = kernels.Detections(*(output.flat for output in node.outputs))

    # The regular form has a candidate for every label of a box, and the fast form one for its best.
    queue = lay_out_queue(boxes * labels if is_regular else boxes)
    candidates, layout = node.scratch(queue.length, scores.data.dtype), Layout(boxes, labels, LANES)
    if is_regular:
        node.run_parallel(
            kernels.scores_by_label, layout.blocks, scores, candidates, boxes, labels, cycles=queue.length
        )
    else:
        node.run_parallel(
            kernels.best_scores, layout.blocks, scores, candidates, layout, cycles=scores.data.nbytes / 16
        )
    chosen = node.scratch(most, np.int64)
    scratch = node.scratch(queue.size, np.int32), node.scratch((PLANES, most), np.float32), chosen
    node.run(kernels.detect, (encodings, anchors, scores._replace(data=candidates)), rules, out, scratch, queue)
    if not is_regular:
        queue = lay_out_queue(labels)
        ranks = node.scratch(queue.size, np.int32), node.scratch(min(slots, labels), np.int64)
        node.run(kernels.label_detections, scores, chosen, out, slots, ranks, queue)


OPS = [define("TFLite_Detection_PostProcess", _prepare, None, "float32, uint8, int8")]
