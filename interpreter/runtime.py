"""A model's graphs and ops, from Init to Free."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Mapping
from graphlib import TopologicalSorter
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from .. import schema
from ..builtin_ops.output_types import with_output_types
from ..compiler.passes.pipeline import skipped_by_user
from ..jit import Array
from ..jit.collector import without_collector
from ..jit.lazy import cached_property
from ..opkit import OpError
from ..opkit.errors import node_error
from ..opkit.settings import Settings
from ..opkit.weight_store import WeightStore
from . import access
from .callee import Callee
from .details import Details, op_details, tensor_details
from .entry import Entry
from .frame import Frame
from .gate import Gate
from .graph import Graph, reset_variable
from .offering import offer_quick_start
from .operation import Operation
from .plan_cache import KeptFrames
from .resolver import Resolver
from .unresolved import unresolved_error

if TYPE_CHECKING:
    from .state.manager import StateManager

T = TypeVar("T")

_TENSORS_A_NODE = 16  # a subgraph with more tensors and operands than this for each node counts as more nodes


def _check_copies(model: schema.Model, limit: int) -> None:
    """Each call gets its own copy of a subgraph, so a small file can stand for any number of nodes."""
    if len(model.subgraphs) == 1:
        return
    calls = [[at for node in graph.operators for at in node.callees.values()] for graph in model.subgraphs]
    sizes: dict[int, int] = {}
    for index in TopologicalSorter(dict(enumerate(calls))).static_order():
        graph = model.subgraphs[index]
        operands = sum(len(node.inputs) + len(node.outputs) + len(node.intermediates) for node in graph.operators)
        tensors = len(graph.tensors) + len(graph.inputs) + len(graph.outputs) + operands
        sizes[index] = max(len(graph.operators), tensors // _TENSORS_A_NODE) + sum(sizes[at] for at in calls[index])
    entries = {0, *(signature.subgraph for signature in model.signatures)}
    if sum(sizes[index] for index in entries | set(sizes).difference(*calls)) > limit:
        raise ValueError(f"with a copy of a subgraph for each call, the model is over the limit `nodes` of {limit}")


class Runtime:
    def __init__(
        self,
        model: schema.Model,
        resolver: Resolver,
        settings: Settings,
        content: Array | None = None,
        name: str = "",
        gate: Gate | None = None,
    ) -> None:
        """`content` and `name` are the file's, by which a saved state knows its model."""
        replaced = {definition.name for definition in resolver.users}
        subgraphs = tuple(with_output_types(each, replaced) for each in model.subgraphs)
        self.model = dataclasses.replace(model, subgraphs=subgraphs)
        self.settings, self.resolver, self.name, self.gate = settings, resolver, name, gate or Gate()
        self.content = np.empty(0, np.uint8) if content is None else content
        _check_copies(model, settings.limits.nodes)
        if settings.skipped_passes is None:
            settings.skipped_passes = skipped_by_user()
        self.nodes: list[Operation] = []  # all whose Init has run, in that order
        self.graphs: list[Graph] = []  # one for each subgraph, then copies for subgraphs with several callers
        self._kept, self._has_allocated = KeptFrames(settings), False
        buffers = {id(each.data): each.data for graph in model.subgraphs for each in graph.tensors}
        settings.ledger.allow_for(sum(len(data) for data in buffers.values() if data is not None))
        self.entries: dict[int, Entry] = {}
        entries = {0, *(signature.subgraph for signature in model.signatures)}
        try:
            for index in range(len(model.subgraphs)):
                self._add_graph(index, is_entry=index in entries)
            self._link_calls()
        except BaseException:
            with contextlib.suppress(OpError):
                self.free()
            raise

    def __del__(self) -> None:
        if hasattr(self, "_kept"):
            self.free()

    @property
    def closed(self) -> bool:
        return self.gate.closed

    def exclusively(self, function: Callable[..., T], *args: Any) -> T:
        return self.gate.exclusively(function, *args)

    def _add_graph(self, index: int, is_entry: bool = False) -> Graph:
        graph = (Entry if is_entry else Callee)(index, self.model.subgraphs[index], self.settings, self._kept)
        if isinstance(graph, Entry):
            self.entries[index] = graph
        self.graphs.append(graph)
        for number, operator in enumerate(map(self.resolver.as_served, graph.spec.operators)):
            definition = self.resolver.find(operator)
            node = Operation(number, index, operator, graph.scope, definition, self.resolver.is_ours(definition))
            graph.nodes.append(node)
            self.nodes.append(node)
        return graph

    def _link_calls(self) -> None:
        """Give each call a graph of its own, as its shapes and memory belong to that call."""
        taken = set(self.entries)
        for node in self.nodes:  # it grows as copies are made
            for option, index in node.spec.callees.items():
                node.callees[option] = cast(Callee, self._add_graph(index) if index in taken else self.graphs[index])
                taken.add(index)
        for entry in self.entries.values():
            for graph in entry.family():
                graph.scope.given_strings = entry.scope.given_strings
        for node in self.nodes:
            if initializer := node.callees.get("init_subgraph_index"):
                for inner in (inner for graph in cast(Graph, initializer).family() for inner in graph.nodes):
                    inner.initializes = True

    @cached_property
    def state(self) -> "StateManager":
        from .state.manager import StateManager  # most programs never need it

        return StateManager(self.graphs, self.content, self.name)

    def allocate(self, graph: Graph) -> None:
        assert isinstance(graph, Entry)
        if graph.frame.is_allocated or graph.allocate_from_kept():
            return
        if graph.unresolved:
            raise unresolved_error([node.node for node in graph.unresolved], self.resolver)
        for slot in graph.variables:
            if slot.is_placed and slot not in graph.frame.restored:
                reset_variable(slot)
        is_pristine, self._has_allocated = not self._has_allocated and graph.index == 0 and self._is_pristine(), True
        without_collector(graph.allocate)
        if graph.shelf:
            if is_pristine:
                offer_quick_start(graph, self.model)
            graph.shelf.model.save()

    def follow(self, frames: Mapping[int, Frame]) -> None:
        """Take the shapes that another runtime's entries have."""
        self.settings.shares_plans = False
        for index, frame in frames.items():
            entry = self.entries[index]
            for at in entry.spec.inputs if frame.slots else ():
                entry.resize(at, frame.slots[at].shape)
            if frame.is_allocated:
                self.allocate(entry)

    def _is_pristine(self) -> bool:
        """Whether the main graph is about to become what any new interpreter's would."""
        main = self.entries[0]
        if not (self.settings.shares_plans and main.has_file_shapes(main.frame.slots)) or "state" in vars(self):
            return False
        return not (main.is_altered or self.settings.outputs_apart) and all(node.is_repeatable for node in self.nodes)

    def invoke(self, graph: Graph) -> None:
        if not graph.frame.is_allocated:
            self.gate.require_open()
            raise RuntimeError(
                "Invoke called on model that is not ready: call allocate_tensors() first, and again after a resize"
            )
        if self.settings.time_limit is not None:
            self.settings.deadline = time.monotonic() + self.settings.time_limit
        graph.invoke()

    # The user's access, for a caller that must not import it before there is a runtime

    resize = staticmethod(access.resize)

    def write(self, graph: Graph, tensor: int, value: Any) -> None:
        access.write(graph, access.slot_at(graph, tensor), value)

    def contents(self, graph: Graph, tensor: int) -> Array:
        return access.contents(graph, access.slot_at(graph, tensor))

    def details(self, graph: Graph, tensor: int) -> Details:
        return tensor_details(graph, access.slot_at(graph, tensor))

    def op_details(self, index: int) -> Details:
        return op_details(index, self.graphs[0].spec)

    def reset(self) -> None:
        if not all(slot.is_placed for slot in self.graphs[0].variables):
            raise RuntimeError("the variables are unallocated: call allocate_tensors() first")
        for slot in (slot for graph in self.graphs for slot in graph.variables if slot.is_placed):
            reset_variable(slot)
        for node in (node for node in self.nodes if node.was_prepared):
            try:
                node.op.reset()
            except Exception as error:
                raise node_error(repr(node), "reset", error)  # noqa: B904 (it sets the cause)

    def close(self) -> None:
        if not self.closed:
            self.exclusively(self._close)

    def _close(self) -> None:
        self.gate.closed = True
        self.free()

    def free(self) -> None:
        """Free every op, even if one fails, and drop the memory."""
        nodes, graphs, failures = self.nodes, self.graphs, []
        self.nodes, self.graphs, self.entries = [], [], {}
        for node in nodes:
            try:
                node.op.free()
            except BaseException as error:
                failures.append(node_error(repr(node), "free", error) if isinstance(error, Exception) else error)
        self.settings.workers.close()
        # Tensors, nodes and steps refer to one another, and their memory should not wait for the cycle collector.
        for graph in graphs:
            graph.scope.slots, graph.scope.read_value = [], None
            vars(graph).clear()
            graph.frame = Frame([])
        for node in nodes:
            vars(node).clear()
        vars(self).pop("state", None)
        self.settings.shared.clear()
        self.settings.weights = WeightStore()
        self._kept.clear()
        self.model, self.content = schema.Model(()), np.empty(0, np.uint8)
        if failures:
            raise failures[0]
