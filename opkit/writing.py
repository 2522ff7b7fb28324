"""Writes a file whole or not at all."""

import os
import shutil
from pathlib import Path


def write_whole(path: str | os.PathLike[str], content: bytes) -> None:
    """A failure, even of the power, leaves any earlier file as it was."""
    target = Path(path)
    if target.exists() and not target.is_file():  # such as a pipe, which a rename would destroy
        target.write_bytes(content)
        return
    target = target.resolve()
    partial = target.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        partial.write_bytes(content)
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if partial.exists():
            partial.unlink()
