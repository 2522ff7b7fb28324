"""RNN and its two sequence forms."""

import functools
from collections.abc import Sequence

import numpy as np

from ...jit import LANES, round_up
from ...kernels.recurrent.activation import RnnCell, advance_rnn
from ...opkit import Node, Tensor, Trait, define
from . import layer, weights
from .layer import Pass, Series, checked


class _Rnn:
    def __init__(
        self,
        node: Node,
        tensors: Sequence[Tensor],
        source: Series,
        extra: Series | None = None,
        extra_weights: Tensor | None = None,
    ) -> None:
        self.node, self.batches = node, source.batches
        first, self.recurrent, self.bias, state = tensors
        first.require_rank(2)
        self.outputs = units = first.shape[0]
        self.inputs = [(checked(first, "weights", (units, source.depth), *layer.WEIGHT_TYPES), source)]
        if extra is not None:
            self.inputs.append((checked(extra_weights, "auxiliary weights", (units, extra.depth), first.dtype), extra))
        checked(self.recurrent, "recurrent weights", (units, units), first.dtype)
        checked(self.bias, "bias", (units,), np.float32)
        self.state = layer.state_view(state, "hidden state", (source.batches, units), np.float32)

    def build(self) -> Pass:
        node, layout = self.node, weights.Layout(1, round_up(self.outputs, LANES))
        inputs = [
            (weights.matrix(node, layout, [each], x.rows.shape[0], [] if n else [self.bias]), x)
            for n, (each, x) in enumerate(self.inputs)
        ]
        recurrent = weights.matrix(node, layout, [self.recurrent], self.batches)
        return Pass(inputs, recurrent, self.state, advance_rnn, RnnCell(self.outputs, layer.activation_of(node)))


def _prepare(node: Node, rank: int) -> None:
    x, *tensors = node.require(5)
    source = layer.series_of(node, x, rank, np.float32)
    layer.bind_layers(node, source, [_Rnn(node, tensors, source)])


def _prepare_bidirectional(node: Node) -> None:
    x, *tensors = node.require(9, 3, outputs=1 if node.options["merge_outputs"] else 2)
    source = layer.series_of(node, x, 3, np.float32)
    auxiliary, *extra_weights = map(node.optional, range(9, 12))
    backward_source, extra = layer.bidirectional_inputs(node, source, auxiliary, any(extra_weights))
    forward = _Rnn(node, tensors[:4], source, extra, extra_weights[0])
    backward = _Rnn(node, tensors[4:], backward_source, extra, extra_weights[1])
    layer.bind_layers(node, source, [forward, backward])


OPS = [
    define(name, prepare, 3, "float32, dynamic range", traits=Trait.STATEFUL)
    for name, prepare in (
        ("RNN", functools.partial(_prepare, rank=2)),
        ("UNIDIRECTIONAL_SEQUENCE_RNN", functools.partial(_prepare, rank=3)),
        ("BIDIRECTIONAL_SEQUENCE_RNN", _prepare_bidirectional),
    )
]
