"""Tensor types and the NumPy dtypes that hold their values."""

from functools import cache
from typing import Any

import numpy as np

from ._layout import TENSOR_TYPES

Array = np.ndarray[Any, np.dtype[Any]]

# The bits of a value, for types that put several in a byte.
PACKED_BITS = {"INT4": 4, "UINT4": 4, "INT2": 2}

_HELD_AS = {"INT4": "i1", "INT2": "i1", "UINT4": "u1", "STRING": "O", "RESOURCE": "O", "VARIANT": "O"}
_ML_DTYPES = ("BFLOAT16", "FLOAT8_E4M3FN", "FLOAT8_E5M2")


@cache
def dtype_of(type_name: str) -> np.dtype[Any]:
    """The dtype that holds a tensor type's unpacked values."""
    if type_name not in TENSOR_TYPES:
        raise ValueError(f"unknown tensor type {type_name!r}")
    if type_name in _ML_DTYPES:
        import ml_dtypes

        scalar: type[np.generic] = getattr(ml_dtypes, type_name.lower())
        return np.dtype(scalar)
    return np.dtype(_HELD_AS.get(type_name, type_name.lower()))


def type_of(dtype: Any) -> str:
    """The tensor type of a dtype; bytes, str and object are STRING. A tensor type's name stands for itself."""
    if isinstance(dtype, str) and dtype in TENSOR_TYPES:
        return dtype
    dtype = np.dtype(dtype)
    name: str = "STRING" if dtype.kind in "SUOT" else dtype.name.upper()
    if name not in TENSOR_TYPES:
        raise ValueError(f"no tensor type holds {dtype}")
    return name
