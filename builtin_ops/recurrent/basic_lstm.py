"""LSTM's basic kernel. Its outputs are the new output and cell state, the joined input, and the gates' sums."""

from typing import Any

import numpy as np

from ...ir.values import scale_or_zero
from ...jit import LANES, round_up
from ...kernels.recurrent.basic_lstm import MEMORY_BITS, BasicResults, advance_basic, join_rows
from ...opkit import Node
from ...opkit.tensor import slot_of
from . import weights
from .layer import checked
from .lstm_integer import integer_bits


def prepare_basic(node: Node) -> None:
    x, previous, kernel, bias, memory = node.require(5, outputs=4)
    new_hidden, new_memory, joined, gates = node.outputs
    x.require_dtype(np.float32, np.uint8)
    x.require_rank(2)
    previous.require_rank(2)
    is_float = x.dtype == np.float32
    short, long = (np.float32, np.float32) if is_float else (np.int16, np.int32)
    (batches, depth), cells = x.shape, previous.shape[1]
    checked(previous, "last output", (batches, cells), x.dtype)
    checked(kernel, "weights", (4 * cells, depth + cells), x.dtype)
    checked(bias, "bias", (4 * cells,), long)
    checked(memory, "cell state", (batches, cells), short)
    for output, width, dtype in zip(node.outputs, (cells, cells, depth + cells, 4 * cells), (x.dtype, short) * 2):
        output.require_dtype(dtype)
        output.resize((batches, width))

    layout, fixed = weights.Layout(1, round_up(4 * cells, LANES)), None
    if not is_float:
        integer_bits(new_memory, range(MEMORY_BITS, MEMORY_BITS + 1))
        fixed = weights.fixed(layout, 128, [4096 * scale_or_zero(bias)])
        # LiteRT's product here rounds at bit 31 and again after any right shift, with halves up both times.
        fixed = fixed._replace(nudge=2**30 if fixed.shifts[0] < 0 else 0)
    matrix = weights.matrix(node, layout, [kernel], batches, [bias], fixed, None if is_float else np.int16)
    node.run(join_rows, x, previous, joined)
    results: list[Any] = [new_hidden, new_memory, gates]
    node.run(advance_basic, weights.multiply(node, matrix, joined.kernel_view()), memory, BasicResults(*results))
    for new, old in ((new_hidden, previous), (new_memory, memory)):
        # The state carries over to the next invoke, even in an input of the model that is not marked as a variable.
        if ((slot := slot_of(old)).is_exposed or old.is_variable) and not old.is_constant:
            node.copy(new, slot.view)
