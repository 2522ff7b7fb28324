"""A model's graphs and ops, from Init to Free."""

from litejit import schema
from litejit.interpreter._graph import Graph, reset_variable
from litejit.interpreter._resolver import Resolver, unresolved_error
from litejit.jit.workers import Workers
from litejit.opkit import Node, Op
from litejit.opkit.errors import node_error
from litejit.opkit.node import Settings


class Runtime:
    def __init__(self, model: schema.Model, resolver: Resolver, settings: Settings) -> None:
        self.model, self.settings, self._resolver = model, settings, resolver
        self.workers = Workers(settings.threads)
        settings.threads = self.workers.count
        self.nodes: list[Node] = []  # all whose Init has run, in that order
        self._unresolved: list[tuple[schema.Subgraph, schema.Operator]] = []
        self.graphs: list[Graph] = []  # one for each subgraph, then copies for subgraphs with several callers
        try:
            for index in range(len(model.subgraphs)):
                self._add_graph(index)
            self._link_calls()
        except BaseException:
            self.close()
            raise

    def _add_graph(self, index: int) -> Graph:
        spec = self.model.subgraphs[index]
        if len(self.nodes) + len(spec.operators) > (limit := self.settings.limits.nodes):
            raise ValueError(f"with a copy of a subgraph for each call, the model is over the limit `nodes` of {limit}")
        graph = Graph(index, spec, self.settings, self.workers)
        self.graphs.append(graph)
        for number, operator in enumerate(spec.operators):
            definition = self._resolver.find(operator)
            if definition is None:
                self._unresolved.append((spec, operator))
            node = Node(number, index, operator, graph.slots, Op(), self.settings)
            try:
                node._op = definition.create() if definition else node._op
                node._op.init(operator.options)
            except Exception as error:
                raise node_error(repr(node), "init", error)  # noqa: B904 (it sets the cause)
            graph.nodes.append(node)
            self.nodes.append(node)
        return graph

    def _link_calls(self) -> None:
        """Give each call a graph of its own, as its shapes and memory belong to that call."""
        taken = {0, *(signature.subgraph for signature in self.model.signatures)}
        for node in self.nodes:  # it grows as copies are made
            for option in () if node._spec.is_custom else node.options:
                if option.endswith("subgraph_index"):
                    index = node.options[option]
                    node._callees[option] = self._add_graph(index) if index in taken else self.graphs[index]
                    taken.add(index)

    def allocate(self, graph: Graph) -> None:
        if self._unresolved:
            raise unresolved_error(self._unresolved)
        if not graph.stages:
            graph.allocate()
            for slot in graph.variables:
                reset_variable(slot)

    def reset(self) -> None:
        for slot in (slot for graph in self.graphs for slot in graph.variables if slot.is_placed):
            reset_variable(slot)
        for node in self.nodes:
            try:
                node._op.reset()
            except Exception as error:
                raise node_error(repr(node), "reset", error)  # noqa: B904 (it sets the cause)

    def close(self) -> None:
        """Free every op, even if one fails, and drop the memory."""
        self.workers.close()
        nodes, self.nodes, failures = self.nodes, [], []
        for node in nodes:
            try:
                node._op.free()
            except Exception as error:
                failures.append(node_error(repr(node), "free", error))
        # Tensors, nodes and steps refer to one another, and an arena should not wait for the cycle collector.
        for node in nodes:
            vars(node).clear()
        for graph in self.graphs:
            graph.stages.clear()
            for slot in graph.slots:
                slot.clear()
        if failures:
            raise failures[0]
