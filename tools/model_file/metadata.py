"""What a model's TFLITE_METADATA says of its inputs and outputs, and the label files zipped onto its end."""

import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from flatbuffers.number_types import Float32Flags, Uint8Flags, Uint32Flags
from flatbuffers.table import Table

# The slots and tags of metadata_schema.fbs in TensorFlow Lite Support.
_SUBGRAPHS, _INPUTS, _OUTPUTS = 3, 2, 3
_CONTENT, _PROCESS_UNITS, _FILES = 3, 4, 6
_FILE_NAME, _FILE_TYPE = 0, 2
_AXIS_LABELS, _VALUE_LABELS = 2, 3
_NORMALIZATION, _AUDIO = 1, 4

_MOST_LABEL_BYTES = 1 << 24
_DAMAGED = (struct.error, TypeError, ValueError, LookupError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class InputHints:
    mean: tuple[float, ...] = ()  # a pixel from 0 to 255 becomes (pixel - mean) / std
    std: tuple[float, ...] = ()
    sample_rate: int | None = None


@dataclass(frozen=True)
class Labels:
    names: list[str]
    of_values: bool  # the output holds class numbers, not a score for each class


def input_hints(metadata: bytes, position: int) -> InputHints:
    try:
        tensor = _tensor(metadata, _INPUTS, position)
        if tensor is None:
            return InputHints()
        for unit in _tables(tensor, _PROCESS_UNITS):
            if options := _union(unit, _NORMALIZATION):
                return InputHints(_floats(options, 0), _floats(options, 1))
        content = _table(tensor, _CONTENT)
        audio = content and _union(content, _AUDIO)
        return InputHints(sample_rate=(audio and _number(audio, 0, Uint32Flags)) or None)
    except _DAMAGED as error:
        raise ValueError(f"the model's metadata is damaged: {error}") from None


def output_labels(metadata: bytes, content: bytes, position: int) -> Labels | None:
    try:
        tensor = _tensor(metadata, _OUTPUTS, position)
        for file in _tables(tensor, _FILES) if tensor else ():
            kind = _number(file, _FILE_TYPE, Uint8Flags)
            if kind in (_AXIS_LABELS, _VALUE_LABELS):
                name = file.String(file.Pos + _offset(file, _FILE_NAME)).decode()
                with zipfile.ZipFile(io.BytesIO(content)) as archive, archive.open(name) as labels:
                    return Labels(label_lines(labels.read(_MOST_LABEL_BYTES)), kind == _VALUE_LABELS)
    except _DAMAGED as error:
        raise ValueError(f"the model's labels cannot be read: {error}") from None
    return None


def label_lines(content: bytes) -> list[str]:
    return [line.strip() for line in content.decode("utf-8-sig", "replace").rstrip().split("\n")]


def _tensor(metadata: bytes, side: int, position: int) -> Any:
    if not metadata:
        return None
    root = Table(metadata, struct.unpack_from("<I", metadata)[0])
    subgraph = next(_tables(root, _SUBGRAPHS), None)
    return subgraph and next((each for at, each in enumerate(_tables(subgraph, side)) if at == position), None)


def _offset(table: Any, slot: int) -> int:
    return int(table.Offset(4 + 2 * slot))


def _number(table: Any, slot: int, flags: Any) -> int:
    return int(table.GetSlot(4 + 2 * slot, 0, flags))


def _floats(table: Any, slot: int) -> tuple[float, ...]:
    offset = _offset(table, slot)
    return tuple(np.asarray(table.GetVectorAsNumpy(Float32Flags, offset)).tolist()) if offset else ()


def _table(table: Any, slot: int) -> Any:
    offset = _offset(table, slot)
    return Table(table.Bytes, table.Indirect(table.Pos + offset)) if offset else None


def _union(table: Any, tag: int) -> Any:
    """Both unions that we read open their tables."""
    return _table(table, 1) if _number(table, 0, Uint8Flags) == tag else None


def _tables(table: Any, slot: int) -> Iterator[Any]:
    if offset := _offset(table, slot):
        for at in range(table.VectorLen(offset)):
            yield Table(table.Bytes, table.Indirect(table.Vector(offset) + 4 * at))
