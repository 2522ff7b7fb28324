"""How each type lies in memory, and the vector that a formula sees for it.

Types go by their NumPy names. The 16-bit floats are computed in float32, and a complex number is a pair of vectors.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...jit import Array, Vector, simd

_STORED_AS = {
    "bool": "uint8",
    "float16": "uint16",
    "bfloat16": "uint16",
    "complex64": "float32",
    "complex128": "float64",
}


class Complex(NamedTuple):
    real: Vector
    imag: Vector


def stored_as(kind: str) -> str:
    """The type of the array that a kernel is given."""
    return _STORED_AS.get(kind, kind)


def read(array: Array, kind: str, at: Vector, lanes: int, arrange: Callable[[Vector], Vector] = lambda v: v) -> Any:
    """Load `lanes` elements. `arrange` moves their lanes before they are widened."""
    if kind.startswith("complex"):
        pairs = simd.load(array, 2 * at, 2 * lanes)
        return Complex(arrange(pairs[0::2]), arrange(pairs[1::2]))
    value = arrange(simd.load(array, at, lanes))
    if kind == "float16":
        return simd.from_float16(value)
    if kind == "bfloat16":
        return simd.from_bfloat16(value)
    return value != 0 if kind == "bool" else value


def write(array: Array, kind: str, at: Vector, value: Any, count: Vector) -> None:
    """Store up to `count` elements."""
    if isinstance(value, Complex):
        at, value, count = 2 * at, simd.interleave(*value), 2 * count
    elif kind == "float16":
        value = simd.to_float16(value)
    elif kind == "bfloat16":
        value = simd.to_bfloat16(value)
    elif kind == "bool":
        value = value.astype(np.uint8)
    simd.store_first(array, at, value, count)
