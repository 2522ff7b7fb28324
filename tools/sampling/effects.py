"""What each node of a graph does beside computing its outputs, for the pass that hoists."""

from collections.abc import Container

from ...interpreter.graph import Graph
from ...interpreter.operation import Operation
from ...interpreter.state.dataflow import Vertex, callees, with_inner_nodes
from ...interpreter.state.manager import StateManager
from ...ir import Effects
from ...opkit import Trait


def is_undeclared(node: Operation) -> bool:
    """Whether it is a user's op that is neither pure nor can be seeded."""
    return not node.traits & (Trait.SHIPPED | Trait.PURE | Trait.RANDOM)


def overwrites_inputs(graph: Graph) -> bool:
    """A custom op may write to its own input, and so to every other view of that memory."""
    return any(set(node.spec.inputs) & set(node.spec.outputs) for node in graph.nodes)


def effects_of(node: Operation, state: StateManager, always_varies: bool, seed_inputs: Container[Vertex]) -> Effects:
    """Of the node and those inside it. The seed variables are left out of its writes, as each sample sets them."""
    flow, seeds = state.flow, {variable.name for variable in state.seeds.variables}
    reads: set[Vertex] = set()
    writes: set[Vertex] = set()
    for inner in with_inner_nodes(node):
        reads |= flow.reads[inner]
        writes |= flow.writes[inner]
        writes.update(slot for slot in flow.inputs(inner) + flow.outputs(inner) if slot.spec.is_variable)
    uses_seeds = bool(
        seeds & (reads if "init" in callees(node) else reads | writes)
    )  # an initializer leaves them alone
    draws = any(Trait.RANDOM in inner.traits or is_undeclared(inner) for inner in with_inner_nodes(node))
    is_fresh = any(Trait.FRESH in inner.traits for inner in with_inner_nodes(node))
    is_seeded = any(slot in seed_inputs for slot in flow.inputs(node))
    return Effects(always_varies or is_seeded or uses_seeds or draws or is_fresh, reads, writes - seeds)
