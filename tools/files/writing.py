"""The bytes of the files that commands write."""

import io
import json
import math
import os
import zipfile
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from ...jit import Array
from ...opkit.writing import write_whole as write_whole

PathLike: TypeAlias = str | os.PathLike[str]


def npy_bytes(array: Array) -> bytes:
    """Strings and the floats that NumPy lacks are stored as types that load without pickle."""
    if array.dtype.hasobject:
        array = array.astype(bytes)
    elif array.dtype.type.__module__ != "numpy":
        array = array.astype(np.float32)
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def npz_bytes(arrays: Mapping[str, Array]) -> bytes:
    # `np.savez` takes the names as keywords, and a tensor may be called "file".
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in arrays.items():
            archive.writestr(f"{name}.npy", npy_bytes(array))
    return buffer.getvalue()


def json_text(value: Any, indent: int | None = None) -> str:
    """Strict JSON: NaN and the infinities become strings, and a complex number becomes a pair."""
    return json.dumps(_plain(value), indent=indent, allow_nan=False)


def _plain(value: Any) -> Any:
    match value:
        case np.ndarray() | np.generic():
            return _plain(value.tolist())
        case float() if not math.isfinite(value):
            return json.dumps(value)
        case complex():
            return _plain([value.real, value.imag])
        case bytes():
            return value.decode(errors="backslashreplace")
        case list() | tuple():
            return [_plain(item) for item in value]
        case Mapping():
            return {key: _plain(item) for key, item in value.items()}
        case _ if hasattr(value, "__dataclass_fields__"):
            return _plain({name: item for name, item in vars(value).items() if not name.startswith("_")})
    return value
