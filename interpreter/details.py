"""The dictionaries that describe tensors and nodes."""

from typing import Any

import numpy as np

from .. import schema
from ..jit import Array
from ..opkit.slot import Slot
from .graph import Graph

Details = dict[str, Any]


def _ints(values: Any) -> Array:
    return np.array(values).astype(np.int32)


def _scalar_type(tensor: schema.Tensor) -> type:
    return np.bytes_ if tensor.type == "STRING" else tensor.dtype.type


def tensor_details(graph: Graph, slot: Slot) -> Details:
    spec, quantization = slot.spec, slot.spec.quantization
    pair = 0.0, 0
    if quantization is not None and quantization.scales.size == 1:
        pair = float(quantization.scales[0]), int(quantization.zero_points[0])
    return {
        "name": spec.name,
        "index": slot.index,
        "shape": _ints(slot.shape),
        "shape_signature": _ints(spec.shape_signature or slot.shape),
        "dtype": _scalar_type(spec),
        "quantization": pair,
        "quantization_parameters": _quantization_parameters(
            quantization, graph.spec, graph.settings.compress_zero_points
        ),
        "sparsity_parameters": _sparsity_parameters(spec.sparsity) if spec.sparsity else {},
    }


def _quantization_parameters(
    quantization: schema.Quantization | None, subgraph: schema.Subgraph, compress_zero_points: bool
) -> Details:
    def constant(index: int) -> Array:
        return np.empty(0) if index < 0 or subgraph.tensors[index].data is None else subgraph.tensors[index].array()

    if quantization is None or (quantization.block and quantization.block.shape):  # LiteRT shows nothing of these
        quantization = schema.Quantization(np.empty(0), np.empty(0))
    scales, zero_points, block = quantization.scales, quantization.zero_points, quantization.block
    if block:
        scales, zero_points = constant(block.scales_tensor), constant(block.zero_points_tensor)
    elif compress_zero_points and (zero_points == zero_points[:1]).all():
        zero_points = zero_points[:1]
    return {
        "scales": scales.flatten() if block else scales.astype(np.float32),
        "zero_points": _ints(zero_points).ravel(),
        "quantized_dimension": quantization.axis,
        "block_size": block.block_size if block else 0,
    }


def _sparsity_parameters(sparsity: schema.Sparsity) -> Details:
    return {
        "traversal_order": _ints(sparsity.traversal_order),
        "block_map": _ints(sparsity.block_map),
        "dim_metadata": [
            {"format": 1, "array_segments": _ints(level.segments), "array_indices": _ints(level.indices)}
            if level.format
            else {"format": 0, "dense_size": level.dense_size}
            for level in sparsity.dimensions
        ],
    }


def op_details(index: int, subgraph: schema.Subgraph) -> Details:
    if not 0 <= index < len(subgraph.operators):
        raise ValueError(f"Invalid node index {index}: the model has {len(subgraph.operators)} nodes")
    operator = subgraph.operators[index]
    return {
        "index": int(index),
        "op_name": operator.name,
        "inputs": _ints(operator.inputs),
        "outputs": _ints(operator.outputs),
        "operand_types": [_scalar_type(subgraph.tensors[at]) for at in operator.inputs if at >= 0],
        "result_types": [_scalar_type(subgraph.tensors[at]) for at in operator.outputs],
    }
