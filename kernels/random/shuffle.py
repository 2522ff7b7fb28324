"""Fisher and Yates's shuffle of the first axis, with one word for each row but the last."""

import numpy as np

from ...jit import Array, View, kernel
from ..movement.gather import Gathering, gather
from . import fills
from .runner import Runner, Stream

_MOST_ROWS = 2**32 - 1  # that one word can choose among


@kernel
def _swap(words: Array, source: Array | None, items: Array) -> None:
    """Shuffle a copy of `source`, or else the numbers of the rows."""
    for at in range(items.size):
        items[at] = at if source is None else source[at]
    for at in range(words.size):
        other = at + np.int64(words[at] % np.uint32(items.size - at))
        items[at], items[other] = items[other], items[at]


def _words(runner: Runner, stream: Stream, rows: int) -> View:
    if rows > _MOST_ROWS:
        raise ValueError(f"cannot shuffle {rows} rows; the most is {_MOST_ROWS}")
    words = runner.scratch(rows - 1, np.uint32)
    fills.bits(runner, stream, words)
    return words.readonly


def permutation(runner: Runner, stream: Stream, rows: int) -> View:
    """The row that each place takes. There must be at least one."""
    words, order = _words(runner, stream, rows), runner.scratch(rows, np.int64)
    runner.run(_swap, words, None, order)
    return order.readonly


def shuffle(runner: Runner, stream: Stream, out: View, x: View) -> None:
    if not x.size:
        return
    rows = x.shape[0] if x.shape else 1
    width = x.nbytes // rows
    if width in (1, 2, 4, 8) and x.dtype.itemsize == width:
        runner.run(_swap, _words(runner, stream, rows), x.retyped(f"u{width}").readonly, out.retyped(f"u{width}"))
    else:
        args = x.retyped(np.uint8).readonly, permutation(runner, stream, rows), out.retyped(np.uint8)
        runner.run_parallel(gather, rows, *args, Gathering(1, rows, rows, width), cycles=2 * rows + x.nbytes / 16)
