"""How a kernel's arguments become a block of 64-bit words, and the signature that says how to read it back."""

import functools
import struct
from collections.abc import Iterable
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
_FLOAT_BITS = struct.Struct("=I").unpack
_SCALARS = bool, float, complex, np.generic


@functools.cache
def _kernel_dtype(dtype: np.dtype[Any]) -> str:
    """Numba has no floats under 32 bits, so kernels see their bits."""
    if dtype.kind in "biuc" or dtype in (np.float32, np.float64):
        return dtype.name
    if dtype.name.startswith(("float16", "bfloat16", "float8")):
        return f"uint{8 * dtype.itemsize}"
    raise TypeError(f"a kernel takes numbers, not {dtype} data")


@functools.cache
def _array_kind(dtype: np.dtype[Any], ndim: int, writable: bool) -> ArrayKind:
    return ArrayKind(_kernel_dtype(dtype), ndim, writable)


@functools.cache
def _words_of(dtype: np.dtype[Any]) -> struct.Struct:
    return struct.Struct(f"={ceil_div(dtype.itemsize, 8)}q")


def flatten(arguments: Iterable[Any], words: list[int], views: list[View], places: list[int]) -> tuple[Kind, ...]:
    """Append the arguments' words, and return their kinds. A view's first word, at its place, is its offset."""
    kinds: list[Kind] = []
    for argument in arguments:
        if argument is None:
            kinds.append(None)
        elif type(argument) is int:
            if not -0x8000_0000_0000_0000 <= argument <= 0x7FFF_FFFF_FFFF_FFFF:
                raise ValueError(f"{argument} does not fit a kernel's 64-bit integer")
            words.append(argument)
            kinds.append("int64")
        elif type(argument) is View:
            _, offset, shape, dtype, writable = argument
            views.append(argument)
            places.append(len(words))
            words.append(offset)
            words += shape
            kinds.append(_array_kind(dtype, len(shape), writable))
        elif isinstance(argument, tuple):
            named = type(argument) if hasattr(argument, "_fields") else None
            kinds.append(tuple.__new__(TupleKind, (named, flatten(argument, words, views, places))))
        elif type(argument) is np.float32:  # the usual parameter
            words.append(_FLOAT_BITS(argument)[0])  # type: ignore[arg-type]
            kinds.append("float32")
        elif isinstance(argument, _SCALARS):
            scalar = np.asarray(argument)
            layout = _words_of(scalar.dtype)
            words += layout.unpack(scalar.tobytes().ljust(layout.size, b"\0"))
            kinds.append(_kernel_dtype(scalar.dtype))
        elif isinstance(argument, np.ndarray):
            kinds += flatten([View.of(argument)], words, views, places)
        elif hasattr(argument, "kernel_view"):
            kinds += flatten([argument.kernel_view()], words, views, places)
        else:
            given = type(argument).__name__
            raise TypeError(f"a kernel takes tensors, arrays, numbers, None and tuples of them, not {given}")
    return tuple(kinds)


def describe(kind: Kind) -> str:
    if isinstance(kind, TupleKind):
        return f"{getattr(kind.named, '_fields', '')}({', '.join(map(describe, kind.items))})"
    if isinstance(kind, ArrayKind):
        return f"{'' if kind.writable else 'readonly '}{kind.dtype}[{', '.join(':' * kind.ndim)}]"
    return str(kind)
