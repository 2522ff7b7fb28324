"""Machine code, plans and weights on disk. A missing, damaged or unwritable entry costs a rebuild and nothing more."""

import contextlib
import os
import time
import zlib
from _blake2 import blake2b  # hashlib's own; importing that would load OpenSSL on every start
from collections.abc import Sequence
from io import FileIO

from . import system
from .forking import fork_lock
from .memory import ALIGNMENT, Array, padded_map

CODE, DATA = b"litejit code 1\n", b"litejit data 1\n"
_CHECKSUM_BYTES = 32
_SECONDS_OF_ONE_USE = 3600  # an entry's time tells when it was last used, this nearly


def directory() -> str:
    """It raises OSError if there is no place for one."""
    if chosen := os.environ.get("LITEJIT_CACHE_DIR"):
        return chosen
    for parent in system.cache_homes():
        if os.path.isabs(parent):  # with no home, the "~" stays
            return os.path.join(parent, "litejit")
    raise OSError("this user has no home folder for the cache; set LITEJIT_CACHE_DIR to a writable folder")


def key_for(description: str) -> str:
    return blake2b(description.encode(errors="backslashreplace")).hexdigest()[:40]


def _checksum(key: str, body: bytes) -> bytes:
    return blake2b(key.encode() + body, digest_size=_CHECKSUM_BYTES).digest()


def _data_header(key: str, parts: Sequence[bytes | Array]) -> bytes:
    """Weights are large, and a CRC finds damage five times as fast as a hash."""
    checksum = zlib.crc32(key.encode())
    for part in parts:
        checksum = zlib.crc32(part, checksum)  # type: ignore[arg-type]
    return (DATA + checksum.to_bytes(4, "big") + sum(map(len, parts)).to_bytes(8, "big")).ljust(ALIGNMENT, b"\0")


def _trusted_size(file: FileIO) -> int:
    """Machine code runs only if nobody but this user or root could have written it."""
    status = os.fstat(file.fileno())
    if not system.is_protected(file, status):
        raise PermissionError
    if time.time() - status.st_mtime > _SECONDS_OF_ONE_USE:
        with contextlib.suppress(OSError):
            os.utime(file.fileno() if os.utime in os.supports_fd else file.name)
    return status.st_size


def load(key: str) -> bytes | None:
    try:
        with FileIO(os.path.join(directory(), key)) as file:
            content = file.read(_trusted_size(file))
    except OSError:
        return None
    body = content[len(CODE) + _CHECKSUM_BYTES :]
    return body if content.startswith(CODE + _checksum(key, body)) else None


def map_data(key: str) -> Array | None:
    """What `store_data` was given, as one run of bytes that kernels can read in place."""
    try:
        with FileIO(os.path.join(directory(), key)) as file:
            content = padded_map(file, _trusted_size(file))
    except OSError:
        return None
    body = content[ALIGNMENT:]
    return body if content[:ALIGNMENT].tobytes() == _data_header(key, [body]) else None


def store(key: str, body: bytes) -> None:
    _write(key, [CODE + _checksum(key, body) + body])


def store_data(key: str, parts: Sequence[bytes | Array]) -> bool:
    """The parts are runs of bytes. Return whether it was stored."""
    return _write(key, [_data_header(key, parts), *parts])


def _write(key: str, parts: Sequence[bytes | Array]) -> bool:
    with fork_lock:
        from .cache_size import make_room  # a warm start writes nothing

    try:
        os.makedirs(directory(), 0o700, exist_ok=True)
        if not make_room(directory(), sum(map(len, parts))):
            return False
        path = os.path.join(directory(), key)
        partial = f"{path}.{os.urandom(8).hex()}.partial"
        try:
            with open(partial, "xb", opener=system.create_protected) as file:
                file.writelines(parts)  # type: ignore[arg-type]
            os.replace(partial, path)  # never a write in place, as other processes may have mapped the old one
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(partial)
    except OSError:
        return False
    return True
