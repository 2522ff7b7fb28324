"""TOPK_V2 and non-max suppression."""

import functools
from typing import Any

import numpy as np

from ..kernels.ranking import suppression
from ..kernels.ranking import top_k as ranking
from ..kernels.reductions.rows import lay_out
from ..opkit import Node, Output, Tensor, define
from .reductions.reduction import single_integer


def top_k(node: Node, x: Tensor, k: int, values: Output, positions: Output) -> None:
    """Size the outputs and bind the `k` largest values of each row, in falling order."""
    x.require_dtype(np.float32, np.int8, np.uint8, np.int16, np.int32, np.int64)
    values.require_dtype(x.dtype)
    positions.require_dtype(np.int16, np.int32, np.int64)
    if not x.ndim or not 0 <= k <= x.shape[-1]:
        raise ValueError(f"cannot take {k} values from the last axis of {x!r}")
    for output in (values, positions):
        output.resize((*x.shape[:-1], k))
    if not values.size:
        return
    if x.shape[-1] > np.iinfo(positions.dtype).max:
        raise ValueError(f"{positions.dtype} cannot index the last axis of {x!r}")
    rows, arrays = values.size // k, (x.flat, values.flat, positions.flat)
    if x.shape[-1] <= 64 and rows >= 8 and x.dtype != np.int64:
        layout, columns = lay_out(rows, x.shape[-1], x.dtype.itemsize)
        return node.run_parallel(ranking.top_few(columns), layout.blocks, *arrays, layout, k, cycles=x.size * k)
    queue = ranking.lay_out_queue(x.shape[-1])
    scratch = node.scratch((node.threads, queue.size), np.int64 if x.dtype == np.int64 else np.int32)
    node.run_parallel(ranking.top_k, rows, *arrays, scratch, queue, k, cycles=x.size / 4 + 80 * values.size)


def _prepare_top_k(node: Node) -> None:
    x, k = node.require(2, outputs=2)
    top_k(node, x, max(single_integer(k), 0), *node.outputs)


def suppress(node: Node, boxes: Tensor, scores: Tensor, limits: tuple[Any, ...], outputs: tuple[Any, ...]) -> None:
    """Bind the search. Its limits and outputs are vectors, in the kernel's order."""
    queue = ranking.lay_out_queue(scores.size)
    kept = node.scratch((suppression.PLANES, min(outputs[0].size, scores.size)), np.float32)
    scratch = node.scratch(queue.size, np.int32), kept, node.scratch(scores.size, np.int32)
    node.run(suppression.suppress, boxes.flat, scores.flat, limits, outputs, scratch, queue)


def _prepare_suppression(is_soft: bool, node: Node) -> None:
    boxes, scores, most, *limits = node.require(5 + is_soft, outputs=2 + is_soft)
    chosen, *chosen_scores, total = node.outputs
    for tensor in (boxes, scores, *limits, *chosen_scores):
        tensor.require_dtype(np.float32)
    for tensor in (most, chosen, total):
        tensor.require_dtype(np.int32)
    for tensor in (most, *limits):
        tensor.require_rank(0)
    scores.require_rank(1)
    boxes.require_shape((scores.size, 4))
    room = single_integer(most)
    if room < 0:
        raise ValueError(f"the most boxes to select is {room}; it must not be negative")
    for output in (chosen, *chosen_scores):
        output.resize((room,))
    total.resize(())
    sigma = limits[2].flat if is_soft else np.zeros(1, np.float32)
    outputs = chosen.flat, chosen_scores[0].flat if is_soft else node.scratch(room, np.float32), total.flat
    suppress(node, boxes, scores, (limits[0].flat, limits[1].flat, sigma), outputs)


OPS = [
    define("TOPK_V2", _prepare_top_k, 3, "float32, int8, uint8, int16, int32, int64"),
    define("NON_MAX_SUPPRESSION_V4", functools.partial(_prepare_suppression, False), 1, "float32"),
    define("NON_MAX_SUPPRESSION_V5", functools.partial(_prepare_suppression, True), 1, "float32"),
]
