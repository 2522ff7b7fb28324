"""`State`, and its file.

The file is an uncompressed zip. "state.json" names the format's version, the model and each array, and the arrays
follow as .npy files that need no pickle. Every release must read every earlier version.
"""

import io
import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np

from ... import schema
from ...jit import Array
from ...opkit.writing import write_whole

VERSION = 1
_FORMAT = "litejit state"
_MANIFEST = "state.json"


class State(Mapping[str, Mapping[str, Array]]):
    """A copy of all that an interpreter carries between invokes, from `get_state` or `load`. It never changes.

    It maps the name of each stream, variable, table and op to its arrays.
    """

    __module__ = "litejit"

    def __init__(self, model: str, sha256: str, entries: Mapping[str, Mapping[str, Array]]) -> None:
        self._model, self._sha256 = model, sha256
        self._entries = {name: MappingProxyType(dict(entry)) for name, entry in entries.items()}
        for array in (array for entry in entries.values() for array in entry.values()):
            array.flags.writeable = False

    @property
    def model(self) -> str:
        """The name of the model's file."""
        return self._model

    @property
    def sha256(self) -> str:
        """Of the model's bytes. Only a model with the same accepts the state."""
        return self._sha256

    def __getitem__(self, name: str) -> Mapping[str, Array]:
        return self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return f"<State of {self.model!r}: {len(self)} entries>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, State) and (self.sha256, _contents(self)) == (other.sha256, _contents(other))

    def __getstate__(self) -> bytes:
        return to_bytes(self)

    def __setstate__(self, content: bytes) -> None:
        vars(self).update(vars(from_bytes(content)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Replace the file whole or not at all."""
        write_whole(path, to_bytes(self))

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "State":
        """Read a saved state. Nothing in the file is run."""
        try:
            return from_bytes(Path(path).read_bytes())
        except ValueError as error:
            raise ValueError(f"{os.fspath(path)}: {error}") from None


def _contents(state: State) -> dict[tuple[str, str], object]:
    return {
        (name, key): (array.dtype, array.shape, array.tolist() if array.dtype.hasobject else array.tobytes())
        for name, entry in state.items()
        for key, array in entry.items()
    }


def _parts(array: Array) -> tuple[str, list[Array]]:
    """How an array is stored, and as which plain arrays."""
    if array.dtype.hasobject:
        for item in array.flat:
            if not isinstance(item, bytes):
                raise ValueError(f"it holds a {type(item).__name__}, and only numbers and bytes can be saved")
        lengths = np.array([len(item) for item in array.flat], np.int64).reshape(array.shape)
        return "STRING", [lengths, np.frombuffer(b"".join(array.flat), np.uint8)]
    if array.dtype.type.__module__ != "numpy":  # bfloat16 and the 8-bit floats
        return schema.type_of(array.dtype), [array.view(f"u{array.itemsize}")]
    return "plain", [array]


def _joined(kind: str, parts: list[Array]) -> Array:
    if kind == "STRING":
        lengths, text = parts[0], io.BytesIO(parts[1].tobytes())
        if (lengths < 0).any() or lengths.sum() != parts[1].nbytes:
            raise ValueError("the lengths of its strings do not add up")
        return np.array([text.read(length) for length in lengths.flat], object).reshape(lengths.shape)
    return parts[0] if kind == "plain" else parts[0].view(schema.dtype_of(kind))


def to_bytes(state: State) -> bytes:
    arrays: list[Array] = []
    entries: dict[str, dict[str, Any]] = {name: {} for name in state}
    for name, entry in state.items():
        for key, array in entry.items():
            try:
                kind, parts = _parts(array)
            except ValueError as error:
                raise ValueError(f"cannot save {key!r} of {name}: {error}") from None
            entries[name][key] = {"type": kind, "files": [f"{len(arrays) + at}.npy" for at in range(len(parts))]}
            arrays += parts
    manifest = {"format": _FORMAT, "version": VERSION, "model": state.model, "sha256": state.sha256, "entries": entries}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest))  # a ZipInfo has a fixed date
        for at, array in enumerate(arrays):
            member = io.BytesIO()
            np.save(member, array, allow_pickle=False)
            archive.writestr(zipfile.ZipInfo(f"{at}.npy"), member.getbuffer())
    return buffer.getvalue()


def from_bytes(content: bytes) -> State:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
                raise ValueError("it is compressed")
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["format"] != _FORMAT:
                raise ValueError(f"its format is {manifest['format']!r}")
            if (version := manifest["version"]) == VERSION:
                entries = {
                    name: {key: _read_array(archive, stored) for key, stored in entry.items()}
                    for name, entry in manifest["entries"].items()
                }
                return State(str(manifest["model"]), str(manifest["sha256"]), entries)
    except Exception as error:  # zipfile, json and NumPy each have many ways to refuse damaged bytes
        raise ValueError(f"it is not a litejit state, or it is damaged ({type(error).__name__}: {error})") from None
    raise ValueError(f"the state has format version {version!r}, and this litejit reads up to {VERSION}; upgrade it")


def _read_array(archive: zipfile.ZipFile, stored: Mapping[str, Any]) -> Array:
    files = (io.BytesIO(archive.read(name)) for name in stored["files"])
    return _joined(stored["type"], [np.lib.format.read_array(file, allow_pickle=False) for file in files])
