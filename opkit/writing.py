"""Writes a file whole or not at all."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path


def write_whole(path: str | os.PathLike[str], content: bytes) -> None:
    """A failure, even of the power, leaves any earlier file as it was."""
    write_together({os.fspath(path): content})


def write_together(contents: Mapping[str, bytes]) -> None:
    """No file is replaced until all are written."""
    renames: dict[str, tuple[Path, Path]] = {}
    try:
        for path, content in contents.items():
            target = Path(path)
            if target.exists() and not target.is_file():  # such as a pipe, which a rename would destroy
                target.write_bytes(content)
                continue
            target = target.resolve()
            partial = target.with_name(f".{os.urandom(8).hex()}.partial")
            renames[path] = partial, target
            partial.write_bytes(content)
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, partial)
        for path in renames:
            os.replace(*renames[path])
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        for partial, _ in renames.values():
            if partial.exists():
                partial.unlink()
