"""Checked mode's kernels. `spans` holds a start and a stop in the arena for each run of bytes."""

from ..jit import Array, kernel

POISON = 0xFF  # NaN in every float type, and -1 in every signed one
GUARD = 0xA5


@kernel
def fill_spans(arena: Array, spans: Array, byte: int) -> None:
    for span in range(len(spans)):
        arena[spans[span, 0] : spans[span, 1]] = byte


@kernel
def check_guards(arena: Array, spans: Array) -> None:
    for span in range(len(spans)):
        for at in range(spans[span, 0], spans[span, 1]):
            if arena[at] != GUARD:
                raise IndexError("the guard bytes beside one of its tensors were overwritten")
