"""Arrays from NumPy's files and from JSON."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from ...jit import Array

_NOT_FINITE = {"NaN": np.nan, "Infinity": np.inf, "-Infinity": -np.inf}


def is_numpy_file(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(6).startswith((b"\x93NUMPY", b"PK\3\4", b"PK\5\6"))


def read_numpy(path: Path) -> Array | dict[str, Array]:
    if not is_numpy_file(path):
        raise ValueError("it is not a NumPy file; write it with np.save or np.savez")
    with path.open("rb") as file:
        try:
            loaded = np.load(file, allow_pickle=False)
            return loaded if isinstance(loaded, np.ndarray) else {name: np.asarray(loaded[name]) for name in loaded}
        except (EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError(f"it is damaged: {error}") from None


def read_json(path: Path) -> Array | dict[str, Array]:
    try:
        value = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON: {error}") from None
    if isinstance(value, dict):
        return {name: as_array(item) for name, item in value.items()}
    return as_array(value)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise ValueError("an object in it has the same key twice")
    return mapping


def as_array(value: Any) -> Array:
    """Nested lists of numbers or of text."""
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    items = np.array(value, object)
    if items.size and all(isinstance(item, str | bytes) and item not in _NOT_FINITE for item in items.flat):
        return items
    numbers = [_NOT_FINITE.get(item, item) if isinstance(item, str) else item for item in items.flat]
    for item in numbers:
        if isinstance(item, list | tuple | np.ndarray):
            raise ValueError("its rows differ in length")
        if not isinstance(item, int | float | complex | np.generic):
            raise ValueError(f"it holds {'null' if item is None else repr(item)[:40]} where a number should be")
    return np.array(numbers).reshape(items.shape)
