"""Checks nodes one at a time."""

import numpy as np

from ... import schema
from ...jit import Array, ceil_div
from ..model_file.graphs import randomness, with_callees
from .division import Division
from .dynamic_range import is_dynamic_range, jittered
from .measures import Measure, compare_distributions
from .report import Difference, Divergence
from .sides import Invokes, Sides, column
from .surgery import cut, fed_inputs, needs_company

_SAMPLES = 40_000
_MOST_INVOKES = 4000


def first_divergence(model: schema.Model, division: Division, sides: Sides, inputs: Invokes) -> Divergence | None:
    """Run each node alone on the tensors that the peer gave it, so that no error is inherited."""
    graph = model.subgraphs[0]
    # As outputs, the tensors survive. tflite-runtime overwrites some even when told to preserve them all.
    recorded = sides.theirs(cut(model, division.nodes, division.inputs, division.computed), inputs)
    values = {at: column(inputs, position) for position, at in enumerate(division.inputs)}
    values |= {at: column(recorded, position) for position, at in enumerate(division.computed)}
    constants: dict[int, Array] = {}  # which a node must still see as constants
    decoders: dict[int, schema.Operator] = {}  # of weights. They go with their readers, whose kernels may take them in.
    for number, node in zip(division.shared, division.nodes):
        if needs_company(model, node):
            continue
        fed = [at for at in fed_inputs(graph, node) if at not in constants and at not in decoders]
        before = [decoders[at] for at in dict.fromkeys(node.inputs) if at in decoders]
        alone = cut(model, [*before, node], fed, node.outputs, constants)
        given, expected = ([[values[at][n] for at in side] for n in range(len(inputs))] for side in (fed, node.outputs))
        measures = [Measure.of(graph.tensors[at].name or f"tensor {at}", graph, at) for at in node.outputs]
        nearby = jittered(given, sides.engine.exact) if is_dynamic_range(model, node) else ()
        own = sides.for_nodes(model, [node])
        differences, _ = own.compare(alone, given, measures, own.ours(alone, given), expected, nearby)
        for difference in differences:
            if not difference.passed:
                return Divergence(number, node.name, difference)
        if not (fed or before) and node.name == "DEQUANTIZE":
            decoders |= dict.fromkeys(node.outputs, node)
        elif not fed and _is_pure(model, node):
            constants |= {at: values[at][0] for at in node.outputs}
    return None


def _is_pure(model: schema.Model, node: schema.Operator) -> bool:
    return not any(
        inner.is_custom or randomness(inner) or any(graph.tensors[at].is_variable for at in inner.inputs if at >= 0)
        for graph, inner in with_callees(model, node)
    )


def sampled_difference(model: schema.Model, number: int, sides: Sides, arrays: list[Array]) -> Difference | None:
    """Compare an unseeded node's distribution, given its fed inputs. None if it draws nothing."""
    graph = model.subgraphs[0]
    node = graph.operators[number]
    alone = cut(model, [node], fed_inputs(graph, node), node.outputs)
    size = sides.ours(alone, [arrays])[0][0].size
    if not size:
        return None
    repeated = [arrays] * min(ceil_div(_SAMPLES, size), _MOST_INVOKES)
    ours, theirs = (np.stack(column(run(alone, repeated), 0)) for run in (sides.ours, sides.theirs))
    if node.name != "MULTINOMIAL" or ours.shape != theirs.shape:
        return compare_distributions(node.name, ours, theirs)
    # Each row has its own distribution, and errors in two rows could cancel in a pool.
    rows = [compare_distributions(node.name, ours[:, row], theirs[:, row]) for row in range(ours.shape[1])]
    return max([compare_distributions(node.name, ours, theirs), *rows], key=lambda each: each.error / each.allowed)
