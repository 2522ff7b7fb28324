"""Reads a file in the way that its extension asks for."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

from ...jit import Array
from .arrays import read_json, read_numpy
from .c_arrays import read_c_arrays
from .dumps import Dump, read_bytes
from .logs import read_log
from .table import Table, read_table, read_text

# A picture or a sound stays a path, as how it is read depends on the input.
Loaded: TypeAlias = Array | Table | Dump | Path

SOUNDS = (".wav", ".flac", ".ogg", ".mp3", ".aif", ".aiff")
_PICTURES = (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".ppm", ".pgm")
_TABLES, _LOGS = (".csv", ".tsv"), (".log", ".out", ".inc")
_RAW, _SOURCES = (".bin", ".raw", ".dat"), (".h", ".hh", ".hpp", ".c", ".cc", ".cpp", ".ino")
READABLE = (".npy", ".npz", ".json", ".txt", *_TABLES, *_LOGS, *_RAW, *_SOURCES, *SOUNDS, *_PICTURES)


def load(path: Path, notes: list[str], columns: Sequence[str] = ()) -> Loaded | dict[str, Array]:
    suffix = path.suffix.lower()
    path.open("rb").close()
    if suffix not in READABLE:
        raise ValueError(
            "its extension is not one that can be read, such as .npy, .npz, .json, .csv, .bin, .h, .log, .png or .wav"
        )
    if suffix in (".npy", ".npz"):
        return read_numpy(path)
    if suffix == ".json":
        return read_json(path)
    if suffix in _RAW:
        content = path.read_bytes()
        if suffix == ".dat" and re.fullmatch(rb"[-+.,;\deE\s]{8,}", content):
            raise ValueError("it holds numbers as text, and a .dat file is read as raw bytes; name it .txt")
        return read_bytes(content)
    if suffix in SOUNDS + _PICTURES:
        return path
    text = read_text(path)
    if suffix in _SOURCES:
        return read_c_arrays(text)
    if suffix in _LOGS:
        return read_log(text)
    try:
        table = read_table(text, own := list[str](), columns)
    except ValueError as error:
        if columns or (suffix in _TABLES and "0x" not in text):
            raise
        return read_log(text, f"as a table, {error}")
    notes += own
    return table
