"""Brings a model's bytes into padded memory, so that kernels can use its constants in place."""

import os

import numpy as np

from .. import schema
from ..jit import Array, padded_copy, padded_zeros


def load(path: str | os.PathLike[str] | None, content: bytes | None) -> Array:
    if content is not None and not isinstance(content, bytes):
        raise TypeError(f"model_content must be bytes, not {type(content).__name__}")
    if isinstance(path, bytes) and b"\0" in path:
        raise ValueError("`model_path` is not a path; pass a model's bytes as `model_content`")
    if path and content:
        raise ValueError("give either `model_path` or `model_content`, not both")
    if path:
        return _read_file(os.fspath(path))
    if content is None:
        raise ValueError("`model_path` or `model_content` must be specified.")
    return padded_copy(np.frombuffer(content, np.uint8))


def parse(content: Array, limits: schema.Limits) -> schema.Model:
    try:
        return schema.read(content, limits)
    except schema.MalformedError as error:  # programs look for LiteRT's words
        raise ValueError(f"{error}. The model is not a valid Flatbuffer buffer.") from None


def _read_file(path: str) -> Array:
    # A mapped file would crash the process if it were truncated, and could change after it was verified.
    try:
        with open(path, "rb") as file:
            memory = padded_zeros(os.fstat(file.fileno()).st_size, np.uint8)
            return memory[: file.readinto(memory.data)]
    except OSError as error:
        raise ValueError(f"Could not open {path!r}: {error.strerror}") from None
