"""Loading makes many objects that last, and Python's passes over them would grow faster than the model."""

import gc
from collections.abc import Callable
from typing import TypeVar

from .system import at_fork

T = TypeVar("T")

_is_paused = False  # by us, so that the next load or a forked child makes up for a resumption that never came


def _resume() -> None:
    global _is_paused
    if _is_paused:
        gc.enable()
        _is_paused = False


at_fork(after_in_child=_resume)


def without_collector(function: Callable[[], T]) -> T:
    global _is_paused
    try:
        if gc.isenabled():
            _is_paused = True
            gc.disable()
        return function()
    finally:
        _resume()
