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

    def shuffle_strings(_: object, stream: Stream) -> None:
        order = permutation(node, stream, rows)
        node.run_python(lambda: np.copyto(output.data, x.data[order.array()] if rows > 1 else x.data))

    # Through the node, its words are not offered to a GPU, as the loop that uses them stays on the CPU.
    def shuffle_numbers(_: object, stream: Stream) -> None:
        shuffle(node, stream, output.kernel_view(), x.kernel_view())

    return Draw(shuffle_strings if x.dtype.hasobject else shuffle_numbers, (), blocks)


OPS = [stateful("RandomShuffle", _shuffle, 1, ANY), keyed("StatelessShuffle", _shuffle, 1, ANY)]
