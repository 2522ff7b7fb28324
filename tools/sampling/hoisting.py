"""Divides a graph's nodes into those that give the same result for every sample, and those that do not."""

from dataclasses import dataclass, field

from ...interpreter.graph import Graph
from ...interpreter.state.dataflow import Vertex, callees, family, input_slots, output_slots
from ...interpreter.state.holders import is_shipped
from ...interpreter.state.manager import Control
from ...opkit import Node


@dataclass
class Division:
    """Running `once` and then `repeated` gives what the file's order gives."""

    once: list[Node] = field(default_factory=list)
    repeated: list[Node] = field(default_factory=list)
    changed: set[Vertex] = field(default_factory=set)  # the resources and tensors that `repeated` changes in place
    undeclared: list[Node] = field(default_factory=list)  # users' ops that are neither pure nor can be seeded


def _uses(node: Node, control: Control) -> tuple[set[Vertex], set[Vertex]]:
    """What it and the nodes inside it read and write, of the things that change in place."""
    reads: set[Vertex] = set()
    writes: set[Vertex] = set()
    for inner in family(node):
        reads |= control.flow.reads[inner]
        writes |= control.flow.writes[inner]
        writes.update(slot for slot in input_slots(inner) + output_slots(inner) if slot.spec.is_variable)
    if "init" in callees(node):  # it leaves them alone
        writes -= {variable.name for variable in control.seeds.variables}
    return reads, writes


def divide(graph: Graph, control: Control) -> Division:
    division, streams = Division(), set(control.seeds.streams)
    seed_variables = {variable.name for variable in control.seeds.variables}
    varying: set[Vertex] = {*seed_variables}
    still_read: set[Vertex] = set()  # what a repeated node reads, so that no later write may move ahead of it
    # A custom op may write to its own input, and so to every other view of that memory.
    has_overwrites = any(set(node._spec.inputs) & set(node._spec.outputs) for node in graph.nodes)
    for node in graph.nodes:
        reads, writes = _uses(node, control)
        inside = [inner for inner in family(node) if inner in streams or not (inner._op.pure or is_shipped(inner._op))]
        division.undeclared += [inner for inner in inside if inner not in streams]
        if inside or has_overwrites or varying & {*input_slots(node), *reads, *writes} or still_read & writes:
            division.repeated.append(node)
            division.changed |= writes - seed_variables
            varying.update(output_slots(node), writes)
            still_read |= reads
        else:
            division.once.append(node)
    if has_overwrites:
        division.changed.update(graph.inputs)
    return division
