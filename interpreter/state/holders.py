"""The things that keep state between invokes, each able to give a copy of it and to take one back."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any, Protocol, TypeAlias

import numpy as np

from ...builtin_ops.resources import numbered_variables
from ...jit import Array
from ...opkit import Trait
from ...opkit.errors import node_error
from ...opkit.slot import Slot
from ..graph import Graph, reset_variable
from ..operation import Operation, overrides
from .dataflow import BY_ID, Dataflow, resource_name

Entry: TypeAlias = Mapping[str, Array]

# An entry of a user's op has the op's own keys after this prefix, beside ours.
_OWN = "op/"


def copied(entry: Mapping[str, Any]) -> dict[str, Array]:
    if not (isinstance(entry, Mapping) and all(isinstance(key, str) for key in entry)):
        raise ValueError("a state must be a mapping from strings to arrays")
    return {key: np.array(values) for key, values in entry.items()}


def _call(node: Operation, phase: str, function: Callable[[], Any]) -> Any:
    try:
        return function()
    except Exception as error:
        raise node_error(repr(node), phase, error)  # noqa: B904 (it sets the cause)


class Holder(Protocol):
    def get(self) -> Entry: ...

    def set(self, entry: Entry) -> None: ...


class ShippedHolder:
    """One of our own ops, whose state is whole from Init on."""

    def __init__(self, node: Operation) -> None:
        self._node = node

    def get(self) -> Entry:
        return copied(self._node.op.get_state())

    def set(self, entry: Entry) -> None:
        _call(self._node, "set_state", lambda: self._node.op.set_state(entry))


class TensorHolder:
    """A variable tensor. Its entry is empty while an allocation is still to zero it."""

    def __init__(self, slot: Slot, graph: Graph) -> None:
        self._slot, self._graph = slot, graph

    def get(self) -> Entry:
        slot, graph = self._slot, self._graph
        will_be_zeroed = graph.is_entry and not graph.frame.stages and slot not in graph.frame.restored
        return {"value": slot.array.copy()} if slot.is_placed and not will_be_zeroed else {}

    def set(self, entry: Entry) -> None:
        slot = self._slot
        if (value := entry.get("value")) is None:
            self._graph.frame.restored -= {slot}
            return reset_variable(slot) if slot.is_placed else None
        if (value.dtype, value.shape) != (slot.dtype, slot.shape):
            raise ValueError(
                f"the variable {slot.spec.name!r} is {slot.dtype} {list(slot.shape)}, "
                f"and the state has {value.dtype} {list(value.shape)} for it"
            )
        if not slot.is_placed:
            slot.allocate()
        slot.array[...] = value
        if not self._graph.frame.stages:
            self._graph.frame.restored |= {slot}


class NodeHolder:
    """A user's op. It may build its state in `prepare`, so it takes a state only on the side of that where it gave it.

    A state from after Prepare waits for it. For one from before, `StateManager` gives a prepared node a new op.
    """

    def __init__(self, node: Operation) -> None:
        self.node = node
        self.stream: tuple[int, int] | None = None  # from the last reseed
        self._waiting: Entry | None = None

    def get(self) -> Entry:
        node, op = self.node, self.node.op
        entry = {"prepared": np.array(node.was_prepared)}
        if self._waiting is not None:
            entry = copied(self._waiting)
        elif node.was_prepared:
            entry |= _call(node, "get_state", lambda: _prefixed(op.get_state()))
        else:
            with contextlib.suppress(Exception):  # what it lacks so far, Init and the stream decide
                own = _prefixed(op.get_state())
                if not any(item is None for array in own.values() if array.dtype.hasobject for item in array.flat):
                    entry |= own
        if self.stream:
            key, counter = self.stream
            entry["stream"] = np.array([key, counter % 2**64, counter >> 64], np.uint64)
        return entry

    def needs_new_op(self, entry: Entry) -> bool:
        return not entry["prepared"] and (self.node.was_prepared or (bool(self.stream) and "stream" not in entry))

    def set(self, entry: Entry) -> None:
        self._waiting, self.node.after_prepare, self.stream = None, None, None
        if "stream" in entry:
            key, low, high = entry["stream"].tolist()
            self.stream = key, high << 64 | low
        if entry["prepared"] and not self.node.was_prepared:
            self._waiting, self.node.after_prepare = entry, self._take_waiting
            return
        own = copied({key.removeprefix(_OWN): values for key, values in entry.items() if key.startswith(_OWN)})
        # An op that cannot save its generator at least goes back to the start of its stream.
        reseed_first = not (entry["prepared"] and overrides(self.node.op, "get_state"))
        if self.stream and reseed_first:
            self.reseed(*self.stream)
        if own or entry["prepared"]:
            _call(self.node, "set_state", lambda: self.node.op.set_state(own))
        if self.stream and "reseeded" in entry:
            self.reseed(*self.stream)

    def reseed(self, key: int, counter: int) -> None:
        _call(self.node, "reseed", lambda: self.node.op.reseed(key, counter))
        self.stream = key, counter
        if self._waiting is not None:  # it must not undo this
            self._waiting = {**self._waiting, "reseeded": np.array(True)}

    def _take_waiting(self) -> None:
        self.set(self.get())


def _prefixed(state: Mapping[str, Any]) -> dict[str, Array]:
    return {_OWN + key: values for key, values in copied(state).items()}


class Holders:
    """All of a model's, by the names that a state file uses."""

    def __init__(self, flow: Dataflow) -> None:
        self.of_node: dict[Operation, Holder] = {}
        self.of_slot = {slot: TensorHolder(slot, graph) for graph in flow.graphs for slot in graph.variables}
        self.named: dict[str, Holder] = {
            name: numbered_variables(node.settings.shared) if name == BY_ID else ShippedHolder(node)
            for name, node in flow.handles.items()
        }
        for node in flow.nodes:
            if (overrides(node.op, "get_state") or overrides(node.op, "reseed")) and not resource_name(node):
                holder = ShippedHolder(node) if Trait.SHIPPED in node.traits else NodeHolder(node)
                self.named[f"node {flow.places[node]}"] = self.of_node[node] = holder
        for graph in flow.graphs:
            self.named |= {f"tensor {flow.places[graph]}/{slot.index}": self.of_slot[slot] for slot in graph.variables}
