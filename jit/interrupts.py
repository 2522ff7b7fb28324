"""Keeps Ctrl-C, and any other signal whose handler may raise, out of code that cannot take an exception.

Python drops an exception that is raised in a finalizer, and each LLVM object has one. An import of Numba that is cut
short cannot be tried again.
"""

import contextlib
import gc
from collections.abc import Iterator, Sequence
from types import FrameType


@contextlib.contextmanager
def deferred(unless_repeated: bool = False, only: Sequence[int] = ()) -> Iterator[None]:
    """Signals are handled at the end. `unless_repeated` leaves a way out of work that may never end.

    Looking at every signal is slow, so a frequent caller names a few in `only`.
    """
    import signal  # a warm start needs neither
    import threading

    is_main = threading.current_thread() is threading.main_thread()  # no other thread runs handlers
    found = {number: signal.getsignal(number) for number in only or signal.valid_signals() if is_main}
    handlers = {int(number): handler for number, handler in found.items() if callable(handler)}
    pending: set[int] = set()

    def defer(number: int, frame: FrameType | None) -> None:
        if unless_repeated and number in pending:
            pending.remove(number)
            handlers[number](number, frame)
        else:
            pending.add(number)

    def deliver(number: int) -> None:
        if number in pending:
            handlers[number](number, None)

    with contextlib.ExitStack() as at_end, contextlib.ExitStack() as restore:
        for number, handler in handlers.items():
            at_end.callback(deliver, number)
            restore.callback(signal.signal, number, handler)
            signal.signal(number, defer)
        yield


@contextlib.contextmanager
def garbage_collected() -> Iterator[None]:
    """Finalize at the end the cycles that the block leaves, which would else go at any later moment."""
    was_enabled = gc.isenabled()
    gc.disable()  # so they all stay in the youngest generation, which is quick to collect
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
        gc.collect(0)
