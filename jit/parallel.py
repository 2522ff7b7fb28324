"""Compiles many kernels at once, on every core that the process may use.

Numba holds the GIL and a kernel is a closure, which cannot be sent anywhere, so the helpers are forks. Whatever they
fail to deliver is compiled here afterwards, which also raises any error in the right place.
"""

import contextlib
import gc
import mmap
import os
import select
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import NoReturn

from . import interrupts

_KERNELS_A_PROCESS = 2  # with fewer, the pages that a fork copies cost more than it saves
_MOST_PROCESSES = 16
_MOST_JOBS = 256  # their numbers are bytes in a pipe
_SLOT_BYTES, _LENGTH_BYTES = 1 << 20, 4
_LEAST_PATIENCE = 10  # seconds. A fork of a program with threads may inherit a lock that nobody will release.


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel(jobs: Sequence[Callable[[], bytes]], deliver: Callable[[int, bytes], None]) -> None:
    """Call `deliver(number, result)` for each job. The caller holds the fork lock, with the compiler loaded."""
    left = set(range(len(jobs)))
    for first in range(0, len(jobs), _MOST_JOBS):
        some = jobs[first : first + _MOST_JOBS]
        if (helpers := min(_cores(), len(some) // _KERNELS_A_PROCESS, _MOST_PROCESSES) - 1) > 0:
            with contextlib.closing(_shared_out(some, helpers)) as results:  # type: ignore[type-var]
                for number, result in results:
                    deliver(first + number, result)
                    left.remove(first + number)
    for number in sorted(left):
        deliver(number, jobs[number]())


def _taken(queue: int) -> Iterator[int]:
    while number := os.read(queue, 1):
        yield number[0]


def _shared_out(jobs: Sequence[Callable[[], bytes]], helpers: int) -> Iterator[tuple[int, bytes]]:
    with contextlib.ExitStack() as stack:
        try:
            with interrupts.deferred():
                slots = stack.enter_context(mmap.mmap(-1, len(jobs) * _SLOT_BYTES))
                queue, ended = _start(jobs, helpers, slots, stack)
        except OSError:  # no more processes, files or memory
            return
        start = time.monotonic()
        for number in _taken(queue):
            yield number, jobs[number]()
        waiting = select.poll()
        waiting.register(ended)
        waiting.poll(1000 * max(_LEAST_PATIENCE, time.monotonic() - start))
        for number in range(len(jobs)):
            body = number * _SLOT_BYTES + _LENGTH_BYTES
            if length := int.from_bytes(slots[body - _LENGTH_BYTES : body]):
                yield number, slots[body : body + length]


def _start(
    jobs: Sequence[Callable[[], bytes]], helpers: int, slots: mmap.mmap, stack: contextlib.ExitStack
) -> tuple[int, int]:
    """Return a pipe with the jobs' numbers, and one that closes when every helper has ended."""
    queue, filling = os.pipe()
    stack.callback(os.close, queue)
    with open(filling, "wb") as file:
        file.write(bytes(range(len(jobs))))
    ended, alive = os.pipe()
    stack.callback(os.close, ended)
    with open(alive, "wb"), warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # about forking with threads
        for _ in range(helpers):
            if not (helper := os.fork()):
                _help(jobs, queue, slots)
            stack.callback(_end, helper)
    return queue, ended


def _help(jobs: Sequence[Callable[[], bytes]], queue: int, slots: mmap.mmap) -> NoReturn:
    try:
        # The user's objects must not be finalized here, nor their signals be reported, nor their output be repeated.
        gc.freeze()
        signal.set_wakeup_fd(-1)
        sys.stdout = sys.stderr = None
        for number in _taken(queue):
            result, body = jobs[number](), number * _SLOT_BYTES + _LENGTH_BYTES
            if len(result) <= _SLOT_BYTES - _LENGTH_BYTES:
                slots[body : body + len(result)] = result
                slots[body - _LENGTH_BYTES : body] = len(result).to_bytes(_LENGTH_BYTES)
    finally:
        os._exit(0)


def _end(helper: int) -> None:
    with contextlib.suppress(ChildProcessError):  # the program reaps its children itself
        if not os.waitpid(helper, os.WNOHANG)[0]:
            os.kill(helper, signal.SIGKILL)
            os.waitpid(helper, 0)
