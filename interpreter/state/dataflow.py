"""Where a model's values come from and go to, across calls of subgraphs and through variables and tables."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import cast

from ...builtin_ops.lookup.tables import Find, Hashtable, Size
from ...builtin_ops.resources import AssignVariable, ReadVariable, VarHandle
from ...opkit.op import SharingOp
from ...opkit.slot import Slot
from ..entry import Entry
from ..graph import Graph
from ..operation import Operation

Vertex = Hashable  # a slot, a node, or the name of a resource
BY_ID = "variables by id"  # one resource, as an id may be computed


def callees(node: Operation) -> dict[str, Graph]:
    """By role: "body", "cond", "then" and so on."""
    return {option.removesuffix("_subgraph_index"): cast(Graph, graph) for option, graph in node.callees.items()}


def with_inner_nodes(node: Operation) -> Iterator[Operation]:
    """The node, and all that run inside it."""
    yield node
    for graph in callees(node).values():
        for inner in graph.nodes:
            yield from with_inner_nodes(inner)


def resource_name(node: Operation) -> str | None:
    """The name of the variable or table that the node makes a handle of, or of the cache that it updates."""
    if isinstance(node.op, SharingOp) and node.op.resource:
        return node.op.resource
    if isinstance(node.op, VarHandle):
        return f"variable {json.dumps(node.op.key[1:])}"
    return f"table {node.op.key}" if isinstance(node.op, Hashtable) else None


def _reach(starts: Iterable[Vertex], neighbours: Callable[[Vertex], Iterable[Vertex]]) -> set[Vertex]:
    found = set(starts)
    waiting = list(found)
    while waiting:
        new = set(neighbours(waiting.pop())) - found
        found |= new
        waiting += new
    return found


class Dataflow:
    """Streams and state files depend on the names that it gives, so they must never change.

    A graph's place is "0" for subgraph 0, or "0/4/body" for the body of its node 4. A node's is "0/4/body/16".
    """

    def __init__(self, graphs: Sequence[Graph]) -> None:
        self._graph_of = {node: graph for graph in graphs for node in graph.nodes}
        self.places: dict[Graph | Operation, str] = {}
        self.nodes: list[Operation] = []  # that an invoke or a signature can reach
        self.graphs: list[Graph] = []
        self.sources: defaultdict[Vertex, set[Vertex]] = defaultdict(set)
        self.targets: defaultdict[Vertex, set[Vertex]] = defaultdict(set)
        self.entries = [graph for graph in graphs if isinstance(graph, Entry)]
        for graph in self.entries:
            self._add(graph, str(graph.index))
        self.handles = {name: node for node in self.nodes if (name := resource_name(node))}
        self.reads: defaultdict[Operation, set[str]] = defaultdict(set)
        self.writes: defaultdict[Operation, set[str]] = defaultdict(set)
        for node in self.nodes:
            self._add_uses(node)
        for node in self.nodes:
            self._link(self.reads[node], [node])
            self._link([node], self.writes[node])

    def inputs(self, owner: Operation | Graph) -> list[Slot]:
        """Tensors go by their declared slots, which no resize replaces."""
        return [self._declared(owner)[at] for at in owner.spec.inputs if at >= 0]

    def outputs(self, owner: Operation | Graph) -> list[Slot]:
        return [self._declared(owner)[at] for at in owner.spec.outputs]

    def _declared(self, owner: Operation | Graph) -> list[Slot]:
        return (owner if isinstance(owner, Graph) else self._graph_of[owner]).declared

    def upstream(self, starts: Iterable[Vertex]) -> set[Vertex]:
        return _reach(starts, lambda vertex: self.sources[vertex])

    def downstream(self, starts: Iterable[Vertex], stops: Callable[[Vertex, Vertex], bool]) -> set[Vertex]:
        """It does not follow an edge for which `stops(source, target)` holds."""
        return _reach(starts, lambda vertex: (each for each in self.targets[vertex] if not stops(vertex, each)))

    def _link(self, sources: Iterable[Vertex], targets: Iterable[Vertex]) -> None:
        sources, targets = list(sources), list(targets)
        for source in sources:
            self.targets[source].update(targets)
        for target in targets:
            self.sources[target].update(sources)

    def _pair(self, sources: Sequence[Slot], targets: Sequence[Slot]) -> None:
        for source, target in zip(sources, targets):
            self._link([source], [target])

    def _add(self, graph: Graph, place: str) -> None:
        self.places[graph] = place
        self.graphs.append(graph)
        for node in graph.nodes:
            self.places[node] = f"{place}/{node.index}"
            self.nodes.append(node)
            self._wire(node)
            for role, callee in callees(node).items():
                self._add(callee, f"{self.places[node]}/{role}")

    def _wire(self, node: Operation) -> None:
        """A call hands its values on one by one. Its own vertex stands for its condition."""
        inputs, outputs, called = self.inputs(node), self.outputs(node), callees(node)
        self._link([node], outputs)
        if node.name in ("WHILE", "STABLEHLO_WHILE") and called:
            for values in (inputs, self.outputs(called["body"])):
                for state in (self.inputs(called["cond"]), self.inputs(called["body"]), outputs):
                    self._pair(values, state)
            self._link(self.outputs(called["cond"]), [node])
        elif node.name in ("IF", "STABLEHLO_CASE", "STABLEHLO_COMPOSITE") and called:
            conditions = int(node.name != "STABLEHLO_COMPOSITE")
            self._link(inputs[:conditions], [node])
            for callee in called.values():
                self._pair(inputs[conditions:], self.inputs(callee))
                self._pair(self.outputs(callee), outputs)
        else:
            self._link(inputs, [node])
            for callee in called.values():
                self._link(inputs, self.inputs(callee))
                self._link(self.outputs(callee), [node])

    def _add_uses(self, node: Operation) -> None:
        def earlier_handles(vertex: Vertex) -> Iterator[Vertex]:
            return (each for each in self.sources[vertex] if not isinstance(each, Slot) or each.spec.type == "RESOURCE")

        if isinstance(node.op, SharingOp) and node.op.resource:
            self.reads[node] = self.writes[node] = {node.op.resource}
        handles = [slot for slot in self.inputs(node) if slot.spec.type == "RESOURCE"]
        first_types = [slot.spec.type for slot in self.inputs(node)[:1]]
        by_id = isinstance(node.op, ReadVariable | AssignVariable) and first_types == ["INT32"]
        if by_id:
            self.handles[BY_ID] = node
        if by_id or (handles and not node.callees):
            makers = (each for each in _reach(handles, earlier_handles) if isinstance(each, Operation))
            names = {BY_ID} if by_id else {name for maker in makers if (name := resource_name(maker))}
            if not isinstance(node.op, AssignVariable):
                self.reads[node] = names
            if not isinstance(node.op, ReadVariable | Find | Size):
                self.writes[node] = names
