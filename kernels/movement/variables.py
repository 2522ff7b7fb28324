"""Reads and writes of resource variables. `holder[0]` is the number of the buffer that has the value."""

from ...jit import Array, Part, kernel
from .runs import Rows, move_rows
from .strided_copy import BLOCK


@kernel
def move_variable(part: Part, source: Array, target: Array, holder: Array, number: int, is_write: bool) -> None:
    """The work range counts blocks of `BLOCK` bytes."""
    if is_write:
        holder[0] = number
    elif holder[0] == 0:
        raise ValueError("the variable is read before it is assigned")
    elif holder[0] >> 32 != number >> 32:  # the same memory in another shape will do
        raise ValueError("the variable holds a value of another size or type than the model reads")
    start = part.start * BLOCK
    move_rows(source, start, target, start, Rows(min(part.stop * BLOCK, target.size) - start, 1, 0, 0))
