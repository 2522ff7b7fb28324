"""Object code on disk. A missing, damaged or unwritable entry costs a compile and nothing more."""

import contextlib
import os
from _blake2 import blake2b  # hashlib's own; importing that would load OpenSSL on every start

_FORMAT = b"litejit code 1\n"
_CHECKSUM_BYTES = 32


def directory() -> str:
    """It raises OSError if there is no place for one."""
    if chosen := os.environ.get("LITEJIT_CACHE_DIR"):
        return chosen
    for parent in (os.environ.get("XDG_CACHE_HOME", ""), os.path.expanduser("~/.cache")):
        if os.path.isabs(parent):  # with no home, the "~" stays
            return os.path.join(parent, "litejit")
    raise OSError("this user has no home folder for the code cache; set LITEJIT_CACHE_DIR to a writable folder")


def key_for(description: str) -> str:
    return blake2b(description.encode()).hexdigest()[:40]


def _checksum(key: str, body: bytes) -> bytes:
    return blake2b(key.encode() + body, digest_size=_CHECKSUM_BYTES).digest()


def _trusted(status: os.stat_result) -> bool:
    """Machine code runs only if nobody but this user or root could have written it."""
    return status.st_uid in (0, os.geteuid()) and not status.st_mode & 0o022


def load(key: str) -> bytes | None:
    try:
        with open(os.path.join(directory(), key), "rb") as file:
            content = file.read() if _trusted(os.fstat(file.fileno())) else b""
    except OSError:
        return None
    body = content[len(_FORMAT) + _CHECKSUM_BYTES :]
    return body if content.startswith(_FORMAT + _checksum(key, body)) else None


def store(key: str, body: bytes) -> None:
    with contextlib.suppress(OSError):
        os.makedirs(directory(), 0o700, exist_ok=True)
        path = os.path.join(directory(), key)
        partial = f"{path}.{os.urandom(8).hex()}.partial"
        try:
            # The folder keeps others out; a readable file lets an image's builder open the folder to its user.
            with open(partial, "xb", opener=lambda path, flags: os.open(path, flags, 0o644)) as file:
                file.write(_FORMAT + _checksum(key, body) + body)
            os.replace(partial, path)
        finally:
            os.unlink(partial)  # it is gone already, unless something failed
