"""Brings a model's bytes into padded memory, so that kernels can use its constants in place, and identifies them."""

import os
import time
from _blake2 import blake2b  # hashlib's own; importing that would load OpenSSL on every start
from io import FileIO
from typing import NamedTuple

import numpy as np

from ..jit import Array, padded_copy, system
from ..jit.memory import BYTE, padded_map, padded_read

LEAST_MAPPED_BYTES = 1 << 25
# A write leaves a file's times as they were if it falls in the same tick as the last one.
_TICK_NS, _COARSE_TICK_NS = 50_000_000, 2_000_000_000


class Source(NamedTuple):
    content: Array
    identity: str | None  # the same for the same bytes only; None if nothing cheap says that
    mapped_from: tuple[str, os.stat_result] | None = None

    def require_unchanged(self) -> None:
        """A mapped file shows what is written into it, though not a new file that takes its name."""
        if self.mapped_from:
            path, then = self.mapped_from
            try:
                now = os.stat(path)
            except OSError:
                return
            if os.path.samestat(now, then) and (now.st_size, now.st_mtime_ns) != (then.st_size, then.st_mtime_ns):
                raise ValueError(f"{path!r} has been written to since it was opened; make a new interpreter")


class FilePart:
    """A path to a model that lies inside a larger file."""

    def __init__(self, path: str, start: int, size: int) -> None:
        self.path, self.start, self.size = path, start, size

    def __fspath__(self) -> str:
        return self.path


def load(path: str | os.PathLike[str] | None, content: bytes | None) -> Source:
    if content is not None and not isinstance(content, bytes):
        raise TypeError(f"model_content must be bytes, not {type(content).__name__}")
    if isinstance(path, bytes) and b"\0" in path:
        raise ValueError("`model_path` is not a path; pass a model's bytes as `model_content`")
    if path and content:
        raise ValueError("give either `model_path` or `model_content`, not both")
    if path:
        try:
            source = _open(os.fspath(path))
            return _part_of(source, path.start, path.size) if isinstance(path, FilePart) else source
        except OSError as error:
            raise ValueError(f"Could not open {os.fspath(path)!r}: {error.strerror}") from None
    if content is None:
        raise ValueError("`model_path` or `model_content` must be specified.")
    return _in_memory(padded_copy(np.frombuffer(content, BYTE)))


def _part_of(whole: Source, start: int, size: int) -> Source:
    identity = whole.identity and f"{whole.identity} {start} {size}"
    return Source(whole.content[start : start + size], identity, whole.mapped_from)


def _in_memory(content: Array) -> Source:
    content.flags.writeable = False
    return Source(content, blake2b(content.data).hexdigest())


def _open(path: str) -> Source:
    with FileIO(path) as file:
        status = os.fstat(file.fileno())
        if status.st_size >= LEAST_MAPPED_BYTES and system.MAPS_FILES:
            identity = _settled_identity(file, status)
            return Source(padded_map(file, status.st_size), identity, (os.path.abspath(path), status))
        return _in_memory(padded_read(file, status.st_size))


def _identity(status: os.stat_result) -> str:
    """No program can set `st_ctime` back."""
    return repr((status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def _settled_identity(file: FileIO, status: os.stat_result) -> str | None:
    """Once the tick of the last write is over, any further write changes it."""
    tick = _TICK_NS if status.st_ctime_ns % 1_000_000_000 else _COARSE_TICK_NS
    if (wait := status.st_ctime_ns + tick - time.time_ns()) > _TICK_NS:
        return None
    if wait > 0:
        time.sleep(wait / 1e9)
    return identity if (identity := _identity(status)) == _identity(os.fstat(file.fileno())) else None
