"""How a kernel's arguments become a block of 64-bit words, and the signature that says how to read it back."""

import functools
import struct
from typing import Any, NamedTuple

import numpy as np

from .memory import View
from .rounding import ceil_div


class Part(NamedTuple):
    """The share of a split job that one call of a kernel does. `worker` picks its scratch."""

    start: int
    stop: int
    worker: int


class ArrayKind(NamedTuple):
    dtype: str
    ndim: int
    writable: bool


class TupleKind(NamedTuple):
    named: type | None
    items: tuple["Kind", ...]


# A scalar's kind is the name of its dtype.
Kind = ArrayKind | TupleKind | str | None
PART = "part"


@functools.cache
def _kernel_dtype(dtype: np.dtype[Any]) -> str:
    """Numba has no floats under 32 bits, so kernels see their bits."""
    if dtype.kind in "biuc" or dtype in (np.float32, np.float64):
        return dtype.name
    if dtype.name.startswith(("float16", "bfloat16", "float8")):
        return f"uint{8 * dtype.itemsize}"
    raise TypeError(f"a kernel takes numbers, not {dtype} data")


def flatten(argument: Any, words: list[int | View]) -> Kind:
    """Append the argument's words, with a view standing for its address, and return its kind."""
    if type(argument) is int:
        if not -(1 << 63) <= argument < 1 << 63:
            raise ValueError(f"{argument} does not fit a kernel's 64-bit integer")
        words.append(argument)
        return "int64"
    if isinstance(argument, np.ndarray):
        argument = View.of(argument)
    if isinstance(argument, View):
        words.append(argument)
        words += argument.shape
        return ArrayKind(_kernel_dtype(argument.dtype), len(argument.shape), argument.writable)
    if isinstance(argument, tuple):
        named = type(argument) if hasattr(argument, "_fields") else None
        return TupleKind(named, tuple([flatten(item, words) for item in argument]))
    if isinstance(argument, bool | float | complex | np.generic):
        scalar = np.asarray(argument)
        count = ceil_div(scalar.itemsize, 8)
        words += struct.unpack(f"={count}q", scalar.tobytes().ljust(8 * count, b"\0"))
        return _kernel_dtype(scalar.dtype)
    if argument is None:
        return None
    if hasattr(argument, "kernel_view"):
        return flatten(argument.kernel_view(), words)
    raise TypeError(f"a kernel takes tensors, arrays, numbers, None and tuples of them, not {type(argument).__name__}")


def describe(kind: Kind) -> str:
    if isinstance(kind, TupleKind):
        return f"{getattr(kind.named, '_fields', '')}({', '.join(map(describe, kind.items))})"
    if isinstance(kind, ArrayKind):
        return f"{'' if kind.writable else 'readonly '}{kind.dtype}[{', '.join(':' * kind.ndim)}]"
    return str(kind)
