"""Worker threads. They live in native code, without the GIL, and sleep on a lock when there is no work."""

import _thread
import ctypes
import functools
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from .forking import fork_lock
from .loader import Entry
from .memory import address_of, padded_zeros
from .step_table import ACQUIRE, ARGUMENTS, FIRST_THREAD, LINE, LOCK, RELEASE, SHARE_JOB, THREADS
from .system import at_fork

if TYPE_CHECKING:
    import threading

# Python's own locks can be released by any thread without the GIL, on every platform.
_allocate_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_free_lock = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyThread_free_lock", ctypes.pythonapi))
_acquire_lock = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)

MAX_THREADS = 256


def _address(function: object) -> int | None:
    return ctypes.cast(function, ctypes.c_void_p).value  # type: ignore[arg-type]


class Workers:
    """The calling thread and `count - 1` others, which start when a plan first has work to share."""

    def __init__(self, count: int) -> None:
        self.count = min(count, MAX_THREADS)
        self.shared = padded_zeros(FIRST_THREAD + self.count * LINE, np.int64)
        self.running = False
        self._unstarted: list[threading.Thread] | None = None
        self._stop: weakref.finalize[..., Workers] | None = None
        _all.add(self)

    def start(self, share_job: int, serve: int, dismiss: int) -> None:
        """It takes the addresses of those kernels.

        After a failure it goes on where it stopped. A thread that never starts leaves its work to the others.
        """
        if self._unstarted is None:
            self._unstarted = self._create_threads(share_job, serve, dismiss)
        while self._unstarted:
            try:
                self._unstarted.pop().start()
            except RuntimeError:  # the system allows no more threads
                self._unstarted.clear()
        self.running = True

    def _create_threads(self, share_job: int, serve: int, dismiss: int) -> "list[threading.Thread]":
        with fork_lock:
            import threading  # a start on one thread needs none of it

        def call(kernel: int, worker: int, _keep_alive: object = self.shared) -> None:
            Entry(kernel)(address_of(arguments), 0, 0, worker)

        self.close()
        shared = self.shared
        shared[:] = 0
        arguments = np.array([address_of(shared), shared.size], np.int64)
        shared[THREADS], shared[SHARE_JOB], shared[ARGUMENTS] = self.count, share_job, address_of(arguments)
        shared[ACQUIRE] = _address(_acquire_lock)
        shared[RELEASE] = _address(ctypes.pythonapi.PyThread_release_lock)
        locks = [_allocate_lock() for _ in range(1, self.count)]
        threads = []
        for worker, lock in enumerate(locks, 1):
            _acquire_lock(lock, 1)
            shared[FIRST_THREAD + worker * LINE + LOCK] = lock
            threads.append(threading.Thread(target=call, args=(serve, worker), name="litejit", daemon=True))
        self._stop = weakref.finalize(self, _stop, functools.partial(call, dismiss, 0), threads, locks)
        return threads.copy()

    def close(self) -> None:
        self.running, self._unstarted = False, None
        if self._stop:
            self._stop()

    def forget_threads(self) -> None:
        if self._stop:
            self._stop.detach()
        self.close()


def _stop(dismiss: Callable[[], None], threads: "list[threading.Thread]", locks: list[int]) -> None:
    dismiss()
    for thread in threads:
        if thread.is_alive() and thread.ident != _thread.get_ident():
            thread.join()
    for lock in locks:
        _free_lock(lock)


_all: weakref.WeakSet[Workers] = weakref.WeakSet()


def _after_fork() -> None:
    for workers in _all:
        workers.forget_threads()


at_fork(after_in_child=_after_fork)
