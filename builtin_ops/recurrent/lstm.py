"""LSTM and its two sequence forms."""

import functools

import numpy as np

from ...opkit import Node, Trait, define
from . import layer
from .basic_lstm import prepare_basic
from .lstm_integer import Lstm8, Lstm16
from .lstm_layer import Lstm


def _prepare_full(node: Node, rank: int) -> None:
    if len(node.inputs) not in (20, 24):
        raise ValueError(f"it has {len(node.inputs)} inputs and needs 20, or 24 with a layer norm")
    source = layer.series_of(node, node.require(1, 23)[0], rank, np.float32, np.int8)
    form: type[Lstm] = Lstm
    if source.tensor.dtype == np.int8:
        forms, count = {5: Lstm16, 12: Lstm8} if rank == 2 else {5: Lstm16}, len(node.intermediates)
        if count not in forms:
            raise ValueError(f"it has {count} intermediates, and for int8 it needs {' or '.join(map(str, forms))}")
        form = forms[count]
    layer.bind_layers(node, source, [form(node, list(map(node.optional, range(1, 24))), source)])


def _prepare_step(node: Node) -> None:
    kind = node.options["kernel_type"]
    if kind not in ("FULL", "BASIC"):
        raise ValueError(f"its kernel type is {kind}; it must be FULL or BASIC")
    return prepare_basic(node) if kind == "BASIC" else _prepare_full(node, 2)


def _prepare_bidirectional(node: Node) -> None:
    (x,) = node.require(1, 47, outputs=1 if node.options["merge_outputs"] else 2)
    inputs, no_norm = list(map(node.optional, range(48))), [None] * 4
    source = layer.series_of(node, x, 3, np.float32)
    backward_source, extra = layer.bidirectional_inputs(node, source, inputs[39], any(inputs[40:]))
    forward = Lstm(node, inputs[1:18] + inputs[35:37] + no_norm, source, extra, inputs[40:44])
    backward = Lstm(node, inputs[18:35] + inputs[37:39] + no_norm, backward_source, extra, inputs[44:])
    layer.bind_layers(node, source, [forward, backward])


OPS = [
    define(name, prepare, newest, f"float32, dynamic range{integers}", traits=Trait.STATEFUL)
    for name, prepare, newest, integers in (
        ("LSTM", _prepare_step, 4, ", int8, uint8"),
        ("UNIDIRECTIONAL_SEQUENCE_LSTM", functools.partial(_prepare_full, rank=3), 4, ", int8"),
        ("BIDIRECTIONAL_SEQUENCE_LSTM", _prepare_bidirectional, 3, ""),
    )
]
