"""Divides a model into the part that both runtimes can run alike, and the nodes that are lifted out of it.

A lifted node runs on litejit only. The peer is handed its outputs as inputs, and its inputs are compared as outputs.
"""

from collections.abc import Sequence

from ... import schema
from ..model_file.graphs import randomness, with_callees
from .sides import Sides
from .surgery import cut, fed_inputs, is_handle


class Division:
    def __init__(self, model: schema.Model, lifted: set[int]) -> None:
        graph = model.subgraphs[0]
        self.lifted = _with_sharers(graph, lifted)
        self.shared = [at for at in range(len(graph.operators)) if at not in self.lifted]
        self.nodes = [graph.operators[at] for at in self.shared]
        outside = [graph.operators[at] for at in sorted(self.lifted)]
        needed = {at for node in self.nodes for at in node.inputs}
        self.handed = [at for node in outside for at in node.outputs if at in needed]
        self.inputs = [*graph.inputs, *self.handed]
        self.computed = [at for node in self.nodes for at in node.outputs if not is_handle(graph.tensors[at])]
        wanted = [*graph.outputs, *(at for node in outside for at in node.inputs)]
        comparable = set(self.computed)
        self.compared = [at for at in dict.fromkeys(wanted) if at in comparable] if lifted else list(graph.outputs)


def _with_sharers(graph: schema.Subgraph, lifted: set[int]) -> set[int]:
    """A list or a variable cannot be handed over, so all its users are lifted with one."""
    handles = [
        {at for at in (*n.inputs, *n.outputs) if at >= 0 and is_handle(graph.tensors[at])} for n in graph.operators
    ]
    while True:
        taken = {at for number in lifted for at in handles[number]}
        grown = lifted | {number for number, own in enumerate(handles) if own & taken}
        if grown == lifted:
            return lifted
        lifted = grown


def unseeded_nodes(graph: schema.Subgraph) -> set[int]:
    return {at for at, node in enumerate(graph.operators) if randomness(node) == "unseeded"}


def foreign_nodes(model: schema.Model, content: bytes, sides: Sides) -> dict[int, Sequence[str]]:
    """The nodes of the main subgraph that the peer lacks an op for, each with the names of any custom ops inside."""
    if not sides.peer_lacks_an_op(content):
        return {}
    graph = model.subgraphs[0]
    verdicts: dict[frozenset[tuple[str, int]], bool] = {}
    found: dict[int, Sequence[str]] = {}
    for at, node in enumerate(graph.operators):
        family = [inner for _, inner in with_callees(model, node)]
        ops = frozenset((inner.name, inner.version) for inner in family)
        if ops not in verdicts:
            verdicts[ops] = sides.peer_lacks_an_op(cut(model, [node], fed_inputs(graph, node), node.outputs))
        if verdicts[ops]:
            found[at] = list(dict.fromkeys(inner.name for inner in family[1:] if inner.is_custom))
    return found
