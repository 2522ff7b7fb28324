"""What a model must satisfy before anything may trust its indices, shapes and buffers."""

import math
from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter

from ._limits import Limits
from ._model import Model, Operator, Quantization, Signature, Subgraph, Tensor
from ._sparse import stored_count
from ._types import Array
from ._values import stored_bytes, string_offsets


def verify(model: Model, limits: Limits) -> None:
    if not model.subgraphs:
        raise ValueError("the model has no subgraph")
    nodes = sum(len(subgraph.operators) for subgraph in model.subgraphs)
    if nodes > limits.nodes:
        raise ValueError(f"the model has {nodes} nodes, over the nodes limit of {limits.nodes}")
    string_counts: dict[int, int] = {}
    for number, subgraph in enumerate(model.subgraphs):
        for index, tensor in enumerate(subgraph.tensors):
            try:
                _check_shape(tensor, limits)
                if tensor.quantization is not None:
                    _check_quantization(tensor.quantization, tensor.shape, subgraph.tensors)
                if tensor.data is not None:
                    _check_constant(tensor, tensor.data, string_counts)
            except ValueError as error:
                raise locate(error, number, _label(subgraph.tensors, index)) from None
        _check_flow(number, subgraph)
    _check_calls(model.subgraphs, limits)
    for signature in model.signatures:
        _check_signature(signature, model.subgraphs)


def locate(error: ValueError, subgraph: int, place: str) -> ValueError:
    """The error, with the place that it is about in front."""
    return ValueError(f"subgraph {subgraph}, {place}: {error}" if subgraph else f"{place}: {error}")


def _label(tensors: Sequence[Tensor], index: int) -> str:
    return f"tensor {index} ({tensors[index].name!r})"


def _check_indices(indices: Iterable[int], tensors: Sequence[Tensor], lowest: int = 0) -> None:
    for index in indices:
        if not lowest <= index < len(tensors):
            raise ValueError(f"tensor index {index} is out of range: the subgraph has {len(tensors)} tensors")


def _check_shape(tensor: Tensor, limits: Limits) -> None:
    shape = tensor.shape
    rank = max(len(shape), len(tensor.shape_signature or ()))
    if rank > limits.rank:
        raise ValueError(f"it has {rank} dimensions, over the rank limit of {limits.rank}")
    if shape and min(shape) < 0:
        raise ValueError(f"its shape {list(shape)} has a negative dimension")
    # A zero does not excuse the other dimensions: strides and loop counts are still made of them.
    if math.prod(filter(None, shape)) * tensor.dtype.itemsize > limits.tensor_bytes:
        raise ValueError(f"{tensor.type} {list(shape)} is over the tensor_bytes limit of {limits.tensor_bytes}")


def _check_quantization(quantization: Quantization, shape: tuple[int, ...], tensors: Sequence[Tensor]) -> None:
    axis, count = quantization.axis, len(quantization.scales)
    # An empty shape may stand for an unknown rank.
    if axis < 0 or (shape and axis >= len(shape)):
        raise ValueError(f"its quantized dimension {axis} is outside its shape {list(shape)}")
    if block := quantization.block:
        _check_indices([block.scales_tensor], tensors)
        _check_indices([block.zero_points_tensor], tensors, lowest=-1)
        if block.shape and (min(block.shape) < 1 or (shape and len(block.shape) != len(shape))):
            raise ValueError(f"its blocks of {list(block.shape[:40])} need a positive size for each axis of its shape")
        if not block.shape and block.block_size < 1:
            raise ValueError(f"its quantization has a block size of {block.block_size}")
    elif count != len(quantization.zero_points):
        raise ValueError(f"it has {count} scales but {len(quantization.zero_points)} zero points")
    elif count > 1 and shape and count != shape[axis]:
        raise ValueError(f"it has {count} scales for dimension {axis} of its shape {list(shape)}")


def _check_constant(tensor: Tensor, data: Array, string_counts: dict[int, int]) -> None:
    if tensor.is_variable:
        raise ValueError("a variable cannot have constant data")
    if tensor.sparsity is None:
        count = math.prod(tensor.shape)
    elif tensor.dtype.hasobject:
        raise ValueError(f"a {tensor.type} tensor cannot be sparse")
    else:
        count = stored_count(tensor.shape, tensor.sparsity)
    if tensor.type == "STRING":
        # Any number of tensors may share a buffer, so each buffer is walked once.
        if id(data) not in string_counts:
            string_counts[id(data)] = len(string_offsets(data)) - 1
        if string_counts[id(data)] != count:
            raise ValueError(f"its buffer has {string_counts[id(data)]} strings where its shape needs {count}")
    elif not tensor.dtype.hasobject and len(data) < (needed := stored_bytes(tensor.type, count)):
        raise ValueError(f"its buffer is too short: {len(data)} bytes where {count} {tensor.type} values need {needed}")


def _check_flow(number: int, subgraph: Subgraph) -> None:
    """Checks that each tensor has a value before it is read, and only one source."""
    tensors = subgraph.tensors
    sources = dict.fromkeys(subgraph.inputs, "is an input of the subgraph")
    place = "inputs"
    try:
        _check_indices(subgraph.inputs, tensors)
        for index, operator in enumerate(subgraph.operators):
            place = f"node {index} ({operator.name[:100]})"
            _check_operator(operator, tensors, sources)
            for output in operator.outputs:
                sources[output] = f"is also written by node {index}"
        place = "outputs"
        _check_indices(subgraph.outputs, tensors)
        for index in subgraph.outputs:
            if index not in sources and _needs_source(tensors[index]):
                raise ValueError(f"nothing produces {_label(tensors, index)}")
    except ValueError as error:
        raise locate(error, number, place) from None


def _needs_source(tensor: Tensor) -> bool:
    return tensor.data is None and not tensor.is_variable and 0 not in tensor.shape


def _check_operator(operator: Operator, tensors: Sequence[Tensor], sources: dict[int, str]) -> None:
    _check_indices(operator.inputs, tensors, lowest=-1)
    _check_indices(operator.outputs + operator.intermediates, tensors)
    for position, index in enumerate(operator.inputs):
        if index < 0 or index in sources or not _needs_source(tensors[index]):
            continue
        # RESHAPE takes the shape from its options when its second input is not an int32 vector.
        is_shape = position == 1 and operator.name == "RESHAPE" and not operator.is_custom
        if not is_shape or (len(tensors[index].shape) == 1 and tensors[index].type == "INT32"):
            raise ValueError(f"it reads {_label(tensors, index)}, which nothing produces before it")
    if len(set(operator.outputs)) != len(operator.outputs):
        raise ValueError("it lists one tensor as two of its outputs")
    inputs = set(operator.inputs)
    for index in operator.outputs:
        if tensors[index].data is not None:
            raise ValueError(f"it writes to {_label(tensors, index)}, which is a constant")
        if index in inputs:
            if not operator.is_custom:
                raise ValueError(f"{_label(tensors, index)} is both its input and its output")
        elif index in sources:
            raise ValueError(f"it writes to {_label(tensors, index)}, which {sources[index]}")


def _check_calls(subgraphs: Sequence[Subgraph], limits: Limits) -> None:
    callees: dict[int, set[int]] = {number: set() for number in range(len(subgraphs))}
    for number, subgraph in enumerate(subgraphs):
        for index, operator in enumerate(subgraph.operators):
            for option, callee in operator.callees.items():
                if callee not in callees:
                    error = ValueError(f"{option} {callee} is out of range: the model has {len(subgraphs)} subgraphs")
                    raise locate(error, number, f"node {index} ({operator.name})")
                callees[number].add(callee)
    depths: dict[int, int] = {}
    try:
        for number in TopologicalSorter(callees).static_order():
            depths[number] = 1 + max((depths[callee] for callee in callees[number]), default=0)
    except CycleError as error:
        raise ValueError(f"subgraph {error.args[1][0]} is recursive: it leads to a call of itself") from None
    depth = max(depths.values())
    if depth > limits.subgraph_depth:
        raise ValueError(f"subgraphs nest {depth} deep, over the subgraph_depth limit of {limits.subgraph_depth}")


def _check_signature(signature: Signature, subgraphs: Sequence[Subgraph]) -> None:
    try:
        if signature.subgraph >= len(subgraphs):
            raise ValueError(f"subgraph {signature.subgraph} is out of range: the model has {len(subgraphs)}")
        indices = [*signature.inputs.values(), *signature.outputs.values()]
        _check_indices(indices, subgraphs[signature.subgraph].tensors)
    except ValueError as error:
        raise ValueError(f"signature {signature.key!r}: {error}") from None
