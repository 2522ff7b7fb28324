"""The rotation that the AI Edge Quantizer puts ahead of a layer, to even out its inputs."""

import numpy as np

from ..jit import LANES, ceil_div
from ..kernels.audio.hadamard import hadamard
from ..opkit import Node, define
from . import attributes


def _prepare(node: Node) -> None:
    # The option "random_binary_vector" has no effect in LiteRT either.
    (x,), output, size = node.require(1), node.output, attributes.integer(node.options, "hadamard_size", 1)
    x.require_dtype(np.float32)
    output.require_dtype(np.float32)
    if size & (size - 1) or not x.ndim or x.shape[-1] % size:
        raise ValueError(f"'hadamard_size' is {size}; it must be a power of two that divides the last axis of {x!r}")
    output.resize(x.shape)
    factor = np.float32(1 / np.sqrt(size))
    node.run_parallel(
        hadamard, ceil_div(x.size, max(size, LANES)), x.flat, size, factor, output.flat, cycles=x.size / 2
    )


OPS = [define("aeq.hadamard_rotation", _prepare, types="float32")]
