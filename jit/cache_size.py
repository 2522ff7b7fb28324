"""Keeps the cache under its size limit. The entries that were used longest ago go first."""

import contextlib
import os
import re
from typing import NamedTuple

_DEFAULT_MEGABYTES = 4096
_BLOCK_BYTES = 4096  # the least that a file takes
_ENTRY = re.compile(r"[0-9a-f]{40}(\.[0-9a-f]{16}\.partial)?")  # the folder may hold other files, which are not ours

_room: dict[tuple[str, int], int] = {}  # what this process may write to a folder before it counts again


class Entry(NamedTuple):
    used: float
    size: int
    path: str


def limit() -> int:
    """In bytes."""
    text = os.environ.get("LITEJIT_CACHE_MB") or str(_DEFAULT_MEGABYTES)
    if not (text.isascii() and text.strip().isdigit()):
        raise ValueError(f"LITEJIT_CACHE_MB must be a whole number of megabytes, not {text!r}")
    return int(text) << 20


def entries(folder: str) -> list[Entry]:
    found = []
    with contextlib.suppress(FileNotFoundError), os.scandir(folder) as listing:
        for each in listing:
            with contextlib.suppress(FileNotFoundError):  # another process is pruning too
                if _ENTRY.fullmatch(each.name) and each.is_file(follow_symlinks=False):
                    status = each.stat()
                    found.append(Entry(status.st_mtime, max(status.st_size, _BLOCK_BYTES), each.path))
    return found


def prune(folder: str, most: int) -> int:
    """Leave at most this many bytes, and return how many there are."""
    found = sorted(entries(folder), reverse=True)
    total = sum(each.size for each in found)
    while total > most:
        oldest = found.pop()
        with contextlib.suppress(FileNotFoundError):
            os.unlink(oldest.path)
        total -= oldest.size
    return total


def make_room(folder: str, size: int) -> bool:
    """For a new entry. One that would push out most of the others is refused."""
    most, size = limit(), max(size, _BLOCK_BYTES)
    if size > most * 3 // 4:
        return False
    if _room.get((folder, most), 0) < size:
        # Other processes write too, so each takes only a small share between two counts.
        _room[folder, most] = size + most // 16
        prune(folder, most - _room[folder, most])
    _room[folder, most] -= size
    return True
