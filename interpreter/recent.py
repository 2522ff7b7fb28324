"""A mapping of bounded size."""

from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Recent(Generic[T]):
    """What was used longest ago goes first. An interrupt or another thread can at worst lose an entry."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes, self._total = most_bytes, 0
        self._entries: dict[Hashable, tuple[T, int]] = {}  # in the order of their last use

    def get(self, key: Hashable) -> T | None:
        if (entry := self._entries.pop(key, None)) is None:
            return None
        self._entries[key] = entry
        return entry[0]

    def put(self, key: Hashable, value: T, nbytes: int) -> None:
        if nbytes > self._most_bytes // 2:
            return
        self._total += nbytes
        self._entries[key] = value, nbytes
        if self._total > self._most_bytes:
            entries = self._entries.copy()
            total = sum(size for _, size in entries.values())
            for oldest, (_, size) in entries.items():
                if total <= self._most_bytes * 7 // 8:  # so that the next count is some way off
                    break
                self._entries.pop(oldest, None)
                total -= size
            self._total = total

    def clear(self) -> None:
        self._total = 0
        self._entries.clear()
