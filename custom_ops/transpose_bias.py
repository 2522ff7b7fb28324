"""MediaPipe's Convolution2DTransposeBias: a transposed convolution that works out its own output shape."""

import struct

import numpy as np

from ..builtin_ops.products import convolution
from ..opkit import Node, define

_OPTIONS = struct.Struct("<3i")  # padding, stride along the width, stride along the height
_PADDINGS = {1: "SAME", 2: "VALID"}


def _prepare(node: Node) -> None:
    x, weights, bias = node.require(3)
    for tensor in (x, weights):
        tensor.require_dtype(np.float32)
        tensor.require_rank(4)
    if len(node.options.raw) < _OPTIONS.size:
        raise ValueError(f"its options have {len(node.options.raw)} bytes and need {_OPTIONS.size}")
    code, *strides = _OPTIONS.unpack_from(node.options.raw)
    padding, strides = _PADDINGS.get(code, str(code)), strides[::-1]
    sizes = [
        size * stride if padding == "SAME" else (size - 1) * stride + extent
        for size, extent, stride in zip(x.shape[1:3], weights.shape[1:3], strides)
    ]
    out_shape = x.shape[0], *sizes, weights.shape[0]
    convolution(
        node,
        x,
        weights,
        bias,
        weight_axes=(0, 1, 2, 3),
        padding=padding,
        out_shape=out_shape,
        strides=strides,
        dilations=(1, 1),
    )


OPS = [define("Convolution2DTransposeBias", _prepare, types="float32")]
