"""Convolutions and dense layers take over the padding before them, and the residual and activation after them.

The results are those of the separate nodes, bit for bit, and the tensors in between are never stored.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from ...builtin_ops.products.layer import Axis, Layer
from ...builtin_ops.products.ops import Product
from ...jit import Vector
from ...jit.memory import Block
from ...kernels.elementwise import formulas
from ...opkit import Node, Tensor
from ...opkit.slot import Slot


def _swish(x: Vector) -> Vector:
    return x * formulas.sigmoid(x)


_CLAMPS = ("RELU", "RELU6", "RELU_N1_TO_1")
_FUNCTIONS = {"HARD_SWISH": formulas.hard_swish, "LOGISTIC": formulas.sigmoid, "TANH": formulas.tanh}


def _block(tensor: Tensor | None) -> Block | None:
    """Reshapes share a block, so following blocks sees through them."""
    view = None if tensor is None else tensor._slot._view
    return None if view is None else view.block


def builtin_name(node: Node) -> str:
    """The node's name if our own builtin serves it, and not a user's op."""
    is_ours = type(node._op).__module__.startswith(("litejit.builtin_ops", "litejit.opkit.op"))
    return node.name if is_ours and not node._spec.is_custom else ""


class _Dataflow:
    def __init__(self, nodes: Sequence[Node], kept: Collection[Slot]) -> None:
        self._kept = {slot._view.block for slot in kept if slot._view is not None}
        self._readers: defaultdict[Block | None, list[Node]] = defaultdict(list)
        self.writer: dict[Block | None, Node] = {}
        self.position = {node: at for at, node in enumerate(nodes)}  # they may not run in the file's order
        for node in nodes:
            if node._steps:
                for block in dict.fromkeys(map(_block, node.inputs)):
                    self._readers[block].append(node)
                for output in node.outputs:
                    self.writer.setdefault(_block(output), node)
        self.writer.pop(None, None)

    def readers(self, tensor: Tensor) -> list[Node]:
        """All that read the tensor, or none if something else needs it too, or if one reads only a part."""
        block = _block(tensor)
        if block is None or block in self._kept or block.bytes is not None:
            return []
        readers = self._readers[block]
        views = [each.kernel_view() for node in readers for each in node.inputs if each and _block(each) is block]
        return readers if all((view.nbytes, view.dtype) == (block.nbytes, tensor.dtype) for view in views) else []

    def zero_padding(self, tensor: Tensor) -> tuple[Node, Tensor, list[list[int]]] | None:
        """The PAD node that only this tensor's one reader needs, with its input and its amounts."""
        pad = self.writer.get(_block(tensor))
        if pad is None or builtin_name(pad) != "PAD" or len(pad.inputs) != 2 or len(self.readers(tensor)) != 1:
            return None
        source, amounts = pad.require(2)
        if not (amounts.is_constant and source.size and pad._steps) or source._slot.is_mutable:
            return None
        if tensor.dtype.kind != "f" and len({_quantization(each) for each in (source, pad.output, tensor)}) > 1:
            return None
        return (pad, source, amounts.value.tolist()) if pad.output.shape == tensor.shape else None


def _quantization(tensor: Tensor) -> tuple[bytes, bytes] | None:
    quantization = tensor.quantization
    return None if quantization is None else (quantization.scales.tobytes(), quantization.zero_points.tobytes())


def _with_padding(layer: Layer, flow: _Dataflow, taken: list[Node]) -> Layer:
    found = flow.zero_padding(layer.x) if layer.axes and not layer.transposed else None
    if found is None or any(_block(layer.x) is _block(other) for other in (layer.weights, layer.bias)):
        return layer
    pad, source, (batch, *spatial, channels) = found
    if any(batch + channels):
        return layer
    axes = [
        axis._replace(size=axis.size - sum(both), pad=axis.pad + both[0]) for axis, both in zip(layer.axes, spatial)
    ]
    # The product skips a tap that meets only padding, and a float sum without it is grouped, and rounded, otherwise.
    if layer.x.dtype.kind == "f" and not all(map(_every_tap_meets_data, axes)):
        return layer
    taken.append(pad)
    return layer._replace(x=source, axes=tuple(axes))


def _every_tap_meets_data(axis: Axis) -> bool:
    return axis.pad <= (axis.out_size - 1) * axis.stride and (axis.window - 1) * axis.dilation - axis.pad < axis.size


def _follows_columns(layer: Layer, reader: Node, operand: Tensor) -> bool:
    """Whether broadcasting gives each of the layer's columns one value of the operand."""
    return reader.output.shape[-1:] == operand.shape[-1:] == (layer.columns,) == (operand.size,)


def _with_residual(layer: Layer, node: Node, flow: _Dataflow, taken: list[Node]) -> Layer:
    readers = flow.readers(layer.output)
    if [builtin_name(each) for each in readers] != ["ADD"] or layer.activation != "NONE":
        return layer
    (add,) = readers
    others = [tensor for tensor in add.require(2) if _block(tensor) is not _block(layer.output)]
    if len(others) != 1 or add.output.size != layer.output.size or others[0]._slot.is_mutable:
        return layer
    residual, pads = others[0], []
    # The residual of a transposed or batched product is not in the order of its rows.
    is_whole = residual.size == add.output.size and not layer.transposed and layer.pairs is None
    if not (is_whole or _follows_columns(layer, add, residual)):
        return layer
    found = flow.zero_padding(residual) if is_whole and residual.shape[-1:] == (layer.columns,) else None
    if found and not any(amount for both in found[2][:-1] for amount in both) and not found[2][-1][0]:
        pads, residual = [found[0]], found[1]
    if flow.position[flow.writer.get(_block(residual), node)] > flow.position[node]:
        return layer
    taken += [add, *pads]
    activation = add.options["fused_activation_function"]
    return layer._replace(output=add.output, residual=residual, residual_repeats=not is_whole, activation=activation)


def _with_activation(layer: Layer, flow: _Dataflow, taken: list[Node]) -> Layer:
    readers = flow.readers(layer.output)
    names = [builtin_name(each) for each in readers]
    if not readers or layer.activation == "TANH" or any(each.output.size != layer.output.size for each in readers):
        return layer
    reader, fused = readers[-1], layer
    if names == ["LOGISTIC", "MUL"]:
        if flow.readers(readers[0].output) == [reader] and reader.options["fused_activation_function"] == "NONE":
            fused = layer._replace(function=_swish)
    elif len(names) > 1:
        return layer
    elif names[0] in _CLAMPS and layer.activation == "NONE":
        fused = layer._replace(activation=names[0])
    elif names[0] in _FUNCTIONS:
        fused = layer._replace(function=_FUNCTIONS[names[0]])
    elif names[0] == "PRELU":
        slopes = reader.require(2)[1]
        if slopes.is_constant and (slopes.size == 1 or _follows_columns(layer, reader, slopes)):
            fused = layer._replace(slopes=np.broadcast_to(slopes.value.ravel(), layer.columns))
    if fused is layer or reader.output.dtype != np.float32:
        return layer
    taken += readers
    return fused._replace(output=reader.output)


def fuse_products(nodes: Sequence[Node], kept: Collection[Slot]) -> None:
    products = [(node, node._op) for node in nodes if isinstance(node._op, Product) and node._steps]
    if not products:
        return
    flow = _Dataflow(nodes, kept)
    for node, op in products:
        taken: list[Node] = []
        layer = _with_padding(op.layer, flow, taken)
        if layer.output.dtype == np.float32:
            layer = _with_activation(_with_residual(layer, node, flow, taken), flow, taken)
        if taken:
            for each in (node, *taken):
                each._unbind()
            layer.output.kernel_view().block.overwrites = ()  # a product reads its inputs more than once
            flow.writer[_block(layer.output)] = node
            op.bind(node, layer)
