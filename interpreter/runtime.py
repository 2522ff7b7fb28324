"""A model's graphs and ops, from Init to Free."""

import contextlib
import gc
import time
from collections.abc import Callable, Iterator
from graphlib import TopologicalSorter
from typing import Any, TypeVar

from .. import schema
from ..compiler.passes.list_writes import list_writes
from ..jit.workers import Workers
from ..opkit import Node, Op, OpError
from ..opkit.errors import node_error
from ..opkit.node import Settings
from .graph import Graph, reset_variable
from .resolver import Resolver
from .unresolved import unresolved_error

T = TypeVar("T")

_TENSORS_A_NODE = 16  # a subgraph with more tensors and operands than this for each node counts as more nodes


def _callees(operator: schema.Operator) -> dict[str, int]:
    options = {} if operator.is_custom else operator.options
    return {option: options[option] for option in options if option.endswith("subgraph_index")}


def _check_copies(model: schema.Model, limit: int) -> None:
    """Each call gets its own copy of a subgraph, so a small file can stand for any number of nodes."""
    if len(model.subgraphs) == 1:
        return
    calls = [[at for node in graph.operators for at in _callees(node).values()] for graph in model.subgraphs]
    sizes: dict[int, int] = {}
    for index in TopologicalSorter(dict(enumerate(calls))).static_order():
        graph = model.subgraphs[index]
        operands = sum(len(node.inputs) + len(node.outputs) + len(node.intermediates) for node in graph.operators)
        tensors = len(graph.tensors) + len(graph.inputs) + len(graph.outputs) + operands
        sizes[index] = max(len(graph.operators), tensors // _TENSORS_A_NODE) + sum(sizes[at] for at in calls[index])
    entries = {0, *(signature.subgraph for signature in model.signatures)}
    if sum(sizes[index] for index in entries | set(sizes).difference(*calls)) > limit:
        raise ValueError(f"with a copy of a subgraph for each call, the model is over the limit `nodes` of {limit}")


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Loading makes many objects that last, and Python's passes over them would grow faster than the model."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Runtime:
    # A call takes the runtime with `del runtime.idle`, which only one thread can do. Unlike acquiring a lock, that
    # leaves no moment at which Ctrl-C could skip the `finally` that gives it back.
    __slots__ = (
        "__weakref__",
        "_resolver",
        "_unresolved",
        "closed",
        "graphs",
        "idle",
        "model",
        "nodes",
        "settings",
        "workers",
    )

    def __init__(self, model: schema.Model, resolver: Resolver, settings: Settings) -> None:
        self.model, self.settings, self._resolver = model, settings, resolver
        _check_copies(model, settings.limits.nodes)
        self.workers = Workers(settings.threads)
        settings.threads = self.workers.count
        self.nodes: list[Node] = []  # all whose Init has run, in that order
        self._unresolved: set[Node] = set()
        self.graphs: list[Graph] = []  # one for each subgraph, then copies for subgraphs with several callers
        self.idle, self.closed = True, False
        buffers = {id(each.data): each.data for graph in model.subgraphs for each in graph.tensors}
        settings.ledger.allow_for(sum(len(data) for data in buffers.values() if data is not None))
        try:
            for index in range(len(model.subgraphs)):
                self._add_graph(index)
            self._link_calls()
        except BaseException:
            with contextlib.suppress(OpError):
                self._free()
            raise

    def __del__(self) -> None:
        if hasattr(self, "idle"):
            self.close()

    def _add_graph(self, index: int) -> Graph:
        spec = self.model.subgraphs[index]
        graph = Graph(index, spec, self.settings, self.workers)
        self.graphs.append(graph)
        replaced = {} if self.settings.preserve else list_writes(spec, self._resolver.is_ours)
        for number, original in enumerate(spec.operators):
            operator, op = replaced.get(number) or (original, None)
            definition = None if op else self._resolver.find(operator)
            node = Node(number, index, operator, graph.slots, op or Op(), self.settings)
            if op:
                graph.keep_until(operator.inputs, number)
            elif definition is None:
                self._unresolved.add(node)
            try:
                node._op = definition.create() if definition else node._op
                node._op.init(operator.options)
                node._op._share(self.settings.shared)
            except Exception as error:
                raise node_error(repr(node), "init", error)  # noqa: B904 (it sets the cause)
            graph.nodes.append(node)
            self.nodes.append(node)
        return graph

    def _link_calls(self) -> None:
        """Give each call a graph of its own, as its shapes and memory belong to that call."""
        taken = {0, *(signature.subgraph for signature in self.model.signatures)}
        for index in taken:
            self.graphs[index].make_entry()
        for node in self.nodes:  # it grows as copies are made
            for option, index in _callees(node._spec).items():
                node._callees[option] = self._add_graph(index) if index in taken else self.graphs[index]
                taken.add(index)

    def exclusively(self, function: Callable[..., T], *args: Any) -> T:
        """Call a function while no other call can begin."""
        try:
            del self.idle
        except AttributeError:
            raise self.unavailable() from None
        try:
            return function(*args)
        finally:
            if not self.closed:
                self.idle = True

    def unavailable(self) -> RuntimeError:
        if self.closed:
            return RuntimeError("this interpreter is closed")
        return RuntimeError(
            "this interpreter is in the middle of another call, and calls cannot overlap; "
            "give each thread an interpreter of its own, or hold a lock around its use"
        )

    def allocate(self, graph: Graph) -> None:
        if graph.stages:
            return
        if missing := [node for member in graph.family() for node in member.nodes if node in self._unresolved]:
            raise unresolved_error(missing, self._resolver)
        with collector_paused():
            graph.allocate()
        graph.allocated_shapes = graph.given_shapes()
        for slot in graph.variables:
            if slot not in graph.restored:
                reset_variable(slot)
        graph.restored.clear()

    def invoke(self, graph: Graph) -> None:
        if not graph.stages:
            raise RuntimeError("the model is not ready: call allocate_tensors() before invoke(), and after a resize")
        if self.settings.time_limit is not None:
            self.settings.deadline = time.monotonic() + self.settings.time_limit
        graph.invoke()

    def reset(self) -> None:
        if not all(slot.is_placed for slot in self.graphs[0].variables):
            raise RuntimeError("the variables are unallocated: call allocate_tensors() first")
        for slot in (slot for graph in self.graphs for slot in graph.variables if slot.is_placed):
            reset_variable(slot)
        for node in (node for node in self.nodes if node._was_prepared):
            try:
                node._op.reset()
            except Exception as error:
                raise node_error(repr(node), "reset", error)  # noqa: B904 (it sets the cause)

    def close(self) -> None:
        if not self.closed:
            self.exclusively(self._free)

    def _free(self) -> None:
        """Free every op, even if one fails, and drop the memory."""
        self.closed = True
        nodes, self.nodes, failures = self.nodes, [], []
        for node in nodes:
            try:
                node._op.free()
            except BaseException as error:
                failures.append(node_error(repr(node), "free", error) if isinstance(error, Exception) else error)
        self.workers.close()
        # Tensors, nodes and steps refer to one another, and their memory should not wait for the cycle collector.
        for graph in self.graphs:
            graph.stages.clear()
            for slot in graph.slots:
                slot.clear()
        for owner in (*nodes, *self.graphs):
            vars(owner).clear()
        self.settings.shared.clear()
        self.model = schema.Model(())
        if failures:
            raise failures[0]
