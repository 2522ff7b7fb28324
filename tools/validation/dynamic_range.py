"""A dynamic-range node rounds its float inputs to 8 bits, and runtimes round differently.

How much that may change the result is measured, by moving the inputs as far as the rounding does.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ... import schema
from ...jit import Array
from ..model_file.graphs import with_callees
from ..model_file.tensors import is_float
from .division import Division
from .measures import ordinary_sizes
from .sides import Invokes
from .surgery import cut

_STEPS = 127  # from zero to the largest value
_DRAWS = 2


def is_dynamic_range(model: schema.Model, node: schema.Operator) -> bool:
    """Whether it, or a node that it calls, takes float activations with quantized weights."""
    for graph, inner in with_callees(model, node):
        tensors = [graph.tensors[at] for at in inner.inputs if at >= 0]
        has_weights = any(each.quantization and each.dtype.kind in "iu" for each in tensors[1:])
        if has_weights and is_float(tensors[0].dtype):
            return True
    return False


def jittered(inputs: Invokes, exact: bool) -> Iterator[Invokes]:
    """Moved by up to half a step, as on another grid. `exact` runs share the grid, so only their ties may differ."""
    reach = 1e-3 if exact else 0.5
    for seed in range(_DRAWS):
        for sign in (1, -1):  # one of the two crosses each tie
            rng = np.random.default_rng(seed)
            yield [[_moved(array, sign * reach, rng) for array in arrays] for arrays in inputs]


def jittered_models(model: schema.Model, division: Division) -> Iterator[bytes]:
    """The shared nodes, with each dynamic-range one's input moved by up to half a step. Nothing if there is none."""
    graph = model.subgraphs[0]
    for seed in range(_DRAWS):
        rng, tensors, nodes = np.random.default_rng(seed), list(graph.tensors), []
        for node in division.nodes:
            x = graph.tensors[node.inputs[0]] if node.inputs and is_dynamic_range(model, node) else None
            if x is None or x.type != "FLOAT32":
                nodes.append(node)
                continue
            gains = 1 + rng.uniform(-0.5, 0.5, max([1, *(x.shape_signature or x.shape)[-1:]])) / _STEPS
            at, data = len(tensors), schema.pack("FLOAT32", gains.astype(np.float32))
            tensors += schema.Tensor("", "FLOAT32", gains.shape, data=data), replace(x, data=None, is_variable=False)
            product = schema.Operator(
                "MUL", False, 1, (node.inputs[0], at), (at + 1,), (), schema.builtin_options("MUL", {})
            )
            nodes += product, replace(node, inputs=(at + 1, *node.inputs[1:]))
        if len(nodes) > len(division.nodes):
            moved = replace(model, subgraphs=(replace(graph, tensors=tuple(tensors)), *model.subgraphs[1:]))
            yield cut(moved, nodes, division.inputs, division.compared)


def _moved(array: Array, steps: float, rng: np.random.Generator) -> Array:
    if not is_float(array.dtype):
        return array
    step = ordinary_sizes(array).max(initial=0) / _STEPS
    return np.asarray(array + steps * step * rng.uniform(-1, 1, array.shape), array.dtype)
