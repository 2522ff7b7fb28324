"""A model to bytes."""

from collections.abc import Mapping
from typing import Any

from ._decode import Table
from ._encode import encode
from ._layout import BLOCKWISE_DETAILS, BUILTIN_NAMES, INDEX_VECTORS, OPTION_SLOTS, VERSION
from ._model import Model, Operator, Quantization, Signature, Subgraph, Tensor
from ._options import builtin_options, custom_options
from ._sparse import SparseDimension, Sparsity
from ._types import Array

_INT32_VECTOR = 1
_LAST_SHORT_CODE = 127


def write(model: Model) -> bytes:
    """The model as a `.tflite` file. The graph is not verified: `read` does that."""
    return encode("Model", _Writer().model(model))


class _Writer:
    def __init__(self) -> None:
        self._buffers: list[Table] = [{}]  # Buffer 0 means no data.
        self._buffer_indices: dict[int, int] = {}
        self._codes: dict[tuple[str, bool, int], int] = {}

    def model(self, model: Model) -> Table:
        subgraphs = [self._subgraph(subgraph) for subgraph in model.subgraphs]
        metadata = [{"name": name, "buffer": self._buffer(data)} for name, data in model.metadata.items()]
        return {
            "version": VERSION,
            "operator_codes": [_operator_code(*code) for code in self._codes],
            "subgraphs": subgraphs,
            "description": model.description,
            "buffers": self._buffers,
            "metadata": metadata or None,
            "signature_defs": [_signature(signature) for signature in model.signatures] or None,
        }

    def _buffer(self, data: Array | bytes) -> int:
        # Tensors that share a buffer in a file share one array, and go on sharing.
        if id(data) not in self._buffer_indices:
            self._buffer_indices[id(data)] = len(self._buffers)
            self._buffers.append({"data": data})
        return self._buffer_indices[id(data)]

    def _subgraph(self, subgraph: Subgraph) -> Table:
        return {
            "tensors": [self._tensor(tensor) for tensor in subgraph.tensors],
            "inputs": subgraph.inputs,
            "outputs": subgraph.outputs,
            "operators": [self._operator(operator) for operator in subgraph.operators],
            "name": subgraph.name,
        }

    def _tensor(self, tensor: Tensor) -> Table:
        return {
            "shape": tensor.shape,
            "type": tensor.type,
            "buffer": 0 if tensor.data is None else self._buffer(tensor.data),
            "name": tensor.name,
            "quantization": tensor.quantization and _quantization(tensor.quantization),
            "is_variable": tensor.is_variable,
            "sparsity": tensor.sparsity and _sparsity(tensor.sparsity),
            "shape_signature": tensor.shape_signature,
            "has_rank": tensor.has_rank,
        }

    def _operator(self, operator: Operator) -> Table:
        name, options = operator.name, operator.options
        table: Table = {
            "opcode_index": self._codes.setdefault((name, operator.is_custom, operator.version), len(self._codes)),
            "inputs": operator.inputs,
            "outputs": operator.outputs,
            "intermediates": operator.intermediates or None,
        }
        if operator.is_custom:
            table["custom_options"] = options.raw or (custom_options(options).raw if options else None)
        elif values := builtin_options(name, options):
            union, tag = OPTION_SLOTS[name]
            table |= {union + "_type": tag, union: (name, values)}
        return table


def _operator_code(name: str, is_custom: bool, version: int) -> Table:
    code = BUILTIN_NAMES.index("CUSTOM" if is_custom else name)
    return {
        "deprecated_builtin_code": min(code, _LAST_SHORT_CODE),
        "custom_code": name if is_custom else None,
        "version": version,
        "builtin_code": code,
    }


def _quantization(quantization: Quantization) -> Table:
    table: Table = {"quantized_dimension": quantization.axis}
    if block := quantization.block:
        details: Table = {"scales": block.scales_tensor, "zero_points": block.zero_points_tensor}
        details |= {"block_size": block.block_size, "block_shape": block.shape or None}
        return table | {"details_type": BLOCKWISE_DETAILS, "details": ("BlockwiseQuantization", details)}
    return table | {"scale": quantization.scales, "zero_point": quantization.zero_points}


def _sparsity(sparsity: Sparsity) -> Table:
    return {
        "traversal_order": sparsity.traversal_order,
        "block_map": sparsity.block_map,
        "dim_metadata": [_sparse_dimension(level) for level in sparsity.dimensions],
    }


def _sparse_dimension(level: SparseDimension) -> Table:
    table: Table = {"format": level.format, "dense_size": level.dense_size}
    for union, values in (("array_segments", level.segments), ("array_indices", level.indices)):
        if values is not None:
            table |= {union + "_type": _INT32_VECTOR, union: (INDEX_VECTORS[_INT32_VECTOR], {"values": values})}
    return table


def _signature(signature: Signature) -> Table:
    return {
        "inputs": _tensor_map(signature.inputs),
        "outputs": _tensor_map(signature.outputs),
        "signature_key": signature.key,
        "subgraph_index": signature.subgraph,
    }


def _tensor_map(indices: Mapping[str, int]) -> list[dict[str, Any]]:
    return [{"name": name, "tensor_index": index} for name, index in indices.items()]
