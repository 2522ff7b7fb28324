"""Object code on disk. A missing, damaged or unwritable entry costs a compile and nothing more."""

import contextlib
import functools
import hashlib
import importlib.machinery
import os
import sys
from pathlib import Path
from typing import NamedTuple

import llvmlite
import numpy as np

from litejit.jit import cpu

_FORMAT = b"litejit code 1\n"
_CHECKSUM_BYTES = 32


class ObjectCode(NamedTuple):
    image: bytes
    imports: tuple[str, ...]  # the symbols that it needs from the process


def directory() -> Path:
    if chosen := os.environ.get("LITEJIT_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "litejit")


@functools.cache
def _toolchain() -> bytes:
    """Everything outside a kernel that shapes its code."""
    # Importing Numba to ask its version would cost more than the cache saves.
    numba = importlib.machinery.PathFinder.find_spec("numba")
    sources = sorted(Path(__file__).parent.glob("*.py"))
    if numba and numba.origin:
        sources.append(Path(numba.origin).with_name("_version.py"))
    facts = cpu.TRIPLE, cpu.NAME, cpu.FEATURES, llvmlite.__version__, np.__version__, sys.version_info[:2]
    return hashlib.sha256(repr(facts).encode() + b"".join(path.read_bytes() for path in sources)).digest()


def key_for(description: str) -> str:
    return hashlib.sha256(_toolchain() + description.encode()).hexdigest()[:40]


def _checksum(key: str, body: bytes) -> bytes:
    return hashlib.sha256(key.encode() + body).digest()


def _trusted(status: os.stat_result) -> bool:
    """Machine code runs only if nobody but this user or root could have written it."""
    return status.st_uid in (0, os.geteuid()) and not status.st_mode & 0o022


def load(key: str) -> ObjectCode | None:
    try:
        with open(directory() / key, "rb") as file:
            content = file.read() if _trusted(os.fstat(file.fileno())) else b""
    except OSError:
        return None
    body = content[len(_FORMAT) + _CHECKSUM_BYTES :]
    if not content.startswith(_FORMAT + _checksum(key, body)):
        return None
    imports, _, image = body.partition(b"\n")
    return ObjectCode(image, tuple(imports.decode().split()))


def store(key: str, code: ObjectCode) -> None:
    body = " ".join(code.imports).encode() + b"\n" + code.image
    partial = directory() / f"{key}.{os.urandom(8).hex()}.partial"
    try:
        directory().mkdir(0o700, parents=True, exist_ok=True)
        # The folder keeps others out; a readable file lets an image's builder open the folder to its user.
        with open(partial, "xb", opener=lambda path, flags: os.open(path, flags, 0o644)) as file:
            file.write(_FORMAT + _checksum(key, body) + body)
        partial.replace(directory() / key)
    except OSError:
        with contextlib.suppress(OSError):
            partial.unlink()
