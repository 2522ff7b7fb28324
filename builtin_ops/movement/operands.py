"""Reads and checks the small operands that say how to move data."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import DTypeLike

from ...jit import View
from ...opkit import Output, Tensor

ANY = "any"  # for the op table
BYTES_PER_CYCLE = 16


def require_integers(tensor: Tensor) -> None:
    if tensor.dtype.kind not in "iu":
        raise ValueError(f"{tensor!r} is {tensor.type.lower()}; it must hold integers")


def require_scalar(tensor: Tensor, dtype: DTypeLike) -> None:
    tensor.require_dtype(dtype)
    if tensor.size != 1:
        raise ValueError(f"{tensor!r} must hold one value")


def zero_of(tensor: Tensor) -> int:
    """The stored value that stands for 0."""
    return tensor.zero_point if tensor.dtype.kind in "iu" else 0


def integers(tensor: Tensor, count: int | None = None) -> list[int]:
    """The values of an operand that a shape depends on."""
    require_integers(tensor)
    if count is not None and tensor.size != count:
        raise ValueError(f"{tensor!r} must hold {count} {'value' if count == 1 else 'values'}")
    if tensor.size > 1 << 16:
        raise ValueError(f"{tensor!r} is too long to describe a shape")
    values: list[int] = tensor.value.ravel().tolist() if tensor.size else []
    return values


def integer(tensor: Tensor) -> int:
    return integers(tensor, 1)[0]


def pairs(tensor: Tensor, count: int) -> list[tuple[int, int]]:
    """The amounts before and after each of `count` axes. LiteRT's PAD takes bools for them too."""
    tensor.require_shape((count, 2))
    values = list(map(int, tensor.value.flat)) if tensor.dtype == np.bool_ and count else integers(tensor)
    if min(values, default=0) < 0:
        raise ValueError(f"{tensor!r} holds {min(values)}, and no amount may be negative")
    return list(zip(values[::2], values[1::2]))


def positive_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"the axis {axis} is outside a tensor of rank {rank}")
    return axis % rank


def replaced(shape: Iterable[int], axis: int, *sizes: int) -> tuple[int, ...]:
    """The shape with any number of sizes in the place of one."""
    shape = tuple(shape)
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def source_bytes(memory: Tensor | View) -> View:
    return (memory.flat if isinstance(memory, Tensor) else memory).retyped(np.uint8).readonly


def target_bytes(memory: Output | View) -> View:
    return (memory.flat if isinstance(memory, Tensor) else memory).retyped(np.uint8)
