"""A mapping of bounded size."""

import itertools
from collections.abc import Hashable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Recent(Generic[T]):
    """What was used longest ago goes first. An interrupt or another thread can at worst lose an entry."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes, self._total = most_bytes, 0
        self._entries: dict[Hashable, list[Any]] = {}  # the time of its last use, its size and the value
        self._clock = itertools.count()

    def get(self, key: Hashable) -> T | None:
        if (entry := self._entries.get(key)) is None:
            return None
        entry[0] = next(self._clock)
        value: T = entry[2]
        return value

    def put(self, key: Hashable, value: T, nbytes: int) -> None:
        if nbytes > self._most_bytes // 2:
            return
        self._total += nbytes
        self._entries[key] = [next(self._clock), nbytes, value]
        if self._total > self._most_bytes:
            entries = sorted(self._entries.copy().items(), key=lambda item: item[1][0])
            total = sum(size for _, (_, size, _) in entries)
            for oldest, (_, size, _) in entries:
                if total <= self._most_bytes * 7 // 8:  # so that the next count is some way off
                    break
                self._entries.pop(oldest, None)
                total -= size
            self._total = total

    def clear(self) -> None:
        self._total = 0
        self._entries.clear()
