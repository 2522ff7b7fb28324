"""The primitives on NumPy scalars, for Numba's simulator. Results have the type of the first argument."""

import functools
import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np


def device(function: Callable[..., Any]) -> Any:
    """Makes a function that kernels can call. As on a GPU, it overflows and divides by zero in silence."""

    @functools.wraps(function)
    def quiet(*args: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(*args)

    return quiet


def barrier() -> None:
    """`cuda.syncthreads`, which the simulator offers only in a kernel's own module."""
    threading.current_thread().syncthreads()  # type: ignore[attr-defined]


def fma(x: Any, y: Any, addend: Any) -> Any:
    """For float32."""
    return np.float32(float(x) * float(y) + float(addend))


def unary(name: str) -> Any:
    """A function of the C library."""
    function = getattr(np if hasattr(np, name) else math, name)
    return lambda x: type(x)(function(x))


def power(x: Any, y: Any) -> Any:
    return type(x)(np.float_power(x, y))  # `np.power` takes a square root for 0.5, which is NaN at -inf


def like(example: Any, value: Any) -> Any:
    """Numba widens the results of arithmetic, and takes any literal for 64 bits."""
    return type(example)(value)


def product(x: Any, y: Any) -> Any:
    """Rounded on its own, where the compiler would fuse a plain product with an addition."""
    return x * type(x)(y)


def wide_product(x: Any, y: Any) -> Any:
    """The high and the low word of the product of two uint32 values."""
    return tuple(map(np.uint32, divmod(int(x) * int(y), 2**32)))


def to_float16(x: Any) -> Any:
    return np.float16(x).view(np.uint16)


def from_float16(bits: Any) -> Any:
    return np.float32(bits.view(np.float16))


def store_vector(out: Any, at: int, values: tuple[Any, ...]) -> None:
    """One store, to an address that is a multiple of its size."""
    if (out.ctypes.data + at * out.itemsize) % (len(values) * out.itemsize):
        raise ValueError("misaligned address")
    for lane, value in enumerate(values):
        out[at + lane] = value
