"""Finds nodes that were made for another scale than their input has, as when one tensor's range is edited.

A bias is stored in steps of the input's scale times the weights', and a pool or a reshape hands stored values on as
they are. Such a node goes wrong, but the fault is its input's, so the error counts against the node that wrote that.
"""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from ... import schema
from ..model_file.tensors import scale_of
from .pairing import HANDING_ON, Flow
from .tally import Tally

# The positions of the weights and the bias.
_BIASED = {"CONV_2D": (1, 2), "DEPTHWISE_CONV_2D": (1, 2), "FULLY_CONNECTED": (1, 2), "TRANSPOSE_CONV": (1, 3)}
_CLOSE = 0.01


def misled(first: Flow, second: Flow, twins: Mapping[int, int], tallies: Mapping[int, Tally]) -> dict[int, int]:
    """From the output of each such node to its input."""
    tensors, found = second.graph.tensors, {}
    votes: Counter[int] = Counter()  # the nodes that agree with a tensor's scale, less those that do not
    torn: dict[int, int] = {}  # nodes that hand values on between two scales, of which either may be the odd one
    biases = Counter(at for node in second.graph.operators for at in _constants(node)[1:])
    for at in second.producers:
        source, node = second.only_input(at), second.node(at)
        if source is None or not (given := scale_of(tensors[source])):
            continue
        if node.name in HANDING_ON and (own := scale_of(tensors[at])):
            agrees = bool(np.allclose(given, own, _CLOSE, 0))
            votes.update(dict.fromkeys((source, at), 1 if agrees else -1))
            torn |= {} if agrees or not {at, source} <= twins.keys() else {at: source}
        elif (gap := _bias_gap(second.graph, node, given[0])) is not None:
            if gap < _CLOSE:
                votes[source] += 1
            elif biases[_constants(node)[1]] > 1:  # one bias cannot suit several nodes, whatever their inputs
                continue
            elif twins.get(at) in first.producers and _constants_gap(first, twins[at], second, at) < gap / 2:
                votes[source] -= 1
                found[at] = source

    def trust(tensor: int) -> tuple[int, float]:
        return votes[tensor], -tallies[tensor].rounding_noise

    return found | {at: source for at, source in torn.items() if trust(source) < trust(at)}


def _constants(node: schema.Operator) -> list[int]:
    """Its weights and bias, if it has both."""
    found = [at for position in _BIASED.get(node.name, ()) for at in node.inputs[position : position + 1] if at >= 0]
    return found if len(found) == 2 else []


def _gap(one: float, other: float) -> float:
    return abs(float(np.log(one / other))) if one > 0 < other else 0 if one == other else np.inf


def _bias_gap(graph: schema.Subgraph, node: schema.Operator, scale: float) -> float | None:
    """How far the bias's steps are from those that the node takes them for, as a logarithm."""
    sums = [float(each.scales.sum()) for at in _constants(node) if (each := graph.tensors[at].quantization)]
    return _gap(scale * sums[0], sums[1]) if len(sums) == 2 and all(sums) else None


def _constants_gap(first: Flow, twin: int, second: Flow, at: int) -> float:
    """How far the sizes of the weights and the bias are from the twin's. If they are near, neither is the odd one."""
    pairs = zip(_constants(first.node(twin)), _constants(second.node(at)))
    gaps = (_gap(_norm(first.graph, one), _norm(second.graph, other)) for one, other in pairs)
    return max(gaps, default=np.inf)


def _norm(graph: schema.Subgraph, at: int) -> float:
    """Of a constant's real values."""
    at = next((node.inputs[0] for node in graph.operators if node.name == "DEQUANTIZE" and at in node.outputs), at)
    tensor = graph.tensors[at]
    if tensor.data is None:
        return np.nan
    values, quantization = tensor.array().astype(np.float64), tensor.quantization
    if quantization and (count := quantization.scales.size):
        channels = np.moveaxis(values, quantization.axis if count > 1 and values.ndim > 1 else 0, -1)
        values = (channels - quantization.zero_points[:1].sum()) * quantization.scales
    return float(np.linalg.norm(values))
