"""Runs a job's ranges here, on threads or on a Dask cluster, and gives the results in order."""

import math
import pickle
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ...jit import ceil_div
from ...jit.lazy import cached_property
from .job import Job, Piece

Pieces = Generator[Piece, None, None]

_USUAL_RANGES, _LONGEST_RANGE = 256, 1 << 16
_RANGES_AHEAD = 4  # for each thread; it bounds the memory of results that wait their turn


def ranges(start: int, count: int) -> Iterator[tuple[int, int]]:
    """They depend on nothing else, since their bounds decide how sums are rounded."""
    length = min(max(math.isqrt(count), ceil_div(count, _USUAL_RANGES)), _LONGEST_RANGE)
    return ((first, min(first + length, start + count)) for first in range(start, start + count, length))


def _in_order(submit: Callable[[int, int], Any], spans: Iterable[tuple[int, int]], threads: int) -> Pieces:
    futures: deque[Any] = deque()
    try:
        for span in spans:
            futures.append(submit(*span))
            if len(futures) > _RANGES_AHEAD * threads:
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()
    finally:
        for future in futures:
            future.cancel()


def on_threads(job: Job, spans: Iterable[tuple[int, int]], threads: int) -> Pieces:
    if threads == 1:
        yield from filter(None, (job.draw(*span) for span in spans))
        return
    with ThreadPoolExecutor(threads, "litejit") as pool:
        try:
            yield from _in_order(lambda *span: pool.submit(job.draw, *span), spans, threads)
        finally:
            job.cancel()


class _Parcel:
    """A job as bytes. A task opens it, so an op that a worker cannot import is an error there, and not a stall."""

    def __init__(self, content: bytes) -> None:
        self._content = content

    def __reduce__(self) -> tuple[Any, ...]:
        return _Parcel, (self._content,)

    @cached_property
    def _job(self) -> Job:
        return Job(pickle.loads(self._content))

    def draw(self, start: int, stop: int) -> Piece | None:
        return self._job.draw(start, stop)


def on_cluster(job: Job, spans: Iterable[tuple[int, int]], client: Any) -> Pieces:
    import cloudpickle

    # Unlike scattered data, the result of a task comes back when the worker that held it is lost.
    parcel = client.submit(_Parcel, cloudpickle.dumps(job.recipe), pure=False)
    threads = max(sum(client.nthreads().values()), 2)
    yield from _in_order(lambda *span: client.submit(_Parcel.draw, parcel, *span, pure=False), spans, threads)
