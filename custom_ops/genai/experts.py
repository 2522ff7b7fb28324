"""`moe`: each token goes through the gated feed-forward layers that it chose, and their results are mixed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...builtin_ops.movement.copies import fill
from ...jit import LANES, Array, ceil_div, padded_zeros, round_up
from ...kernels.elementwise import formulas
from ...kernels.genai.experts import PANELS_AN_ITEM, WIDTH, Matrices, Routes, combine, gate_kernel, sort_routes
from ...kernels.products.packing import constant
from ...opkit import Node, Tensor, define
from ...opkit.node import site_of
from .. import attributes

_ACTIVATIONS = {"gelu": formulas.gelu, "gelu_tanh": formulas.approximate_gelu, "silu": formulas.swish}
_WEIGHT_TYPES = {"fp32": ("FLOAT32",), "int8": ("INT8",), "int4": ("INT4", "INT8")}


class _Form(NamedTuple):
    """The file stores weights as [column, expert, depth], and scales as [column, expert, group]."""

    weight_type: str
    columns: int
    experts: int
    depth: int


class _Layer(NamedTuple):
    weights: Tensor
    scales: Tensor | None = None


def _require(tensor: Tensor, types: Sequence[str], size: int, constant: bool = True) -> None:
    if tensor.type not in types or tensor.size != size or (constant and not tensor.is_constant):
        wanted = f"{size} {'constant ' * constant}{' or '.join(types).lower()} values"
        raise ValueError(f"{tensor!r} is {tensor.type.lower()}; it must hold {wanted}")


def _holds_pairs(weights: Tensor, form: _Form) -> bool:
    return form.weight_type == "int4" and weights.type == "INT8"


def _check(layer: _Layer, form: _Form) -> None:
    rows = form.columns * form.experts
    size = ceil_div(rows * form.depth, 2 if _holds_pairs(layer.weights, form) else 1)
    _require(layer.weights, _WEIGHT_TYPES[form.weight_type], size)
    if layer.scales is not None:
        groups = max(layer.scales.size // rows, 1) if form.weight_type == "int4" else 1
        _require(layer.scales, ["FLOAT32"], rows * groups)


def _levels(weights: Tensor, form: _Form) -> Array:
    values = weights.value.ravel()
    if _holds_pairs(weights, form):
        values = np.stack([values << 4 >> 4, values >> 4], 1).ravel()
    return values[: form.columns * form.experts * form.depth].reshape(form[1:])


def _groups(scales: Array, depth: int) -> Array:
    """The group at each depth. The last one takes what is left over."""
    count = scales.shape[2]
    return np.asarray(np.minimum(np.arange(depth) // max(depth // count, 1), count - 1))


def _in_panels(parts: Sequence[Array], as_pairs: bool = False) -> Array:
    """From [column, expert, depth] to [expert, panel, depth, column], with an equal share of a panel for each part."""
    (columns, experts, depth), share = parts[0].shape, WIDTH // len(parts)
    panels = round_up(ceil_div(columns, share), PANELS_AN_ITEM)
    packed = padded_zeros((experts, panels, depth, WIDTH >> as_pairs), np.uint8 if as_pairs else parts[0].dtype)
    padded = np.zeros((len(parts), panels * share, depth), parts[0].dtype)
    for expert in range(experts):
        padded[:, :columns] = [part[:, expert] for part in parts]
        values = padded.reshape(len(parts), panels, share, depth).swapaxes(0, 1).reshape(panels, WIDTH, depth)
        if as_pairs:
            values = values[:, : WIDTH // 2] & 15 | values[:, WIDTH // 2 :] << 4
        packed[expert] = values.swapaxes(1, 2)
    packed.flags.writeable = False
    return packed


def _pack(layers: Sequence[_Layer], form: _Form) -> Matrices:
    weights = _in_panels([_levels(layer.weights, form) for layer in layers], form.weight_type == "int4")
    scales = [layer.scales.value.reshape(form.columns, form.experts, -1) for layer in layers if layer.scales]
    groups = [_groups(each, form.depth) for each in scales]
    # Layers that share a panel may have groups of different sizes.
    starts = np.flatnonzero(np.diff(sum(groups), prepend=-1)) if scales else [0]
    packed = _in_panels([each[..., group[starts]] for each, group in zip(scales, groups)]).ravel() if scales else None
    return Matrices(weights.ravel(), packed, constant([*starts, form.depth], np.int64), weights.shape[1], form.columns)


def _matrices(node: Node, layers: Sequence[_Layer], form: _Form) -> Matrices:
    for layer in layers:
        _check(layer, form)
    constants = [tensor.value for layer in layers for tensor in layer if tensor]
    return site_of(node).settings.weights.packed(constants, form, lambda: _pack(layers, form))


def _prepare(node: Node) -> None:
    # The option "renormalized_top_weights" has no effect in LiteRT either.
    options = node.options
    experts, model, hidden = (attributes.integer(options, key, 1) for key in ("num_experts", "model_dim", "hidden_dim"))
    active = attributes.integer(options, "num_active_experts", 1, experts)
    activation = _ACTIVATIONS[attributes.choice(options, "activation", *_ACTIVATIONS)]
    weight_type = attributes.choice(options, "weight_type", *_WEIGHT_TYPES)
    each = 1 if weight_type == "fp32" else 2
    x, shares, choices, *stored, gains = node.require(4 + 3 * each)
    gate, up, down = (_Layer(*stored[at : at + each]) for at in range(0, len(stored), each))
    for tensor in (x, node.output):
        tensor.require_dtype(np.float32)
    if x.size % model:
        raise ValueError(f"{x!r} does not divide into tokens of 'model_dim', which is {model}")
    count = x.size // model * active
    _require(shares, ["FLOAT32"], count, constant=False)
    _require(choices, ["INT32"], count, constant=False)
    _require(gains, ["FLOAT32"], experts)
    first = _matrices(node, [gate, up], _Form(weight_type, hidden, experts, model))
    second = _matrices(node, [down], _Form(weight_type, model, experts, hidden))
    node.output.resize(x.shape)

    routes = Routes(node.scratch(experts + 1, np.int64), node.scratch(count, np.int64), active)
    gated, cycles = node.scratch(count * hidden, np.float32), count * hidden * model / LANES
    node.run(sort_routes, choices.flat, routes.starts, routes.order)
    items = first.panels // PANELS_AN_ITEM
    node.run_parallel(gate_kernel(activation), items, x.flat, first, routes, gated, cycles=2 * cycles)
    fill(node, node.output)
    arguments = gated, second, routes, shares.flat, gains.flat, node.output.flat
    node.run_parallel(combine, second.panels // PANELS_AN_ITEM, *arguments, cycles=cycles)


OPS = [define("moe", _prepare, types="float32, with float32, int8 or int4 weights")]
