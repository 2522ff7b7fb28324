"""Cuts new models out of a model's main subgraph. Tensors go by their index in the original."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ... import schema
from ...jit import Array
from ..model_file.graphs import called_subgraphs, randomness, with_callees

_UNUSED = schema.Subgraph("", (), (), (), ())


def cut(
    model: schema.Model,
    nodes: Sequence[schema.Operator],
    inputs: Sequence[int],
    outputs: Sequence[int],
    constants: Mapping[int, Array] | None = None,
) -> bytes:
    """A model of some nodes only. `constants` gives values to tensors that other nodes computed."""
    graph = model.subgraphs[0]
    used = [*inputs, *outputs, *(at for node in nodes for at in (*node.inputs, *node.outputs, *node.intermediates))]
    blocks = [q.block for at in used if at >= 0 and (q := graph.tensors[at].quantization) and q.block]
    used += [at for block in blocks for at in (block.scales_tensor, block.zero_points_tensor)]
    moved = {at: new for new, at in enumerate(dict.fromkeys(at for at in used if at >= 0))}

    def renumbered(indices: Sequence[int]) -> tuple[int, ...]:
        return tuple(moved.get(at, -1) for at in indices)

    def tensor(at: int) -> schema.Tensor:
        spec = graph.tensors[at]
        if constants and at in constants:
            return replace(
                spec, shape=constants[at].shape, shape_signature=None, data=schema.pack(spec.type, constants[at])
            )
        if spec.quantization and (block := spec.quantization.block):
            scales, zero_points = renumbered((block.scales_tensor, block.zero_points_tensor))
            block = replace(block, scales_tensor=scales, zero_points_tensor=zero_points)
            return replace(spec, quantization=replace(spec.quantization, block=block))
        return spec

    operators = tuple(
        replace(
            n, inputs=renumbered(n.inputs), outputs=renumbered(n.outputs), intermediates=renumbered(n.intermediates)
        )
        for n in nodes
    )
    main = schema.Subgraph(graph.name, tuple(map(tensor, moved)), operators, renumbered(inputs), renumbered(outputs))
    called = called_subgraphs(model, operators)
    others = [model.subgraphs[at] if at in called else _UNUSED for at in range(1, max(called, default=0) + 1)]
    return schema.write(schema.Model((main, *others)))


def fed_inputs(graph: schema.Subgraph, node: schema.Operator) -> list[int]:
    """The node's inputs that are given anew on each invoke."""
    given = {*graph.inputs, *(at for each in graph.operators for at in each.outputs)}
    return [at for at in dict.fromkeys(node.inputs) if at in given and not graph.tensors[at].is_variable]


def is_handle(tensor: schema.Tensor) -> bool:
    """Whether its value stays inside a runtime, out of reach."""
    return tensor.type in ("RESOURCE", "VARIANT")


def needs_company(model: schema.Model, node: schema.Operator) -> bool:
    """Whether it shares a variable, a table or a list with other nodes, and so cannot run alone."""
    return any(
        is_handle(graph.tensors[at]) and (inner is node or graph.tensors[at].type == "RESOURCE")
        for graph, inner in with_callees(model, node)
        for at in (*inner.inputs, *inner.outputs)
        if at >= 0
    )


def seed_called_builtins(model: schema.Model) -> schema.Model | None:
    """The model with seeds for the unseeded builtins inside its control flow, or None if it has none."""
    graphs, count = list(model.subgraphs), 0
    for index in sorted(called_subgraphs(model, graphs[0].operators)):
        nodes = list(graphs[index].operators)
        for at, node in enumerate(nodes):
            if not node.is_custom and randomness(node) == "unseeded":
                count += 1
                nodes[at] = replace(node, options=schema.builtin_options(node.name, {"seed": 1, "seed2": count}))
        graphs[index] = replace(graphs[index], operators=tuple(nodes))
    return replace(model, subgraphs=tuple(graphs)) if count else None
