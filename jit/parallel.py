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
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from typing import NoReturn

from . import interrupts, system
from .rounding import ceil_div

_FEWEST_JOBS = 4  # with fewer, the pages that a fork copies cost more than it saves
_MOST_PROCESSES = 16
_MOST_JOBS = 256  # at a time, as their numbers are bytes in a pipe
_SLOT_BYTES, _LENGTH_BYTES = 1 << 20, 4
_PATIENCE = 60  # seconds with no result. A fork of a program with threads may inherit a lock that nobody will release.
# Numba imports these if it can, which doubles its own import. No kernel that needs them compiles in a helper.
_UNNEEDED = "cffi", "scipy", "scipy.linalg", "yaml"
_CGROUP, _QUOTA_FILES = "/sys/fs/cgroup", (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])


def _cores() -> int:
    """A container sees all its host's cores, and a helper for each could take more memory than it has."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in _QUOTA_FILES:
        with contextlib.suppress(OSError, ValueError):  # there is no such file, or it says "max"
            quota, period = (int(word) for name in names for word in Path(_CGROUP, name).read_text().split())
            if quota > 0:
                return min(cores, ceil_div(quota, period))
    return cores


def in_parallel(jobs: Sequence[Callable[[], bytes]], deliver: Callable[[int, bytes], None]) -> None:
    """Call `deliver(number, result)` for each job. The caller holds the fork lock."""
    left = set(range(len(jobs)))
    for first in range(0, len(jobs) - _FEWEST_JOBS + 1, _MOST_JOBS):
        with contextlib.closing(_shared_out(jobs[first : first + _MOST_JOBS])) as results:
            for number, result in results:
                deliver(first + number, result)
                left.remove(first + number)
    for number in sorted(left):
        deliver(number, jobs[number]())


def _taken(queue: int) -> Iterator[int]:
    while number := os.read(queue, 1):
        yield number[0]


def _shared_out(jobs: Sequence[Callable[[], bytes]]) -> Generator[tuple[int, bytes], None, None]:
    takes_part = "numba" in sys.modules  # otherwise it is spared that import, and its memory
    if not system.FORKS_SAFELY or not (helpers := min(_cores(), len(jobs) // 2, _MOST_PROCESSES) - takes_part):
        return
    with contextlib.ExitStack() as stack:
        try:
            with interrupts.deferred():
                slots = stack.enter_context(mmap.mmap(-1, len(jobs) * _SLOT_BYTES))
                queue, finished = _start(jobs, helpers, slots, stack)
        except OSError:  # no more processes, files or memory
            return
        for number in _taken(queue) if takes_part else ():
            yield number, jobs[number]()
        waiting = select.poll()
        waiting.register(finished)
        while waiting.poll(1000 * _PATIENCE) and (done := os.read(finished, 1)):
            body = done[0] * _SLOT_BYTES + _LENGTH_BYTES
            yield done[0], slots[body : body + int.from_bytes(slots[body - _LENGTH_BYTES : body], "big")]


def _start(
    jobs: Sequence[Callable[[], bytes]], helpers: int, slots: mmap.mmap, stack: contextlib.ExitStack
) -> tuple[int, int]:
    """Return a pipe with the numbers of the jobs to do, and one with those that helpers have finished."""
    queue, filling = os.pipe()
    stack.callback(os.close, queue)
    with open(filling, "wb") as file:
        file.write(bytes(range(len(jobs))))
    finished, reporting = os.pipe()
    stack.callback(os.close, finished)
    # No object of the program may be finalized in a helper: a file would be flushed twice, or a connection be ended.
    # A fork drops the dictionaries of other threads' locals, and a collection may be due before the helper can stop it.
    dictionaries = [each for each in gc.get_objects() if type(each) is dict]  # `isinstance` would wake a proxy
    stack.callback(dictionaries.clear)
    with open(reporting, "wb"), warnings.catch_warnings(), _no_collections():
        warnings.simplefilter("ignore", DeprecationWarning)  # about forking with threads
        for _ in range(helpers):
            if not (helper := os.fork()):
                _help(jobs, queue, reporting, slots)
            stack.callback(_end, helper)
    return queue, finished


@contextlib.contextmanager
def _no_collections() -> Iterator[None]:
    """Unlike `gc.disable`, no hook of a fork undoes it."""
    threshold = gc.get_threshold()[0]
    gc.set_threshold(0)
    try:
        yield
    finally:
        gc.set_threshold(threshold)


def _help(jobs: Sequence[Callable[[], bytes]], queue: int, reporting: int, slots: mmap.mmap) -> NoReturn:
    try:
        gc.freeze()
        # The program's signal handlers must not run here, nor its output be repeated.
        signal.pthread_sigmask(
            signal.SIG_BLOCK, [at for at in signal.valid_signals() if callable(signal.getsignal(at))]
        )
        _streams, sys.stdout, sys.stderr = (sys.stdout, sys.stderr), None, None
        sys.modules.update(dict.fromkeys(set(_UNNEEDED) - sys.modules.keys()))  # type: ignore[arg-type]
        for number in _taken(queue):
            result, body = jobs[number](), number * _SLOT_BYTES + _LENGTH_BYTES
            if len(result) <= _SLOT_BYTES - _LENGTH_BYTES:
                slots[body - _LENGTH_BYTES : body + len(result)] = len(result).to_bytes(_LENGTH_BYTES, "big") + result
                os.write(reporting, bytes([number]))
    finally:
        os._exit(0)


def _end(helper: int) -> None:
    with contextlib.suppress(ChildProcessError):  # the program reaps its children itself
        if not os.waitpid(helper, os.WNOHANG)[0]:
            os.kill(helper, signal.SIGKILL)
            os.waitpid(helper, 0)
