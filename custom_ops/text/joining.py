"""Ops that join strings, and list their n-grams."""

import math
from typing import Any

import numpy as np

from ...builtin_ops.movement.operands import integer as integer_of
from ...builtin_ops.movement.operands import integers, positive_axis
from ...opkit import Node, define
from .. import attributes
from ..attributes import flag, integer, text
from ..budget import Budget
from ..tensorflow.ragged_values import INDEX, dynamic_results, flattened, operands, require_within, rows_of, splits_of
from .common import STRING, bind_joins, items


def _join(node: Node) -> None:
    parts = operands(node, [STRING] * max(len(node.inputs), 1), [STRING])
    shape = max((part.shape for part in parts), key=len)
    for part in parts:
        if part.ndim:
            part.require_shape(shape)
    bind_joins(node, shape, lambda: zip(*(np.broadcast_to(part.data, shape).flat for part in parts)))


def _reduce_join(node: Node) -> None:
    x, listed = operands(node, [STRING, "INT32"], [STRING])
    axes = [positive_axis(axis, x.ndim) for axis in integers(listed)]
    if len(set(axes)) < len(axes):
        raise ValueError(f"{listed!r} names an axis twice")
    kept, keep_dims = [axis for axis in range(x.ndim) if axis not in axes], flag(node.options, "keep_dims")
    shape = [size if axis in kept else 1 for axis, size in enumerate(x.shape) if keep_dims or axis in kept]
    matrix = math.prod(shape), math.prod(x.shape[axis] for axis in axes)
    bind_joins(node, shape, lambda: x.data.transpose(kept + axes[::-1]).reshape(matrix).tolist())


def _windows(words: list[bytes], width: int, separator: bytes, budget: Budget) -> list[bytes]:
    starts = range(len(words) - width + 1)
    budget.spend(8 * len(starts) * width)  # the work, which empty words would hide
    return [budget.join(words[at : at + width], separator) for at in starts]


def _n_grams(node: Node) -> None:
    words, splits = operands(node, [STRING, INDEX], [STRING, INDEX])
    options = node.options
    separator, left, right = (text(options, name) for name in ("separator", "left_pad", "right_pad"))
    widths, most_pads = attributes.integers(options, "ngram_widths", 1), integer(options, "pad_width")
    keep_short = flag(options, "preserve_short_sequences")

    def grams_of(row: list[bytes], width: int, budget: Budget) -> list[bytes]:
        pads = width - 1 if most_pads < 0 else min(most_pads, width - 1)
        budget.spend(16 * pads)
        return _windows([left] * pads + row + [right] * pads, width, separator, budget)

    def list_grams() -> tuple[list[bytes], list[int]]:
        rows, budget = [], Budget(node)
        for row in rows_of(words, splits):
            grams = flattened(grams_of(row, width, budget) for width in widths) if words.size else []
            if keep_short and row and not grams:
                if most_pads < 0:
                    raise ValueError("to preserve a short sequence, pad_width must not be negative")
                grams = grams_of(row, len(row) + 2 * most_pads, budget)
            rows.append(grams)
        return flattened(rows), splits_of(rows)

    dynamic_results(node, list_grams)


def _join_segments(node: Node) -> None:
    x, ids, listed = operands(node, [STRING, INDEX, INDEX], [STRING])
    count, inner = integer_of(listed), x.shape[ids.ndim :]
    ids.require_shape(x.shape[: ids.ndim])

    def rows() -> list[list[bytes]]:
        require_within(ids, ids.data, count)
        width, parts = math.prod(inner), [list[bytes]() for _ in range(node.output.size)]
        for at, part in zip((ids.data.reshape(-1, 1).astype(np.int64) * width + np.arange(width)).flat, items(x)):
            if part or parts[at]:  # TensorFlow writes no separator while a result is empty
                parts[at].append(part)
        return parts

    bind_joins(node, [count, *inner], rows)


def _join_windows(node: Node) -> None:
    """TensorFlow Text's n-grams, along the last axis of a dense tensor or the innermost rows of a ragged one."""
    levels = [INDEX] * max(len(node.inputs) - 1, 0)
    words, *splits = operands(node, [STRING, *levels], [STRING, *levels])
    width, separator = integer(node.options, "width", 1), text(node.options, "string_separator")
    integer(node.options, "axis", -1, -1)
    if not words.ndim:
        raise ValueError(f"{words!r} must have an axis")

    def list_grams() -> list[Any]:
        budget, (*outer, length) = Budget(node), words.shape
        rows = rows_of(words, splits[-1]) if splits else words.data.reshape(math.prod(outer), length).tolist()
        grams = [_windows(row, width, separator, budget) for row in rows]
        if splits:
            return [flattened(grams), *(tensor.data for tensor in splits[:-1]), splits_of(grams)]
        return [np.array(flattened(grams), object).reshape(*outer, max(length - width + 1, 0))]

    dynamic_results(node, list_grams)


OPS = [
    define("ReduceJoin", _reduce_join, types="string", native=False),
    define("StringJoin", _join, types="string", native=False),
    define("StringNGrams", _n_grams, types="string", native=False),
    define("TFText>NgramsStringJoin", _join_windows, types="string", native=False),
    define("UnsortedSegmentJoin", _join_segments, types="string", native=False),
]
