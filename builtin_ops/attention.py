"""Scaled dot-product attention, which LiteRT knows by one name as a composite and as a custom op."""

import math
from collections.abc import Sequence

import numpy as np

from ..ir import Copy, Elementwise, Layout, Product, RowOp, Term, Value
from ..ir.elementwise import ADD, MULTIPLY
from ..jit import LANES, Shape
from ..kernels.elementwise.formulas import soft_cap
from ..kernels.elementwise.loops import INTERLEAVED
from ..kernels.reductions.softmax import Scaling, softmax
from ..opkit import Node, Options, Tensor, describe, value_of

_HEADS_FIRST = 0, 2, 1, 3  # it is its own inverse


def _operands(node: Node) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    """Queries, keys and values as [batch, position, head, depth], and any mask. LiteRT ignores further inputs."""
    query, key, value = node.require(3, optional=len(node.inputs))
    mask = node.optional(3)
    for tensor in filter(None, (query, key, value, mask, node.output)):
        tensor.require_dtype(np.float32)
    for tensor in (query, key, value):
        tensor.require_rank(4)
    (batch, length, heads, depth), slots = query.shape, key.shape[1]
    for tensor in (key, value):
        if not tensor.size or tensor.shape[0] not in (1, batch) or heads % tensor.shape[2]:
            raise ValueError(f"{tensor!r} must not be empty, and must fit the batch and divide the heads of {query!r}")
    if key.shape[3] != depth or value.shape[1] != slots:
        raise ValueError(f"the keys {key!r} must be as deep as {query!r}, and as many as the values {value!r}")
    scores = batch, heads, length, slots
    if mask and (mask.ndim > 4 or any(size not in (1, full) for size, full in zip(mask.shape[::-1], scores[::-1]))):
        raise ValueError(f"cannot broadcast the mask {mask!r} to the scores {list(scores)}")
    return query, key, value, mask


def replaces_decomposition(node: Node) -> bool:
    """Whether LiteRT's default delegate takes a composite with these operands."""
    try:
        query, key, value, mask = _operands(node)
    except ValueError:
        return False
    return value.shape[3] == query.shape[3] and (mask is None or mask.shape[-1:] == key.shape[1:2])


def _temporary(node: Node, shape: Shape) -> Value:
    return value_of(node.scratch(shape, np.float32))


def _heads_first(node: Node, x: Value) -> Value:
    taken = Layout.dense(x.shape).transposed(_HEADS_FIRST)
    if taken.is_dense:
        return x.reshaped(taken.shape)
    result = _temporary(node, taken.shape)
    describe(node, Copy(x, taken, result, Layout.dense(taken.shape)))
    return result


def _mapped(node: Node, inputs: Sequence[Value], term: Term, cost: float = 2, lanes: int = LANES) -> Value:
    result = _temporary(node, inputs[0].shape)
    describe(node, Elementwise(tuple(inputs), (term,), result, cost, lanes))
    return result


def _grouped_product(node: Node, x: Value, y: Value, adjoint: bool, result: Value) -> Value:
    """Heads come first. Those of `x` that share one of `y` are neighbours, and so the rows of one taller matrix."""
    (batch, heads, length, depth), groups = x.shape, y.shape[1]
    rows, weight_axes = heads // groups * length, (0, 1, 2, 3) if adjoint else (0, 1, 3, 2)
    stacks = (batch, groups), y.shape[:2]
    describe(node, Product(x, y, None, result, rows, depth, result.shape[3], weight_axes, stacks=stacks))
    return result


def attention(node: Node, attributes: bytes) -> None:
    """`softmax(cap(scale * query @ key.T) + mask) @ value`. As in LiteRT, an option counts only if it is a float."""
    query, key, value, mask = _operands(node)
    (batch, length, heads, depth), slots, width = query.shape, key.shape[1], value.shape[3]
    node.output.resize((batch, length, heads, width))
    if not node.output.size:
        return describe(node)
    options = Options(raw=attributes if any(attributes) else b"")  # LiteRT reads zeros as an empty map
    given = {name: number for name in ("scale", "logit_cap") if isinstance(number := options.get(name), float)}
    with np.errstate(over="ignore"):
        scale, cap = np.float32(given.get("scale", 1 / math.sqrt(depth))), np.float32(given.get("logit_cap", 0))

    queries = _heads_first(node, _mapped(node, [value_of(query)], Term(MULTIPLY, (0,), (scale,))))
    scores = _temporary(node, (batch, heads, length, slots))
    _grouped_product(node, queries, _heads_first(node, value_of(key)), True, scores)
    if "logit_cap" in given:
        scores = _mapped(node, [scores], Term(soft_cap, (0,), (cap,)), 12, INTERLEAVED)
    if mask is not None:
        scores = _mapped(node, [scores, value_of(mask)], Term(ADD, (0, 1)))
    shares = _temporary(node, scores.shape)
    describe(node, RowOp(softmax, scores, shares, Scaling(*np.array([1, 1, 0], np.float32)), scores.dtype))

    output, values = value_of(node.output), _heads_first(node, value_of(value))
    placed = Layout.dense(output.shape).transposed(_HEADS_FIRST)
    mixed = output.reshaped(placed.shape) if placed.is_dense else _temporary(node, placed.shape)
    _grouped_product(node, shares, values, False, mixed)
    if not placed.is_dense:
        taken = Layout.dense(mixed.shape).transposed(_HEADS_FIRST)  # a gather, which the attention pass can take over
        describe(node, Copy(mixed, taken, output, Layout.dense(output.shape)))
