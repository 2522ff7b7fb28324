"""Lets one call at a time into an interpreter."""

from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


class Gate:
    # A call takes it with `del gate.idle`, which only one thread can do. No interrupt can come between that and the
    # rest of its line, and a second release stands behind the first. A lock leaves a gap at both ends.
    __slots__ = ("closed", "idle")

    def __init__(self) -> None:
        self.idle, self.closed = True, False

    def exclusively(self, function: Callable[..., T], *args: Any) -> T:
        """Call a function while no other call can begin."""
        holds = False
        try:
            try:
                try:
                    del self.idle; holds = True  # noqa: E702  # fmt: skip
                except AttributeError:
                    raise self.unavailable() from None
                if self.closed:
                    raise self.unavailable()
                return function(*args)
            finally:
                if holds:
                    self.idle, holds = True, False
        except BaseException:
            if holds:
                self.idle = True
            raise

    def require_open(self) -> None:
        if self.closed:
            raise self.unavailable()

    def unavailable(self) -> RuntimeError:
        if self.closed:
            return RuntimeError("this interpreter is closed")
        return RuntimeError(
            "this interpreter is in the middle of another call, and calls cannot overlap; "
            "give each thread an interpreter of its own, or hold a lock around its use"
        )
