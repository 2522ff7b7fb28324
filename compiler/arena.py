"""The arena planner: sizes and lifetimes in, offsets out."""

from collections.abc import Sequence
from typing import NamedTuple

from ..jit.memory import ALIGNMENT

# With more than this alive at once, searching their gaps would make planning quadratic.
_MOST_ALIVE = 256


class Request(NamedTuple):
    size: int
    first: int  # the steps that need it, both included
    last: int


def _aligned(size: int) -> int:
    return size + -size % ALIGNMENT


def _neighbours(requests: Sequence[Request], indices: Sequence[int]) -> dict[int, list[int]]:
    """Those whose lifetimes meet each one's. One that begins in a crowd is left out, and shares memory with none."""
    firsts, lasts = [each[1] for each in requests], [each[2] for each in requests]
    neighbours: dict[int, list[int]] = {}
    alive: list[int] = []
    for index in sorted(indices, key=firsts.__getitem__):
        first = firsts[index]
        alive = [other for other in alive if lasts[other] >= first]
        if len(alive) < _MOST_ALIVE:
            for other in alive:
                neighbours[other].append(index)
            neighbours[index] = alive
            alive = [*alive, index]
    return neighbours


def _place(sizes: Sequence[int], neighbours: dict[int, list[int]], order: list[int]) -> tuple[list[int], int]:
    offsets, total = [0] * len(sizes), 0
    extents: dict[int, tuple[int, int]] = {}
    for index in order:
        if index in neighbours:
            size, end, offset, tightest = sizes[index], 0, -1, total + 1
            for start, stop in sorted([extents[other] for other in neighbours[index] if other in extents]):
                if size <= start - end < tightest:
                    offset, tightest = end, start - end
                if stop > end:
                    end = stop
            offsets[index] = offset = end if offset < 0 else offset
            extents[index] = offset, offset + size
            if offset + size > total:
                total = offset + size
    for index in order if len(extents) < len(order) else ():
        if index not in neighbours:
            offsets[index], total = total, total + sizes[index]
    return offsets, total


def lower_bound(requests: Sequence[Request]) -> int:
    """The most bytes that are alive at once."""
    events = [(r.first, _aligned(r.size)) for r in requests] + [(r.last + 1, -_aligned(r.size)) for r in requests]
    alive = most = 0
    for _, change in sorted(events):
        alive += change
        most = max(most, alive)
    return most


def plan(requests: Sequence[Request], in_haste: bool = False) -> tuple[list[int], int]:
    """Return each request's offset, and the arena's size. Each takes the tightest gap, the largest first.

    The first order is LiteRT's, so the result is never larger than its arena. Unless `in_haste`, two more are tried.
    """
    sizes = [_aligned(request[0]) for request in requests]
    by_size = [
        index for *_, index in sorted([(-size, first, at) for at, (size, first, _) in enumerate(requests) if size])
    ]
    if not by_size:
        return [0] * len(requests), 0
    neighbours, whole_run = _neighbours(requests, by_size), (0, max([request[2] for request in requests]))
    best = _place(sizes, neighbours, sorted(by_size, key=lambda at: requests[at][1:] != whole_run))
    if not in_haste and best[1] > lower_bound(requests):
        by_area = sorted(by_size, key=lambda at: -requests[at].size * (requests[at].last - requests[at].first + 1))
        others = (_place(sizes, neighbours, order) for order in (by_size, by_area))
        best = min(best, *others, key=lambda outcome: outcome[1])
    return best
