"""The arena planner: sizes and lifetimes in, offsets out."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..jit import round_up
from ..jit.memory import ALIGNMENT

# With more neighbours than this, searching their gaps would make planning quadratic.
_MOST_NEIGHBOURS = 512


class Request(NamedTuple):
    size: int
    first: int  # the steps that need it, both included
    last: int


class _Placed:
    """Finds the placed requests whose lifetimes meet a given one, with a segment tree over steps."""

    def __init__(self, steps: int) -> None:
        self._leaves = 1 << steps.bit_length()
        self._covering: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
        self._starting: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)

    def _span(self, first: int, last: int) -> Iterator[int]:
        low, high = first + self._leaves, last + 1 + self._leaves
        while low < high:
            if low & 1:
                yield low
            if high & 1:
                yield high - 1
            low, high = (low + 1) >> 1, high >> 1

    def _path(self, step: int) -> list[int]:
        leaf = step + self._leaves
        return [leaf >> level for level in range(leaf.bit_length())]

    def add(self, request: Request, extent: tuple[int, int]) -> None:
        for branch in self._span(request.first, request.last):
            self._covering[branch].append(extent)
        for branch in self._path(request.first):
            self._starting[branch].append(extent)

    def meeting(self, request: Request) -> list[tuple[int, int]] | None:
        groups = [self._covering.get(branch, ()) for branch in self._path(request.first)]
        groups += [self._starting.get(branch, ()) for branch in self._span(request.first + 1, request.last)]
        if sum(map(len, groups)) > _MOST_NEIGHBOURS:
            return None
        return sorted(extent for group in groups for extent in group)


def _aligned(size: int) -> int:
    return round_up(size, ALIGNMENT)


def _place(requests: Sequence[Request], order: list[int]) -> tuple[list[int], int]:
    placed = _Placed(max(request.last for request in requests))
    offsets, total = [0] * len(requests), 0
    for index in order:
        size, neighbours = _aligned(requests[index].size), placed.meeting(requests[index])
        gaps, end = [], total if neighbours is None else 0
        for start, stop in neighbours or ():
            if start - end >= size:
                gaps.append((start - end, end))
            end = max(end, stop)
        offsets[index] = offset = min(gaps)[1] if gaps else end
        placed.add(requests[index], (offset, offset + size))
        total = max(total, offset + size)
    return offsets, total


def lower_bound(requests: Sequence[Request]) -> int:
    """The most bytes that are alive at once."""
    events = [(r.first, _aligned(r.size)) for r in requests] + [(r.last + 1, -_aligned(r.size)) for r in requests]
    alive = most = 0
    for _, change in sorted(events):
        alive += change
        most = max(most, alive)
    return most


def plan(requests: Sequence[Request]) -> tuple[list[int], int]:
    """Return each request's offset, and the arena's size. Each takes the tightest gap, the largest first."""
    indices = [index for index, request in enumerate(requests) if request.size]
    if not indices:
        return [0] * len(requests), 0
    by_size = sorted(indices, key=lambda index: (-requests[index].size, requests[index].first))
    best = _place(requests, by_size)
    if best[1] > lower_bound(requests):
        by_area = sorted(indices, key=lambda at: -requests[at].size * (requests[at].last - requests[at].first + 1))
        # This is LiteRT's order, so the result is never larger than its arena.
        whole_run = 0, max(request.last for request in requests)
        whole_run_first = sorted(by_size, key=lambda at: requests[at][1:] != whole_run)
        best = min(best, _place(requests, by_area), _place(requests, whole_run_first), key=lambda outcome: outcome[1])
    return best
