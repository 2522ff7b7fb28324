"""Which of a node's sizes are likely to change. Lowering specialises no kernel on those."""

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

from ..jit import Shape
from .slot import Slot


class OpenSizes(NamedTuple):
    inner: bool  # more than the first axis is open
    reads_last: bool  # the last axis of its first input is
    writes_last: bool  # that of its first output is
    fixed: frozenset[int]  # the sizes that only other axes have


def open_sizes(inputs: Sequence[Slot], outputs: Sequence[Slot]) -> OpenSizes | None:
    """None if no size is. An axis is open if the file says so, or if it has another size than in the file."""
    slots = [*[slot for slot in inputs if not slot.is_constant], *outputs[:1]]
    return _of(*[(slot.shape, slot.spec.shape_signature or slot.spec.shape) for slot in slots])


def _open_axes(shape: Shape, declared: Shape) -> list[bool]:
    return list(map(operator.ne, shape, declared)) if len(shape) == len(declared) else [True] * len(shape)


@functools.lru_cache(256)
def _of(*tensors: tuple[Shape, Shape]) -> OpenSizes | None:
    axes = [_open_axes(*tensor) for tensor in tensors]
    if not any(map(any, axes)):
        return None
    sizes = [(size, is_open) for (shape, _), each in zip(tensors, axes) for size, is_open in zip(shape, each)]
    fixed = {size for size, is_open in sizes if not is_open} - {size for size, is_open in sizes if is_open}
    return OpenSizes(any(any(each[1:]) for each in axes), any(axes[0][-1:]), any(axes[-1][-1:]), frozenset(fixed))
