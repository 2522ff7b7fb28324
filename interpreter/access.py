"""How the user reads, writes and resizes a graph's tensors."""

import operator
from typing import Any

import numpy as np

from ..jit import Array, Shape
from ..opkit.slot import Slot
from ..opkit.tensor import as_strings
from ..schema import PACKED_BITS
from .graph import Graph

_PRESERVE = "Pass experimental_preserve_all_tensors=True to keep every tensor."


def slot_at(graph: Graph, index: int, error: type[Exception] = ValueError) -> Slot:
    count = len(graph.frame.slots)
    if not 0 <= operator.index(index) < count:
        excess = f" exceeds max tensor index {count}" * (index >= count)  # LiteRT's words, which programs look for
        raise error(f"Invalid tensor index {index}{excess}: the graph has {count} tensors, numbered from 0")
    return graph.frame.slots[index]


def _label(slot: Slot) -> str:
    return f"tensor {slot.index} ({slot.spec.name!r})"


def contents(graph: Graph, slot: Slot) -> Array:
    """The tensor's own memory, if that holds its value."""
    if slot.is_constant:
        return slot.spec.stored() if slot.spec.sparsity else slot.array
    stages, index = graph.frame.stages, slot.index
    lasts = slot.spec.is_variable or (graph.is_entry and (index in graph.spec.inputs or index in graph.spec.outputs))
    if lasts and slot.is_placed:
        return slot.array
    if not (graph.is_entry or graph.settings.preserve):
        raise ValueError(f"{_label(slot)} is inside control flow, where memory is reused. {_PRESERVE}")
    if graph.is_entry and not stages:
        raise ValueError(f"{_label(slot)} is unallocated: call allocate_tensors() first, and again after a resize")
    if slot.is_placed:
        if not slot.dtype.hasobject and any(stage.compiled.layout.is_reused(slot.view.block) for stage in stages):
            raise ValueError(f"{_label(slot)} is an intermediate whose memory a later node reuses. {_PRESERVE}")
        return slot.array
    if slot.is_dynamic or (stages and graph.order.writer.get(index, -1) >= stages[-1].end):
        raise ValueError(f"{_label(slot)} is unallocated until invoke(), as its shape depends on data")
    if slot.dtype.hasobject or 0 in slot.shape:
        return slot.array if slot.dtype.hasobject else np.empty(slot.shape, slot.dtype)
    if lasts or graph.settings.preserve or index not in graph.written:
        raise ValueError(f"{_label(slot)} has no data, as no node has written it")
    raise ValueError(f"{_label(slot)} is an intermediate that is fused away and never stored. {_PRESERVE}")


def write(graph: Graph, slot: Slot, value: Any) -> None:
    if slot.is_constant:
        raise ValueError(f"Cannot set {_label(slot)}: it is a constant")
    array = np.asarray(value)
    if slot.spec.type == "STRING" and array.dtype.kind in "SUOT":
        if not isinstance(value, np.ndarray):
            raise ValueError(f"Cannot set {_label(slot)}: strings come in a NumPy array, not a {type(value).__name__}")
        # NumPy drops trailing NUL bytes from an item, and a lone one is often a serialized message.
        array = as_strings(array.tobytes() if array.dtype.kind == "S" and not array.ndim else array)
    elif slot.spec.type.startswith("FLOAT8") and array.dtype in (np.int8, np.uint8):
        array = array.view(slot.dtype)
    if array.dtype != slot.dtype and not np.can_cast(array.dtype, slot.dtype, "equiv"):
        expected = "strings" if slot.spec.type == "STRING" else slot.dtype
        raise ValueError(f"Cannot set {_label(slot)}: got a value of type {array.dtype} but expected {expected}")
    if array.shape != slot.shape:
        hint = " (resize_tensor_input() changes an input's shape)" * (slot in graph.inputs)
        raise ValueError(
            f"Cannot set {_label(slot)}: Dimension mismatch. Got {list(array.shape)} but expected {list(slot.shape)}"
            + hint
        )
    if (bits := PACKED_BITS.get(slot.spec.type)) and array.size:
        low = -(1 << bits - 1) if slot.dtype.kind == "i" else 0
        high = low + (1 << bits) - 1
        if array.min() < low or array.max() > high:
            raise ValueError(
                f"Cannot set {_label(slot)}: Values for {slot.spec.type} input must be between {low} and {high}, "
                f"and these run from {array.min()} to {array.max()}"
            )
    contents(graph, slot)[...] = array
    if slot.spec.type == "STRING":
        graph.scope.given_strings[slot.index] = array.item() if array.size == 1 else b""


def resize(graph: Graph, index: int, shape: Shape, strict: bool) -> None:
    slot = slot_at(graph, index, RuntimeError)
    signature = slot.spec.shape_signature or slot.shape
    if strict and (len(shape) != len(signature) or any(was not in (-1, now) for was, now in zip(signature, shape))):
        raise RuntimeError(
            f"Cannot resize {_label(slot)} to {list(shape)}: a strict resize changes only the sizes that are -1 in "
            f"its shape signature, {list(signature)}"
        )
    if slot.is_constant and slot.index not in graph.written and shape != slot.shape:
        raise RuntimeError(f"Cannot resize {_label(slot)}: it is a constant")
    graph.resize(slot.index, shape)
