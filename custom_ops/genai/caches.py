"""Key and value caches, as [batch, position, head, depth]: kept by the interpreter, or handed in by the caller."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from ...builtin_ops.movement.operands import source_bytes, target_bytes
from ...builtin_ops.movement.slicing import copy_for_update
from ...jit import Array, Shape, View, padded_zeros
from ...kernels.genai.caches import append_entries, write_entries
from ...opkit import Node, Options, Tensor, Trait, define, value_of
from ...opkit.node import site_of
from ...opkit.op import SharingOp
from ...opkit.tensor import slot_of
from .. import attributes

_DEFAULT_SLOTS = 2048
_SIDES = "keys", "values"


def _check_entries(node: Node, positions: Tensor, keys: Tensor, values: Tensor) -> None:
    for tensor in (keys, values, *node.outputs):
        tensor.require_dtype(np.float32)
    keys.require_rank(4)
    if keys.shape[0] != 1:
        raise ValueError(f"{keys!r} must have a batch of 1")
    values.require_shape(keys.shape)
    positions.require_shape(keys.shape[1:2])


def _update_external(node: Node) -> None:
    *caches, positions, keys, values = node.require(5, outputs=2)
    positions.require_dtype(np.int32)
    _check_entries(node, positions, keys, values)
    caches[0].require_rank(4)
    (batch, slots, heads, depth), width = caches[0].shape, keys.shape[2] * keys.shape[3]
    if not batch or heads * depth != width:
        raise ValueError(f"the entries {keys!r} do not fit the cache {caches[0]!r}")
    for cache, entries, output in zip(caches, (keys, values), node.outputs):
        cache.require_dtype(np.float32)
        cache.require_shape(caches[0].shape)
        output.resize(cache.shape)
        copy_for_update(node, cache, output)
        node.run(write_entries, positions.flat, source_bytes(entries), target_bytes(output), slots, 4 * width)


class _Layer:
    """One layer's cache, which the nodes of all signatures share. As in LiteRT, each node has its own origin."""

    def __init__(self) -> None:
        self.sides: list[Array] = []  # empty until a node or a saved state tells their shape
        self.origins: list[Array] = []  # for each node, the position in the first slot of each side

    def allocate(self, shape: Shape) -> None:
        self.sides = self.sides or [padded_zeros(shape, np.float32) for _ in _SIDES]
        if self.sides[0].shape != shape:
            raise ValueError(f"the layer's cache has the shape {list(self.sides[0].shape)}, not {list(shape)}")


class UpdateCache(SharingOp):
    def init(self, options: Options) -> None:
        # LiteRT's "num_layers" sizes one buffer for all layers. Here each has its own.
        slots = attributes.integer(options, "kv_cache_max", default=0)
        self.slots = slots if slots > 0 else _DEFAULT_SLOTS
        self.resource = f"cache {max(attributes.integer(options, 'layer_index', default=0), 0)}"

    def share(self, shared: dict[Hashable, Any]) -> None:
        self.layer: _Layer = shared.setdefault((_Layer, self.resource), _Layer())
        self.origins = padded_zeros(len(_SIDES), np.int64)
        self.layer.origins.append(self.origins)

    def prepare(self, node: Node) -> None:
        positions, keys, values = node.require(3, outputs=2)
        positions.require_dtype(np.int64)
        _check_entries(node, positions, keys, values)
        (_, count, heads, depth), settings = keys.shape, site_of(node).settings
        if count > self.slots:
            raise ValueError(f"{keys!r} has more entries than the cache's {self.slots}")
        for output in node.outputs:
            output.resize((1, self.slots, heads, depth))
        settings.ledger.hold(id(self.layer), 8 * node.output.size, settings.limits)
        self.layer.allocate(node.output.shape)
        for side, (entries, output) in enumerate(zip((keys, values), node.outputs)):
            cache, origin = View.of(self.layer.sides[side]), View.of(self.origins).window(side, 1)
            arguments = source_bytes(entries), target_bytes(cache), origin, self.slots, 4 * heads * depth
            if count:
                node.run(append_entries, positions.flat, *arguments)
            if slot_of(output).is_exposed or output.is_variable or not count:
                node.copy(cache, output)
            else:  # later nodes read the cache where it lies
                value = value_of(cache)
                value.is_mutable = True
                slot_of(output).set_value(value)

    def reset(self) -> None:
        for array in (*self.layer.sides, *self.layer.origins):
            array[...] = 0

    def get_state(self) -> Mapping[str, Array]:
        return {"origins": np.array(self.layer.origins)[:, 0], **dict(zip(_SIDES, self.layer.sides))}

    def set_state(self, state: Mapping[str, Array]) -> None:
        origins = state["origins"]
        if origins.dtype != np.int64 or origins.shape != (len(self.layer.origins),) or origins.min() < 0:
            raise ValueError("the state's origins must be int64 positions, one for each node of the layer")
        self.reset()
        for side, name in enumerate(_SIDES if "keys" in state else ()):
            self.layer.allocate(state[name].shape)
            self.layer.sides[side][...] = state[name]
        for target, origin in zip(self.layer.origins, origins):
            target[...] = origin


OPS = [
    define("odml.update_kv_cache", UpdateCache, types="float32", traits=Trait.STATEFUL),
    define("odml.update_external_kv_cache", _update_external, types="float32"),
]
