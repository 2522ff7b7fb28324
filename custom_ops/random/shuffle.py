"""Shuffles of a tensor's first axis."""

import numpy as np

from ...builtin_ops.movement.operands import ANY
from ...jit import ceil_div
from ...kernels.random.runner import Stream
from ...kernels.random.shuffle import permutation, shuffle
from ...opkit import Node, Tensor
from .streams import Draw, keyed, stateful


def _shuffle(node: Node, x: Tensor) -> Draw:
    output = node.output
    output.require_dtype(x.dtype)
    output.resize(x.shape)
    rows = x.shape[0] if x.size > 1 else 1
    blocks = ceil_div(rows - 1, 4)

    def shuffle_strings(node: Node, stream: Stream) -> None:
        order = permutation(node, stream, rows)
        node.run_python(lambda: np.copyto(output.data, x.data[order.array()] if rows > 1 else x.data))

    if x.dtype.hasobject:
        return Draw(shuffle_strings, (), blocks)
    return Draw(shuffle, (output.kernel_view(), x.kernel_view()), blocks)


OPS = [stateful("RandomShuffle", _shuffle, 1, ANY), keyed("StatelessShuffle", _shuffle, 1, ANY)]
