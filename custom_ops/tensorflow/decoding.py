"""The decoders of connectionist temporal classification."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...jit import Array
from ...kernels.ranking import ctc
from ...opkit import Node, Tensor, define
from .. import attributes
from .ragged_values import dynamic_results, operands, sparse_matrix


def _ctc_operands(node: Node, paths: int) -> tuple[Tensor, Tensor]:
    """Each path is a sparse matrix in three outputs, and the last output has their scores."""
    node.require(2, outputs=3 * paths + 1)
    logits, lengths = operands(node, ["FLOAT32 FLOAT64", "INT32"], ["INT64"] * 3 * paths + ["FLOAT32 FLOAT64"])
    logits.require_rank(3)
    lengths.require_shape(logits.shape[1:2])
    node.outputs[-1].require_dtype(logits.dtype)
    if not logits.shape[2]:
        raise ValueError(f"{logits!r} has no classes")
    return logits, lengths


def _checked_lengths(logits: Tensor, lengths: Tensor) -> Array:
    if lengths.size and not 0 <= lengths.data.min() <= lengths.data.max() <= logits.shape[0]:
        raise ValueError(f"{lengths!r} must hold lengths from 0 to the {logits.shape[0]} steps")
    return lengths.data


def _decoded(paths: Array, merge_repeated: bool, blank: int = -1) -> Sequence[Any]:
    """The sparse matrix of each row's labels, without blanks and -1s."""
    is_kept = (paths >= 0) & (paths != blank)
    if merge_repeated:
        is_kept[:, 1:] &= paths[:, 1:] != paths[:, :-1]
    return sparse_matrix([path[kept].tolist() for path, kept in zip(paths, is_kept)])


def _greedy(node: Node) -> None:
    logits, lengths = _ctc_operands(node, 1)
    steps, _, classes = logits.shape
    blank = attributes.integer(node.options, "blank_index", -classes, classes - 1, -1) % classes
    merge_repeated = attributes.flag(node.options, "merge_repeated")

    @np.errstate(all="ignore")
    def decode() -> Sequence[Any]:
        is_used, best = np.arange(steps)[:, None] < _checked_lengths(logits, lengths), logits.data.argmax(2)
        peaks = np.where(is_used, np.take_along_axis(logits.data, best[..., None], 2)[..., 0], 0)
        return *_decoded(np.where(is_used, best, -1).T, merge_repeated, blank), -peaks.sum(0)[:, None]

    dynamic_results(node, decode)


def _beam_search(node: Node) -> None:
    width = attributes.integer(node.options, "beam_width", 1)
    best = attributes.integer(node.options, "top_paths", 1, width)
    logits, lengths = _ctc_operands(node, best)
    (steps, batch, classes), merge_repeated = logits.shape, attributes.flag(node.options, "merge_repeated", True)
    scores, totals = node.scratch(logits.shape, logits.dtype), node.scratch((batch, best), logits.dtype)
    paths = node.scratch((best, batch, steps), np.int64)
    layout = ctc.Work(
        ((steps * width + 1, ctc.NODE_FIELDS), np.int64),
        ((2, width), np.int64),
        ((2, width, 3), logits.dtype),
        ((width,), logits.dtype),
        ((width, ctc.ENTRY_FIELDS), np.int64),
        ((width,), np.uint8),
        ((classes,), np.int64),
    )
    work = ctc.Work(*(node.scratch((node.threads, *shape), dtype) for shape, dtype in layout))

    @np.errstate(all="ignore")
    def normalize() -> None:
        _checked_lengths(logits, lengths)
        shifted = np.subtract(logits.data, logits.data.max(2, keepdims=True), out=scores.array())
        shifted -= np.log(np.exp(shifted).sum(2, keepdims=True))

    def decode() -> Sequence[Any]:
        parts = zip(*(_decoded(each, merge_repeated) for each in paths.array()))
        return *(array for part in parts for array in part), totals.array()

    node.run_python(normalize)
    node.run_parallel(ctc.beam_search, batch, scores, lengths, work, paths, totals, cycles=logits.size * width * 2)
    dynamic_results(node, decode)


OPS = [
    define("CTCBeamSearchDecoder", _beam_search, types="float32, float64; the search is native", native=False),
    define("CTCGreedyDecoder", _greedy, types="float32, float64", native=False),
]
