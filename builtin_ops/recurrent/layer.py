"""What LSTMs and RNNs have in common: checks, a pass over a sequence, and the two passes of a bidirectional op."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

from ...jit import Array, View, ceil_div
from ...kernels.recurrent.activation import CLAMP, SIGN_BIT, TANH, Activation
from ...kernels.recurrent.product import TILE, Matrix
from ...kernels.recurrent.sequence import Advance, Projection, Walk, sequence_kernel
from ...opkit import Node, Tensor
from ..quantization import activation_range
from . import weights

WEIGHT_TYPES = (np.float32, np.int8, np.uint8)


class Series(NamedTuple):
    """An input: a batch of rows, or with rank 3 a sequence of them."""

    tensor: Tensor
    time_major: bool = False

    @property
    def steps(self) -> int:
        return 1 if self.tensor.ndim == 2 else self.tensor.shape[0 if self.time_major else 1]

    @property
    def batches(self) -> int:
        return self.tensor.shape[1 if self.tensor.ndim == 3 and self.time_major else 0]

    @property
    def depth(self) -> int:
        return self.tensor.shape[-1]

    @property
    def rows(self) -> View:
        return self.tensor.flat.reshape((self.steps * self.batches, self.depth))


class Pass(NamedTuple):
    """All that one direction runs."""

    inputs: Sequence[tuple[Matrix, Series]]
    recurrent: Matrix | None
    state: View
    advance: Advance
    cell: Any
    projection: Projection | None = None
    diagonal: Array | None = None


class Layer(Protocol):
    """One direction of an op, with its tensors checked."""

    outputs: int

    def build(self) -> Pass: ...


def series_of(node: Node, tensor: Tensor, rank: int, *dtypes: DTypeLike) -> Series:
    tensor.require_rank(rank)
    tensor.require_dtype(*dtypes)
    return Series(tensor, rank == 3 and bool(node.options["time_major"]))


def present(tensor: Tensor | None, role: str) -> Tensor:
    if tensor is None:
        raise ValueError(f"it needs its {role}, and that input is left out")
    return tensor


def checked(tensor: Tensor | None, role: str, shape: Sequence[int], *dtypes: DTypeLike) -> Tensor:
    tensor = present(tensor, role)
    tensor.require_shape(shape)
    tensor.require_dtype(*dtypes)
    return tensor


def state_view(tensor: Tensor | None, role: str, shape: tuple[int, ...], dtype: DTypeLike) -> View:
    tensor = present(tensor, role)
    tensor.require_dtype(dtype)
    if not tensor.is_variable or tensor.is_constant:
        raise ValueError(f"its {role} {tensor!r} must be a variable tensor")
    if tensor.size != math.prod(shape):
        raise ValueError(f"its {role} {tensor!r} must be as large as {list(shape)}")
    return tensor.flat.reshape(shape)


def activation_of(node: Node) -> Activation:
    name = node.options["fused_activation_function"]
    kind = {"TANH": TANH, "SIGN_BIT": SIGN_BIT}.get(name, CLAMP)
    low, high = activation_range(name if kind == CLAMP else "NONE")
    return Activation(kind, np.float32(low), np.float32(high))


def bind_layers(node: Node, source: Series, layers: Sequence[Layer]) -> None:
    """Run the first layer forwards and any second one backwards. With one output, they write side by side."""
    widths = [layer.outputs for layer in layers]
    for output, width in zip(node.outputs, widths if len(node.outputs) > 1 else [sum(widths)]):
        output.require_dtype(source.tensor.dtype)
        output.resize((*source.tensor.shape[:-1], width))
    for backwards, layer in enumerate(layers):
        output = node.outputs[-1 if backwards else 0]
        column = widths[0] if backwards and len(node.outputs) == 1 else 0
        target = output.flat.reshape((source.steps * source.batches, output.shape[-1]))
        _bind_pass(node, source, layer.build(), bool(backwards), target, column)


def _bind_pass(node: Node, source: Series, work: Pass, backwards: bool, output: View, column: int) -> None:
    steps, batches, recurrent = source.steps, source.batches, work.recurrent
    gates = None
    for matrix, series in work.inputs:
        gates = weights.multiply(node, matrix, series.rows, gates)
    assert gates is not None
    if steps == 1 and recurrent is not None:  # a step of its own, which threads can share by columns
        weights.multiply(node, recurrent, work.state, gates)
        recurrent = None
    time_stride, batch_stride = (batches, 1) if source.time_major else (1, steps)
    block = max(1, min(4 * TILE.rows, ceil_div(batches, node.threads)) if node.threads > 1 else batches)
    first, stride = ((steps - 1) * time_stride, -time_stride) if backwards else (0, time_stride)
    products = [recurrent, None if work.projection is None else work.projection.matrix]
    node.run_parallel(
        sequence_kernel(work.advance),
        ceil_div(batches, block) if gates.size or output.size else 0,
        Walk(steps, first, stride, batch_stride, column, block),
        gates,
        recurrent,
        work.diagonal,
        work.cell,
        work.projection,
        work.state,
        output,
        cycles=gates.size + steps * batches * sum(map(weights.cycles_for_a_row, products)),
    )


def bidirectional_inputs(
    node: Node, source: Series, auxiliary: Tensor | None, has_weights: bool
) -> tuple[Series, Series | None]:
    """The backward layer's input, and the further input of both layers.

    An auxiliary input that has no weights of its own takes the place of the backward layer's input.
    """
    if auxiliary is None and not has_weights:
        return source, None
    extra = series_of(node, present(auxiliary, "auxiliary input"), 3, np.float32)
    extra.tensor.require_shape((*source.tensor.shape[:2], extra.depth))
    return (source, extra) if has_weights else (extra, None)
